import numba
import pytest


@pytest.fixture(autouse=True, scope="session")
def own_records(tmp_path_factory):
    """Keep the commands' records of finished results out of the user's own folder."""
    with pytest.MonkeyPatch.context() as patch:
        for variable in "XDG_CONFIG_HOME", "APPDATA":
            patch.setenv(variable, str(tmp_path_factory.mktemp("settings")))
        yield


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
