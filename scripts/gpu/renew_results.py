"""Records today's sources in each shipped result whose plan and machine code are unchanged.

It needs no GPU. It lists the results that are stale, and its exit status is 1 if there are any.
"""

import argparse
import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from parts import Part, parser, results_files, shape_text

# NVRTC compiles a few kernels in more than one way, from one run to the next.
ATTEMPTS = 4


def appraised(part: Part, kind: str, listed: dict[str, Any]) -> dict[str, Any]:
    again = ["cache", "list", "--shape", shape_text(listed["shape"]), "--device", listed["device"]]
    for _ in range(ATTEMPTS - 1):
        if listed.get("reason", "").startswith("sources"):
            (listed,) = part.json(*again)[kind]
    return listed


def renew(options: argparse.Namespace, file: Path) -> list[str]:
    """Returns a line for each stale result or range."""
    export = json.loads(file.read_text())
    stale = []
    with tempfile.TemporaryDirectory() as folder:
        old, new = (Part(options, Path(folder) / name) for name in ("old.db", "new.db"))
        old.hone("cache", "import", file)
        listing = old.json("cache", "list")
        for kind in ("results", "ranges"):
            for stored, listed in zip(export.get(kind, []), listing.get(kind, []), strict=True):
                if listed["shape"] != stored["shape"]:
                    sys.exit(f"{file} is not in the order that `hone cache export` gives")
                found = appraised(old, kind, listed)
                if found["status"] != "fresh":
                    stale.append(f"{stored['op']} {shape_text(stored['shape'])}: {found['reason']}")
                elif kind == "results":
                    stored["sources"] = found["current_sources"]
                else:
                    for config, now in zip(
                        stored["configs"], found["current_sources"], strict=True
                    ):
                        config["sources"] = now
        # hone's own export keeps the file's layout.
        renewed = Path(folder) / file.name
        renewed.write_text(json.dumps(export))
        new.hone("cache", "import", renewed)
        new.hone("cache", "export", "--output", file)
    return stale


def main() -> None:
    options = parser(__doc__).parse_args()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        lists = pool.map(partial(renew, options), results_files())
        stale = [line for lines in lists for line in lines]
    if stale:
        sys.exit("\n".join(["These are stale:", *stale]))


if __name__ == "__main__":
    main()
