"""Threads, the GIL, signals and forked children. Most tests need a new interpreter."""

import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from numpy.testing import assert_array_equal
from support import generate_data, run_script

from hotelling_pca import PCA
from hotelling_pca._threads import get_cpu_count, get_thread_count

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses fork and /proc")


@pytest.mark.parametrize("shape", [(60, 6), (5000, 100)])
def test_concurrent_fits_are_bitwise_identical_for_any_n_jobs(shape):
    data = generate_data(*shape)
    with ThreadPoolExecutor(4) as executor:
        score_matrices = executor.map(
            lambda n_jobs: PCA(3, n_jobs=n_jobs).fit_transform(data), [None, 1, 2, -1] * 3
        )
    for scores in score_matrices:
        assert_array_equal(scores, PCA(3).fit_transform(data))


def test_thread_count_depends_on_n_jobs_and_environment(monkeypatch):
    cpu_count = get_cpu_count()
    monkeypatch.setenv("RAYON_NUM_THREADS", "1")
    actual = [get_thread_count(n_jobs) for n_jobs in (None, 1, -1, -2, -1000, 1000)]
    assert actual == [1, 1, cpu_count, max(cpu_count - 1, 1), 1, cpu_count]


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_joblib_workers_do_not_oversubscribe(backend):
    tasks = [joblib.delayed(get_thread_count)(None)] * 2
    assert max(joblib.Parallel(2, backend=backend)(tasks)) <= max(get_cpu_count() // 2, 1)


@requires_linux
def test_n_jobs_limits_started_threads():
    output = run_script("""
        import os
        import numpy as np
        from hotelling_pca import PCA

        data = np.random.default_rng(0).standard_normal((5000, 100))
        initial_thread_count = len(os.listdir("/proc/self/task"))
        for rows in data[:20], data, data:
            PCA(n_jobs=1).fit_transform(rows)
            print(len(os.listdir("/proc/self/task")) - initial_thread_count)
    """)
    assert output.split() == ["0", "1", "1"]


@requires_linux
def test_forked_child_can_fit():
    output = run_script("""
        import multiprocessing
        import numpy as np
        from hotelling_pca import PCA

        data = np.random.default_rng(0).standard_normal((5000, 100))

        def compute_scores(row_count):
            return PCA(3, n_jobs=2).fit_transform(data[:row_count]).tobytes()

        expected = [compute_scores(20), compute_scores(5000)]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map_async(compute_scores, [20, 5000]).get(timeout=500) == expected)
    """)
    assert output == "True"


@requires_linux
def test_signal_from_python_thread_interrupts_fit():
    # The timer thread needs the GIL, and a complete fit of 10¹¹ entries would exceed the timeout.
    output = run_script("""
        import os, signal, threading
        import numpy as np
        from hotelling_pca import PCA, IncrementalPCA

        signal.signal(signal.SIGINT, signal.default_int_handler)
        series = np.random.default_rng(0).standard_normal(50_000_000, dtype=np.float32)
        data = np.lib.stride_tricks.sliding_window_view(series, 2000)
        for pca in PCA(), IncrementalPCA():
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                pca.fit(data)
            except KeyboardInterrupt:
                print(hasattr(pca, "components_"), pca.fit(data[:50, :3]).n_components_)
    """)
    assert output.split() == ["False", "3"] * 2


@requires_linux
def test_signal_interrupts_operation_on_rows():
    # A complete run over 10¹² entries would exceed the timeout.
    output = run_script("""
        import os, signal, threading
        import numpy as np
        from hotelling_pca import PCA

        signal.signal(signal.SIGINT, signal.default_int_handler)
        for dtype in np.float32, np.uint8:
            series = np.resize(np.arange(7, dtype=dtype), 10_000_000)
            data = np.lib.stride_tricks.sliding_window_view(series, 200_000)
            pca = PCA(1).fit(data[:3])
            for method in pca.transform, pca.compute_reconstruction_error:
                threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
                try:
                    method(data)
                except KeyboardInterrupt:
                    print("interrupted")
    """)
    assert output.split() == ["interrupted"] * 4
