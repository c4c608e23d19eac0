"""GPU kernels that are specialised, tuned and dispatched at run time."""

from hone import _core, rwkv7
from hone._dispatch import Choice, choice, pinned, refresh, set_cache
from hone._kernel import Kernel
from hone._pair import swap, transition, triangle_attention, triangle_attention_update
from hone._qr import geqrf, orgqr, qr
from hone._results import GeqrfResult, PackedTrimul, QRResult
from hone._swap import unswap
from hone._trimul import pack_trimul, swap_trimul, triangle_multiplicative_update, trimul
from hone._tuning import Progress, RangeResult, RangeSample, Trial, TuneResult, tune, tune_range

__version__ = _core.version()

__all__ = [
    "Choice",
    "GeqrfResult",
    "Kernel",
    "PackedTrimul",
    "Progress",
    "QRResult",
    "RangeResult",
    "RangeSample",
    "Trial",
    "TuneResult",
    "__version__",
    "choice",
    "geqrf",
    "orgqr",
    "pack_trimul",
    "pinned",
    "qr",
    "refresh",
    "rwkv7",
    "set_cache",
    "swap",
    "swap_trimul",
    "transition",
    "triangle_attention",
    "triangle_attention_update",
    "triangle_multiplicative_update",
    "trimul",
    "tune",
    "tune_range",
    "unswap",
]
