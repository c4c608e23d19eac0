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

from parts import Part, parser, results_files, shape_text

# NVRTC compiles a few kernels in more than one way, from one run to the next.
ATTEMPTS = 4


def renew(options: argparse.Namespace, file: Path) -> list[str]:
    """Returns a line for each stale result."""
    export = json.loads(file.read_text())
    stale = []
    with tempfile.TemporaryDirectory() as folder:
        old, new = (Part(options, Path(folder) / name) for name in ("old.db", "new.db"))
        old.hone("cache", "import", file)
        for index, listed in enumerate(old.json("cache", "list")["results"]):
            result = export["results"][index]
            if listed["shape"] != result["shape"]:
                sys.exit(f"{file} is not in the order that `hone cache export` gives")
            shape = shape_text(result["shape"])
            again = ["cache", "list", "--shape", shape, "--device", listed["device"]]
            found = listed
            for _ in range(ATTEMPTS - 1):
                if found.get("reason", "").startswith("sources"):
                    (found,) = old.json(*again)["results"]
            if found["status"] == "fresh":
                result["sources"] = found["current_sources"]
            else:
                stale.append(f"{result['op']} {shape}: {found['reason']}")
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
