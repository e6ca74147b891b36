"""A benchmark case, its command-line syntax, and a table row that assigns it a target ratio."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

FIT_OPERATIONS = ("fit", "fit_transform")
EIGEN_OPERATIONS = ("decompose", "values", "top", "smallest")
ROW_STATISTICS = ("t_squared", "reconstruction_error", "log_likelihood", "residuals")
MODEL_METHODS = ("transform", "transform_into", "inverse_transform", *ROW_STATISTICS)

FLOAT_TYPES = ("f64", "f32")
INTEGER_TYPES = ("u8", "i8", "u16", "i16")
STORAGE_TYPES = ("f16", "bf16", *INTEGER_TYPES)

BATCH_INTERFACES = ("accumulator", "batches", "column-batches", "partitions")
RUST_INTERFACES = ("crate", "ndarray", *BATCH_INTERFACES)
PYTHON_INTERFACES = ("python", "incremental", "dask")
INTERFACE_OPERATIONS = {
    "crate": (*FIT_OPERATIONS, *MODEL_METHODS, *EIGEN_OPERATIONS),
    "ndarray": (*FIT_OPERATIONS, "transform", "transform_into", *ROW_STATISTICS),
    **dict.fromkeys((*BATCH_INTERFACES, "incremental", "dask"), ("fit",)),
    "python": (
        *(*FIT_OPERATIONS, *EIGEN_OPERATIONS),
        *("transform", "inverse_transform", "t_squared", "reconstruction_error", "log_likelihood"),
    ),
    "command": ("fit", "transform"),
}

FIELD_CHOICES = {
    "operation": INTERFACE_OPERATIONS["crate"],
    "interface": tuple(INTERFACE_OPERATIONS),
    "dtype": (*FLOAT_TYPES, *STORAGE_TYPES),
    "layout": ("row", "col", "padded", "strided", "csr", "csc", "csv", "npy"),
    "distribution": (
        *("harmonic", "steep", "flat", "ill", "normal"),
        *("pixels", "genotypes", "words", "cells", "laplacian"),
    ),
    "imputation": ("mean", "iterative"),
    "solver": ("auto", "covariance", "gram", "matrix-free", "ql", "divide-and-conquer", "lanczos"),
}
FLAG_FIELDS = ("standardize", "whiten", "uncentered", "weighted", "minka")
NUMERIC_FIELDS = {"k": int, "fraction": float, "batch": int, "leaf_order": int}


@dataclass(frozen=True)
class Case:
    """One operation on one generated matrix, through one interface. README.md lists the values."""

    operation: str
    rows: int
    cols: int
    k: int
    dtype: str = "f64"
    layout: str = "row"
    distribution: str = "harmonic"
    standardize: bool = False
    whiten: bool = False
    uncentered: bool = False
    weighted: bool = False
    minka: bool = False
    fraction: float | None = None
    imputation: str | None = None
    interface: str = "crate"
    batch: int | None = None
    solver: str = "auto"
    leaf_order: int | None = None

    @property
    def min_dimension(self) -> int:
        return min(self.rows, self.cols)

    @property
    def is_sparse(self) -> bool:
        return self.layout in ("csr", "csc")

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the input, which for an inverse transform is the matrix of scores."""
        return self.rows, self.k if self.operation == "inverse_transform" else self.cols

    @property
    def strides(self) -> tuple[int, int]:
        """The row stride and the column stride, in elements."""
        row_count, column_count = self.shape
        strides_by_layout = {
            "col": (1, row_count),
            "padded": (column_count + 3, 1),
            "strided": (2 * column_count, 2),
        }
        return strides_by_layout.get(self.layout, (column_count, 1))

    @property
    def compute_dtype(self) -> str:
        """The type in which a peer computes. Integers have f64 variances and f32 scores."""
        is_integer_fit = self.dtype in INTEGER_TYPES and self.operation in FIT_OPERATIONS
        return "f64" if self.dtype == "f64" or is_integer_fit else "f32"

    @property
    def tolerance(self) -> float:
        """The maximum relative error of a valid result."""
        if self.compute_dtype == "f32":
            return 1e-3
        # An imputation stops at a finite distance from its fixed point.
        return 1e-6 if self.imputation == "iterative" else 1e-8

    def reduce_size(self) -> "Case":
        """Return the case at a size that suffices for a smoke test."""
        row_count, column_count = min(self.rows, 2000), min(self.cols, 196)
        if self.rows <= self.cols:
            row_count = min(self.rows, column_count if self.operation in EIGEN_OPERATIONS else 100)
        max_k = column_count if self.operation in MODEL_METHODS else min(row_count, column_count)
        k = (
            min(row_count, column_count)
            if self.k == self.min_dimension
            else min(self.k, max(1, max_k // 4))
        )
        return replace(
            self, rows=row_count, cols=column_count, k=k, batch=self.batch and min(self.batch, 500)
        )

    def __str__(self) -> str:
        """Format the case in the syntax of `parse_case`."""
        shape_token = (
            str(self.cols) if self.operation in EIGEN_OPERATIONS else f"{self.rows}x{self.cols}"
        )
        tokens = [self.operation, shape_token]
        for field in fields(self)[3:]:
            name, value = field.name, getattr(self, field.name)
            if value != (self.min_dimension if name == "k" else field.default):
                token = value if name in FIELD_CHOICES else f"{name}={value}"
                tokens.append(name if name in FLAG_FIELDS else token)
        return " ".join(tokens)


def parse_fields(case_text: str) -> dict[str, Any]:
    """Parse the tokens of `case_text` into the `Case` fields that they set."""
    field_by_choice = {
        choice: field_name for field_name, choices in FIELD_CHOICES.items() for choice in choices
    }
    field_values: dict[str, Any] = {}
    for token in case_text.split():
        field_name, _, value = token.partition("=")
        if token in field_by_choice:
            field_values[field_by_choice[token]] = token
        elif token in FLAG_FIELDS:
            field_values[token] = True
        elif field_name in NUMERIC_FIELDS:
            field_values[field_name] = NUMERIC_FIELDS[field_name](value)
        elif token[0].isdigit():
            row_count, _, column_count = token.partition("x")
            field_values.update(rows=int(row_count), cols=int(column_count or row_count))
        else:
            raise ValueError(
                f"unknown token {token!r} in case {case_text!r}, expected ROWSxCOLS, NAME=VALUE "
                "or a keyword listed in README.md"
            )
    return field_values


def parse_case(case_text: str) -> Case:
    """Parse tokens such as `fit 20000x300 k=10 f32 col whiten`, in any order."""
    field_values = parse_fields(case_text)
    if "rows" not in field_values:
        raise ValueError(f"case {case_text!r} has no size, expected ROWSxCOLS such as 1000x50")
    default_values = {"operation": "fit", "k": min(field_values["rows"], field_values["cols"])}
    if "batch" in field_values:
        default_values["interface"] = "accumulator"
    if field_values.get("dtype") in INTEGER_TYPES:
        default_values["distribution"] = "pixels"
    if field_values.get("layout") in ("csr", "csc"):
        is_eigenproblem = field_values.get("operation") in EIGEN_OPERATIONS
        default_values["distribution"] = "laplacian" if is_eigenproblem else "words"
    case = Case(**(default_values | field_values))
    if violations := list_constraint_violations(case):
        raise ValueError(f"invalid case {case_text!r}: {'; '.join(violations)}")
    return case


def list_constraint_violations(case: Case) -> list[str]:
    """List the constraints that `case` violates."""
    operation, interface, dtype, layout = case.operation, case.interface, case.dtype, case.layout
    is_eigenproblem, is_laplacian = operation in EIGEN_OPERATIONS, case.distribution == "laplacian"
    is_batched = interface in (*BATCH_INTERFACES, "incremental", "dask")
    is_float = dtype in FLOAT_TYPES
    options = {name for name in (*FLAG_FIELDS, "fraction", "imputation") if getattr(case, name)}
    supported_options = _get_supported_options(case)
    is_violated_by_message = {
        f"k is {case.k}, expected 1 to {case.cols} (the column count)": (
            not 1 <= case.k <= case.cols
        ),
        f"operation is {operation}, expected one of {INTERFACE_OPERATIONS[interface]} "
        f"for interface {interface}": operation not in INTERFACE_OPERATIONS[interface],
        f"options are {sorted(options)}, expected a subset of {sorted(supported_options)}": (
            not options <= supported_options
        ),
        f"size is {case.rows}x{case.cols}, expected a square matrix for {operation}": (
            is_eigenproblem and case.rows != case.cols
        ),
        f"distribution is {case.distribution}, expected laplacian if and only if the case is "
        "a sparse eigenproblem": is_laplacian != (is_eigenproblem and case.is_sparse),
        f"operation is {operation}, expected top or smallest for laplacian": (
            is_laplacian and operation not in ("top", "smallest")
        ),
        f"order is {case.rows}, expected a perfect square for laplacian": (
            is_laplacian and math.isqrt(case.rows) ** 2 != case.rows
        ),
        f"layout is {layout} and interface is {interface}, expected csv or npy if and only if "
        "the interface is command": (interface == "command") != (layout in ("csv", "npy")),
        f"batch is {case.batch}, expected {'a batch size' if is_batched else 'none'} "
        f"for interface {interface}": is_batched != bool(case.batch),
        f"interface is {interface}, expected crate or python for sparse input": (
            case.is_sparse and interface not in ("crate", "python")
        ),
        f"layout is {layout}, expected a dense layout for {operation} through {interface}": (
            case.is_sparse
            and (
                operation in ("inverse_transform", "residuals")
                or (is_eigenproblem and interface == "python")
            )
        ),
        f"dtype is {dtype}, expected f32 or f64 for layout {layout}": (
            not is_float and (case.is_sparse or layout == "csv")
        ),
        f"dtype is {dtype}, expected f32 or f64 for operation {operation}": (
            not is_float and (is_eigenproblem or operation == "inverse_transform")
        ),
        f"dtype is {dtype} and layout is {layout}, expected f32 or f64 and row for dask": (
            interface == "dask" and not (is_float and layout == "row")
        ),
        f"interface is {interface}, expected one of {RUST_INTERFACES} for bf16": (
            dtype == "bf16" and interface not in RUST_INTERFACES
        ),
        f"distribution is {case.distribution}, expected pixels or genotypes for {dtype}": (
            dtype in INTEGER_TYPES and case.distribution not in ("pixels", "genotypes")
        ),
    }
    return [message for message, is_violated in is_violated_by_message.items() if is_violated]


def _get_supported_options(case: Case) -> set[str]:
    """The options that `case.interface` accepts and a peer implements, given the other fields."""
    if case.operation in ("transform", "transform_into", "inverse_transform"):
        return {"whiten"}
    if case.operation != "fit":
        return set()
    if case.is_sparse:
        return {"whiten", "uncentered"} if not case.whiten else {"whiten"}
    if case.batch:
        is_python = case.interface in PYTHON_INTERFACES
        return {"whiten"} if is_python else {"whiten", "uncentered", "fraction"}
    if case.interface == "command":
        return {"whiten", "standardize", "fraction"}
    # `imputation`, `minka` and, in Python, `uncentered` each exclude every other option.
    if case.imputation and case.dtype in FLOAT_TYPES:
        return {"imputation"}
    if case.minka and case.rows >= case.cols:
        return {"minka"}
    if case.uncentered and case.interface == "python":
        return {"uncentered"}
    return {"whiten", "standardize", "uncentered", "fraction", "weighted"}


@dataclass(frozen=True)
class BenchmarkRow:
    """A case with its targets. The ratio is the time of the baseline over hotelling's.

    The baseline is the fastest valid implementation whose name starts with `baseline_prefix`; the
    empty prefix selects every peer. `secondary_peer` names a peer to report in addition. A row also
    meets its target if it is at most `allowed_overhead_seconds` slower than its baseline. Its
    target is 1 if the time of the baseline is below `min_baseline_seconds`.
    """

    name: str
    case: Case
    avx512_target_ratio: float = 1.0
    avx2_target_ratio: float = 1.0
    baseline_prefix: str = ""
    secondary_peer: str | None = None
    allowed_overhead_seconds: float | None = None
    min_baseline_seconds: float = 0.0
