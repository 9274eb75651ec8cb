"""A screen of its own for tests of the windows."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest


@contextmanager
def virtual_screen():
    """Set DISPLAY to a new X server, which ends with its last client."""
    if not shutil.which("Xvfb"):
        pytest.skip("needs Xvfb")
    command = ["Xvfb", "-displayfd", "1", "-terminate", "-screen", "0", "1280x860x24"]
    screen = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DISPLAY", f":{screen.stdout.readline().strip()}")
        yield
