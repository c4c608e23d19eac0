"""What hone writes is whole, what it cannot find is named, and what is too large is refused."""

import gzip
import json
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import hone

PROGRAM = Path(hone.__file__).parent / "bin/hone"
SPACE = {"tune_params": {"b": [1]}, "cache": {"1": {"b": 1, "time": 1}}}


def run(command, line, limits=(), **streams):
    def limit():
        for kind, most in limits:
            resource.setrlimit(kind, (most, most))

    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run(
        [PROGRAM, *line.split()],
        cwd=command.cache.parent,
        env=command.environment,
        preexec_fn=limit,
        **streams,
    )


@pytest.mark.parametrize(
    "line",
    ["cache export -o", "cache export --format t4 -o", "cache report -o", "replay space.json --t4"],
)
def test_a_write_that_fails_leaves_the_old_file(warm, tmp_path, line):
    (tmp_path / "space.json").write_text(json.dumps(SPACE))
    (tmp_path / "out").mkdir()
    (tmp_path / "out/old").write_text("good")
    for name in ("old", "new"):
        done = run(warm, f"{line} out/{name}", [(resource.RLIMIT_FSIZE, 100)])
        assert (done.returncode, b"cannot write" in done.stderr) == (1, True)
    assert {file.name: file.read_text() for file in (tmp_path / "out").iterdir()} == {"old": "good"}


def test_a_cache_is_exported_whole_or_not_at_all(warm, tmp_path):
    line = "cache export --format cache -o"
    assert run(warm, f"{line} site.db", [(resource.RLIMIT_FSIZE, 70_000)]).returncode == 1
    assert not list(tmp_path.glob("site*"))
    (tmp_path / "site.db").write_bytes(run(warm, f"{line} -").stdout)
    assert "2 results" in warm("cache verify --cache site.db").stdout
    assert "is there already" in warm(f"{line} site.db", status=2).stderr
    assert "is a cache" in warm("cache export -o site.db", status=2).stderr


def test_links_permissions_and_streams_are_kept(warm, tmp_path):
    exported = warm("cache export").stdout
    (tmp_path / "link").symlink_to("real")
    warm("cache export -o link")
    (tmp_path / "real").write_text("old")
    (tmp_path / "real").chmod(0o640)
    warm("cache export -o link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == exported
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o640

    assert warm("cache export -o /dev/stdout").stdout == exported
    with (tmp_path / "real").open("a") as log:
        run(warm, "cache export -o /dev/stdout", stdout=log)
    assert (tmp_path / "real").read_text() == 2 * exported
    os.mkfifo(tmp_path / "pipe")
    writer = warm.start("cache export -o pipe")
    assert (tmp_path / "pipe").read_text() == exported
    writer.communicate()
    assert (tmp_path / "pipe").is_fifo()


def test_a_mistyped_cache_is_an_error(command, tmp_path):
    lines = ["list", "list --misses", "show", "export -o out", "report", "verify", "prune --stale"]
    for line in [f"cache {line}" for line in lines] + ["tune --misses", "tune --stale"]:
        device = " --device host" if line.startswith("tune") else ""
        assert "no cache at" in command(f"{line}{device} --cache typo.db", status=1).stderr
    assert "no cache at" in command("cache export -o out", status=1).stderr
    assert "no cache at" in command("cache list").stderr
    line = "cache explain geqrf --shape n=8 --device host --cache typo.db"
    assert "no cache at" in command(line).stdout
    assert not list(tmp_path.iterdir())


def kill_a_writer_of(cache):
    """Its changes have reached the file, and only its journal can undo them."""
    script = f"""
import os, sqlite3
database = sqlite3.connect({str(cache)!r})
database.execute("PRAGMA cache_size = 1")
database.execute("DELETE FROM results")
database.execute("UPDATE binaries SET image = zeroblob(500000)")
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    reader = sqlite3.connect(f"file:{cache}?mode=ro", uri=True)
    with closing(reader), pytest.raises(sqlite3.OperationalError):
        reader.execute("SELECT * FROM results")


def test_the_caches_of_killed_jobs_are_imported(warm, tmp_path):
    kill_a_writer_of(warm.cache)
    (tmp_path / "unborn.db").touch()
    line = "cache import cache.db cache.db-journal unborn.db --binaries --cache all.db"
    assert warm.json(line)["stored"] == 2
    warm("cache verify --cache all.db")


@pytest.mark.parametrize("layer", ["HONE_CACHE", "HONE_SITE_CACHE"])
def test_a_cache_whose_writer_was_killed_serves_unchanged(warm, project, tmp_path, layer):
    kill_a_writer_of(warm.cache)
    before = warm.cache.read_bytes()
    script = f"import hone; print(hone.choice({str(project)!r}, n=100, device='host').origin)"
    variables = {
        "HONE_CACHE": str(tmp_path / "none.db"),
        "HONE_FROZEN": "1",
        layer: str(warm.cache),
    }
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | variables, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("tuned\n", "")
    assert warm.cache.read_bytes() == before


def test_a_running_process_follows_a_site_cache_through_a_kill(
    warm_cache, own_cache, project, tmp_path, monkeypatch
):
    def origin():
        hone.refresh()
        return hone.choice(project.path, n=100, device="host").origin

    site = shutil.copy(warm_cache, tmp_path / "site.db")
    monkeypatch.setenv("HONE_SITE_CACHE", str(site))
    assert origin() == "tuned"
    kill_a_writer_of(site)
    assert origin() == "tuned"
    with closing(sqlite3.connect(site)) as database, database:
        database.execute("DELETE FROM results WHERE shape = 'n=100'")
    assert origin() == "nearest"


SHAPES = "cache explain geqrf --device host --shapes"
READERS = [SHAPES, "cache import", "replay", "ops"]
CAPS = [(resource.RLIMIT_AS, 600 << 20), (resource.RLIMIT_CPU, 20)]


def keys(count):
    return "{" + ",".join(f'"k{i}":1' for i in range(count)) + "}"


OVERSIZED = {
    "bomb": lambda: gzip.compress(b" " * (1 << 24)) * 256,
    "keys": lambda: f'{{"results": [{keys(110_000)}]}}'.encode(),
    "items": lambda: b'{"results": [[' + b"0," * 1_100_000 + b"0]]}",
    "gap": lambda: b"[" + b"\n" * 2_000_000 + b"x",
    "depth": lambda: b"[" * 9_000_000,
}


@pytest.mark.parametrize("kind", OVERSIZED)
def test_oversized_input_is_refused_in_little_memory(command, tmp_path, kind):
    (tmp_path / "big.json").write_bytes(OVERSIZED[kind]())
    for reader in READERS:
        done = run(command, f"{reader} big.json", CAPS)
        assert done.returncode == 2, done.stderr
        assert b"over" in done.stderr or b"more than" in done.stderr


def test_long_rows_and_wide_objects_take_linear_time(command, tmp_path):
    for text, status, said in (
        ("n\n8" + "," * 30_000_000, 2, b"over 16384 cells"),
        ("n,note\n8," + " " * 500_000 + "x" + '"' * 500_000, 0, b"'note'"),
        (f'[{{"n": 8, "note": {keys(90_000)}}}]', 0, b"'note'"),
    ):
        (tmp_path / "shapes").write_text(text)
        done = run(command, f"{SHAPES} shapes", CAPS)
        assert (done.returncode, said in done.stderr) == (status, True), done.stderr
