"""Times TriMul from PyTorch, beside cuEquivariance if that is installed, for docs/performance.md.

A peer that is not installed keeps its quoted times. So does one that is faster than cuEquivariance.
"""

import importlib.util
import json
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import hone
import performance_page
from cold_timer import time_us
from parts import Part, parser

Update = Callable[..., Any]


def make_call(update: Update, size: str, device: str, *, trains: bool) -> Callable[[], Any]:
    """`size` is "n, dim". Every tenth token is masked."""
    n, dim = map(int, size.split(","))

    def normal(*shape: int, spread: float = 1, mean: float = 0) -> Any:
        return (mean + spread * torch.randn(shape, device=device)).bfloat16().requires_grad_(trains)

    leaves = {"x": normal(1, n, n, dim)}
    for side, rows in (("in", 2 * dim), ("out", dim)):
        leaves[f"norm_{side}_weight"] = normal(dim, spread=0.1, mean=1)
        leaves[f"norm_{side}_bias"] = normal(dim, spread=0.1)
        leaves[f"p_{side}_weight"] = normal(rows, dim, spread=dim**-0.5)
        leaves[f"g_{side}_weight"] = normal(rows, dim, spread=dim**-0.5)
    is_kept = torch.arange(n, device=device) % 10 > 0
    mask = torch.outer(is_kept, is_kept)[None].bfloat16()
    upstream = torch.randn_like(leaves["x"])

    def call() -> Any:
        y = update(direction="outgoing", mask=mask, **leaves)
        return torch.autograd.grad(y, list(leaves.values()), upstream) if trains else y

    return call


def installed_peers() -> dict[str, Update]:
    if importlib.util.find_spec("cuequivariance_torch") is None:
        return {}
    module = importlib.import_module("cuequivariance_torch")
    return {f"cuEquivariance {module.__version__}": module.triangle_multiplicative_update}


def measure(label: str, peers: dict[str, Update], device: str) -> None:
    entry = performance_page.FROM_PYTORCH[label]

    def times_of(name: str, update: Update) -> list[float]:
        trains = label.endswith("training")
        times = [time_us(make_call(update, size, device, trains=trains)) for size in entry["sizes"]]
        print(f"{label}, {name}: {', '.join(f'{each:.0f}' for each in times)} us", flush=True)
        return [round(each, 1) for each in times]

    entry["hone_us"] = times_of("hone", hone.triangle_multiplicative_update)
    for name, update in peers.items():
        times = times_of(name, update)
        is_faster = statistics.geometric_mean(times) < statistics.geometric_mean(entry["peer_us"])
        if is_faster or name.split()[0] == entry["peer"].split()[0]:
            entry |= {"peer": name, "source": "measured", "peer_us": times}


def measure_all() -> None:
    """Updates from_pytorch.json, if the GPU is the kind that its times are from."""
    if torch.cuda.get_device_name() != performance_page.CARD:
        print(f"TriMul is timed from PyTorch only on an {performance_page.CARD}.")
        return
    with tempfile.TemporaryDirectory() as folder:
        hone.set_cache(Path(folder) / "empty.db")
        for label in performance_page.FROM_PYTORCH:
            measure(label, installed_peers(), "cuda")
    text = json.dumps(performance_page.FROM_PYTORCH, indent=2)
    performance_page.FROM_PYTORCH_FILE.write_text(text + "\n")


def main() -> None:
    arguments = parser(__doc__).parse_args()
    measure_all()
    with tempfile.TemporaryDirectory() as folder:
        performance_page.write_shipped(Part(arguments, Path(folder) / "empty.db"))


if __name__ == "__main__":
    main()
