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
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any, NamedTuple

import performance_page
import pytorch_qr
import time_from_pytorch
from parts import ROOT, Part, leave_unfinished, parser, shipped

SLACK = 1.03
STEP_SECONDS = 240
# More only take turns on the GPU, until each runs out of time.
SANITIZERS_AT_ONCE = 6
TESTS_FOR_A_PROCESS = 10
SOURCES = (
    "api cache catalog cli compiler core device include models python runtime system templates "
    "tests tuner"
)
FROM_PYTORCH = "TriMul from PyTorch"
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
# A spoilt context fails every later test, and the first failures must fit in the report.
PYTEST_OPTIONS = [
    "-q",
    "-ra",
    "--maxfail=3",
    "--tb=short",
    "--disable-warnings",
    "--color=no",
    "-pno:cacheprovider",
]
# The reason for a skip, as GoogleTest prints it and as pytest's summary does.
SKIP = re.compile(r"^(?:.*: Skipped\n|SKIPPED \[\d+\] .*?: )(.*)", re.MULTILINE)


class Step(NamedTuple):
    name: str
    command: list[str]
    test_files: list[Path]


class Stage(NamedTuple):
    steps: list[Step]
    at_once: int


def tests_matching(tests: str, pattern: str) -> list[str]:
    listing = subprocess.check_output(
        [tests, "--gtest_list_tests", f"--gtest_filter={pattern}"], text=True
    )
    suites = re.findall(r"^(\S+\.).*\n((?:  .*\n)+)", listing, re.MULTILINE)
    return [suite + line.split()[0] for suite, lines in suites for line in lines.splitlines()]


def cpp_steps(tests: str, pattern: str) -> list[Step]:
    files = sorted(ROOT.glob("tests/*_test.cpp"))
    names = tests_matching(tests, pattern)
    return [Step(name, [tests, f"--gtest_filter={name}"], files) for name in names]


def sanitized(step: Step, tool: str) -> Step:
    command = ["compute-sanitizer", "--error-exitcode=1", f"--tool={tool}"]
    # QR's references make thousands of launches. In a test with fp16 cuBLAS this filter crashes.
    if tool == "racecheck" and step.name.startswith("Qr"):
        command += ["--kernel-name", "kns=qr_"]
    return Step(f"{tool} {step.name}", command + step.command, step.test_files)


def python_steps(markers: str, *, in_parallel: bool) -> list[Step]:
    """One for each file with such tests, the largest first."""
    pytest = [sys.executable, "-m", "pytest", *PYTEST_OPTIONS, "-m", markers]
    listing = subprocess.check_output([*pytest, "--collect-only", "tests/python"], cwd=ROOT)
    steps = []
    for file, count in Counter(re.findall(r"(?m)^(\S+?)::", listing.decode())).most_common():
        processes = count // TESTS_FOR_A_PROCESS if in_parallel else 0
        command = [*pytest, f"--numprocesses={processes}", "--dist=loadgroup", str(ROOT / file)]
        steps.append(Step(f"{file}, {markers}", command, [ROOT / file]))
    return steps


def checking_stages(tests: str) -> Iterator[Stage]:
    """Most of a test's time goes on compiling, so they share the GPU where they can."""
    cores = os.cpu_count() or 1
    yield Stage(cpp_steps(tests, f"{ON_GPU}-{ALONE}"), cores)
    yield Stage(python_steps("gpu and not alone", in_parallel=True), max(cores * 3 // 4, 1))
    yield Stage(cpp_steps(tests, ALONE) + python_steps("alone", in_parallel=False), 1)
    chosen = cpp_steps(tests, ":".join(SANITIZED))
    steps = [sanitized(step, tool) for tool in ("racecheck", "memcheck") for step in chosen]
    yield Stage(steps, min(cores, SANITIZERS_AT_ONCE))


def digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


def source_digest(*, with_results: bool) -> str:
    """Of all but the test files, since an edit of one need not repeat the steps of the others."""
    return digest(
        path
        for path in sorted(path for name in SOURCES.split() for path in (ROOT / name).rglob("*"))
        if path.is_file()
        and "__pycache__" not in path.parts
        and not (path.match("test_*.py") or path.match("*_test.cpp"))
        and (with_results or path.parent.name != "results")
    )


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
        fault = f"exit status {done.returncode}\n{output[-6000:]}"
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

    def source_of(step: Step) -> str:
        return source + digest(step.test_files)

    def run(step: Step) -> tuple[str, float] | None:
        return None if part.is_over() else run_check(step.command, expected)

    for stage in checking_stages(str(part.bin / "hone_tests")):
        with ThreadPoolExecutor(stage.at_once) as pool:
            due = {
                pool.submit(run, step): step
                for step in stage.steps
                if not record.has_passed(step.name, source_of(step))
            }
            for job in as_completed(due):
                if outcome := job.result():
                    step = due[job]
                    record.note(step.name, source_of(step), outcome[0], seconds=round(outcome[1]))
        if not all(job.result() for job in due):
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
    # Last, since this process then holds the GPU.
    if not record.has_passed(FROM_PYTORCH, source):
        time_from_pytorch.measure_all()
        record.note(FROM_PYTORCH, source, "")
    measured = {name: step["results"] for name, step in record.steps.items() if "results" in step}
    # A wrong result has no time. Slow ones are shown as they are.
    if all(each["status"] == "ok" for results in measured.values() for each in results):
        for name, results in measured.items():
            pytorch_qr.add_baselines(name, results, "cuda")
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
