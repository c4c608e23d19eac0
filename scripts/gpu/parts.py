"""What the long GPU jobs share. They run in parts, which start no step once their time is up."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
UNFINISHED = 3


def parser(description: str) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument(
        "--bin", type=Path, default=ROOT / "build/bin", help="has hone and hone_tests"
    )
    made.add_argument("--minutes", type=float, default=6.5, help="start no step after this long")
    return made


class Suite(NamedTuple):
    op: str
    name: str
    shapes: list[dict[str, Any]]
    weights: list[int]

    def title(self) -> str:
        return f"{self.op} {self.name}"


class Part:
    def __init__(self, arguments: argparse.Namespace, cache: Path) -> None:
        self.bin: Path = arguments.bin
        self._environment = os.environ | {"HONE_CACHE": str(cache), "HONE_SITE_CACHE": ""}
        self._end: float = time.monotonic() + 60 * arguments.minutes

    def is_over(self) -> bool:
        return time.monotonic() > self._end

    def hone(self, *words: object, may_fail: bool = False) -> str:
        command = [str(self.bin / "hone"), *map(str, words)]
        done = subprocess.run(
            command, env=self._environment, capture_output=True, text=True, check=False
        )
        if done.returncode != 0 and not (may_fail and done.stdout):
            sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
        return done.stdout

    def json(self, *words: object, may_fail: bool = False) -> Any:
        return json.loads(self.hone(*words, "--json", may_fail=may_fail))

    def suites(self) -> Iterator[Suite]:
        """Every op's suites for GPUs."""
        for op in self.json("ops")["ops"]:
            for name, shapes in op["suites"].items():
                if name != "small":
                    weights = op.get("suite_weights", {}).get(name, [1] * len(shapes))
                    yield Suite(op["name"], name, shapes, weights)


def results_files() -> list[Path]:
    return sorted(ROOT.glob("templates/*/results/*.json"))


def results_file(op: str) -> Path:
    """In the folder of the workload whose name is part of the op's, but for the pair layers."""
    name = "pair" if op.startswith(("triangle_attention", "transition")) else op
    (workload,) = (folder for folder in (ROOT / "templates").iterdir() if folder.name in name)
    return workload / "results" / f"{op}.json"


def shipped(op: str) -> list[dict[str, Any]]:
    """An op's shipped results, with each device named as `hone bench` names it."""
    file = results_file(op)
    results = json.loads(file.read_text())["results"] if file.exists() else []
    return [each | {"device": each["device"].rpartition(" (")[0]} for each in results]


def shape_text(shape: Mapping[str, Any]) -> str:
    return ",".join(f"{name}={value}" for name, value in shape.items())


def leave_unfinished() -> None:
    print("The time for this part is up. Run it again to go on.", file=sys.stderr)
    sys.exit(UNFINISHED)
