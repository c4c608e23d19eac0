"""Times examples/kernels/gemm.json beside cuBLAS's plain bf16 product, both by `hone bench`.

Its exit status is 1 if the example is over 10% slower, or wrong.
"""

import json
import sys
import tempfile
from pathlib import Path

from parts import ROOT, Part, parser

EXAMPLE = ROOT / "examples/kernels/gemm.json"
MOST_RATIO = 1.1


def cublas_manifest() -> str:
    """The example's reference without its bias and activation, straight into c."""
    example = json.loads(EXAMPLE.read_text())
    product = example["reference"][0]["gemm"] | {"c": "c"}
    return json.dumps(
        {
            "shape": example["shape"],
            "arguments": [each for each in example["arguments"] if each["name"] != "bias"],
            "steps": [{"gemm": product}],
        }
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--shape", default="m=4096,n=4096,k=4096")
    arguments.add_argument("--device", default="cuda:0")
    arguments.add_argument("--tune", action="store_true", help="tune the example first")
    options = arguments.parse_args()
    problem = ["--shape", options.shape, "--device", options.device]
    with tempfile.TemporaryDirectory() as folder:
        part = Part(options, Path(folder) / "cache.db")
        cublas = Path(folder) / "cublas.json"
        cublas.write_text(cublas_manifest())
        if options.tune:
            part.hone("tune", EXAMPLE, *problem)
        ours, theirs = (part.json("bench", op, *problem)["results"][0] for op in (EXAMPLE, cublas))
    ratio = ours["time_us"] / theirs["time_us"]
    print(f"example {ours['time_us']:.1f} us with {ours['config']}")
    print(f"cuBLAS {theirs['time_us']:.1f} us\nratio {ratio:.3f}")
    sys.exit(int(ratio > MOST_RATIO))


if __name__ == "__main__":
    main()
