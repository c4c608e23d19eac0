"""Fails if a module includes a header of one that it does not link, as CMakeLists.txt has them.

The compiler cannot tell, since every module has the project's root on its include path.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

MODULE = re.compile(r"^hone_module\((\w+) LINKS (.*)\)", re.MULTILINE)
PROGRAM = re.compile(r"^target_link_libraries\((hone|hone_cli) PRIVATE (.*)\)", re.MULTILINE)
INCLUDE = re.compile(r'^\s*#\s*include\s*["<](\w+)/.*', re.MULTILINE)
FOLDERS = {"hone": "api", "hone_cli": "cli"}


def upward_includes(root: Path) -> Iterator[str]:
    build = (root / "CMakeLists.txt").read_text()
    # A module is declared after those that it links.
    below: dict[str, set[str]] = {}
    for target, links in MODULE.findall(build) + PROGRAM.findall(build):
        module = FOLDERS.get(target, target)
        linked = (below.get(link.removeprefix("hone_"), set()) for link in links.split())
        below[module] = {module}.union(*linked)
    if not below:
        yield "CMakeLists.txt declares no module"
    below["models"] = {"models"} | below.get("api", set())
    # Public headers are for everyone, and so include none of a module's own.
    below["include"] = set()
    for folder, allowed in below.items():
        for file in sorted((root / folder).rglob("*.[ch]*")):
            for include in INCLUDE.finditer(file.read_text()):
                if include[1] in below.keys() - allowed:
                    yield f"{file.relative_to(root)}: {folder} does not link {include[1]}"


if __name__ == "__main__":
    sys.exit("\n".join(upward_includes(Path.cwd())) or None)
