"""GPU kernels that are specialised, tuned and dispatched at run time."""

from hone._core import __version__
from hone._dispatch import Choice, choice, set_cache
from hone._trimul import trimul
from hone._tuning import Progress, Trial, TuneResult, tune

__all__ = [
    "Choice",
    "Progress",
    "Trial",
    "TuneResult",
    "__version__",
    "choice",
    "set_cache",
    "trimul",
    "tune",
]
