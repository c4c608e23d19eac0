"""Writes the tables of docs/performance.md, and the README's chart.

Run by itself, it takes the times of the shipped results, and needs no GPU.
"""

import html
import json
import math
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

from parts import ROOT, Part, Suite, parser, shipped

QUOTED = json.loads(Path(__file__).with_name("quoted.json").read_text())
# The fastest peers run only from PyTorch, so hone was timed that way too.
FROM_PYTORCH_FILE = Path(__file__).with_name("from_pytorch.json")
FROM_PYTORCH = json.loads(FROM_PYTORCH_FILE.read_text())
# By a suite's label, the pattern of its steps' names.
CHART = {
    "TriMul, fp32": "trimul standard",
    "Triangle attention layer": "triangle_attention_update standard",
    "Transition": "transition standard",
    "Batched QR, full accuracy": "geqrf standard",
    "RWKV-7 pointwise operators": r"rwkv7\.(tmix|cmix_mix|relu|act|add).*",
    "RWKV-7 sparse projection": "rwkv7.cmix_down_relu standard",
    "RWKV-7 whole model": "rwkv7.model standard",
}
SHOWN_FIELDS = ("batch", "tokens", "m", "n", "rows", "dim", "channels", "layers", "direction")
CARD = "NVIDIA H100 80GB HBM3"
TUNED = (
    "The tables hold the times that `hone tune OP --suite NAME` confirmed for the shipped results."
)
BENCHED = "The tables hold the times of `hone bench OP --suite NAME`, with an empty cache."

Results = Mapping[str, Sequence[dict[str, Any]]]


class Case(NamedTuple):
    op: str
    result: dict[str, Any]
    peer: str
    peer_us: float | None

    def speedup(self) -> float | None:
        return None if self.peer_us is None else self.peer_us / float(self.result["time_us"])


def has_own_peer(suite: str) -> bool:
    """Whether the best peer is one that `hone bench` can time."""
    return bool(QUOTED.get(suite, {"is_baseline": True}).get("is_baseline"))


def cases_of(pattern: str, results: Results) -> list[Case]:
    cases = []
    for name in filter(re.compile(pattern).fullmatch, results):
        for index, result in enumerate(results[name]):
            op = result["op"].rpartition(".")[2]
            quoted = QUOTED.get(name) if "H100" in result["device"] else None
            if baselines := result["baselines_us"]:
                best = min(baselines, key=baselines.get)
                cases.append(Case(op, result, f"{best}, measured", baselines[best]))
            elif quoted:
                cases.append(
                    Case(op, result, f"{quoted['peer']}, quoted", quoted["times_us"][index])
                )
            else:
                cases.append(Case(op, result, "", None))
    return cases


def geomean(cases: Sequence[Case], values: Sequence[float | None]) -> float | None:
    if not values or None in values:
        return None
    weights = [case.result["weight"] for case in cases]
    logs = [weight * math.log(value or 0) for weight, value in zip(weights, values, strict=True)]
    return math.exp(sum(logs) / sum(weights))


def figure(value: float | None) -> str:
    return "" if value is None else f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def ratio(value: float | None) -> str:
    return figure(value) if value is None or value >= 1 else f"**{figure(value)}, a loss**"


def markdown(rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def table(cases: Sequence[Case]) -> str:
    def varies(values: Sequence[object]) -> bool:
        return len(set(values)) > 1

    fields = [
        name for name in SHOWN_FIELDS if varies([case.result["shape"].get(name) for case in cases])
    ]
    has_ops = varies([case.op for case in cases])
    peers = {case.peer for case in cases}
    peer_head = f"Peer: {min(peers)}" if len(peers) == 1 and any(peers) else "Best peer"
    columns = [
        [case.result[key] for case in cases] for key in ("time_us", "default_time_us", "floor_us")
    ]
    columns.append([case.peer_us for case in cases])
    head = [
        ", ".join(["op"] * has_ops + fields),
        "Tuned",
        "Default",
        "Floor",
        peer_head,
        "Speed-up",
    ]
    rows = [head, ["---"] * len(head)]
    for case, *times in zip(cases, *columns, strict=True):
        name = [f"`{case.op}`"] * has_ops + [str(case.result["shape"][field]) for field in fields]
        rows.append([", ".join(name), *map(figure, times), ratio(case.speedup())])
        if len(peers) > 1 and case.peer:
            rows[-1][-2] += f" ({case.peer})"
    if not has_ops:
        means = [figure(geomean(cases, column)) for column in columns]
        rows.append(["Geomean", *means, ratio(geomean(cases, [case.speedup() for case in cases]))])
    if not any(peers):
        rows = [row[:-2] for row in rows]
    return markdown(rows)


def geomeans_from_pytorch(label: str) -> tuple[float, float]:
    times = FROM_PYTORCH[label]
    return geometric_mean(times["hone_us"]), geometric_mean(times["peer_us"])


def table_from_pytorch(label: str) -> str:
    times = FROM_PYTORCH[label]
    sizes = [*zip(times["sizes"], times["hone_us"], times["peer_us"], strict=True)]
    rows = [
        ["n, dim", "hone", f"Peer: {times['peer']}, {times['source']}", "Speed-up"],
        ["---"] * 4,
    ]
    for size, ours, theirs in [*sizes, ("Geomean", *geomeans_from_pytorch(label))]:
        rows.append([size, figure(ours), figure(theirs), ratio(theirs / ours)])
    return markdown(rows)


class Headline(NamedTuple):
    label: str
    speedup: float
    peer: str
    device: str


def headlines(results: Results) -> list[Headline]:
    found = []
    for label, times in FROM_PYTORCH.items():
        ours, theirs = geomeans_from_pytorch(label)
        found.append(Headline(label, theirs / ours, times["peer"], CARD))
    for label, pattern in CHART.items():
        cases = cases_of(pattern, results)
        if speedup := geomean(cases, [case.speedup() for case in cases]):
            peer = cases[0].peer.rpartition(",")[0]
            found.append(Headline(label, speedup, peer, cases[0].result["device"]))
    return found


def summary(results: Results) -> str:
    rows = [[each.label, each.peer, ratio(each.speedup)] for each in headlines(results)]
    return markdown([["Workload", "Fastest peer", "Speed-up, in geomean"], ["---"] * 3, *rows])


def chart(results: Results) -> str:
    left, unit, pitch = 200, 200, 28
    bars = headlines(results)
    width, bottom = left + unit * max(bar.speedup for bar in bars) + 200, 40 + pitch * len(bars)
    title = f"Speed over the fastest peer, in geomean, on an {bars[-1].device}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{bottom + 24}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="20" font-weight="bold">{html.escape(title)}</text>',
    ]
    for index, (label, speedup, peer, _) in enumerate(bars):
        y, colour = 36 + pitch * index, "#2a7de1" if speedup >= 1 else "#d1495b"
        parts += [
            f'<text x="{left - 8}" y="{y + 15}" text-anchor="end">{label}</text>',
            f'<rect x="{left}" y="{y}" width="{unit * speedup:.0f}" height="20" fill="{colour}"/>',
            f'<text x="{left + unit * max(speedup, 1) + 6:.0f}" y="{y + 15}">'
            f"{speedup:.2f}x ({html.escape(peer)})</text>",
        ]
    parts += [
        f'<path d="M{left + unit} 30V{bottom}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{left + unit}" y="{bottom + 15}" text-anchor="middle">the peer</text>',
    ]
    return "\n".join([*parts, "</svg>\n"])


def filled(page: str, results: Results, source: str) -> str:
    """A table lies between a comment with the pattern of its steps' names and an end comment.

    In place of a pattern it may have "summary", or a label of from_pytorch.json.
    """

    def fill(match: re.Match[str]) -> str:
        start, name, end = match.groups()
        if name == "summary":
            return start + summary(results) + end
        if name in FROM_PYTORCH:
            return start + table_from_pytorch(name) + end
        return start + table(cases_of(name, results)) + end

    page = re.sub(r"(?<=<!-- source -->\n).*(?=\n<!-- end -->)", source, page)
    return re.sub(r"(<!-- table: (.*?) -->\n)(?:.*?\n)*?(<!-- end -->)", fill, page)


def write(results: Results, source: str) -> None:
    page = ROOT / "docs/performance.md"
    page.write_text(filled(page.read_text(), results, source))
    (ROOT / "docs/speed.svg").write_text(chart(results))


def shipped_results(suites: Iterable[Suite]) -> Results:
    """As `hone bench` would give them. A suite with a shape that has no result is left out."""
    results = {}
    for suite in suites:
        on_card = [each for each in shipped(suite.op) if each["device"] == CARD]
        rows = [
            each | {"weight": weight, "baselines_us": {}}
            for shape, weight in zip(suite.shapes, suite.weights, strict=True)
            for each in on_card
            if each["shape"] == shape
        ]
        if len(rows) == len(suite.shapes):
            results[suite.title()] = rows
    return results


def write_shipped(part: Part) -> None:
    write(shipped_results(part.suites()), TUNED)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_shipped(Part(parser(__doc__).parse_args(), Path(folder) / "empty.db"))
