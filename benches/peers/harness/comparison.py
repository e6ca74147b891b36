"""Runs one row: hotelling and its baselines in sequence, each validated against the reference."""

import json
import time
from dataclasses import asdict, dataclass, replace

from . import registry
from .case import BenchmarkRow, Case
from .problem import Problem
from .reference import prepare_problem
from .runners import run_implementation
from .timing import RunConfig, RunError

BLAS_IDLE_DELAY_SECONDS = 0.02  # Time for the BLAS threads of a validation to stop busy-waiting.
MAX_REPEATED_SECONDS = 3.0  # A longer baseline runs once: its relative timing noise is small.


@dataclass
class RunResult:
    """The result of one implementation. Its time is valid only if `error` is None."""

    name: str
    error: str | None
    seconds: float | None = None
    memory_bytes: int | None = None
    solver: str | None = None


@dataclass
class Comparison:
    """The results of one row on the back end `backend`."""

    row: BenchmarkRow
    backend: str
    hotelling_result: RunResult
    baseline_results: list[RunResult]

    @property
    def fastest_baseline(self) -> RunResult | None:
        return _find_fastest_result(self.baseline_results, self.row.baseline_prefix)

    @property
    def time_ratio(self) -> float | None:
        return self.compute_ratio(self.fastest_baseline)

    @property
    def target_ratio(self) -> float:
        baseline_seconds = self.fastest_baseline and self.fastest_baseline.seconds
        if baseline_seconds and baseline_seconds < self.row.min_baseline_seconds:
            return 1
        target_by_backend = {
            "avx512": self.row.avx512_target_ratio,
            "avx2": self.row.avx2_target_ratio,
        }
        return target_by_backend.get(self.backend, min(1, self.row.avx2_target_ratio))

    @property
    def meets_target(self) -> bool:
        if not (self.time_ratio and self.hotelling_result.seconds):
            return False
        overhead_seconds = self.hotelling_result.seconds * (1 - self.time_ratio)
        max_overhead_seconds = self.row.allowed_overhead_seconds
        return (
            self.time_ratio >= self.target_ratio
            or max_overhead_seconds is not None
            and overhead_seconds <= max_overhead_seconds
        )

    def compute_ratio(self, baseline: RunResult | None) -> float | None:
        """The time of `baseline` over hotelling's, if both results are valid."""
        if not baseline or baseline.error or self.hotelling_result.error:
            return None
        return (baseline.seconds or 0) / (self.hotelling_result.seconds or 1)


def run_comparison(
    row: BenchmarkRow, config: RunConfig, backend: str, use_saved_results: bool
) -> Comparison:
    """Run `row`. With `use_saved_results`, reuse any saved results of the peers on its case."""
    problem, variant_cases = prepare_problem(row.case), list_variant_cases(row)
    baseline_results = (
        [] if variant_cases else load_or_run_peers(row, problem, config, use_saved_results)
    )
    hotelling_result = _run_validated_benchmark("hotelling", problem, config)
    for name, case in variant_cases.items():
        variant_config = _derive_run_config(config, [hotelling_result, *baseline_results])
        baseline_results.append(
            _run_validated_benchmark(name, prepare_problem(case), variant_config)
        )

    # Machine load varies within seconds, so interleave hotelling and the fastest baseline.
    for _ in range(1, config.round_count):
        fastest_result = _find_fastest_result(baseline_results, row.baseline_prefix)
        if not use_saved_results and fastest_result:
            baseline_problem = prepare_problem(variant_cases.get(fastest_result.name, row.case))
            if (fastest_result.seconds or 0) < MAX_REPEATED_SECONDS:
                index = baseline_results.index(fastest_result)
                baseline_results[index] = _repeat_run(fastest_result, baseline_problem, config)
        hotelling_result = _repeat_run(hotelling_result, problem, config)
    return Comparison(row, backend, hotelling_result, baseline_results)


def _repeat_run(previous_result: RunResult, problem: Problem, config: RunConfig) -> RunResult:
    """Return the faster of `previous_result` and a new run, or whichever of them is invalid."""
    if previous_result.error:
        return previous_result
    new_result = _run_validated_benchmark(previous_result.name, problem, config)
    if new_result.error:
        return new_result
    return min(previous_result, new_result, key=lambda result: result.seconds or 0)


def list_variant_cases(row: BenchmarkRow) -> dict[str, Case]:
    """Map the variants of hotelling that are baselines of `row` to their cases."""
    return {
        name: replace(row.case, **overrides)
        for name, overrides in registry.list_variants(row.case).items()
        if row.baseline_prefix.startswith("hotelling") and name.startswith(row.baseline_prefix)
    }


def list_row_peers(row: BenchmarkRow, config: RunConfig) -> list[str]:
    """List the peers of `row`. A forced back end excludes those that it cannot restrict."""
    if row.baseline_prefix.startswith("hotelling"):
        return []
    excluded_peers = (*registry.RUST_PEERS, "oneDAL") if config.backend else ()
    return [name for name in registry.list_peers(row.case) if name not in excluded_peers]


def load_or_run_peers(
    row: BenchmarkRow, problem: Problem, config: RunConfig, use_saved_results: bool
) -> list[RunResult]:
    """Run the peers and save their results. With `use_saved_results`, load them if they exist."""
    case, name_prefix = row.case, row.baseline_prefix
    # The peers depend on the interface only if it is batched.
    batch_key = f"{case.interface}-{case.batch}" if case.batch else "unbatched"
    cache_key = "_".join(filter(None, ("peers", batch_key, config.backend, name_prefix)))
    saved_path = problem.reference_directory / f"{cache_key}.json"
    if use_saved_results and saved_path.exists():
        return [RunResult(**result) for result in json.loads(saved_path.read_text())]
    peer_names, peer_results = list_row_peers(row, config), list[RunResult]()
    for name in peer_names:
        # Only peers that match `name_prefix` shorten the timeout of a baseline.
        peer_config = _derive_run_config(
            config, peer_results, name_prefix if name.startswith(name_prefix) else ""
        )
        peer_results.append(_run_validated_benchmark(name, problem, peer_config))
    if not _find_fastest_result(peer_results):
        for name in registry.list_fallback_peers(case):
            if name not in peer_names:
                peer_config = _derive_run_config(config, peer_results)
                peer_results.append(_run_validated_benchmark(name, problem, peer_config))
    saved_path.write_text(json.dumps([asdict(result) for result in peer_results]))
    return peer_results


def _find_fastest_result(results: list[RunResult], name_prefix: str = "") -> RunResult | None:
    valid_results = [
        result for result in results if not result.error and result.name.startswith(name_prefix)
    ]
    return min(valid_results, key=lambda result: result.seconds or 0, default=None)


def _derive_run_config(
    config: RunConfig, results: list[RunResult], name_prefix: str = ""
) -> RunConfig:
    """Set `best_peer_seconds` to the fastest valid result that matches `name_prefix`, if any."""
    fastest_result = _find_fastest_result(results, name_prefix)
    best_seconds = fastest_result and fastest_result.seconds
    return replace(config, best_peer_seconds=best_seconds) if best_seconds else config


def _run_validated_benchmark(
    implementation_name: str, problem: Problem, config: RunConfig
) -> RunResult:
    time.sleep(BLAS_IDLE_DELAY_SECONDS)
    try:
        measurement, output = run_implementation(implementation_name, problem, config)
    except RunError as error:
        return RunResult(implementation_name, str(error))
    is_approximate = implementation_name in registry.APPROXIMATE_PEERS
    tolerance = registry.APPROXIMATION_TOLERANCE if is_approximate else problem.case.tolerance
    relative_error = problem.compute_error(output)
    error_message = None if relative_error <= tolerance else f"error {relative_error:.0e}"
    return RunResult(implementation_name, error_message, **asdict(measurement))
