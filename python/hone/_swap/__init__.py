"""Makes a PyTorch model's modules run on hone, wherever trials show that they do what an op does.

Nothing here knows one kind of layer from another. _trimul and _pair each supply a swapping.Family.
"""

from typing import Any


def unswap(model: Any) -> list[str]:
    """Give each swapped module its own forward back, and return their names."""
    from hone._swap import swapping

    return swapping.unswap(model)
