"""The GPU's time for a call from PyTorch, with L2 flushed."""

import statistics
from collections.abc import Callable

import torch

FLUSHED_BYTES = 256 << 20


def time_us(call: Callable[[], object], calls: int = 15, head_start_cycles: int = 10**7) -> float:
    """The median. The GPU first idles while Python enqueues the call, so Python is not timed."""
    flushed = torch.empty(FLUSHED_BYTES, dtype=torch.uint8, device="cuda")
    call()
    marks = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(calls)]
    for start, end in marks:
        torch.cuda._sleep(head_start_cycles)
        flushed.zero_()
        start.record()
        call()
        end.record()
        end.synchronize()
    return float(1e3 * statistics.median(start.elapsed_time(end) for start, end in marks))
