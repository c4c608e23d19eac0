"""Finds a module's layers, and their weights, by their paths."""

from typing import Any, Protocol

PARTS = ("weight", "bias")


class HasLayers(Protocol):
    def layers(self) -> tuple[str, ...]:
        """Their paths in the module."""


def layer_at(module: Any, path: str) -> Any:
    """None if there is none."""
    for name in path.split("."):
        module = None if module is None else module._modules.get(name)
    return module


def tensors_of(module: Any, layout: HasLayers) -> dict[str, Any]:
    """Each layer's weight and bias, or None, by their names in a state_dict."""
    return {
        f"{layer}.{part}": getattr(layer_at(module, layer), part, None)
        for layer in layout.layers()
        for part in PARTS
    }
