"""Tuning on a Ray cluster. It needs the extra: pip install 'hone-kernels[ray]'."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import ray

from hone import _dispatch
from hone._dispatch import Value

Problem = tuple[str | os.PathLike[str], Mapping[str, Value]]


def _hone(*words: str) -> str:
    done = subprocess.run([sys.executable, "-m", "hone", *words], capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr[done.stderr.find("hone: ") :].strip())
    return done.stdout


def _tune_on_node(words: list[str]) -> tuple[dict[str, Any], bytes]:
    """Return the result, and a cache that has it with its trials."""
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder) / "cache.db"
        (result,) = json.loads(_hone("tune", "--json", f"--cache={cache}", *words))["results"]
        _hone("cache", "prune", "--max-size=1MB", f"--cache={cache}")
        return result, cache.read_bytes()


def tune(
    problems: Iterable[Problem],
    *,
    device: str = "cuda",
    budget: float = 20,
    evaluations: int | None = None,
    timeout: float = 10,
) -> list[dict[str, Any]]:
    """Tune each (op, shape) as a Ray task with a GPU of its own, and merge the results here.

    A manifest must be at the same path on every node. Each result is merged as it comes in, and
    a failure is raised only after all the others are done. Returns, in order, the results that
    `hone tune --json` prints.
    """
    device = _dispatch.device_name(device)
    options = [f"--device={device}", f"--budget={budget}", f"--timeout={timeout}"]
    options += [] if evaluations is None else [f"--evaluations={evaluations}"]
    commands = []
    for op, shape in problems:
        found = _dispatch.find_op(op)
        fields = ",".join(f"{k}={v}" for k, v in _dispatch.shape_fields(found, shape).items())
        commands.append([*options, f"--shape={fields}", "--", found.manifest or found.name])

    task = ray.remote(num_gpus=0 if device == "host" else 1)(_tune_on_node)
    tasks = [task.remote(command) for command in commands]
    own_cache = [f"--cache={_dispatch.cache_setting()}"] if _dispatch.cache_setting() else []
    results, failures, pending = {}, [], tasks
    while pending:
        (done,), pending = ray.wait(pending)
        try:
            results[done], cache = ray.get(done)
        except ray.exceptions.RayError as error:
            failures.append(str(getattr(error, "cause", error)))
            continue
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(cache)
            _hone("cache", "import", file.name, *own_cache)
    _dispatch.refresh()
    if failures:
        raise RuntimeError(f"{len(failures)} of {len(tasks)} failed:\n" + "\n".join(failures))
    return [results[each] for each in tasks]
