import argparse
import importlib
from pathlib import Path

import pytest

import hone


@pytest.fixture
def page(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts/gpu")
    return importlib.import_module("performance_page")


def test_tables_show_losses_and_where_a_peers_figure_is_from(page):
    def result(op, batch, us, **baselines):
        times = {"time_us": us, "default_time_us": 2 * us, "floor_us": 1, "baselines_us": baselines}
        return {"op": op, "device": "NVIDIA H100", "shape": {"batch": batch}, "weight": 1, **times}

    results = {
        "rwkv7.add_vec standard": [
            result("rwkv7.add_vec", 1, 3.82),
            result("rwkv7.add_vec", 2, 0.3),
        ],
        "orgqr standard": [result("orgqr", 1, 10, slow=99, quick=30)],
        "qr other": [result("qr", 7, 10)],
    }
    before = (
        "<!-- table: rwkv7.* -->\nold\n<!-- end -->\nkept\n<!-- table: orgqr.* -->\n<!-- end -->"
        "\n<!-- source -->\nold\n<!-- end -->\n<!-- table: qr.* -->\n<!-- end -->"
    )
    after = page.filled(before, results, "A test's times.")
    assert "A test's times." in after
    assert "old" not in after
    assert "kept" in after
    assert "| 1 | 3.82 | 7.64 | 1.00 | 1.91 | **0.50, a loss** |" in after
    assert "| Geomean | 1.07 | 2.14 | 1.00 | 2.14 | 2.00 |" in after
    assert "| Geomean | 10.0 | 20.0 | 1.00 |\n" in after
    assert "Albatross, quoted" in after
    assert "quick, measured" in after
    assert ">2.00x (Albatross)<" in page.chart(results)


def test_the_summary_has_the_peers_that_run_from_pytorch(page, monkeypatch):
    times = {
        "peer": "theirs",
        "source": "quoted",
        "sizes": ["a", "b"],
        "hone_us": [20, 80],
        "peer_us": [40, 10],
    }
    monkeypatch.setattr(page, "FROM_PYTORCH", {"Ours": times})
    after = page.filled(
        "<!-- table: summary -->\n<!-- end -->\n<!-- table: Ours -->\n<!-- end -->", {}, ""
    )
    assert "| Ours | theirs | **0.50, a loss** |" in after
    assert "| a | 20.0 | 40.0 | 2.00 |" in after
    assert "| Geomean | 40.0 | 20.0 | **0.50, a loss** |" in after


def test_every_suite_has_shipped_results(page, tmp_path):
    arguments = argparse.Namespace(bin=Path(hone.__file__).parent / "bin", minutes=1)
    suites = list(page.Part(arguments, tmp_path / "empty.db").suites())
    results = page.shipped_results(suites)
    assert list(results) == [suite.title() for suite in suites]
    assert [row["weight"] for row in results["geqrf fast"]] == [1, 1, 1, 4, 3, 1, 1]
