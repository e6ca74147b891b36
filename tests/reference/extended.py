"""Small numerical edge cases, and the SVD of their rounded values at 50 digits."""

import mpmath
import numpy as np
from numpy.typing import ArrayLike, NDArray
from output import write_results

FloatMatrix = NDArray[np.float64]


def generate_graded_matrix(
    rng: np.random.Generator, row_count: int, column_count: int, min_singular_value: float
) -> FloatMatrix:
    """Centered data whose singular values decrease geometrically from 1 to `min_singular_value`."""
    rank = min(row_count - 1, column_count)
    left_vectors = rng.standard_normal((row_count, rank))
    left_vectors = np.linalg.qr(left_vectors - left_vectors.mean(axis=0)).Q
    right_vectors = np.linalg.qr(rng.standard_normal((column_count, rank))).Q
    return np.asarray(left_vectors * np.geomspace(1, min_singular_value, rank) @ right_vectors.T)


def generate_numerical_edge_cases(is_f32: bool) -> dict[str, FloatMatrix]:
    """One input per case, at the limit of the element type's precision or range."""
    rng = np.random.default_rng(1933)
    mean, min_singular_value, column_scale, extreme_scale = (
        (1e4, 1e-3, 1e2, 1e25) if is_f32 else (1e8, 1e-7, 1e5, 1e140)
    )
    correlated_data = rng.standard_normal((12, 3)) + rng.standard_normal((12, 1))
    nodes = np.linspace(0, 1, 14)
    return {
        "large mean": correlated_data + mean,
        "mixed scales": correlated_data * [1, column_scale, 0.1 if is_f32 else 0.01],
        "ill-conditioned": generate_graded_matrix(rng, 16, 5, min_singular_value),
        "wide": generate_graded_matrix(rng, 5, 12, min_singular_value),
        "vandermonde": np.vander(nodes, 5 if is_f32 else 9, increasing=True) * nodes[:, None],
        "large scale": correlated_data * extreme_scale,
        "small scale": correlated_data / extreme_scale,
        "small column standardized": correlated_data * [1, 1e-30, 1],
        "large mean standardized": correlated_data * [1, 3, 9] + mean,
    }


def compute_pca(x: FloatMatrix, standardize: bool) -> tuple[list[float], list[list[float]]]:
    """The variances (divisor n - 1) and axes."""
    row_count, column_count = x.shape
    z = mpmath.matrix(x.tolist())
    for j in range(column_count):
        column = z[:, j] - mpmath.fsum(z[:, j]) / row_count
        z[:, j] = column / (mpmath.norm(column) if standardize else mpmath.sqrt(row_count - 1))
    _, singular_values, axes = mpmath.svd_r(z)
    rank = min(row_count - 1, column_count)
    return (
        [float(singular_values[i] ** 2) for i in range(rank)],
        [[float(axes[i, j]) for j in range(column_count)] for i in range(rank)],
    )


def main() -> None:
    mpmath.mp.dps = 50
    results: dict[str, ArrayLike] = {}
    for element_type, is_f32 in [("f32", True), ("f64", False)]:
        for case_name, x in generate_numerical_edge_cases(is_f32).items():
            rounded_data = x.astype(np.float32).astype(np.float64) if is_f32 else x
            variances, axes = compute_pca(rounded_data, case_name.endswith("standardized"))
            results[f"{element_type} {case_name} data"] = rounded_data
            results[f"{element_type} {case_name} variances"] = variances
            results[f"{element_type} {case_name} axes"] = axes
    write_results(__file__, f"mpmath {mpmath.__version__}", results)


if __name__ == "__main__":
    main()
