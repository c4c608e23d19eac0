"""Checkpoints that PyTorch saved, such as BlinkDL's .pth files."""

import pickle
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hone._arrays.library import type_name


def is_pickle(path: Path) -> bool:
    """By the content, since the same formats go by many extensions."""
    try:
        # Opening a pipe would wait.
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(4) == b"PK\3\4"
    except OSError:
        return False  # The reader of safetensors then says why.


def read(paths: Sequence[Path]) -> dict[str, Any]:
    """The tensors of all the files, on the CPU. No code of a file's choosing is run."""
    tensors: dict[str, Any] = {}
    for path in paths:
        more = _tensors_in(path)
        if twice := tensors.keys() & more.keys():
            raise ValueError(f"the checkpoint has two tensors named {min(twice)!r:.80}")
        tensors |= more
    return tensors


def _tensors_in(path: Path) -> Mapping[str, Any]:
    torch = _safe_torch(path)
    try:
        loaded = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise ValueError(f"cannot read {path}: {_cause_of(error)}") from error
    # Trainers keep the weights under this key, beside the optimiser's state.
    if isinstance(loaded, Mapping):
        loaded = loaded.get("state_dict", loaded)
    if not isinstance(loaded, Mapping):
        raise ValueError(f"{path} must hold a dict of tensors, but holds {type_name(loaded)}")
    for name, value in loaded.items():
        if not isinstance(name, str) or not isinstance(value, torch.Tensor):
            raise ValueError(
                f"{path} must hold only named tensors, but {name!r:.80} is {type_name(value)}"
            )
        if not value.is_floating_point() or value.element_size() == 1:
            raise ValueError(
                f"{name!r:.80} in {path} is {value.dtype}. hone does not run quantised weights"
            )
    return loaded


def _safe_torch(path: Path) -> Any:
    try:
        import torch
    except ImportError as error:
        raise ImportError(
            f"{path} is a PyTorch pickle, and reading it needs PyTorch. Install torch, or use the "
            "model's safetensors"
        ) from error
    # Before that, a file could run code in spite of weights_only (CVE-2025-32434).
    if torch.__version__ < (2, 6):
        raise ImportError(
            f"{path} is a PyTorch pickle, and reading it safely needs PyTorch 2.6 or later, not "
            f"{torch.__version__}"
        )
    return torch


def _cause_of(error: Exception) -> str:
    if not isinstance(error, pickle.UnpicklingError):
        return f"the PyTorch pickle may be damaged or truncated. PyTorch says: {error!r:.200}"
    # Here PyTorch's own message is long, and starts by suggesting the unsafe loader.
    if found := re.search(r"GLOBAL (\S+)", str(error)):
        return (
            f"the PyTorch pickle refers to {found[1]:.80}, which the safe loader refuses since it "
            "could run code. Use a file that holds only tensors"
        )
    return "the PyTorch pickle is damaged, or is not one that the safe loader reads"
