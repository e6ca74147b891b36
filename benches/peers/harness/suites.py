"""The fixed lists of rows: the main table, thread scaling and solver selection."""

import itertools
from dataclasses import replace

from .case import BenchmarkRow, Case, parse_case

# The geometric mean of the main table covers the rows whose names start with these letters.
SUMMARY_ROW_PREFIXES = "FITE"
WEIGHTED_TARGET_RATIO = 1 / 1.15

CRATE_ROWS = [
    # Name, case, AVX-512 target, AVX2 target, baseline.
    BenchmarkRow("F1", parse_case("fit 200x6"), 2, 2),
    BenchmarkRow("F2", parse_case("fit 2000000x16"), 5, 4),
    BenchmarkRow("F3", parse_case("fit 500000x100"), 4, 2.2),
    BenchmarkRow("F4", parse_case("fit 500000x100 k=10 f32 col"), 4, 2),
    BenchmarkRow("F5", parse_case("fit 60000x784 k=50"), 2.2, 1.8),
    BenchmarkRow("F6", parse_case("fit 200000x768 k=64 f32"), 2, 1.5),
    BenchmarkRow("F7", parse_case("fit 5000x1000"), 2, 1.6),
    BenchmarkRow("F8", parse_case("fit 20000x2000 k=50 f32"), 3, 3),
    BenchmarkRow("F9", parse_case("fit 8000x6000 k=10"), 5, 5),
    BenchmarkRow("F10", parse_case("fit 500x50000 k=20"), 2.2, 2),
    BenchmarkRow("F11", parse_case("fit 100000x20000 k=30 csr words"), 6, 6),
    BenchmarkRow("F12", parse_case("fit 60000x2000 k=50 f32 csr cells"), 4, 4),
    BenchmarkRow("F13", parse_case("fit 150x21000 k=100 f32 normal"), 1.5, 1.5),
    BenchmarkRow("F14", parse_case("fit 8000x2000 k=50 f32 normal"), 2, 1.7),
    BenchmarkRow("I1", parse_case("fit 60000x784 k=50 u8 pixels"), 5, 4),
    BenchmarkRow("I2", parse_case("fit 60000x784 k=50 pixels"), 3.5, 3),
    BenchmarkRow("I3", parse_case("fit 2000x100000 k=20 i8 genotypes"), 5, 4),
    BenchmarkRow("I4", parse_case("fit 200000x768 k=64 f16"), 2.5, 2),
    BenchmarkRow("T1", parse_case("transform 500000x100 k=10"), 3, 2.5),
    BenchmarkRow("T2", parse_case("transform 200000x768 k=64 f32"), 2, 1.5),
    BenchmarkRow("T3", parse_case("transform_into 1x768 k=64 f32"), 4, 2, "nalgebra"),
    BenchmarkRow("E1", parse_case("decompose 6"), 2, 2),
    BenchmarkRow("E2", parse_case("decompose 32"), 2, 2),
    BenchmarkRow("E3", parse_case("decompose 128"), 3, 2.5),
    BenchmarkRow("E4", parse_case("decompose 512"), 3.5, 2),
    BenchmarkRow("E5", parse_case("decompose 1024"), 3, 1.8),
    BenchmarkRow("E6", parse_case("decompose 2048"), 2.5, 1.8),
    BenchmarkRow("E7", parse_case("decompose 1024 f32"), 3, 2),
    BenchmarkRow("E8", parse_case("values 1024"), 2.5, 2),
    BenchmarkRow("E9", parse_case("top 1024 k=10"), 1.5, 1.5),
    BenchmarkRow("E10", parse_case("top 1024 k=100"), 2.5, 2),
    BenchmarkRow("E11", parse_case("top 4096 k=20"), 2.5, 2),
    BenchmarkRow(
        "E12", parse_case("smallest 40000 k=10 csr"), 3, 3, "ARPACK", "scipy shift-invert"
    ),
]


def _build_row(
    row_name: str, case_text: str, target_ratio: float, baseline_prefix: str = ""
) -> BenchmarkRow:
    """Build a row with the same target on both back ends."""
    return BenchmarkRow(
        row_name, parse_case(case_text), target_ratio, target_ratio, baseline_prefix
    )


def _build_python_overhead_row(row: BenchmarkRow) -> BenchmarkRow:
    """The Python package may be 5% or 30 µs slower than the crate."""
    operation = row.case.operation.removesuffix("_into")
    case = replace(row.case, interface="python", operation=operation)
    target_ratio = 1 / 1.05
    return BenchmarkRow(
        f"P1.{row.name}",
        case,
        target_ratio,
        target_ratio,
        "hotelling crate",
        allowed_overhead_seconds=30e-6,
    )


MAIN_TABLE_ROWS = [
    *CRATE_ROWS,
    _build_row("A1", "fit 100000x200 ill", 2, "scikit-learn full"),
    _build_row("W1", "fit 500000x100 weighted", WEIGHTED_TARGET_RATIO, "hotelling unweighted"),
    _build_row("W2", "fit 60000x784 k=50 weighted", WEIGHTED_TARGET_RATIO, "hotelling unweighted"),
    _build_row("R1", "t_squared 500000x100 k=10", 2),
    _build_row("R2", "reconstruction_error 500000x100 k=10", 2),
    _build_row("R3", "log_likelihood 500000x100 k=10", 2),
    _build_row("B1", "fit 8000x6000 k=10 batches batch=500", 1 / 1.5, "hotelling crate"),
    _build_row("M1", "fit 20000x200 k=10 iterative", 5),
    *(_build_python_overhead_row(row) for row in CRATE_ROWS if row.name[0] in "FIT"),
    _build_row("P2", "fit_transform 200x6 python", 5, "scikit-learn"),
    _build_row("P3", "fit 200000x300 k=20 incremental batch=2000", 20, "scikit-learn Incremental"),
    _build_row("D1.1", "fit 2000000x200 k=20 dask batch=50000", 25, "dask-ml"),
    _build_row("D1.2", "fit 2000000x200 k=20 dask batch=50000", 1.3, "dask map_blocks"),
    _build_row("C1", "fit 1050000x100 k=10 csv command", 3, "pandas"),
    _build_row("C2", "fit 1050000x100 k=10 csv command", 1, "polars"),
    _build_row("C3", "fit 2500000x100 k=10 npy command", 2),
]


def list_thread_rows() -> list[BenchmarkRow]:
    """Two threads must be 1.8 times as fast as one above 10 ms, and never slower."""
    return [
        BenchmarkRow(row.name, row.case, 1.8, 1.8, "hotelling 1 thread", min_baseline_seconds=0.01)
        for row in CRATE_ROWS
    ]


def list_solver_rows() -> list[BenchmarkRow]:
    """`Solver::Auto` may be 1.25× slower than the fastest forced solver; 2× on a flat spectrum."""
    shapes = [(20000, 300), (10000, 1000), (3000, 2500), (1000, 1000), (1000, 10000), (200, 5000)]
    parameter_grid = itertools.product(shapes, (2, 20, 100), ("steep", "harmonic", "flat"))
    rows = []
    for row_number, (shape, k, distribution) in enumerate(parameter_grid, 1):
        case = Case("fit", *shape, k, distribution=distribution)
        target_ratio = 0.5 if distribution == "flat" else 0.8
        rows.append(
            BenchmarkRow(f"G{row_number}", case, target_ratio, target_ratio, "hotelling forced")
        )
    return rows
