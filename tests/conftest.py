import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import fastls
from fastls import _native

# The fixtures below hold no state that one example could leave for the next.
settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.register_profile("emulated", settings.get_profile("quick"), max_examples=5)
settings.load_profile("quick")
os.environ.setdefault("MPLBACKEND", "agg")
# Tests run side by side. The boosting libraries' threads would spin while they wait for a busy core.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# A shell starts a background job with Ctrl-C ignored, and the tests of interrupts would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture, marker in (("isa", "kernel"), ("on_threads", "threads"), ("cluster", "cluster")):
            if fixture in getattr(item, "fixturenames", ()):
                item.add_marker(marker)


@pytest.fixture(params=fastls.config()["available_isas"])
def isa(request, monkeypatch):
    """Runs the test once on each instruction set that is built and that this CPU has."""
    core = _native._isa.load(request.param)
    core.set_thread_limit(_native.core.thread_limit())
    monkeypatch.setattr(_native, "core", core)
    monkeypatch.setattr(_native, "isa", request.param)
    return request.param


@pytest.fixture
def on_threads():
    """`on_threads(call)` gives the results of `call()` on 1, 2 and 7 threads."""

    def run(call):
        before = fastls.config()["threads"]
        try:
            return [fastls.set_num_threads(n) or call() for n in (1, 2, 7)]
        finally:
            fastls.set_num_threads(before)

    return run


@pytest.fixture
def cluster(tmp_path):
    """`with cluster(workers, threads) as client` runs a Dask cluster that only this machine can reach."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    # Even without a dashboard the scheduler serves its health page, by default on every interface.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}

    @contextmanager
    def start(workers, threads):
        with (
            LocalCluster(n_workers=workers, threads_per_worker=threads, **options) as own,
            Client(own) as client,
        ):
            yield client

    return start


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("FASTLS_REFERENCE_DATA")
    if not folder:
        pytest.skip("FASTLS_REFERENCE_DATA does not name the folder of reference data")
    return Path(folder)
