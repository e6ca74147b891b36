"""Benchmarks hotelling against its peers, and validates every result. See README.md."""

import argparse
import os
import string
import sys
from dataclasses import replace
from pathlib import Path

from . import suites, sweep
from .case import RUST_INTERFACES, BenchmarkRow, parse_case

MODES = ("table", "case", "threads", "solvers", "sweep", "accuracy", "eigen-accuracy")
OPENBLAS_CORE_TYPES = {"avx512": "SkylakeX", "avx2": "Haswell", "portable": "Nehalem"}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="benches/peers/run", description=__doc__)
    add_option, case_count = parser.add_argument, 2 * len(sweep.CASE_TEMPLATES)
    add_option("tokens", nargs="*", help=f"a mode ({', '.join(MODES)}), then rows (F3 E) or a case")
    add_option("-s", "--saved", action="store_true", help="reuse the saved times of the peers")
    add_option("-v", "--verbose", action="store_true", help="print the time of every peer")
    add_option("--prepare", action="store_true", help="only build programs and cache inputs")
    add_option("--peers-only", action="store_true", help="time and save only the peers")
    add_option("--print-command", action="store_true", help="print the worker command to profile")
    add_option("--seconds", type=float, default=0.5, help="sampling time per implementation (0.5)")
    add_option("--rounds", type=int, default=3, help="runs of hotelling and the fastest peer (3)")
    add_option("--against", metavar="PREFIX", help="name prefix of the baselines; '' is all peers")
    add_option("--backend", choices=OPENBLAS_CORE_TYPES, help="forced back end, also of OpenBLAS")
    add_option("--seed", type=int, default=1, help="seed of the sweep (1)")
    add_option("--count", type=int, default=case_count, help=f"cases in the sweep ({case_count})")
    add_option("--small", action="store_true", help="reduce input sizes, for a smoke test")
    add_option("--markdown", type=Path, metavar="FILE", help="write the table to FILE")
    add_option(
        "--chart", type=Path, metavar="FILE", help="write an SVG chart of the ratios to FILE"
    )
    return parser


def select_rows(options: argparse.Namespace) -> list[BenchmarkRow]:
    """Select the mode's rows. `P`, `P1` and `P1.F3` each select the row P1.F3."""
    if options.mode == "case":
        return [
            BenchmarkRow("", parse_case(case_text))
            for case_text in " ".join(options.tokens).split(",")
        ]
    rows = {
        "table": suites.MAIN_TABLE_ROWS,
        "threads": suites.list_thread_rows(),
        "solvers": suites.list_solver_rows(),
    }.get(options.mode) or sweep.list_sweep_rows(options.seed, options.count)

    def list_selectors(row: BenchmarkRow) -> set[str]:
        prefix = row.name.partition(".")[0]
        return {row.name, prefix, prefix.rstrip(string.digits)}

    requested_selectors = {token.upper() for token in options.tokens}
    if unknown_selectors := requested_selectors.difference(*map(list_selectors, rows)):
        raise ValueError(
            f"unknown tokens {sorted(unknown_selectors)}, expected a mode ({', '.join(MODES)}) "
            f"or the name of a row of the {options.mode} mode"
        )
    return [
        row for row in rows if list_selectors(row) & requested_selectors or not requested_selectors
    ]


def apply_options(rows: list[BenchmarkRow], options: argparse.Namespace) -> list[BenchmarkRow]:
    """Apply `--small`, `--against` and `--backend` to the rows."""
    if options.small:
        rows = [replace(row, case=row.case.reduce_size()) for row in rows]
    if options.against is not None:
        rows = [BenchmarkRow(row.name, row.case, baseline_prefix=options.against) for row in rows]
    if options.backend:
        # Only the Rust worker can force a back end, and nalgebra cannot be restricted to one.
        rows = [
            BenchmarkRow(row.name, row.case) if row.baseline_prefix == "nalgebra" else row
            for row in rows
            if row.case.interface in RUST_INTERFACES
        ]
    return rows


def configure_openblas(backend: str | None) -> None:
    """Set the environment variables that OpenBLAS reads when it is loaded."""
    for variable_name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable_name, None)
    if backend:
        os.environ["OPENBLAS_CORETYPE"] = OPENBLAS_CORE_TYPES[backend]
    # numpy and scipy each bundle an OpenBLAS. Idle threads sleep after 2²⁰ cycles, so that one
    # library's threads do not busy-wait on the cores that the other uses.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")


def main() -> None:
    parser = build_parser()
    options = parser.parse_intermixed_args()
    has_mode = options.tokens and options.tokens[0] in MODES
    options.mode = options.tokens.pop(0) if has_mode else "table"
    options.verbose |= options.mode == "case"
    is_accuracy_mode = options.mode.endswith("accuracy")
    try:
        rows = [] if is_accuracy_mode else apply_options(select_rows(options), options)
    except ValueError as error:
        parser.error(str(error))
    configure_openblas(options.backend)
    from . import modes  # Loads OpenBLAS, so it must follow `configure_openblas`.

    if options.prepare:
        return modes.prepare_rows(rows, options)
    if options.print_command:
        return modes.print_worker_commands(rows, options)
    if options.peers_only:
        return modes.run_peers(rows, options)
    if is_accuracy_mode:
        markdown, is_valid = modes.run_accuracy_benchmark(options)
    else:
        markdown, is_valid = modes.run_speed_benchmark(rows, options)
    if options.markdown:
        options.markdown.write_text(markdown, encoding="utf-8")
    sys.exit(0 if is_valid else "hotelling failed or exceeded the error tolerance")


if __name__ == "__main__":
    main()
