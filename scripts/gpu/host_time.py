"""Prints the host's time for a warm call from PyTorch, beside that of PyTorch's own tanh."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch

import hone

# Few enough that the GPU's queue never fills, which would make the host wait.
CALLS_IN_A_BURST = 200
BURSTS = 101


def burst_us(call: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS_IN_A_BURST):
        call()
    return 1e6 * (time.perf_counter() - start) / CALLS_IN_A_BURST


def main() -> None:
    x = torch.randn(1, 1, 4096, dtype=torch.float16, device="cuda")
    a, b, c = torch.randn(3, 16, 16, device="cuda")
    matmul = hone.Kernel(Path(__file__).parents[2] / "examples/kernels/matmul.json")
    calls: dict[str, Callable[[], object]] = {
        "hone.rwkv7.act_tanh": lambda: hone.rwkv7.act_tanh(x),
        "hone.qr": lambda: hone.qr(a),
        "hone.Kernel": lambda: matmul(c, a, b),
        "torch.tanh": lambda: torch.tanh(x),
    }
    # They take turns, so that a change in the machine's load falls on both.
    rounds = [[burst_us(call) for call in calls.values()] for _ in range(BURSTS)]
    print(torch.cuda.get_device_name())
    for name, times in zip(calls, zip(*rounds, strict=True), strict=True):
        print(f"{name}: {statistics.median(times):.2f} us")


if __name__ == "__main__":
    main()
