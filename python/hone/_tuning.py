"""Tuning from Python."""

import functools
import numbers
import os
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hone import _core, _dispatch
from hone._dispatch import Value

_HOST_NOTE = "host times are of an emulation, and say nothing of speed on a GPU"
_BUDGET = 20
_TIMEOUT = 10


class TestData(NamedTuple):
    """A call's own arguments to tune on, and the right values of what it writes."""

    arrays: dict[str, bytes]
    scalars: dict[str, Value]
    expected: dict[str, bytes]


@dataclass(frozen=True)
class Progress:
    fraction: float
    """Of the budget, from 0 to 1."""
    stage: str
    trials: int
    best_us: float | None


@dataclass(frozen=True)
class Trial:
    config: dict[str, Value]
    status: str
    """One of "ok", "wrong", "compile_error", "launch_error", "crashed" and "timeout"."""
    time_us: float | None
    error: float | None
    """The worst seen, as a share of the tolerance."""
    message: str


@dataclass(frozen=True)
class TuneResult:
    op: str
    device: str
    shape: dict[str, Value]
    config: dict[str, Value]
    time_us: float
    default_time_us: float | None
    earlier_time_us: float | None
    """Of the config that the tuning started from, which is usually what calls ran until then."""
    note: str
    trials: list[Trial] = field(repr=False)


@dataclass(frozen=True)
class RangeSample:
    sizes: dict[str, Value]
    times_us: list[float | None]
    """One for each of the range's configs. None if that one cannot run here."""


@dataclass(frozen=True)
class RangeResult:
    op: str
    device: str
    shape: dict[str, Value]
    configs: list[dict[str, Value]]
    """The first stands for the op's default, whatever that is at each size."""
    trials: int
    note: str
    samples: list[RangeSample] = field(repr=False)


class _ProgressLine:
    """A line on standard error, redrawn in place. In a log it is a new line now and then."""

    def __init__(self, op: str) -> None:
        self._op = op
        self._redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._shown_at = time.monotonic()

    def __call__(self, progress: Progress) -> None:
        if time.monotonic() - self._shown_at < (0.2 if self._redraws else 5):
            return
        self._shown_at = time.monotonic()
        bar = "#" * int(20 * progress.fraction)
        best = "-" if progress.best_us is None else f"{progress.best_us:.1f}"
        self._write(f"[{bar:-<20}] {progress.trials} trials, best {best} us  {progress.stage}")

    def finish(self, summary: str, note: str) -> None:
        self._write(f"{summary} ({note})" if note else summary, last=True)

    def _write(self, text: str, last: bool = False) -> None:
        line = f"Tuning {self._op}: {text}"
        if self._redraws:
            line = f"\r{line:<79}"
        print(line, end="" if self._redraws and not last else "\n", file=sys.stderr, flush=True)


def _to_result(found: _core.TuneResult) -> TuneResult:
    trials = [
        Trial(t.config, t.status, t.time_us, t.error, t.message.decode(errors="replace"))
        for t in found.trials
    ]
    note = _HOST_NOTE if found.device == "host" else ""
    times = found.time_us, found.default_time_us, found.earlier_time_us
    return TuneResult(found.op, found.device, found.shape, found.config, *times, note, trials)


def _found(op: str | os.PathLike[str] | _core.Op) -> _core.Op:
    found_op = _dispatch.find_op(op)
    # A Kernel has given them already.
    for warning in found_op.warnings if found_op is not op else []:
        warnings.warn(warning, stacklevel=3)
    return found_op


def _run(
    tuning: Callable[..., Any],
    op: _core.Op,
    shape: Mapping[str, object],
    device: object,
    budget: float,
    evaluations: int | None,
    timeout: float,
    progress: bool | Callable[[Progress], object],
) -> tuple[Any, _ProgressLine | None]:
    """The result of _core.tune or _core.tune_range, and the line that has shown its progress."""
    for name, seconds in (("budget", budget), ("timeout", timeout)):
        if not isinstance(seconds, numbers.Real):
            raise TypeError(f"{name} must be a number of seconds, but is {seconds!r}")
    if not isinstance(evaluations, numbers.Integral | None):
        raise TypeError(f"evaluations must be an integer or None, but is {evaluations!r}")
    line = _ProgressLine(op.name) if progress is True else None
    listener = progress if callable(progress) else line

    def report(fraction: float, stage: str, trials: int, best_us: float | None) -> None:
        if listener is not None:
            listener(Progress(fraction, stage, trials, best_us))

    fields, name = _dispatch.shape_fields(op, shape), _dispatch.device_name(device)
    limits = float(budget), evaluations, float(timeout)
    try:
        return tuning(op, fields, name, _dispatch.cache_setting(), *limits, report), line
    finally:
        # An interrupted tuning may have stored a result too.
        _dispatch.refresh()


def tune(
    op: str | os.PathLike[str] | _core.Op,
    /,
    *,
    device: object = "cuda",
    budget: float = _BUDGET,
    evaluations: int | None = None,
    timeout: float = _TIMEOUT,
    progress: bool | Callable[[Progress], object] = True,
    **shape: object,
) -> TuneResult:
    """Find the fastest correct config for a shape and store it; later calls then use it.

    `op` is a name or the path of a manifest.
    The shape is given by keyword, as in tune("trimul", n=512, dim=128, hidden=128). `budget` is in
    seconds, as is `timeout`, which is for each candidate. Other threads keep running meanwhile.
    After Ctrl-C, or an exception from `progress`, the cache keeps the best confirmed so far.
    """
    return tune_op(
        _found(op), shape, TestData({}, {}, {}), device, budget, evaluations, timeout, progress
    )


SETTINGS = ("device", "budget", "evaluations", "timeout", "progress")


def tune_op(
    found_op: _core.Op,
    shape: Mapping[str, object],
    data: TestData,
    device: object,
    budget: float = _BUDGET,
    evaluations: int | None = None,
    timeout: float = _TIMEOUT,
    progress: bool | Callable[[Progress], object] = True,
) -> TuneResult:
    tuning = functools.partial(_core.tune, **data._asdict())
    found, line = _run(tuning, found_op, shape, device, budget, evaluations, timeout, progress)
    if found.warning:
        warnings.warn(found.warning, RuntimeWarning, stacklevel=3)
    result = _to_result(found)
    if line is not None:
        line.finish(f"{result.time_us:.1f} us after {len(result.trials)} trials", result.note)
    return result


def _spelt_as_range(name: str, value: object) -> object:
    if not isinstance(value, tuple | list | range):
        return value
    ends = [*value[:1], *value[-1:]] if isinstance(value, range) else value
    if len(ends) != 2 or not all(isinstance(end, numbers.Integral) for end in ends):
        raise TypeError(f"{name} must be two integers, as in (64, 4096), but is {value!r}")
    return f"{ends[0]}..{ends[1]}"


def tune_range(
    op: str | os.PathLike[str] | _core.Op,
    /,
    *,
    device: object = "cuda",
    budget: float = _BUDGET,
    evaluations: int | None = None,
    timeout: float = _TIMEOUT,
    progress: bool | Callable[[Progress], object] = True,
    **shape: object,
) -> RangeResult:
    """Find a few configs that together are near the best for every size in a range, and store them.

    A size that varies is given by its ends, as in tune_range("trimul", n=(64, 2048), dim=128), and
    one that equals another by that one's name, as in m="n". `budget` is for the whole range. The
    rest is as for tune().
    """
    fields = {name: _spelt_as_range(name, value) for name, value in shape.items()}
    found, line = _run(
        _core.tune_range, _found(op), fields, device, budget, evaluations, timeout, progress
    )
    if found.warning:
        warnings.warn(found.warning, RuntimeWarning, stacklevel=2)
    note = _HOST_NOTE if found.device == "host" else ""
    samples = [RangeSample(sample.sizes, sample.times_us) for sample in found.samples]
    if line is not None:
        line.finish(f"{len(found.configs)} configs, timed at {len(samples)} sizes", note)
    return RangeResult(
        found.op, found.device, found.shape, found.configs, found.trials, note, samples
    )
