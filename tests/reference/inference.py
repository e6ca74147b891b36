"""Component counts and imputations, by scikit-learn and by direct computation in numpy."""

from pathlib import Path

import numpy as np
import sklearn
from numpy.typing import NDArray
from output import write_results
from sklearn.decomposition import PCA, _pca

FloatArray = NDArray[np.float64]

# The row count, the column count, the rank of the signal and the standard deviation of the noise.
MINKA_CASES = [
    (200, 10, 3, 0.5),
    (40, 25, 6, 1.0),
    (1000, 30, 12, 3.0),
    (300, 12, 0, 1.0),
    (50, 2, 1, 0.3),
    (12, 12, 3, 0.5),
    (13, 12, 3, 0.5),
    (100, 9, 4, 0.0),
    (100, 9, 8, 0.0),
    (100, 9, 2, 1e-6),
]

# The row count, the column count, and the ratio of the last column's variance to the first's.
PARALLEL_ANALYSIS_CASES = [
    (200, 8, 1),
    (12, 40, 1),
    (60, 6, 9),
    (9, 20, 9),
    (10, 10, 1),
    (600, 520, 1),
]


def compute_minka_evidence(rng: np.random.Generator) -> dict[str, FloatArray]:
    results = {}
    for index, (n, p, rank, noise_deviation) in enumerate(MINKA_CASES):
        signal = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, p))
        x = signal + noise_deviation * rng.standard_normal((n, p))
        spectrum = PCA(svd_solver="full").fit(x).explained_variance_
        log_evidence = np.array([_pca._assess_dimension(spectrum, k, n) for k in range(1, p)])
        results[f"minka {index} size and count"] = np.array([n, p, PCA("mle").fit(x).n_components_])
        results[f"minka {index} spectrum"] = spectrum[spectrum > 1e-15]
        results[f"minka {index} evidence"] = log_evidence[np.isfinite(log_evidence)]
    return results


def simulate_null_spectra(rng: np.random.Generator) -> dict[str, FloatArray]:
    """Percentiles of simulated spectra that enclose the 95th of 1,000 or of 100 replicates."""
    results = {}
    for index, (n, p, variance_ratio) in enumerate(PARALLEL_ANALYSIS_CASES):
        deviations, spectra = np.sqrt(np.linspace(1, variance_ratio, p)), []
        for _ in range(20_000 if p < 100 else 500):
            x = rng.standard_normal((n, p))
            z = (x - x.mean(axis=0)) / x.std(axis=0) * deviations
            spectra.append(np.linalg.eigvalsh(z.T @ z / n)[::-1][: min(8, p)])
        percentiles = [92.5, 97.5] if p < 100 else [87, 99.9]
        results[f"parallel {index} size and ratio"] = np.array([n, p, variance_ratio])
        results[f"parallel {index} interval"] = np.percentile(spectra, percentiles, axis=0)
    return results


def impute_usarrests(is_standardized: bool) -> FloatArray:
    """Regularized iterative PCA without acceleration: k = 2, and every seventh entry is missing."""
    csv_path = Path(__file__).parents[2] / "data" / "usarrests.csv"
    x = np.loadtxt(csv_path, delimiter=",", skiprows=1, usecols=range(1, 5))
    is_missing = np.arange(x.size).reshape(x.shape) % 7 == 0
    x = np.where(is_missing, x.mean(axis=0, where=~is_missing), x)
    for _ in range(20_000):
        mean, scale = x.mean(axis=0), x.std(axis=0) if is_standardized else 1
        u, s, vt = np.linalg.svd((x - mean) / scale, full_matrices=False)
        shrunk_singular_values = s[:2] - np.mean(s[2:] ** 2) / s[:2]
        x = np.where(is_missing, mean + scale * (u[:, :2] * shrunk_singular_values @ vt[:2]), x)
    return x


def main() -> None:
    rng = np.random.default_rng(0)
    results = compute_minka_evidence(rng) | simulate_null_spectra(rng)
    results["imputed"] = impute_usarrests(is_standardized=False)
    results["imputed standardized"] = impute_usarrests(is_standardized=True)
    write_results(__file__, f"scikit-learn {sklearn.__version__}", results)


if __name__ == "__main__":
    main()
