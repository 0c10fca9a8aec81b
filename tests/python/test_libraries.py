"""NumPy, scikit-learn through joblib, and Dask."""

import os
import subprocess
import sys
import tracemalloc

import muster
import numpy
import pytest


def test_arrays_arrive_whole_aligned_and_writable(pool):
    def touch(arrays):
        for array in arrays:
            assert array.flags.aligned
            array += 1
        return arrays

    square = numpy.arange(250_000.0).reshape(500, 500)
    arrays = [numpy.arange(3), numpy.arange(100_001, dtype="u1"), square, square.T.copy(order="F"), square[::2, ::3]]
    once = pool.submit(touch, arrays)
    twice = [pool.submit(touch, once) for _ in range(3)]
    for call in twice:
        for got, sent in zip(touch(call.result()), arrays, strict=True):
            numpy.testing.assert_array_equal(got, sent + 3)


def test_an_argument_is_not_copied_and_may_change_once_it_is_submitted(local):
    array = numpy.ones(4 << 20)
    tracemalloc.start()
    call = local.submit(numpy.sum, array)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    array[:] = 0
    assert peak < 1 << 20
    assert call.result() == 4 << 20


def bytes_read(process):
    with open(f"/proc/{process.pid}/io") as counts:
        return int(counts.readline().split()[1])


def test_put_sends_a_value_to_each_executor_once(cluster):
    size = 16 << 20
    with muster.Executor(max_tasks_per_child=3) as pool:
        table = pool.put(numpy.arange(size // 8))
        pool.submit(abs, 0).result()  # calls follow the upload
        before = bytes_read(cluster.driver)
        assert list(pool.map(lambda array, at: array[at], [table] * 12, range(12))) == list(range(12))
        assert bytes_read(cluster.driver) - before < 2.5 * size
        assert "read-only" in str(pool.submit(lambda array: array.fill(0), table).exception())
        with muster.Executor() as other, pytest.raises(ValueError, match="same pool"):
            other.submit(len, table)


def test_grid_search_through_joblib(cluster):
    import joblib
    from sklearn.datasets import make_classification
    from sklearn.model_selection import GridSearchCV
    from sklearn.tree import DecisionTreeClassifier

    data = make_classification(1500, 100, random_state=0)  # over 1 MB, so it is shared

    def search():
        return GridSearchCV(DecisionTreeClassifier(random_state=0), {"max_depth": [1, 2, 3]}, cv=2).fit(*data)

    with joblib.parallel_config(backend="muster"):
        parallel = search()
        assert set(joblib.Parallel()(joblib.delayed(os.getenv)("MUSTER_HOST") for _ in range(50))) <= {"a", "b"}
        with pytest.raises(ZeroDivisionError):
            joblib.Parallel()(joblib.delayed(divmod)(1, n) for n in range(50))
    assert "_fit_and_score" in cluster.status(1)["command"]
    serial = search()
    assert parallel.best_params_ == serial.best_params_
    numpy.testing.assert_array_equal(parallel.cv_results_["mean_test_score"], serial.cv_results_["mean_test_score"])


def test_joblib_may_be_imported_first():
    program = "import joblib, muster\nwith joblib.parallel_config(backend='muster'): print(joblib.Parallel()([joblib.delayed(muster.current_task)()])[0].task)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1\n"


def test_a_dask_array(cluster):
    import dask
    import dask.array

    x = dask.array.random.default_rng(0).random((400, 400), chunks=100)
    work = (x @ x.T - x.mean(axis=0)).std(axis=1), x.sum()
    with muster.Executor() as pool:
        got = dask.compute(*work, scheduler=pool)
    assert cluster.status(pool.job_id)["succeeded"] > 50
    for ours, theirs in zip(got, dask.compute(*work, scheduler="sync"), strict=True):
        numpy.testing.assert_allclose(ours, theirs, rtol=1e-12)
