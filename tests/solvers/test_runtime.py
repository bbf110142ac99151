import numba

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
