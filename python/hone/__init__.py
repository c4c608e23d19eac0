"""GPU kernels that are specialised, tuned and dispatched at run time."""

from hone import rwkv7
from hone._core import __version__
from hone._dispatch import Choice, choice, pinned, refresh, set_cache
from hone._kernel import Kernel
from hone._qr import geqrf, orgqr, qr
from hone._trimul import trimul
from hone._tuning import Progress, Trial, TuneResult, tune

__all__ = [
    "Choice",
    "Kernel",
    "Progress",
    "Trial",
    "TuneResult",
    "__version__",
    "choice",
    "geqrf",
    "orgqr",
    "pinned",
    "qr",
    "refresh",
    "rwkv7",
    "set_cache",
    "trimul",
    "tune",
]
