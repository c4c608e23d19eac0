"""Triangle attention and the transition, and the swap of a whole pair block."""

from hone._pair.calls import transition, triangle_attention, triangle_attention_update
from hone._pair.models import swap

__all__ = ["swap", "transition", "triangle_attention", "triangle_attention_update"]
