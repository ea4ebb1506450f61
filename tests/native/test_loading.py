"""What `import fastls` loads and chooses."""

import os
import subprocess
import sys

import pytest
import threadpoolctl

import fastls
from fastls._native import _isa, _processors


def python(code, **variables):
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True
    )


def test_import_and_a_plain_fit_load_no_heavy_library():
    code = (
        "import sys; before = set(sys.modules); import fastls; fastls.ridge([[1], [2]], [1, 2], 1).stderr;"
        "print(*sorted({name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names))"
    )
    loaded = [name for name in python(code).stdout.split() if not name.startswith(("_", "cython_runtime"))]
    assert loaded == ["fastls", "lazy_loader", "numpy", "threadpoolctl"]


def test_the_override_is_obeyed(isa):
    assert (
        python("import fastls; print(fastls.config()['isa'])", FASTLS_ISA=isa.upper()).stdout.strip() == isa
    )


def test_an_unknown_override_is_refused():
    assert "FASTLS_ISA='sse9' is not an instruction set" in python("import fastls", FASTLS_ISA="sse9").stderr


def test_an_override_that_the_cpu_lacks_is_refused_before_loading(monkeypatch):
    monkeypatch.setattr(_isa, "level", 1)
    monkeypatch.setattr(_isa.os.path, "isdir", bool)
    assert _isa.choose("") == "avx2"
    with pytest.raises(ImportError, match=r"cannot run on this CPU.*baseline, avx2"):
        _isa.choose("avx512")


@pytest.mark.parametrize(("value", "threads"), [("3", 3), ("5,2", 5)])
def test_omp_num_threads_is_obeyed(value, threads):
    assert (
        int(python("import fastls; print(fastls.config()['threads'])", OMP_NUM_THREADS=value).stdout)
        == threads
    )


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no CPU affinity")
def test_affinity_is_obeyed():
    code = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    code += "; import fastls; print(fastls.config())"
    assert "'threads': 1" in python(code, OMP_NUM_THREADS="").stdout


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ({"cpu.max": "", "cpu/cpu.cfs_quota_us": "5000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({}, 64),
    ],
)
def test_a_container_s_quota_is_obeyed(files, threads, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(_processors, "_CGROUP", str(tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert _processors.default_threads() == threads


def test_threadpoolctl_sets_and_restores_the_threads():
    before = fastls.config()["threads"]
    with threadpoolctl.threadpool_limits(5, user_api="fastls"):
        assert fastls.config()["threads"] == 5
    assert fastls.config()["threads"] == before


@pytest.mark.parametrize("n", [0, -1, 10**9, 1.5, "2", True, None])
def test_a_bad_thread_count_is_refused(n):
    with pytest.raises((TypeError, ValueError), match="n must be"):
        fastls.set_num_threads(n)
