"""Tunes every suite, and the ranges of ranges.json, into each workload's results/.

The next build embeds those files. It resumes from them: what is fresh is kept, what is stale is
confirmed, and only the rest is searched. It then writes the suites' times into docs/performance.md.
The exit status is 3 if it must be run again.
"""

import json
import tempfile
from pathlib import Path

import performance_page
from parts import Part, leave_unfinished, parser, results_file, results_files, shape_text

# By op: the widths and types that real models use.
RANGES: dict[str, list[str]] = json.loads(Path(__file__).with_name("ranges.json").read_text())


def export(part: Part, op: str) -> None:
    """Just the suites' shapes and the ranges, and not the stand-ins that were searched for them."""
    shapes = [
        f"--shape={shape_text(shape)}"
        for suite in part.suites()
        if suite.op == op
        for shape in suite.shapes
    ]
    shapes += [f"--shape={shape}" for shape in RANGES.get(op, [])]
    results_file(op).parent.mkdir(exist_ok=True)
    part.hone("cache", "export", op, *shapes, "--output", results_file(op))


def status_of(part: Part, op: str, shape: str, device: str) -> str | None:
    """Fresh or stale, if it has been tuned on this kind of device."""
    if ".." in shape:
        listing = part.json("cache", "list", op, "--shape", shape, "--device", device)
        return next((str(each["status"]) for each in listing.get("ranges", [])), None)
    (choice,) = part.json("cache", "explain", op, "--shape", shape, "--device", device)["results"]
    return {"tuned": "fresh", "stale": "stale"}.get(choice["origin"])


def ship(part: Part, op: str, shape: str, budget: str, device: str, *, again: bool) -> None:
    status = None if again else status_of(part, op, shape, device)
    if status == "fresh":
        return
    how = ["--stale"] if status == "stale" else ["--budget", budget]
    tuned = part.json("tune", op, "--shape", shape, "--device", device, *how)
    for result in tuned["results"]:
        print(f"{op} {shape}: {result['time_us']:.2f} us", flush=True)
    for result in tuned.get("ranges", []):
        print(f"{op} {shape}: {len(result['configs'])} configs", flush=True)
    export(part, op)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("op", nargs="*", help="only these ops")
    options.add_argument("--only", choices=["suites", "ranges"])
    options.add_argument("--budget", default="20s", help="for each shape")
    options.add_argument("--range-budget", default="90s", help="for each range")
    options.add_argument(
        "--again",
        metavar="FIELD=VALUE",
        help="search anew the shapes with this, such as batch=64, whatever results they have",
    )
    options.add_argument("--device", default="cuda:0")
    options.add_argument("--cache", type=Path, help="keeps binaries from one part to the next")
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        part = Part(arguments, arguments.cache or Path(folder) / "cache.db")
        if earlier := results_files():
            part.hone("cache", "import", *earlier)
        jobs = []
        if arguments.only != "ranges":
            jobs += [
                (suite.op, shape_text(shape), arguments.budget)
                for suite in part.suites()
                for shape in suite.shapes
            ]
        if arguments.only != "suites":
            jobs += [(op, shape, arguments.range_budget) for op in RANGES for shape in RANGES[op]]
        for op, shape, budget in jobs:
            if part.is_over():
                leave_unfinished()
            if op in (arguments.op or [op]):
                again = arguments.again in shape.split(",")
                ship(part, op, shape, budget, arguments.device, again=again)
        performance_page.write_shipped(part)


if __name__ == "__main__":
    main()
