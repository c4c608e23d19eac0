import json
import signal
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

SHAPE = "--shape n=5,dim=16,hidden=8"
ON_HOST = f"trimul --device host {SHAPE}"
HOST_NOTE = "say nothing of speed on a GPU"
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def test_tune_then_bench_then_look_into_the_cache(command):
    (tuned,) = command.json(f"tune {ON_HOST} --evaluations 4 --budget 5m --timeout 2m")["results"]
    assert (tuned["op"], tuned["device"], tuned["shape"]["n"]) == ("trimul", "host", 5)
    assert [trial["status"] for trial in tuned["trials"]] == ["ok"] * 4
    assert tuned["config"] in [trial["config"] for trial in tuned["trials"]]
    assert HOST_NOTE in tuned["note"]

    exact, near = command.json(f"bench {ON_HOST} --shape n=9,dim=16,hidden=8")["results"]
    assert (exact["origin"], exact["config"], exact["compiles"]) == ("tuned", tuned["config"], 0)
    assert (near["origin"], near["status"]) == ("nearest", "ok")
    assert [stage["name"] for stage in exact["stages"]] == ["pack", "front", "contraction", "back"]

    (listed,) = command.json("cache list")["results"]
    assert (listed["config"], listed["time_us"]) == (tuned["config"], tuned["time_us"])
    assert command.json("cache list --shape n=6")["results"] == []
    (shown,) = command.json("cache show trimul --shape N=5")["results"]
    assert [t["time_us"] for t in shown["trials"]] == sorted(t["time_us"] for t in tuned["trials"])
    (command.cache.parent / "listed.csv").write_text(command("cache list --csv").stdout)
    compiled = command("compile --shapes listed.csv --arch host")
    assert "n=5,dim=16,hidden=8" in compiled.stdout
    assert compiled.stderr == ""
    untuned = command("cache explain trimul --shape n=9,dim=8,hidden=8 --device host").stdout
    assert "--device host` would tune it" in untuned
    for view in ("cache list", "cache show", f"bench {ON_HOST}"):
        assert HOST_NOTE in command(view).stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tuen", "Did you mean 'tune'"),
        ("tune --bugdet 1s", "hone tune --help"),
        ("tune trimull", "Did you mean 'trimul'"),
        ("tune trimul --shape n=8 dim=8", "with commas"),
        ("tune kernels/norm.cu", "Name a manifest"),
        ("tune --shape n=1", "needs an op"),
        ("tune trimul --shape n=8,dim=8,hiden=8", "Did you mean 'hidden'"),
        ("tune trimul --shape n=8,dim=8", "needs hidden"),
        ("tune trimul --shape n=0,dim=8,hidden=8", "n must be an integer from 1"),
        ("tune trimul --shape n=8,dim=100,hidden=8", "multiple of 8 from 8 to 1024"),
        ("tune trimul --shape batch=99999,n=9999,dim=8,hidden=8", "Split the batch"),
        ("tune trimul --suite standrd", "Did you mean 'standard'"),
        ("tune trimul --budget soon", "such as 500ms"),
        ("tune trimul --timeout 0", "above zero"),
        ("tune trimul --evaluations 0", "at least 1"),
        ("bench trimul --device tpu", "cuda:N, host"),
        (f"bench {ON_HOST} --config FRONT_GROUPS=9", "one of 1, 2, 3, 4"),
        ("compile trimul --arch sm_70", "sm_80"),
        ("compile trimul --arch sm_80 --config FRONT_PIPELINE=wgmma", "one of cp_async"),
        ("compile trimul --arch sm_80 --emit cubin --kernel front", "trimul_front"),
        ("cache list --shape z=1", "unknown field 'z'"),
        ("compile trimul --arch sm_80 --emit cubin", "Add -o FOLDER"),
        ("cache list --cache .", "is a folder"),
        ("ops convolve", "Choose from"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(command, line, message):
    done = command(line, status=2)
    errors = [line for line in done.stderr.splitlines() if line.startswith("hone: ")]
    assert len(errors) == 1
    assert message in errors[0]
    assert done.stdout == ""
    assert not command.cache.exists()


@pytest.mark.parametrize("line", ["tune", f"tune trimul {SHAPE}", "bench trimul"])
def test_no_gpu_gets_the_remedy_and_status_1(command, line):
    (message,) = command(line, status=1, **NO_GPU).stderr.splitlines()
    assert "--device host" in message
    assert not command.cache.exists()


def test_too_little_memory(command):
    done = command("tune trimul --device host --shape n=30000,dim=1024,hidden=8", status=1)
    assert "too little memory" in done.stderr
    assert command.json("cache list")["results"] == []


def test_a_damaged_cache_is_left_alone(command):
    command.cache.write_text("my notes\n" * 100)
    for line in (f"tune {ON_HOST}", "cache list"):
        assert "left as it is" in command(line, status=1).stderr
    assert command.cache.read_text() == "my notes\n" * 100


def workers_of(process):
    lists = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [Path("/proc") / child for each in lists for child in each.read_text().split()]


def count_rows(cache, table):
    if not cache.exists():
        return 0
    with closing(sqlite3.connect(cache, timeout=30)) as database:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone():
            return 0
        return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def has_ended(process_folder):
    try:
        return (process_folder / "stat").read_text().split()[2] == "Z"
    except OSError:
        return True


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 1), (signal.SIGKILL, -9)])
def test_a_stopped_tuning_keeps_its_work_and_leaves_no_worker(command, tmp_path, how, status):
    with command.start(f"tune {ON_HOST} --budget 1h", TMPDIR=str(tmp_path)) as process:
        try:
            wait_until(lambda: count_rows(command.cache, "results") > 0)
            workers = workers_of(process)
        finally:
            process.send_signal(how)
        assert process.wait(30) == status
    assert workers
    wait_until(lambda: all(has_ended(worker) for worker in workers))
    (resumed,) = command.json(f"tune {ON_HOST} --evaluations 1")["results"]
    assert resumed["trials"][0]["resumed"]


def test_compile_needs_no_gpu(command, tmp_path):
    line = f"compile trimul --arch sm_90a {SHAPE}"
    (report,) = command.json(f"{line} --config FRONT_GROUPS=1", **NO_GPU)["results"]
    assert report["config"]["FRONT_GROUPS"] == 1
    assert [kernel["registers"] > 0 for kernel in report["kernels"]] == [True] * 5

    steps = json.loads(command(f"{line} --emit plan").stdout)["steps"]
    assert [step["after"] for step in steps] == [[], [0], [1], [2], [3]]
    assert "wgmma.mma_async" in command(f"{line} --emit ptx --kernel trimul_back").stdout
    files = command(f"{line} --emit cubin -o out").stdout.split()
    assert [(tmp_path / file).read_bytes()[:4] for file in files] == [b"\x7fELF"] * 5


def test_compile_tells_apart_kernels_of_one_name(command, project):
    doubled = (project.folder / "scale.cu").read_text().replace("kFactor * a", "2 * a")
    step = {"kernel": project.manifest.pop("kernel")}
    project.save(steps=[step, step | {"code": doubled}, step | {"options": ["-lineinfo"]}, step])
    line = f"compile {project} --arch sm_80"
    assert len(command(f"{line} --emit ptx -o out").stdout.split()) == 3
    assert len(command.json(line)["results"][0]["kernels"]) == 3


def test_devices_says_what_is_missing(command, tmp_path):
    report = command.json("devices", HONE_CUDA_PATH=str(tmp_path), **NO_GPU)
    assert [device["id"] for device in report["devices"]] == ["host"]
    parts = {part["name"]: part for part in report["components"]}
    assert not parts["NVRTC"]["found"]
    assert "pip install nvidia-cuda-nvrtc" in parts["NVRTC"]["detail"]
    assert parts["host compiler"]["found"]


@pytest.mark.parametrize(
    "folder",
    ["lib64", "lib", "targets/x86_64-linux/lib", "nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"],
)
def test_finds_nvrtc_in_toolkits_conda_and_wheels(command, tmp_path, folder):
    def nvrtc(**variables):
        parts = command.json("devices", **variables)["components"]
        return next(part["detail"] for part in parts if part["name"] == "NVRTC")

    real = Path(nvrtc().partition(" at ")[2])
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / real.name).symlink_to(real)
    assert str(tmp_path / folder) in nvrtc(HONE_CUDA_PATH=str(tmp_path))


def test_ops_and_help(command):
    (op,) = command.json("ops trimul")["ops"]
    assert len(op["suites"]["standard"]) == 7
    assert "FRONT_GROUPS" in command("ops trimul").stdout
    for name in ("devices", "ops", "tune", "bench", "compile", "cache list", "cache show"):
        assert "--json" in command(f"{name} --help").stdout


def test_a_closed_pipe_ends_it_quietly(command):
    process = command.start("ops")
    process.stdout.close()
    assert process.stderr.read() == ""
    assert process.wait() == -signal.SIGPIPE
