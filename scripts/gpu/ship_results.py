"""Tunes every suite on this GPU, into each workload's results/, which the next build embeds.

It resumes from those files: a fresh result is kept, a stale one is confirmed, and only a shape with
neither is searched. It then writes their times into docs/performance.md. The exit status is 3 if it
must be run again.
"""

import tempfile
from pathlib import Path

import performance_page
from parts import Part, leave_unfinished, parser, results_file, results_files, shape_text


def export(part: Part, op: str) -> None:
    """Just the suites' shapes, and not the stand-ins that were searched for them."""
    shapes = [
        f"--shape={shape_text(shape)}"
        for suite in part.suites()
        if suite.op == op
        for shape in suite.shapes
    ]
    results_file(op).parent.mkdir(exist_ok=True)
    part.hone("cache", "export", op, *shapes, "--output", results_file(op))


def ship(part: Part, op: str, shape: str, budget: str, *, again: bool) -> None:
    (choice,) = part.json("cache", "explain", op, "--shape", shape)["results"]
    origin = None if again else choice["origin"]
    if origin == "tuned":
        return
    how = ["--stale"] if origin == "stale" else ["--budget", budget]
    for result in part.json("tune", op, "--shape", shape, *how)["results"]:
        print(f"{op} {shape}: {result['time_us']:.2f} us", flush=True)
    export(part, op)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("op", nargs="*", help="only these ops")
    options.add_argument("--budget", default="20s", help="for each shape")
    options.add_argument(
        "--again",
        metavar="FIELD=VALUE",
        help="search anew the shapes with this, such as batch=64, whatever results they have",
    )
    options.add_argument("--cache", type=Path, help="keeps binaries from one part to the next")
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        part = Part(arguments, arguments.cache or Path(folder) / "cache.db")
        if earlier := results_files():
            part.hone("cache", "import", *earlier)
        for suite in part.suites():
            for shape in suite.shapes if suite.op in (arguments.op or [suite.op]) else []:
                if part.is_over():
                    leave_unfinished()
                text = shape_text(shape)
                again = arguments.again in text.split(",")
                ship(part, suite.op, text, arguments.budget, again=again)
        performance_page.write_shipped(part)


if __name__ == "__main__":
    main()
