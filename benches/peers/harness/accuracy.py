"""The error of each default fit on inputs prone to cancellation, overflow or underflow."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import mpmath
import numpy as np

from .case import Case, parse_case
from .generators import Array
from .problem import Problem
from .runners import run_implementation
from .storage import DTYPES, write_input
from .timing import RunConfig, RunError

IMPLEMENTATION_NAMES = ["hotelling", "scikit-learn", "linfa"]
COLUMN_HEADINGS = ["Input", "Size", "Type", *IMPLEMENTATION_NAMES]


def _generate_inputs(dtype: str) -> Iterator[tuple[str, Array, str]]:
    """Yield each input's name, its values, and the options of its fit."""
    is_f32, rng = dtype == "f32", np.random.default_rng(0)
    sample_normal = rng.standard_normal

    mean = 1e4 if is_f32 else 1e8
    x = sample_normal((20_000, 8)) * np.arange(1, 9) + mean
    yield f"Mean of {mean:.0e}", x, ""
    yield f"Mean of {mean:.0e}, sorted", x[x[:, 0].argsort()], ""
    yield f"Mean of {mean:.0e}, first row 0", np.vstack([np.zeros(8), x[1:]]), ""
    if is_f32:
        yield "Two rows near 1e+05", 1e5 + np.eye(2), ""
        yield "Constant rows", np.tile(np.array([180, 220, 241], "f4"), (27_000_000, 1)), ""
    x = sample_normal((1000, 5)) @ sample_normal((5, 5))
    yield "A column of 0.1, standardized", np.insert(x, 2, 0.1, axis=1), "standardize"
    yield "A column of scale 1e-30, standardized", x * [1, 1, 1e-30, 1, 1], "standardize"
    column_scales = [1, 1e-1, 1e2] if is_f32 else [1, 1e-2, 1e5]
    input_name = f"Column scales {column_scales[2]:.0e} to {column_scales[1]:.0e}"
    yield input_name, x[:, :3] * column_scales, ""
    for scale_factor in (1e25, 1e-25) if is_f32 else (1e140, 1e-140):
        yield f"Data times {scale_factor:.0e}", x * scale_factor, ""
    u, v = (np.linalg.qr(sample_normal((row_count, 40)))[0] for row_count in (5000, 40))
    singular_values = np.logspace(0, -4 if is_f32 else -8, 40)
    yield f"Singular values 1 to {singular_values[-1]:.0e}", u * singular_values @ v, ""
    signs = rng.choice([-1, 1], (20_000, 2))
    yield "Two-valued columns", signs * [0.7, 0.08 if is_f32 else 0.0025] + [0.1, 0.3], ""
    poisson_counts = rng.poisson(0.1, (2000, 20))
    timestamps = 1.7e9 + rng.uniform(0, 1000, 2000)
    yield "Sparse, with timestamps", np.column_stack([poisson_counts, timestamps]), "csr k=5"
    x = sample_normal((1000, 9))
    yield "A dependent column", np.column_stack([x, x.mean(axis=1)]), ""
    yield "Wide", sample_normal((5, 100)), ""
    yield "Flat spectrum, one component", sample_normal((100_000, 20)), "k=1"


def _compute_exact_variances(case: Case, x: Array) -> Array:
    """Form the scatter matrix of the stored values in integers, and decompose it to 60 digits."""
    if (x == x[0]).all():
        return np.zeros(case.k)
    mantissas, exponents = np.frexp(x.astype(float))
    min_exponent, n = int(exponents.min()), len(x)
    z = (mantissas * 2**53).astype(int).astype(object) << (exponents - min_exponent).astype(object)
    z = n * z - z.sum(axis=0)
    with mpmath.workdps(60):
        c = z.T @ z if n > case.cols else z @ z.T
        if case.standardize:
            inverse_norms = np.array(
                [1 / mpmath.sqrt(squared_norm or 1) for squared_norm in c.diagonal()]
            )
            c = c * np.outer(inverse_norms, inverse_norms)
        else:
            c = c * (mpmath.ldexp(1, 2 * (min_exponent - 53)) / (n * n * (n - 1)))
        eigenvalues = mpmath.eigsy(mpmath.matrix(c.tolist()), eigvals_only=True)
        return np.array(sorted(map(float, eigenvalues), reverse=True)[: case.k])


def _format_error(implementation_name: str, problem: Problem, expected_variances: Array) -> str:
    """Format the maximum relative error of a variance, in bold if it exceeds the tolerance."""
    case = problem.case
    if implementation_name == "linfa" and (case.is_sparse or case.standardize):
        return "unsupported"
    config = RunConfig(0, best_peer_seconds=5)
    try:
        actual_variances = run_implementation(implementation_name, problem, config)[1].eigenvalues
    except RunError as error:
        return "**timeout**" if str(error) == "timeout" else "**fails**"
    # A variance at the level of the data's rounding error is measured against the largest.
    min_resolvable_ratio = 1e-12 if case.dtype == "f32" else 1e-24
    is_resolvable = expected_variances > expected_variances[0] * min_resolvable_ratio
    k = len(actual_variances)
    if k < is_resolvable.sum():
        return f"**{k} of {is_resolvable.sum()} variances**"
    error_scales = np.where(is_resolvable, expected_variances, expected_variances[0] or 1)
    max_error = (abs(actual_variances - expected_variances[:k]) / error_scales[:k]).max(initial=0)
    error_text = f"{max_error:.0e}" if max_error else "0"
    return error_text if max_error <= case.tolerance else f"**{error_text}**"


def compute_table_rows(use_small_inputs: bool) -> Iterator[list[str]]:
    """Yield one row of cells per input and type."""
    for dtype in ("f64", "f32"):
        for input_name, x, option_tokens in _generate_inputs(dtype):
            x = x[: 200 if use_small_inputs else None].astype(DTYPES[dtype])
            case = parse_case("fit {}x{} {} {}".format(*x.shape, dtype, option_tokens))
            expected_variances = _compute_exact_variances(case, x)
            with tempfile.TemporaryDirectory() as directory:
                write_input(case, x, Path(directory))
                problem = Problem(case, Path(directory), Path(directory))
                error_cells = [
                    _format_error(name, problem, expected_variances)
                    for name in IMPLEMENTATION_NAMES
                ]
            yield [input_name, "{:,} × {}".format(*x.shape), dtype, *error_cells]
