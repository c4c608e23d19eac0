"""The whole GPU acceptance: tests, compute-sanitizer and benchmarks.

It writes the tables of docs/performance.md. Steps that passed are kept in a record, and are not run
again until the source changes. The exit status is 1 if a step failed, and 3 if it must be run
again.
"""

import hashlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import performance_page
from parts import ROOT, Part, leave_unfinished, parser, shipped

SLACK = 1.03
STEP_SECONDS = 240
SOURCES = (
    "api cache catalog cli compiler core device include models python runtime system templates "
    "tests tuner"
)
ON_GPU = "*/gpu:*OnGpu*:Gpu*:Twins*"
# These need all of the GPU's memory, or look at whether it is shared.
ALONE = "*Tuner*/gpu:*OffsetsPast*:*BesideAStream*:*ManyRowsAndLong*:*BeatsCusolver"
SANITIZED = [
    "Trimul.SampledConfigs*/gpu",
    "Trimul.*InPieces*/gpu",
    "Trimul.AnUntuned*/gpu",
    "Trimul.TheContraction*/gpu",
    "TrimulBackward.*/gpu",
    "PairOnGpu.SmallShapes",
    "Qr.*InPlaceWithGaps/gpu",
    "Qr.*InACluster/gpu",
    "Qr.Tiny*/gpu",
    "Qr.Blocked*/gpu",
    "QrPanels.*/gpu",
    "QrOnGpu.OneTallMatrix",
    "Rwkv7.Pointwise*/gpu",
    "Rwkv7.*Wkv/gpu",
    "Rwkv7.EachDown*/gpu",
    "Rwkv7.Streamed*/gpu",
    "Rwkv7Model.*/gpu",
    "Rwkv7ModelOnGpu.EachWayOfFetching",
]
# A spoilt context fails every later test, and the first failure must fit in the report.
PYTEST_OPTIONS = [
    "-q",
    "-ra",
    "--exitfirst",
    "--tb=short",
    "--disable-warnings",
    "--color=no",
    "-pno:cacheprovider",
]
# The reason for a skip, as GoogleTest prints it and as pytest's summary does.
SKIP = re.compile(r"^(?:.*: Skipped\n|SKIPPED \[\d+\] .*?: )(.*)", re.MULTILINE)

Commands = dict[str, list[str]]


def tests_matching(tests: str, pattern: str) -> list[str]:
    listing = subprocess.check_output(
        [tests, "--gtest_list_tests", f"--gtest_filter={pattern}"], text=True
    )
    suites = re.findall(r"^(\S+\.).*\n((?:  .*\n)+)", listing, re.MULTILINE)
    return [suite + line.split()[0] for suite, lines in suites for line in lines.splitlines()]


def checking_steps(tests: str) -> list[Commands]:
    """The commands of each dict run side by side. Most of their time goes on compiling."""
    pytest = [sys.executable, "-m", "pytest", str(ROOT / "tests/python"), *PYTEST_OPTIONS]
    shared = {
        name: [tests, f"--gtest_filter={name}"]
        for name in tests_matching(tests, f"{ON_GPU}-{ALONE}")
    }
    sanitized = {
        f"{tool} {name}": [
            "compute-sanitizer",
            "--error-exitcode=1",
            f"--tool={tool}",
            *shared[name],
        ]
        for tool in ("racecheck", "memcheck")
        for name in tests_matching(tests, ":".join(SANITIZED))
    }
    return [
        shared,
        sanitized,
        {
            "Python tests": [
                *pytest,
                "-nlogical",
                "--maxprocesses=12",
                "-m",
                "gpu and not alone",
            ]
        },
        {"C++ tests alone": [tests, f"--gtest_filter={ALONE}"]},
        {"Python tests alone": [*pytest, "-m", "alone"]},
    ]


def source_digest(*, with_results: bool) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for folder in SOURCES.split() for path in (ROOT / folder).rglob("*")):
        if (
            path.is_file()
            and "__pycache__" not in path.parts
            and (with_results or path.parent.name != "results")
        ):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


class Record:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.steps: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}
        self.failures: list[str] = []

    def has_passed(self, name: str, source: str) -> bool:
        step = self.steps.get(name)
        return step is not None and step["source"] == source and not step["fault"]

    def note(self, name: str, source: str, fault: str, **more: Any) -> None:
        print(f"{'FAILED' if fault else 'passed'}: {name}\n{fault}".strip(), flush=True)
        self.failures += [name] if fault else []
        self.steps[name] = {"source": source, "fault": fault, **more}
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_text(json.dumps(self.steps, indent=1))


def expected_skips(gpu: dict[str, Any]) -> set[str]:
    # That checkpoint is not in the repository.
    expected = {"needs the tiny checkpoint"}
    architecture = int(re.sub(r"\D", "", gpu["target"]))
    if architecture < 90:
        expected.add("needs sm_90")
    if architecture != 90:
        expected.add("needs an sm_90 GPU")
    if gpu["memory_bytes"] < 70 << 30:
        expected.add("needs 70 GiB")
    return expected


def run_check(command: list[str], expected: set[str]) -> tuple[str, float]:
    """The end of its output if it failed, and the seconds that it took."""
    start = time.monotonic()
    done = subprocess.run(
        ["timeout", str(STEP_SECONDS), *command],
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    output = done.stdout + done.stderr
    reasons = set(SKIP.findall(output))
    has_run = "[  PASSED  ] 0 tests" not in output or reasons
    fault = ""
    if done.returncode != 0 or not has_run:
        fault = f"exit status {done.returncode}\n{output[-3000:]}"
    elif reasons - expected:
        fault = f"unexpected skips: {sorted(reasons - expected)}"
    return fault, time.monotonic() - start


def fault_of(op: str, results: list[dict[str, Any]], count: int) -> str:
    """With an empty cache, a suite must be right, and as fast as its shipped results say."""
    if len(results) != count or any(each["status"] != "ok" for each in results):
        return "a shape is wrong, or did not run"
    tuned = [each for each in shipped(op) if each["device"] == results[0]["device"]]
    if not tuned:
        return ""
    if any(each["origin"] != "tuned" for each in results):
        return "a shape has no fresh shipped result. Run ship_results.py, and build again"
    ratio = statistics.geometric_mean(
        each["time_us"] / next(old["time_us"] for old in tuned if old["shape"] == each["shape"])
        for each in results
    )
    return f"it takes {ratio:.3f} times as long as when it was tuned" if ratio > SLACK else ""


def check(part: Part, record: Record, gpu: dict[str, Any]) -> None:
    expected = expected_skips(gpu)
    source = source_digest(with_results=False)

    def run(command: list[str]) -> tuple[str, float] | None:
        return None if part.is_over() else run_check(command, expected)

    for commands in checking_steps(str(part.bin / "hone_tests")):
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            due = {
                pool.submit(run, command): name
                for name, command in commands.items()
                if not record.has_passed(name, source)
            }
            for step in as_completed(due):
                if outcome := step.result():
                    record.note(due[step], source, outcome[0], seconds=round(outcome[1]))
        if not all(step.result() for step in due):
            leave_unfinished()


def measure(part: Part, record: Record) -> None:
    source = source_digest(with_results=True)
    for suite in part.suites():
        name = suite.title()
        if record.has_passed(name, source):
            continue
        if part.is_over():
            leave_unfinished()
        baselines = [] if performance_page.has_own_peer(name) else ["--no-baselines"]
        words = ["bench", suite.op, "--suite", suite.name, *baselines]
        results = part.json(*words, may_fail=True)["results"]
        record.note(name, source, fault_of(suite.op, results, len(suite.shapes)), results=results)
    measured = {name: step["results"] for name, step in record.steps.items() if "results" in step}
    # A wrong result has no time. Slow ones are shown as they are.
    if all(each["status"] == "ok" for results in measured.values() for each in results):
        performance_page.write(measured, performance_page.BENCHED)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--record", type=Path, default=ROOT / "build/acceptance.json")
    options.add_argument("--only", choices=["checks", "benchmarks"])
    arguments = options.parse_args()
    record = Record(arguments.record)
    with tempfile.TemporaryDirectory() as folder:
        part = Part(arguments, Path(folder) / "empty.db")
        gpus = [each for each in part.json("devices")["devices"] if each["id"] != "host"]
        if not gpus:
            sys.exit("The acceptance needs a GPU, and `hone devices` finds none.")
        if arguments.only != "benchmarks":
            check(part, record, gpus[0])
        if arguments.only != "checks":
            measure(part, record)
    if record.failures:
        sys.exit(f"Failed: {', '.join(record.failures)}")


if __name__ == "__main__":
    main()
