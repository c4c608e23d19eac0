import csv
import io
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from html.parser import HTMLParser

import pytest

import hone

ON_HOST = "--device host"


def run_sql(cache, sql):
    with closing(sqlite3.connect(cache)) as database, database:
        database.execute(sql)


def call_in_new_process(command, project, sizes, **variables):
    script = f"""
import hone, numpy
kernel = hone.Kernel({str(project)!r})
for n in {sizes}:
    kernel(y := numpy.zeros(n, "f"), numpy.ones(n, "f"))
    assert (y == 2).all()
"""
    environment = command.environment | variables
    return subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )


def test_list_and_show(warm):
    rows = list(csv.DictReader(io.StringIO(warm("cache list scale --csv").stdout)))
    assert [(row["shape"], row["status"]) for row in rows] == [
        ("n=100", "fresh"),
        ("n=1000", "fresh"),
    ]
    assert warm.json("cache list --device H100")["results"] == []
    (shown,) = warm.json("cache show --shape n=100")["results"]
    times = [trial["time_us"] for trial in shown["trials"]]
    assert times == sorted(times)
    assert [trial["verdict"] for trial in shown["trials"]].count("it won") == 1
    assert "why it lost" in warm("cache show").stdout


def test_explain_names_what_differs(warm, project):
    def explain(n):
        (result,) = warm.json(f"cache explain {project} {ON_HOST} --shape n={n}")["results"]
        return result["origin"], " ".join(result["reasons"])

    assert explain(100) == ("tuned", "")
    assert explain(900)[0] == "nearest"
    assert "n is 900, not 1000" in explain(900)[1]
    run_sql(warm.cache, "UPDATE results SET libraries = 'cc 1' WHERE shape = 'n=100'")
    assert explain(100)[0] == "stale"
    assert "libraries: it was tuned with cc 1" in explain(100)[1]
    assert len(warm.json("cache list --stale")["results"]) == 1
    run_sql(warm.cache, "UPDATE results SET device = 'X (sm_90, 2 SMs)'")
    assert explain(100)[0] == "default"
    assert "its device is X" in explain(100)[1]


def test_misses_are_tuned_by_traffic_and_a_running_process_picks_them_up(warm, project):
    done = call_in_new_process(warm, project, [7, 8, 8, 100, 8], HONE_LOG="1")
    assert "n=100 on host runs with the tuned config" in done.stderr
    assert [miss["calls"] for miss in warm.json("cache list --misses")["results"]] == [3, 1]
    hone.set_cache(warm.cache)
    try:
        assert hone.choice(project.path, n=8, device="host").origin == "nearest"
        tuned = warm.json(f"tune --misses {ON_HOST}")["results"]
        assert [result["shape"]["n"] for result in tuned] == [8, 7]
        hone.refresh()
        assert hone.choice(project.path, n=8, device="host").origin == "tuned"
    finally:
        hone.set_cache(None)


def test_an_exported_cache_runs_frozen_with_no_compiler(warm, project, tmp_path):
    warm("cache export --format cache -o site.db")
    site = (tmp_path / "site.db").read_bytes()
    variables = {"HONE_CACHE": str(tmp_path / "none.db"), "HONE_FROZEN": "1", "HONE_HOST_CXX": "no"}
    assert "hone compile" in call_in_new_process(warm, project, [5], **variables).stderr
    variables["HONE_SITE_CACHE"] = str(tmp_path / "site.db")
    assert call_in_new_process(warm, project, [5, 100], **variables).returncode == 0
    assert not (tmp_path / "none.db").exists()
    assert (tmp_path / "site.db").read_bytes() == site


def test_compile_fills_a_cache_that_serves_without_nvrtc(command, project, tmp_path):
    line = f"compile {project} --arch sm_80"
    assert "NVRTC" in command(line, status=1, HONE_CUDA_PATH=str(tmp_path)).stderr
    filled = command.json(line)
    assert command.json(line, HONE_CUDA_PATH=str(tmp_path)) == filled


def test_import_is_atomic_repeatable_and_takes_code_only_when_told(warm, tmp_path):
    exported = warm("cache export").stdout
    (tmp_path / "good.json").write_text(exported.replace("\n", "\r\n"), encoding="utf-8-sig")
    (tmp_path / "bad.json").write_text(exported.replace('"time_us": ', '"time_us": -'))
    into = "--cache other.db"
    assert "results[0]" in warm(f"cache import good.json bad.json {into}", status=2).stderr
    assert not (tmp_path / "other.db").exists()
    assert warm.json(f"cache import good.json {into}") == {"read": 2, "stored": 2, "binaries": 0}
    assert warm.json(f"cache import cache.db {into}") == {"read": 2, "stored": 0, "binaries": 0}
    assert warm(f"cache export {into}").stdout == exported
    assert warm.json(f"cache import cache.db --binaries {into}")["binaries"] > 0


def test_import_names_odd_times_and_shapes(warm, tmp_path):
    exported = warm("cache export").stdout
    (tmp_path / "time.json").write_text(exported.replace('"tuned_at": "', '"tuned_at": "on '))
    assert "must be a time in UTC" in warm("cache import time.json", status=2).stderr
    (tmp_path / "shape.json").write_text(exported.replace('"n":100}', '"n":"n/a"}'))
    assert "no call will use that result" in warm("cache import shape.json").stderr


def test_verify_and_prune(warm):
    warm("cache verify")
    run_sql(
        warm.cache,
        "UPDATE binaries SET image = 'x' WHERE rowid = (SELECT min(rowid) FROM binaries)",
    )
    assert "checksum" in warm("cache verify", status=1).stderr
    run_sql(warm.cache, "UPDATE results SET sources = 'old' WHERE shape = 'n=100'")
    before = warm.cache.read_bytes()
    assert warm.json("cache prune --stale --dry-run")["removed"]["trials"] == 3
    assert "as in 30d" in warm("cache prune --older-than 30", status=2).stderr
    assert warm.cache.read_bytes() == before
    left = warm.json("cache prune --stale --older-than 30d --max-size 1KB")["left"]
    assert (left["results"], left["binaries"]) == (1, 0)
    warm("cache verify")
    warm("cache prune", status=2)


def test_the_report_is_one_page_on_which_text_stays_text(warm):
    run_sql(warm.cache, "UPDATE results SET op = '<script>x</script>', device = '<img src=x>'")
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(warm("cache report -o -").stdout)
    names = [tag for tag, _ in tags]
    assert (names.count("svg"), names.count("circle")) == (2, 6)
    assert not {"script", "img", "link"} & set(names)
    assert all(attributes.get("href", "#").startswith("#") for _, attributes in tags)


def test_bench_fails_on_a_regression(warm, project, tmp_path):
    line = f"bench {project} {ON_HOST} --shape n=100"
    earlier = warm.json(f"{line} --overhead")
    assert earlier["results"][0]["dispatch_us"] > 0
    for factor, status in ((100, 0), (1e-4, 1)):
        earlier["results"][0]["time_us"] *= factor
        (tmp_path / "earlier.json").write_text(json.dumps(earlier))
        assert ("regression" in warm(f"{line} --against earlier.json", status).stderr) == bool(
            status
        )
    warm(f"{line}1 --against earlier.json", status=2)


def test_shards_and_devices_share_a_file_of_shapes(warm, project, tmp_path):
    (tmp_path / "shapes.csv").write_text("Sizes\r\n\r\nN;note\r\n1;a\r\n2;\r\n3;c\r\n")
    line = f"tune {project} --shapes shapes.csv --evaluations 1 --device host,host --t4 t4.json"
    sizes = [
        [r["shape"]["n"] for r in warm.json(f"{line} --shard {i}/2")["results"]] for i in (1, 2)
    ]
    assert sizes == [[2], [1, 3]]
    trial = json.loads((tmp_path / "t4.json").read_text())["results"][0]
    assert (trial["configuration"], trial["invalidity"]) == ({"BLOCK": 128, "n": 1}, "correct")


def test_ray_spreads_problems_and_merges_them(project, own_cache, warm_cache, monkeypatch):
    ray = pytest.importorskip("ray")
    from hone.ray import tune

    monkeypatch.setenv("HONE_SITE_CACHE", str(warm_cache))
    ray.init(num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
    try:
        with pytest.raises(RuntimeError, match=r"1 of 3 failed:\n.*n must be"):
            tune([(project.path, {"n": n}) for n in (5, -1, 6)], device="host")
    finally:
        ray.shutdown()
    for n in (5, 6):
        choice = hone.choice(project.path, n=n, device="host")
        assert (choice.origin, choice.source) == ("tuned", str(own_cache))


def test_explain_passes_over_choices_that_an_op_refuses(command):
    shape = "n=8,dim=8,hidden=8,dtype=bf16"
    line = f"cache explain trimul_saving --device host --shape {shape}"
    assert command.json(line)["results"][0]["origin"] == "default"
