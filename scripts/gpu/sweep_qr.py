"""Times `qr` on a grid of sizes, and lists the steps at which the time outgrows the flops."""

import argparse
from functools import partial
from itertools import pairwise

import torch

import hone
from cold_timer import time_us

SIDES = [side << shift for shift in range(19) for side in (4, 6)]
MOST_ELEMENTS = 1 << 26
CLIFF = 1.35

Size = tuple[int, int]


def sizes() -> list[Size]:
    return [(m, n) for n in SIDES for m in SIDES if n <= m and m * n <= MOST_ELEMENTS]


def flops(m: int, n: int) -> float:
    return 4 * m * n**2 - 4 * n**3 / 3


def steps(times: dict[Size, float]) -> list[tuple[float, Size, Size]]:
    """From each size to its larger neighbours: how much more the time grows than the flops."""
    larger = dict(pairwise(SIDES))
    return [
        (times[after] / times[m, n] * flops(m, n) / flops(*after), (m, n), after)
        for m, n in times
        for after in ((larger.get(m, 0), n), (m, larger[n]))
        if after in times
    ]


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--f64", action="store_true")
    dtype = torch.float64 if options.parse_args().f64 else torch.float32
    times = {}
    for size in sizes():
        call = partial(hone.qr, torch.randn(size, dtype=dtype, device="cuda"))
        times[size] = time_us(call, calls=5, head_start_cycles=10**6)
        print(f"{size}: {times[size]:.1f} us", flush=True)
    found = sorted(steps(times), reverse=True)
    cliffs = [step for step in found if step[0] > CLIFF]
    print(f"{len(cliffs)} of {len(found)} steps between {len(times)} sizes are over {CLIFF}")
    for ratio, before, after in cliffs or found[:1]:
        print(f"{ratio:.2f}: {before} takes {times[before]:.1f} us, {after} {times[after]:.1f}")


if __name__ == "__main__":
    main()
