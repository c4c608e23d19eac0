"""Draws twelve ordinary shapes, and shows how much a tuning gains over each one's untuned call."""

import math
import random
import statistics
import tempfile
from pathlib import Path

from parts import Part, parser

# The published RWKV-7 models, from 0.1B to 7.2B.
MODELS = [
    "layers=12,channels=768,rank_w=64,rank_a=64,rank_v=32,rank_g=128",
    "layers=24,channels=1024,rank_w=64,rank_a=64,rank_v=32,rank_g=128",
    "layers=24,channels=2048,rank_w=96,rank_a=96,rank_v=64,rank_g=256",
    "layers=32,channels=2560,rank_w=96,rank_a=96,rank_v=64,rank_g=320",
    "layers=32,channels=4096,rank_w=128,rank_a=128,rank_v=96,rank_g=480",
]
RWKV_CHANNELS = [768, 1024, 2048, 2560, 4096]
MOST_QR_ELEMENTS = 1 << 26


def draw(seed: int) -> list[tuple[str, str]]:
    """Ops and shapes. Sizes are even on a logarithmic scale, and widths are real models'."""
    generator = random.Random(seed)
    one_of = generator.choice

    def size(least: float, most: float) -> int:
        return round(math.exp(generator.uniform(math.log(least), math.log(most))))

    def trimul(dtype: str) -> str:
        dim = one_of([64, 128, 128, 256])
        return (
            f"n={size(128, 1024)},dim={dim},hidden={dim},dtype={dtype},gate=after,"
            f"direction={one_of(['outgoing', 'incoming'])}"
        )

    def matrices(tallness: int) -> str:
        n = size(32, 2048 / tallness)
        m = n * tallness
        return f"batch={size(1, min(512, MOST_QR_ELEMENTS / (m * n)))},m={m},n={n}"

    def rows() -> str:
        return f"batch={size(1, 8)},tokens={size(1, 512)},channels={one_of(RWKV_CHANNELS)}"

    in_bf16 = "dtype=bf16,weights=bf16"
    return [
        ("trimul", trimul("bf16")),
        ("trimul", trimul("f32")),
        ("trimul_backward", trimul("bf16") + ",saved=yes"),
        ("triangle_attention_update", f"n={size(128, 1024)},dim={one_of([64, 128])},{in_bf16}"),
        ("transition", f"rows={size(128, 1024) ** 2},dim={one_of([64, 128, 256])},{in_bf16}"),
        ("geqrf", matrices(1)),
        ("qr", matrices(1)),
        ("qr", matrices(one_of([2, 4, 8]))),
        ("rwkv7.cmix", f"batch={size(1, 128)},channels={one_of(RWKV_CHANNELS)}"),
        ("rwkv7." + one_of(["wkv", "tmix_mix6", "tmix_lnx_rkvres_xg", "cmix_mix"]), rows()),
        ("rwkv7.model", f"batch={size(1, 256)},{one_of(MODELS)}"),
        ("rwkv7.model", f"tokens={size(16, 2048)},{one_of(MODELS)}"),
    ]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seed", type=int, default=0)
    options.add_argument("--budget", default="10s", help="for each shape")
    options.add_argument("--device", default="cuda:0")
    arguments = options.parse_args()
    ratios = []
    for op, shape in draw(arguments.seed):
        with tempfile.TemporaryDirectory() as folder:
            part = Part(arguments, Path(folder) / "empty.db")
            words = ["--shape", shape, "--budget", arguments.budget, "--device", arguments.device]
            (result,) = part.json("tune", op, *words)["results"]
        untuned, tuned = result["earlier_time_us"], result["time_us"]
        ratios.append(untuned / tuned)
        print(f"{op} {shape}: {untuned:.1f} us, tuned {tuned:.1f}: {ratios[-1]:.3f}", flush=True)
    print(f"Geomean {statistics.geometric_mean(ratios):.3f}, at worst {max(ratios):.3f}")


if __name__ == "__main__":
    main()
