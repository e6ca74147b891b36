"""Runs one implementation on one problem, in a child process.

The child process leaves no busy-waiting threads for the next run. It also enforces the timeout,
except for the command and its peers, which have none.
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

from .build import build_binary
from .case import RUST_INTERFACES
from .problem import Problem, RunOutput, select_checked_indices
from .python_runner import run_python_implementation
from .registry import R_PEERS, RUST_PEERS
from .timing import Measurement, RunConfig, RunError

TIMEOUT_EXIT_STATUS = 124  # The exit status of timeout(1) and of a Rust worker on a timeout.
R_STARTUP_SECONDS = 10  # Added to the timeout, for loading R, its packages and the input.


def run_implementation(
    implementation_name: str, problem: Problem, config: RunConfig
) -> tuple[Measurement, RunOutput]:
    """Return the measurement and the output, whose `result_rows` are only the checked rows."""
    interface = problem.case.interface
    if implementation_name in R_PEERS:
        return _run_r_script(implementation_name, problem, config)
    is_rust = (
        implementation_name in RUST_PEERS
        or implementation_name.startswith("hotelling")
        and interface in RUST_INTERFACES
    )
    if not is_rust and interface != "command":
        return run_python_implementation(implementation_name, problem, config)
    with tempfile.TemporaryDirectory() as directory:
        return (_run_rust_worker if is_rust else _run_command)(
            implementation_name, problem, config, Path(directory)
        )


def capture_stdout(command: list[str | Path], use_single_thread: bool = False) -> str:
    """Run `command` and return its standard output. Raise `RunError` if it fails."""
    environment = os.environ | {"RUST_BACKTRACE": "0"}
    if use_single_thread:
        environment["RAYON_NUM_THREADS"] = "1"
    process = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    if process.returncode == TIMEOUT_EXIT_STATUS:
        raise RunError("timeout")
    if process.returncode:
        message = " ".join(process.stderr.split()) or f"exit status {process.returncode}"
        raise RunError(f"failed: {message[-200:]}")
    return process.stdout


def write_request(
    implementation_name: str,
    problem: Problem,
    config: RunConfig,
    request_path: Path,
    output_path: Path,
) -> list[str | Path]:
    """Write the request file of a Rust worker, and return the command that runs it."""
    case = problem.case
    request = asdict(case) | asdict(config)
    request.update(
        implementation=implementation_name,
        shape=case.shape,
        strides=case.strides,
        compute_dtype=case.compute_dtype,
        timeout_seconds=config.timeout_seconds,
        input_directory=str(problem.input_directory),
        reference_directory=str(problem.reference_directory),
        output_path=str(output_path),
        checked_rows=select_checked_indices(case.rows),
    )
    request_path.write_text(json.dumps(request))
    return [
        build_binary("peer-worker" if implementation_name in RUST_PEERS else "hotelling-worker"),
        request_path,
    ]


def _run_rust_worker(
    implementation_name: str, problem: Problem, config: RunConfig, temp_directory: Path
) -> tuple[Measurement, RunOutput]:
    request_path, output_path = temp_directory / "request.json", temp_directory / "output"
    command = write_request(implementation_name, problem, config, request_path, output_path)
    response = json.loads(capture_stdout(command, implementation_name.endswith("1 thread")))
    output_arrays = np.split(np.fromfile(output_path), np.cumsum(response.pop("output_lengths")))
    return Measurement(**response), RunOutput(*output_arrays)


def _run_r_script(
    implementation_name: str, problem: Problem, config: RunConfig
) -> tuple[Measurement, RunOutput]:
    case, script_path = problem.case, Path(__file__).with_name("pca_methods.R")
    with tempfile.NamedTemporaryFile() as output_file:
        command: list[str | Path] = ["timeout", str(config.timeout_seconds + R_STARTUP_SECONDS)]
        method_name = implementation_name.split()[1]
        command += ["Rscript", script_path, method_name, problem.input_directory / "x"]
        capture_stdout([*command, str(case.rows), str(case.cols), str(case.k), output_file.name])
        seconds, variances, components = np.split(np.fromfile(output_file.name), [1, 1 + case.k])
    return Measurement(float(seconds[0])), RunOutput(variances, components)


def _run_command(
    implementation_name: str, problem: Problem, config: RunConfig, temp_directory: Path
) -> tuple[Measurement, RunOutput]:
    case, scores_path = problem.case, temp_directory / "scores.npy"
    arguments: list[str | Path] = [problem.input_directory / f"x.{case.layout}"]
    is_hotelling = implementation_name.startswith("hotelling")
    program_command: list[str | Path] = [
        sys.executable,
        "-m",
        "harness.command_peer",
        implementation_name,
    ]
    if is_hotelling:
        program_command = [build_binary("hotelling")]
    fit_options = ["--variance", str(case.fraction)] if case.fraction else ["-k", str(case.k)]
    fit_options += ["--standardize"] * case.standardize + ["--whiten"] * case.whiten
    if case.operation == "fit":
        arguments += [*fit_options, "--json"]
    else:
        model_path = temp_directory / "model.json" if is_hotelling else problem.reference_directory
        if is_hotelling:
            training_path = problem.reference_directory / "training_data.npy"
            capture_stdout(
                [*program_command, "fit", training_path, *fit_options, "--model", model_path]
            )
        arguments = [model_path, *arguments, "--scores", scores_path]

    launcher_command: list[str | Path] = [sys.executable, "-S", "-m", "harness.launcher"]
    command = [*launcher_command, *program_command, case.operation, *arguments]
    use_single_thread, sample_seconds = implementation_name.endswith("1 thread"), list[float]()
    while len(sample_seconds) < 2 or not config.should_stop_sampling(
        sample_seconds, sum(sample_seconds)
    ):
        stdout, _, measurement_line = capture_stdout(command, use_single_thread).rpartition("\n")
        seconds, peak_bytes = measurement_line.split()
        sample_seconds.append(float(seconds))
    measurement = Measurement(min(sample_seconds), int(peak_bytes))
    if case.operation == "transform":
        return measurement, RunOutput(
            result_rows=np.load(scores_path)[select_checked_indices(case.rows)]
        )
    model = json.loads(stdout)
    return measurement, RunOutput(
        np.array(model["explained_variance"]), np.array(model["components"])
    )
