import os
import signal
import threading
import time

import numpy as np
import pytest

import hone

SHAPE = {"n": 5, "dim": 16, "hidden": 8}


def test_a_tuning_takes_effect_and_leaves_other_threads_running(own_cache, capsys):
    assert hone.choice("trimul", device="host", **SHAPE).origin == "default"
    gaps, done = [], threading.Event()

    def tick():
        while not done.is_set():
            before = time.monotonic()
            time.sleep(0.001)
            gaps.append(time.monotonic() - before)

    (ticker := threading.Thread(target=tick)).start()
    try:
        result = hone.tune("trimul", device="host", evaluations=3, budget=300, **SHAPE)
    finally:
        done.set()
        ticker.join()

    assert sorted(gaps)[len(gaps) // 2] < 0.05
    assert [trial.status for trial in result.trials] == ["ok"] * 3
    assert "say nothing of speed on a GPU" in capsys.readouterr().err
    choice = hone.choice("trimul", device="cpu", **SHAPE)
    assert (choice.origin, choice.config) == ("tuned", result.config)
    assert hone.choice("trimul", device="host", **SHAPE | {"n": 6}).origin == "nearest"
    assert own_cache.exists()


@pytest.mark.usefixtures("own_cache")
def test_ctrl_c():
    # A shell's background job starts with it ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    began = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        hone.tune("trimul", device="host", budget=300, progress=False, **SHAPE)
    assert time.monotonic() - began < 10


@pytest.mark.usefixtures("own_cache")
def test_an_exception_from_the_listener_ends_it():
    def listener(progress):
        raise LookupError(progress.trials)

    with pytest.raises(LookupError, match="0"):
        hone.tune("trimul", device="host", progress=listener, **SHAPE)


@pytest.mark.parametrize(
    ("op", "change", "kind", "message"),
    [
        ("trimull", {}, ValueError, "Did you mean 'trimul'"),
        ("trimul", {"hiden": 8}, ValueError, "Did you mean 'hidden'"),
        ("trimul", {"n": [5]}, TypeError, r"n must be a number or a string, but is \[5\]"),
        ("trimul", {"n": 10**30}, ValueError, "n must be an integer from 1"),
        ("trimul", {"budget": "1m"}, TypeError, "budget must be a number of seconds"),
        ("trimul", {"budget": 0}, ValueError, "budget must be more than 0"),
        ("trimul", {"device": "tpu"}, ValueError, "unknown device 'tpu'"),
        ("trimul", {"n": 30_000, "dim": 1024}, MemoryError, "too little memory"),
    ],
)
def test_bad_requests(op, change, kind, message):
    with pytest.raises(kind, match=message):
        hone.tune(op, **{"device": "host", **SHAPE, **change})


def test_fields_take_the_spellings_of_the_calls(own_cache):
    shape = {"batch": 1, "tokens": 1, "channels": 64, "device": "host"}
    hone.tune("rwkv7.act_tanh", dtype="bfloat16", evaluations=1, progress=False, **shape)
    assert hone.choice("rwkv7.act_tanh", dtype="bf16", **shape).origin == "tuned"
    for dtype in (np.float16, np.dtype("float16")):
        assert hone.choice("rwkv7.act_tanh", dtype=dtype, **shape).origin == "default"
    trimul = hone._dispatch.find_op("trimul")
    assert hone._dispatch.shape_fields(trimul, {"residual": True}) == {"residual": "yes"}


def test_a_slow_start_leaves_time_to_search(project, own_cache):
    delays = [3]

    def dawdle(_progress):
        if delays:
            time.sleep(delays.pop())

    assert len(hone.tune(project.path, device="host", n=100, budget=3, progress=dawdle).trials) > 1
