"""A pytest plugin under which a test fails if it skips for a reason that is not listed here."""

import os
import shutil
import subprocess

import pytest


def has_gpu():
    """By the driver's own tool, so that a fault in hone or PyTorch cannot pass for no GPU."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "" or not shutil.which("nvidia-smi"):
        return False
    listed = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True)
    return listed.stdout.startswith("GPU")


HAS_GPU = has_gpu()
# These two are data that the repository does not hold.
ALLOWED = {"needs the recorded search spaces", "needs the tiny checkpoint"}
ALLOWED.add("needs an sm_90 GPU")  # The acceptance holds this one against the GPU's architecture.
ALLOWED.add("needs nvcc")  # Only a whole toolkit has it, and NVIDIA's wheels do not.
if not HAS_GPU:
    ALLOWED |= {"needs a GPU", "needs CuPy and a GPU"}


def pytest_itemcollected(item):
    if item.get_closest_marker("gpu"):
        item.add_marker(pytest.mark.skipif(not HAS_GPU, reason="needs a GPU"))


def checked(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if reason not in ALLOWED:
            report.outcome = "failed"
            report.longrepr = f"Unexpected skip: {reason}. scripts/test installs what tests need."
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return checked((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return checked((yield))
