"""A manifest that is a dict. It gets a file, since the tuner's worker and the command need one."""

import contextlib
import functools
import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from hone import _core, _dispatch


def saved(manifest: Mapping[str, Any]) -> Path:
    """Beside the cache if that can be written, so that `hone tune --misses` finds it later."""
    whole = dict(manifest)
    if _has_paths(whole):
        whole.setdefault("folder", str(Path.cwd()))
    text = json.dumps(whole, indent=1, default=_as_json)
    kernel = str(whole.get("kernel", "")).partition("<")[0].rpartition(":")[2].strip()
    name = Path(hashlib.sha256(text.encode()).hexdigest()[:16])
    name /= f"{kernel if kernel.isidentifier() else 'kernel'}.json"
    cache = _core.writable_cache(_dispatch.cache_setting())
    if cache is not None:
        with contextlib.suppress(OSError):
            return _write(f"{cache}.manifests" / name, text)
    return _write(_temporary().name / name, text)


@functools.cache
def _temporary() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="hone-")


def _write(path: Path, text: str) -> Path:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Every process of a job may be doing the same.
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
            file.write(text)
        Path(file.name).chmod(path.parent.stat().st_mode & 0o666)
        Path(file.name).replace(path)
    return path


def _has_paths(value: object) -> bool:
    if isinstance(value, Mapping):
        return any(
            str(key).lower() in ("source", "includes", "data") or _has_paths(each)
            for key, each in value.items()
        ) or '#include "' in str(value.get("code", ""))
    return isinstance(value, list | tuple) and any(map(_has_paths, value))


def _as_json(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    advice = " Write it as a list" if isinstance(value, Iterable) else ""
    if callable(value):
        advice = " Write a constraint as a string, and pass a reference function to tune()"
    raise TypeError(
        f"a manifest holds numbers, strings, lists and dicts, not {value!r:.80}.{advice}"
    )
