"""The benchmark modes. Each prints its rows as they complete."""

import os
import shlex
from argparse import Namespace
from pathlib import Path

from . import registry, report
from .build import build_binary, install_python_package
from .case import PYTHON_INTERFACES, RUST_INTERFACES, BenchmarkRow
from .comparison import list_row_peers, list_variant_cases, load_or_run_peers, run_comparison
from .reference import prepare_problem
from .runners import write_request
from .timing import RunConfig


def prepare_rows(rows: list[BenchmarkRow], options: Namespace) -> None:
    """Build the programs, and cache the inputs and references of `rows`, without timing."""
    config = RunConfig(options.seconds, backend=options.backend)
    for row in rows:
        for case in (row.case, *list_variant_cases(row).values()):
            prepare_problem(case)
        if not options.peers_only:
            build_binary("hotelling-worker")
            if row.case.interface == "command":
                build_binary("hotelling")
            if row.case.interface in PYTHON_INTERFACES:
                install_python_package()
        if not options.saved and {*list_row_peers(row, config)} & {*registry.RUST_PEERS}:
            build_binary("peer-worker")
        print(f"{row.name:6} {row.case}")


def print_worker_commands(rows: list[BenchmarkRow], options: Namespace) -> None:
    """Print a shell command per row that runs only the hotelling worker, for a profiler."""
    config = RunConfig(options.seconds, backend=options.backend)
    for row in rows:
        if row.case.interface in RUST_INTERFACES:
            problem = prepare_problem(row.case)
            file_name = f"request {row.case}.json".replace(" ", "_")
            request_path = problem.reference_directory / file_name
            command = write_request("hotelling", problem, config, request_path, Path(os.devnull))
            print(shlex.join(map(str, command)))


def run_peers(rows: list[BenchmarkRow], options: Namespace) -> None:
    """Time only the peers, and save their results for later runs with `--saved`."""
    config = RunConfig(options.seconds, backend=options.backend)
    for row in rows:
        if list_row_peers(row, config):
            problem = prepare_problem(row.case)
            peer_results = load_or_run_peers(row, problem, config, options.saved)
            print(
                f"{row.name:6} {row.case}", report.format_results(row.case, peer_results), sep="\n"
            )


def run_speed_benchmark(rows: list[BenchmarkRow], options: Namespace) -> tuple[str, bool]:
    """Return the Markdown report, and whether all results of hotelling are valid."""
    machine = report.collect_machine_info(options.backend)
    print(machine.description, report.format_terminal_line(), sep="\n")
    config = RunConfig(options.seconds, backend=options.backend, round_count=options.rounds)
    comparisons = []
    for row in rows:
        comparison = run_comparison(row, config, machine.backend, options.saved)
        comparisons.append(comparison)
        print(report.format_terminal_line(report.format_cells(comparison, machine)))
        if options.verbose:
            results = [comparison.hotelling_result, *comparison.baseline_results]
            print(report.format_results(row.case, results))
    if options.mode in ("sweep", "solvers"):
        comparisons.sort(
            key=lambda comparison: (comparison.time_ratio or 0) / comparison.target_ratio
        )
        print("\nLowest ratio first:")
        for comparison in comparisons:
            print(report.format_terminal_line(report.format_cells(comparison, machine)))
    summary = report.format_summary(comparisons, options.mode)
    on_target_row_count = sum(comparison.meets_target for comparison in comparisons)
    print(f"{on_target_row_count} of {len(comparisons)} rows meet their target. {summary}")
    if options.chart:
        report.write_chart(comparisons, options.chart)
    cells_by_row = [report.format_cells(comparison, machine) for comparison in comparisons]
    markdown_table = report.format_markdown(
        report.MARKDOWN_HEADINGS,
        [
            [
                f"`{cells[heading]}`" if heading == "Case" else cells[heading]
                for heading in report.MARKDOWN_HEADINGS
            ]
            for cells in cells_by_row
        ],
    )
    is_valid = not any(comparison.hotelling_result.error for comparison in comparisons)
    return f"{machine.description}\n\n{markdown_table}\n{summary}\n", is_valid


def run_accuracy_benchmark(options: Namespace) -> tuple[str, bool]:
    """Return the Markdown report, and whether all results of hotelling are within tolerance."""
    from . import accuracy, eigen_accuracy

    benchmark_module = accuracy if options.mode == "accuracy" else eigen_accuracy
    print(report.format_markdown(benchmark_module.COLUMN_HEADINGS, []), end="")
    table_rows = []
    for row in benchmark_module.compute_table_rows(options.small):
        print(f"| {' | '.join(row)} |")
        table_rows.append(row)
    headings = enumerate(benchmark_module.COLUMN_HEADINGS)
    hotelling_column_indices = [index for index, name in headings if name.startswith("hotelling")]
    is_valid = not any(
        row[index].startswith("**") for row in table_rows for index in hotelling_column_indices
    )
    return report.format_markdown(benchmark_module.COLUMN_HEADINGS, table_rows), is_valid
