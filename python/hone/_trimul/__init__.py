"""The triangle multiplicative update."""

from hone._trimul.calls import pack_trimul, trimul
from hone._trimul.models import swap_trimul, triangle_multiplicative_update

__all__ = ["pack_trimul", "swap_trimul", "triangle_multiplicative_update", "trimul"]
