import numba
import pytest


@pytest.fixture
def set_threads(monkeypatch):
    return lambda count: monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", count)


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes of one thread each, on loopback only."""
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as running:
        yield running
