"""The 50 largest variances of four public data sets, by numpy's SVD."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from output import write_results
from scipy.io import mmread


def main() -> None:
    data_directory = Path(os.environ["HOTELLING_DATA"])
    highdim_directory = data_directory / "highdim"
    datasets = {
        "mnist": np.loadtxt(highdim_directory / "mnist_5k.csv.gz", delimiter=",")[:, :-1],
        "nci60": np.load(highdim_directory / "NCI60data.npy"),
        "gasoline": np.loadtxt(highdim_directory / "gasoline_nir.csv", delimiter=",", skiprows=1)[
            :, :-1
        ],
        "reuters": mmread(data_directory / "matrixmarket" / "reuters_counts.mtx").toarray(),
    }
    results: dict[str, ArrayLike] = {}
    for name, x in datasets.items():
        singular_values = np.linalg.svd(x - x.mean(axis=0), compute_uv=False)
        results[name] = singular_values[:50] ** 2 / (len(x) - 1)
    write_results(__file__, f"numpy {np.__version__}", results)


if __name__ == "__main__":
    main()
