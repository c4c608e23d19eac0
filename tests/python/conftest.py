"""These tests run against the installed package, and the `hone` command inside it."""

import json
import os
import subprocess
import sys

import pytest

import hone

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(autouse=True, scope="session")
def session_cache(tmp_path_factory):
    """Keeps the tests away from the user's cache, and lets them share binaries."""
    os.environ["HONE_CACHE"] = str(tmp_path_factory.mktemp("cache") / "cache.db")


@pytest.fixture
def own_cache(tmp_path):
    path = tmp_path / "own.db"
    hone.set_cache(path)
    yield path
    hone.set_cache(None)


class Command:
    """Runs `hone` with a cache of its own."""

    def __init__(self, cache):
        self.cache = cache
        self.environment = {**os.environ, "HONE_CACHE": str(cache)}

    def start(self, line, **variables):
        return subprocess.Popen(
            [sys.executable, "-m", "hone", *line.split()],
            env={**self.environment, **variables},
            cwd=self.cache.parent,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __call__(self, line, status=0, **variables):
        process = self.start(line, **variables)
        stdout, stderr = process.communicate(timeout=600)
        assert process.returncode == status, stderr
        return subprocess.CompletedProcess(line, status, stdout, stderr)

    def json(self, line, **variables):
        return json.loads(self(f"{line} --json", **variables).stdout)


@pytest.fixture
def command(tmp_path):
    return Command(tmp_path / "cache.db")
