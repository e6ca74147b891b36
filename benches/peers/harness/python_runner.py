"""Runs an implementation written in Python, in a forked process."""

import multiprocessing
import os
import re
import signal
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from multiprocessing.connection import Connection
from pathlib import Path

from threadpoolctl import threadpool_limits

from .build import install_python_package
from .problem import Problem, RunOutput, TimedCall, select_checked_indices
from .python_package import prepare_hotelling
from .timing import Measurement, RunConfig, RunError, measure_time

# A peer is also timed on one BLAS thread if its time is below this or 2 * `best_peer_seconds`.
MAX_SINGLE_THREAD_TRIAL_SECONDS = 0.25

CallFactory = Callable[[], AbstractContextManager[TimedCall]]


def run_python_implementation(
    implementation_name: str, problem: Problem, config: RunConfig
) -> tuple[Measurement, RunOutput]:
    """Return the measurement and the output. Raise `RunError` on a failure or a timeout."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    prepare_call = _load_implementation(implementation_name, problem)
    arguments = implementation_name, prepare_call, problem, config, sender
    child_process = multiprocessing.get_context("fork").Process(
        target=_run_child_process, args=arguments
    )
    child_process.start()
    sender.close()
    try:
        response: tuple[Measurement, RunOutput] | str = receiver.recv()
    except EOFError:
        child_process.join()
        is_timeout = child_process.exitcode == -signal.SIGALRM
        response = "timeout" if is_timeout else f"failed: exit code {child_process.exitcode}"
    child_process.join()
    if isinstance(response, str):
        raise RunError(response)
    return response


def _load_implementation(implementation_name: str, problem: Problem) -> CallFactory:
    """Import the libraries and read the input before the fork, so that all children share them."""
    if implementation_name.startswith("hotelling"):
        install_python_package()
    if problem.case.interface == "dask":
        from .dask_cluster import prepare_cluster_call

        return lambda: prepare_cluster_call(implementation_name, problem)
    _ = problem.x
    if implementation_name.startswith("hotelling"):
        return lambda: nullcontext(prepare_hotelling(problem))
    from .library_peers import PEER_FACTORIES

    return lambda: nullcontext(PEER_FACTORIES[implementation_name](problem))


def _run_child_process(
    implementation_name: str,
    prepare_call: CallFactory,
    problem: Problem,
    config: RunConfig,
    sender: Connection,
) -> None:
    if implementation_name.endswith("1 thread"):
        os.environ["RAYON_NUM_THREADS"] = "1"
    try:
        with prepare_call() as call:
            is_local = problem.case.interface != "dask"
            is_hotelling = implementation_name.startswith("hotelling")
            memory_bytes = _measure_working_bytes(call) if is_local and is_hotelling else None
            seconds, output = measure_time(call, config)
            if is_local and not is_hotelling:
                seconds = min(seconds, _measure_single_thread_time(call, config, seconds))
        if output.result_rows.size:
            output = output._replace(
                result_rows=output.result_rows[select_checked_indices(problem.case.rows)]
            )
        sender.send((Measurement(seconds, memory_bytes), output))
    except Exception as error:  # noqa: BLE001 (any exception is reported as the run's result)
        sender.send(f"failed: {error}")


def _measure_single_thread_time(
    call: TimedCall, config: RunConfig, parallel_seconds: float
) -> float:
    """Time `call` on one BLAS thread: repeatedly if `parallel_seconds` is below the threshold."""
    is_below_threshold = parallel_seconds < MAX_SINGLE_THREAD_TRIAL_SECONDS
    should_measure = is_below_threshold or parallel_seconds < 2 * config.best_peer_seconds
    if not (config.sampling_seconds and should_measure):
        return parallel_seconds
    best_seconds = min(parallel_seconds / 1.7, config.best_peer_seconds)
    trial_config = RunConfig(config.sampling_seconds / 2 * is_below_threshold, best_seconds)
    with threadpool_limits(1, user_api="blas"):
        return measure_time(call, trial_config, use_timeout=False)[0]


def _measure_working_bytes(call: TimedCall) -> int:
    """The growth of the peak resident size during `call`, minus the size of its output."""

    def read_status_bytes(key: str) -> int:
        return 1024 * int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    initial_bytes = read_status_bytes("VmRSS")
    output_bytes = sum(array.nbytes for array in call())
    return max(0, read_status_bytes("VmHWM") - initial_bytes - output_bytes)
