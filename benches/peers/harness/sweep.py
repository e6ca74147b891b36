"""Random cases over the operations, interfaces, element types, layouts and options."""

import itertools
import math
import random
from dataclasses import replace
from typing import Any

from .case import (
    EIGEN_OPERATIONS,
    FLOAT_TYPES,
    INTEGER_TYPES,
    MODEL_METHODS,
    ROW_STATISTICS,
    STORAGE_TYPES,
    BenchmarkRow,
    Case,
    list_constraint_violations,
    parse_fields,
)

# The sweep cycles through these templates, so that one cycle covers each. Other fields are random.
CASE_TEMPLATES = [
    *("fit", "transform", "decompose", "fit standardize", "fit accumulator batch=1", "top"),
    *("fit f64", "inverse_transform", "fit whiten", "t_squared", "fit csr", "values"),
    *("fit uncentered", "fit accumulator batch=32", "reconstruction_error", "fit weighted"),
    *("fit f32", "log_likelihood", "fit fraction=0.9", "fit ndarray", "transform csr"),
    *("fit accumulator", "transform whiten", "fit csc", "transform ndarray", "fit_transform"),
    *("transform_into", "residuals", "t_squared csr", "fit pixels", "fit batches"),
    *("fit command csv", "fit command npy", "transform command npy", "transform command csv"),
    *(f"fit {dtype}" for dtype in STORAGE_TYPES),
    *("transform u8", "transform f16"),
    *("fit minka", "fit mean", "fit iterative"),
    *("smallest", "smallest csr", "top csr"),
    *("fit column-batches", "fit partitions"),
    *("fit python", "fit python csr", "fit_transform python", "transform python"),
    *("inverse_transform python", "t_squared python", "reconstruction_error python"),
    *("log_likelihood python", "decompose python", "values python", "top python"),
    *("fit python uncentered", "fit incremental"),
]
DTYPE_CHOICES = 6 * FLOAT_TYPES + STORAGE_TYPES
OPTION_PROBABILITY = 0.1
MAX_ATTEMPT_COUNT = 100_000


def list_sweep_rows(seed: int, case_count: int) -> list[BenchmarkRow]:
    """Sample `case_count` cases."""
    rng = random.Random(seed)
    templates = itertools.islice(itertools.cycle(CASE_TEMPLATES), case_count)
    return [
        BenchmarkRow(f"S{row_number}", _sample_case(template, rng))
        for row_number, template in enumerate(templates, 1)
    ]


def _sample_case(template: str, rng: random.Random) -> Case:
    """Sample cases until one is valid and its peers run in less than a second."""
    # Log-uniform shapes within the cost limits are mostly small, so half require 10⁶ elements.
    min_element_count = 1e6 if "command" in template or rng.random() < 0.5 else 0
    for _ in range(MAX_ATTEMPT_COUNT):
        case = _sample_size(_sample_options(template, rng), rng)
        meets_min_size = case.rows * case.cols >= min_element_count
        meets_min_size |= case.operation in EIGEN_OPERATIONS or case.imputation == "iterative"
        if meets_min_size and not list_constraint_violations(case) and _is_within_limits(case):
            return case
    raise RuntimeError(f"no valid case for template {template!r} in {MAX_ATTEMPT_COUNT} attempts")


def _sample_dimension(rng: random.Random, min_value: int, max_value: int) -> int:
    """Sample an integer log-uniformly between `min_value` and `max_value`."""
    return round(math.exp(rng.uniform(math.log(min_value), math.log(max_value))))


def _sample_options(template: str, rng: random.Random) -> Case:
    field_values: dict[str, Any] = {
        "dtype": rng.choice(DTYPE_CHOICES),
        "layout": rng.choice(("row", "row", "col", "padded", "strided")),
        **{
            name: rng.random() < OPTION_PROBABILITY
            for name in ("standardize", "whiten", "uncentered", "weighted")
        },
        "fraction": 0.9 if rng.random() < OPTION_PROBABILITY else None,
    } | parse_fields(template)
    case = Case(rows=1, cols=1, k=1, **field_values)
    distributions: tuple[str, ...] = ("harmonic", "steep", "flat")
    if case.is_sparse:
        distributions = ("laplacian",) if case.operation in EIGEN_OPERATIONS else ("words", "cells")
    elif case.dtype in INTEGER_TYPES:
        # Genotypes have constant columns and tied eigenvalues, which the peers do not standardize
        # and which leave the axes of a shared model undetermined.
        allows_ties = case.operation == "fit" and not case.standardize
        distributions = ("pixels", "genotypes") if allows_ties else ("pixels",)
    elif case.minka or case.imputation == "iterative":
        distributions = ("steep",)
    if "distribution" not in field_values:
        case = replace(case, distribution=rng.choice(distributions))
    if case.interface not in ("crate", "ndarray", "python", "command") and not case.batch:
        case = replace(case, batch=_sample_dimension(rng, 16, 20_000))
    return case


def _sample_size(case: Case, rng: random.Random) -> Case:
    if case.operation in EIGEN_OPERATIONS:
        if case.operation in ("decompose", "values"):
            matrix_order = k = _sample_dimension(rng, 2, 1500)
        elif case.is_sparse:
            matrix_order, k = _sample_dimension(rng, 15, 100) ** 2, _sample_dimension(rng, 1, 12)
        else:
            matrix_order = _sample_dimension(rng, 20, 2500)
            k = _sample_dimension(rng, 1, matrix_order // 4)
        return replace(case, rows=matrix_order, cols=matrix_order, k=k)
    n, p = _sample_dimension(rng, 10, 10_000_000), _sample_dimension(rng, 2, 20_000)
    use_all_components = case.fraction or case.minka or rng.random() < 0.25
    k = min(n, p) if use_all_components else _sample_dimension(rng, 1, min(n, p))
    return replace(case, rows=n, cols=p, k=k)


def _is_within_limits(case: Case) -> bool:
    """Whether the peers and the reference are fast on `case`, and its result is well defined."""
    n, p, k = case.rows, case.cols, case.k
    if case.operation in EIGEN_OPERATIONS:
        return True
    if case.operation in ROW_STATISTICS and (k == p or p > 1000):
        return False
    if case.is_sparse:
        return 200 <= n <= 30_000 and p >= 500 and k <= 30 and n * p <= 1e8
    if case.imputation == "iterative":
        return 20 * p <= n <= 5000 and 20 <= p and k <= min(p / 5, 10)
    if case.minka and not (10 <= p <= 200 and n >= 10 * p):
        return False
    if case.interface == "command" and case.operation in MODEL_METHODS and n * k > 1e7:
        return False
    if case.batch:
        batched_dimension, matrix_order = (p, n) if case.interface == "column-batches" else (n, p)
        if (
            matrix_order > min(batched_dimension, 1000)
            or batched_dimension / case.batch * (matrix_order**2 + 5000) > 3e8
        ):
            return False
        if case.interface == "incremental" and (case.batch < k or n * p > 3e6):
            return False
    max_element_count = 5e6 if case.layout == "csv" else 3e7
    flop_count = n * p * case.min_dimension
    return n * p <= max_element_count and case.min_dimension <= 2000 and flop_count <= 3e10
