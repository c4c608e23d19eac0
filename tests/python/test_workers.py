"""Misses in worker processes, and pins in threads."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import hone

PRELUDE = """
import multiprocessing, os, signal, sys, time

def work(n, calls=1):
    import hone, numpy
    kernel = hone.Kernel(os.environ["MANIFEST"])
    for _ in range(calls):
        kernel(numpy.zeros(n, "f"), numpy.ones(n, "f"))

def in_child(action, waits=True):
    if os.fork() == 0:
        action()
        os._exit(0)
    if waits:
        os.wait()

if __name__ == "__main__":
"""


@pytest.fixture
def program(warm, project, tmp_path):
    def run(*lines, **variables):
        (tmp_path / "main.py").write_text(PRELUDE + "".join(f"    {line}\n" for line in lines))
        done = subprocess.run(
            [sys.executable, tmp_path / "main.py"],
            env=warm.environment | {"MANIFEST": str(project)} | variables,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stderr

    return run


def misses(command):
    return {m["shape"]["n"]: m["calls"] for m in command.json("cache list --misses")["results"]}


def test_every_call_of_a_forked_worker_counts_once(program, warm):
    program(
        "work(7, 2)",
        "for n in (7, 7, 8, 9, 9): in_child(lambda: work(n, 5))",
        "in_child(lambda: (work(6, 3), os.kill(os.getpid(), signal.SIGKILL)))",
    )
    assert misses(warm) == {6: 3, 7: 12, 8: 5, 9: 10}


def test_a_parent_that_only_imported_hone_writes_what_its_workers_left(program, warm):
    program("import hone", "in_child(lambda: work(8, 5))")
    assert misses(warm) == {8: 5}


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_misses_of_a_pool_whose_parent_never_loads_hone(program, warm, method):
    program(f"with multiprocessing.get_context({method!r}).Pool(2) as p: p.map(work, [5, 6, 7])")
    assert misses(warm) == {5: 1, 6: 1, 7: 1}


def test_a_daemon_counts_the_shapes_that_its_parent_prepared(program, warm):
    program(
        "work(7)",
        "parent = os.getpid()",
        "def serve():",
        "    while os.getppid() == parent: time.sleep(0.01)",
        "    work(7, 4)",
        "    import sqlite3",
        "    database, deadline = sqlite3.connect(os.environ['HONE_CACHE']), time.time() + 30",
        "    count = lambda: database.execute('SELECT calls FROM misses').fetchall()",
        "    while count() != [(5,)] and time.time() < deadline: time.sleep(0.1)",
        "in_child(serve, waits=False)",
    )
    assert misses(warm) == {7: 5}


def test_misses_wait_for_a_locked_cache(program, warm):
    program(
        "import sqlite3",
        "holder = sqlite3.connect(os.environ['HONE_CACHE'])",
        "work(7)",
        "holder.execute('BEGIN IMMEDIATE')",
        "in_child(lambda: work(8, 3))",
        "holder.rollback()",
    )
    assert misses(warm) == {7: 1, 8: 3}


def test_a_cache_that_takes_no_misses_is_warned_of_once(program, warm):
    said = program(
        "import hone",
        "for n in (7, 8): in_child(lambda: work(n))",
        "work(9)",
        HONE_SITE_CACHE=str(warm.cache),
        HONE_CACHE="/dev/null/cache.db",
    )
    assert said.count("warning") == 1


@pytest.mark.usefixtures("warm_own_cache")
class TestPins:
    @pytest.fixture
    def warm_own_cache(self, own_cache, warm_cache):
        own_cache.write_bytes(warm_cache.read_bytes())

    @staticmethod
    def block(project):
        choice = hone.choice(project.path, n=100, device="host")
        return choice.config["BLOCK"] if choice.origin == "pinned" else None

    def test_of_threads_may_overlap(self, project):
        first, second = hone.pinned(project.path, BLOCK=32), hone.pinned(project.path, BLOCK=64)
        with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:

            def blocks():
                seen = [thread.submit(self.block, project).result() for thread in (a, b)]
                return [*seen, self.block(project)]

            a.submit(first.__enter__).result()
            assert blocks() == [32, 32, 32]
            b.submit(second.__enter__).result()
            assert blocks() == [32, 64, 64]
            a.submit(first.__exit__, None, None, None).result()
            assert blocks() == [64, 64, 64]
            b.submit(second.__exit__, None, None, None).result()
            assert blocks() == [None, None, None]

    def test_of_tasks_may_overlap(self, project):
        async def task(block):
            with hone.pinned(project.path, BLOCK=block):
                await asyncio.sleep(0)
                return self.block(project)

        async def both():
            return await asyncio.gather(task(32), task(64))

        assert asyncio.run(both()) == [32, 64]
        assert self.block(project) is None


def test_a_call_that_began_before_a_pin_leaves_no_shortcut_around_it(monkeypatch):
    torch = pytest.importorskip("torch")
    from hone._arrays import shortcuts
    from hone._dispatch import shortcuts as known
    from hone._eager import BUILT_IN

    x = torch.ones(1, 3, 64, dtype=torch.float16)
    pin, remember = hone.pinned("rwkv7.act_tanh"), shortcuts.remember
    hone.refresh()
    hone.rwkv7.act_tanh(x)
    signature = BUILT_IN["rwkv7.act_tanh"].signature
    assert known.run(signature, (x,), {})
    hone.refresh()
    monkeypatch.setattr(shortcuts, "remember", lambda *call: (pin.__enter__(), remember(*call)))
    hone.rwkv7.act_tanh(x)
    try:
        assert known.run(signature, (x,), {}) is None
    finally:
        pin.__exit__(None, None, None)
