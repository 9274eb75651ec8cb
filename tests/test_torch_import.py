"""PyTorch is optional, so these tests run with and without it."""

import subprocess
import sys

import pytest


def test_no_other_public_name_imports_pytorch():
    program = "import sys; from gridcrf import *; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_without_pytorch_one_line_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "gridcrf.torch", raising=False)
    with pytest.raises(ModuleNotFoundError, match=r'\Agridcrf.torch needs the "torch" extra.*\Z'):
        import gridcrf.torch  # noqa: F401
