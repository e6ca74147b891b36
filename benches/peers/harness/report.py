"""Formats comparisons for the terminal, with targets, and for the documentation, without them."""

import os
import platform
import re
import statistics
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_info

from .build import build_binary
from .case import EIGEN_OPERATIONS, MODEL_METHODS, Case
from .comparison import Comparison, RunResult
from .runners import capture_stdout
from .suites import SUMMARY_ROW_PREFIXES

MIB = 2**20
THREAD_COUNT = len(os.sched_getaffinity(0))
TERMINAL_COLUMN_FORMATS = {
    "Row": "<6",
    "hotelling, ms": ">13",
    "Peer, ms": ">9",
    "Ratio": ">6",
    "Target": ">6",
    "Met": "<3",
    "FMA peak": ">8",
    "Memory / bound, MiB": ">19",
    "Peer": "<28",
    "Case": "",
}
MARKDOWN_HEADINGS = ["Row", "Case", "hotelling, ms", "Peer, ms", "Peer", "Ratio", "Memory, MiB"]


@dataclass
class MachineInfo:
    """The benchmark environment. `peak_flop_rates` is the peak FMA rate of each float type."""

    description: str
    backend: str
    peak_flop_rates: dict[str, float]


def collect_machine_info(forced_backend: str | None) -> MachineInfo:
    command: list[str | Path] = [build_binary("hotelling-worker"), "peak"]
    command += [forced_backend] if forced_backend else []
    backend, f32_flop_rate, f64_flop_rate = capture_stdout(command).split()
    peak_flop_rates = {"f32": float(f32_flop_rate), "f64": float(f64_flop_rate)}
    cpu_model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    blas_versions = {
        f"{pool['version']} ({pool.get('architecture')} kernels)"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    library_versions = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "scipy", "scikit-learn")
    )
    description = (
        f"{cpu_model[1] if cpu_model else platform.machine()}, {THREAD_COUNT} threads, "
        f"{backend} back end, FMA peak {peak_flop_rates['f64'] / 1e9:.0f} GFLOP/s in f64 and "
        f"{peak_flop_rates['f32'] / 1e9:.0f} in f32. "
        f"{library_versions}, OpenBLAS {' and '.join(sorted(blas_versions))}."
    )
    return MachineInfo(description, backend.lower(), peak_flop_rates)


def _count_flops(case: Case, solver: str | None) -> float | None:
    """The flops of the direct method's main products. An iterative method has no fixed count."""
    is_iterative = solver == "MatrixFree" or case.operation in ("top", "smallest")
    if is_iterative or case.is_sparse or case.imputation or case.interface == "command":
        return None
    if case.operation in EIGEN_OPERATIONS:
        return (4 / 3 if case.operation == "values" else 10 / 3) * case.cols**3
    flops_per_element = 2 * case.k if case.operation in MODEL_METHODS else case.min_dimension
    return case.rows * case.cols * flops_per_element


def _compute_memory_bound(case: Case, solver: str | None) -> float | None:
    buffer_bytes = 16 * MIB * THREAD_COUNT
    matrix_free_bytes = 8 * 8 * case.k * (case.rows + case.cols) + buffer_bytes
    if case.interface == "command":
        return 200e6 if case.layout == "csv" else None
    if case.operation in EIGEN_OPERATIONS:
        dense_bytes = max(4 * case.cols**2 * (4 if case.dtype == "f32" else 8), MIB)
        return matrix_free_bytes if case.is_sparse else dense_bytes
    if case.operation in MODEL_METHODS:
        return 0 if case.operation == "transform_into" and case.rows == 1 else buffer_bytes
    if solver == "MatrixFree":
        return matrix_free_bytes
    uses_accumulator = case.interface in ("accumulator", "incremental")
    matrix_order = case.cols if uses_accumulator else case.min_dimension
    return 5 * 8 * matrix_order**2 + buffer_bytes


def _format_milliseconds(result: RunResult | None) -> str:
    if not result or not result.seconds:
        return ""
    return f"{result.seconds * 1e3:.0f}" if result.seconds >= 0.1 else f"{result.seconds * 1e3:.3g}"


def _format_baseline_name(comparison: Comparison) -> str:
    baseline_name = (
        comparison.fastest_baseline.name if comparison.fastest_baseline else "no valid peer"
    )
    for result in comparison.baseline_results:
        ratio = comparison.compute_ratio(result)
        if result.name == comparison.row.secondary_peer and ratio:
            baseline_name += f" ({result.name}: {ratio:.2f})"
    return baseline_name


def format_cells(comparison: Comparison, machine: MachineInfo) -> dict[str, str]:
    """Map each column heading to the comparison's cell."""
    case, ratio = comparison.row.case, comparison.time_ratio
    hotelling_result = comparison.hotelling_result
    flop_count = _count_flops(case, hotelling_result.solver)
    memory_bound_bytes = _compute_memory_bound(case, hotelling_result.solver)
    memory_cell = memory_bound_cell = peak_fraction_cell = ""
    if hotelling_result.memory_bytes is not None:
        memory_cell = memory_bound_cell = f"{hotelling_result.memory_bytes / MIB:.1f}"
        if memory_bound_bytes is not None:
            separator = ">" if hotelling_result.memory_bytes > memory_bound_bytes else "/"
            memory_bound_cell += f" {separator} {memory_bound_bytes / MIB:.0f}"
    if flop_count and hotelling_result.seconds:
        flop_rate = flop_count / hotelling_result.seconds
        peak_fraction_cell = f"{flop_rate / machine.peak_flop_rates[case.compute_dtype]:.0%}"
    return {
        "Row": comparison.row.name,
        "Case": str(case),
        "hotelling, ms": hotelling_result.error or _format_milliseconds(hotelling_result),
        "Peer, ms": _format_milliseconds(comparison.fastest_baseline),
        "Peer": _format_baseline_name(comparison),
        "Ratio": f"{ratio:.2f}" if ratio else "",
        "Target": f"{comparison.target_ratio:.2g}",
        "Met": "" if not ratio else "yes" if comparison.meets_target else "no",
        "FMA peak": peak_fraction_cell,
        "Memory, MiB": memory_cell,
        "Memory / bound, MiB": memory_bound_cell,
    }


def format_terminal_line(cells: dict[str, str] | None = None) -> str:
    """Format the cells of a row, or the headings if there are none."""
    column_formats = TERMINAL_COLUMN_FORMATS.items()
    return " ".join(
        format(cells[heading] if cells else heading, format_spec)
        for heading, format_spec in column_formats
    )


def format_results(case: Case, results: list[RunResult]) -> str:
    """Format each time with its solver, its error and, for a whole process, its memory."""

    def format_result(result: RunResult) -> str:
        process_bytes = case.interface == "command" and result.memory_bytes
        memory_text = process_bytes and f"{process_bytes / MIB:.0f} MiB"
        details = ", ".join(
            detail for detail in (result.solver, result.error, memory_text) if detail
        )
        parts = result.name, _format_milliseconds(result), details and f"({details})"
        return " ".join(filter(None, parts))

    return "       " + "; ".join(map(format_result, results))


def format_summary(comparisons: list[Comparison], mode: str) -> str:
    """Format the geometric mean and the minimum of the ratios."""
    # The times of the command's peers include Python's startup, which would bias the mean upward.
    included_comparisons = [
        comparison for comparison in comparisons if comparison.row.case.interface != "command"
    ]
    scope_description = "rows, excluding the command's,"
    if mode == "table":
        included_comparisons = [
            comparison
            for comparison in comparisons
            if comparison.row.name[0] in SUMMARY_ROW_PREFIXES
        ]
        scope_description = "F, I, T and E rows"
    ratio_by_row = {
        comparison.row.name or str(comparison.row.case): comparison.time_ratio
        for comparison in included_comparisons
        if comparison.time_ratio
    }
    if not ratio_by_row:
        return ""
    min_ratio_row_name = min(ratio_by_row, key=ratio_by_row.__getitem__)
    return (
        f"The geometric mean ratio of {len(ratio_by_row)} {scope_description} is "
        f"{statistics.geometric_mean(ratio_by_row.values()):.2f}. "
        f"The lowest is {ratio_by_row[min_ratio_row_name]:.2f} ({min_ratio_row_name}), and "
        f"{sum(ratio < 1 for ratio in ratio_by_row.values())} are below 1."
    )


def format_markdown(headings: list[str], rows: list[list[str]]) -> str:
    table = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in table)


def write_chart(comparisons: list[Comparison], path: Path) -> None:
    """Write an SVG with a bar from 1 to each ratio against a peer, on a logarithmic axis."""
    import matplotlib
    from matplotlib.figure import Figure

    bars = [
        (
            f"{comparison.row.case} ({comparison.row.name})",
            comparison.time_ratio,
            comparison.fastest_baseline.name,
        )
        for comparison in comparisons
        if comparison.time_ratio
        and comparison.fastest_baseline
        and not comparison.fastest_baseline.name.startswith("hotelling")
    ]
    figure = Figure((9, 0.9 + 0.24 * len(bars)), layout="constrained")
    axes = figure.subplots()
    for bar_index, (_, ratio, peer_name) in enumerate(bars):
        axes.barh(bar_index, ratio - 1, 0.7, 1, color="#2b6cb0" if ratio >= 1 else "#dd8a2e")
        label, position = f"{ratio:.1f}× {peer_name}", (max(ratio, 1), bar_index)
        axes.annotate(label, position, (6, 0), textcoords="offset points", va="center", size=8)
    ratios = [1.0, *(ratio for _, ratio, _ in bars)]
    ticks = [0.25, 0.5, 1, 2, 3, 5, 10, 20, 50, 100]
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    axes.set_yticks(range(len(bars)), [label for label, _, _ in bars], size=8)
    axes.set(xlim=(0.95 * min(ratios), 4 * max(ratios)), ylim=(len(bars) - 0.4, -0.6))
    axes.set_xlabel("The peer's time divided by hotelling's")
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "hotelling"}):
        figure.savefig(path, format="svg", metadata={"Date": None, "Creator": None})
