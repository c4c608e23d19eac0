"""Fails on an include that points upward, a workload's name in the engine, or an import cycle.

CMakeLists.txt says which modules each one links. The compiler cannot hold it to that, since every
module has the project's root on its include path.
"""

import ast
import graphlib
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


def named_workloads(root: Path) -> Iterator[str]:
    workloads = [folder.parent.name for folder in root.glob("templates/*/results")]
    for folder in ("api", "python/bindings", "python/xla"):
        for file in sorted((root / folder).rglob("*.?pp")):
            for workload in workloads:
                if workload in file.read_text().lower():
                    yield f"{file.relative_to(root)}: {folder} must not know of {workload}"


def import_cycles(root: Path) -> Iterator[str]:
    """An import inside a function counts too."""
    files = {
        ".".join(file.relative_to(root / "python").with_suffix("").parts).removesuffix(
            ".__init__"
        ): file
        for file in root.glob("python/**/*.py*")
        if file.suffix in (".py", ".pyi")
    }
    imports: dict[str, set[str]] = {module: set() for module in files}
    for module, file in files.items():
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                imports[module].update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                imports[module].update(
                    name if name in files else str(node.module) for name in names
                )
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        yield "These import each other: " + ", ".join(sorted(set(error.args[1])))


if __name__ == "__main__":
    checks = (upward_includes, named_workloads, import_cycles)
    sys.exit("\n".join(line for check in checks for line in check(Path.cwd())) or None)
