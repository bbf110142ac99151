import errno

import numba
import pytest

import cbmlab
from cbmlab.solvers import boosting, runtime
from tests.simulated import simulate


def test_results_do_not_depend_on_the_thread_count(monkeypatch):
    data, results = simulate(classes=40, leak=0.2), []
    for threads in ("1", "5"):
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        assert runtime.thread_count() == int(threads)
        results.append(cbmlab.audit(*data.arrays, split=data.split))
    assert results[0].summary.equals(results[1].summary)
    assert results[0].concepts.equals(results[1].concepts)


def test_compiled_code_is_cached():
    assert boosting._boost.stats.cache_path


def test_kernels_work_with_nowhere_to_cache(monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", refuse)

    @runtime.kernel
    def double(value):
        return 2 * value

    assert (double(4), double.stats.cache_path) == (8, None)


def triple(value):
    return 3 * value


@pytest.fixture
def numba_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def test_a_change_to_another_modules_parts_is_compiled_anew(numba_cache, monkeypatch):
    runtime.kernel(triple)(1)
    monkeypatch.setattr(runtime, "_digest_of_parts", lambda: "edited")
    again = runtime.kernel(triple)
    assert (again(2), len(again.stats.cache_hits)) == (6, 0)


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize("kind", ["nbi", "nbc"])
def test_a_cut_file_in_the_cache_is_compiled_anew(numba_cache, kind, share):
    runtime.kernel(triple)(1)
    (file,) = numba_cache.rglob(f"*.{kind}")
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    for hits in (0, 1):
        again = runtime.kernel(triple)
        assert (again(2), len(again.stats.cache_hits)) == (6, hits)


@pytest.mark.parametrize("is_cut", [False, True])
def test_kernels_work_when_the_caches_disk_is_full(numba_cache, monkeypatch, is_cut):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if is_cut:
        runtime.kernel(triple)(1)
        next(numba_cache.rglob("*.nbi")).write_bytes(b"")
    monkeypatch.setattr(numba.core.caching.IndexDataCacheFile, "_open_for_write", full)
    assert runtime.kernel(triple)(2) == 6
