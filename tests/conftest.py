import numba
import pytest


@pytest.fixture
def set_threads(monkeypatch):
    return lambda count: monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", count)
