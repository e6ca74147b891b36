"""The number of threads that ``n_jobs`` specifies. The extension calls this for large jobs."""

import functools
import multiprocessing
import os

import joblib

# joblib's default back end and Dask set OMP_NUM_THREADS in each worker to the CPUs per worker.
_THREAD_LIMIT_VARIABLES = ("RAYON_NUM_THREADS", "OMP_NUM_THREADS")


@functools.cache
def get_cpu_count() -> int:
    """Return the number of CPUs that affinity and container quotas allow this process to use."""
    return int(joblib.cpu_count())


def get_thread_count(n_jobs: int | None) -> int:
    """Return the thread count for `n_jobs`, from 1 to the number of CPUs."""
    cpu_count = get_cpu_count()
    if n_jobs is None:
        n_jobs = _get_default_thread_count(cpu_count)
    elif n_jobs < 0:
        n_jobs += cpu_count + 1
    return max(1, min(n_jobs, cpu_count))


def _get_default_thread_count(cpu_count: int) -> int:
    for variable_name in _THREAD_LIMIT_VARIABLES:
        thread_limit = os.environ.get(variable_name, "")
        if thread_limit.isdecimal() and int(thread_limit) > 0:
            return int(thread_limit)
    # A daemonic process is a worker of a process pool, which has one worker per CPU by default.
    return 1 if multiprocessing.current_process().daemon else cpu_count
