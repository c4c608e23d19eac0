"""A quick test of an installed manylinux wheel. Its argument is a compiler for the host device."""

import os
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

import hone

PACKAGE = Path(hone.__file__).parent
BUNDLED = PACKAGE.parent / "hone_kernels.libs"
SHAPE = {"batch": 4, "channels": 128}


def run(*command, status=0):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def command(line, status=0):
    return run(Path(sys.executable).parent / "hone", *line.split(), status=status)


def raises(kind, text, function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except kind as error:
        return text in str(error)
    return False


def check_binaries(readelf):
    # Any other library would need its notice.
    names = sorted(file.name.split("-")[0] for file in BUNDLED.iterdir())
    assert names == ["libboost_context", "libcsv", "libsqlite3"], names
    for binary in [PACKAGE / "bin/hone", *PACKAGE.rglob("*.so")]:
        text = run(readelf, "--dynamic", "--dyn-syms", "--wide", binary)
        for folders in re.findall(r"Library r\w*path: \[(.*)\]", text):
            assert all(each.startswith("$ORIGIN") for each in folders.split(":")), (binary, folders)
        exported = re.findall(r" \d+ (_Z\S+)", text)
        assert all("4hone" in name for name in exported), (binary, exported)
        assert "GLIBCXX" not in text, binary


def check_without_a_compiler():
    assert "trimul" in command("ops")
    Path("shapes.csv").write_text("batch,channels\n4,128\n")
    refusal = command("compile rwkv7.act_tanh --arch host --shapes shapes.csv", status=1)
    assert "Install clang or g++" in refusal, refusal
    # libhone throws these, and each extension has a libstdc++ of its own.
    assert raises(ValueError, "no_such_op", hone.choice, "no_such_op", device="host")
    assert raises(TypeError, "int8", hone.rwkv7.act_tanh, np.zeros((4, 128), np.int8))
    assert raises(ValueError, "missing.st", hone.rwkv7.Model, "missing.st", device="host")


def check_tuning():
    hone.tune("rwkv7.act_tanh", device="host", evaluations=2, progress=False, **SHAPE)
    assert hone.choice("rwkv7.act_tanh", device="host", **SHAPE).origin == "tuned"
    x = np.linspace(-3, 3, 512, dtype=np.float16).reshape(4, 128)
    np.testing.assert_allclose(hone.rwkv7.act_tanh(x), np.tanh(x), atol=2e-3)
    assert "rwkv7.act_tanh" in command("cache list")
    with closing(sqlite3.connect("cache.db")) as cache:
        assert cache.execute("SELECT op FROM results").fetchall() == [("rwkv7.act_tanh",)]


if __name__ == "__main__":
    compiler = sys.argv[1]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ |= {"HONE_CACHE": f"{folder}/cache.db", "PATH": folder}
        check_binaries(compiler.removesuffix("g++") + "readelf")
        check_without_a_compiler()
        os.environ["HONE_HOST_CXX"] = compiler
        # A dispatcher looks for its compiler once.
        hone.set_cache("cache.db")
        check_tuning()
