"""GPU kernels that are specialised, tuned and dispatched at run time."""

from hone import rwkv7
from hone._core import __version__
from hone._dispatch import Choice, choice, refresh, set_cache
from hone._qr import geqrf, orgqr, qr
from hone._trimul import trimul
from hone._tuning import Progress, Trial, TuneResult, tune

__all__ = [
    "Choice",
    "Progress",
    "Trial",
    "TuneResult",
    "__version__",
    "choice",
    "geqrf",
    "orgqr",
    "qr",
    "refresh",
    "rwkv7",
    "set_cache",
    "trimul",
    "tune",
]
