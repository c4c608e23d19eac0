"""Times PyTorch's QR on the suites where it is the fastest peer."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from cold_timer import time_us
from performance_page import QUOTED

PEERS: dict[str, Callable[[Any], object]] = {
    "torch.geqrf": torch.geqrf,
    "torch.linalg.qr": torch.linalg.qr,
}
DTYPES = {"f32": torch.float32, "f64": torch.float64}
# A call can take half a second.
CALLS = 5


def add_baselines(suite: str, results: Sequence[dict[str, Any]], device: str) -> None:
    """Adds PyTorch's time to each result of `hone bench`, if it is that suite's peer."""
    peer = QUOTED.get(suite, {}).get("peer")
    if peer not in PEERS:
        return
    for result in results:
        shape = result["shape"]
        sizes = shape["batch"], shape["m"], shape["n"]
        a = torch.randn(sizes, dtype=DTYPES[shape["dtype"]], device=device)
        result["baselines_us"] = {peer: time_us(partial(PEERS[peer], a), CALLS)}
