"""A Python script equivalent to the `hotelling` command. Its first argument selects the reader."""

import argparse
import json
from importlib import import_module
from pathlib import Path

import numpy as np

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("reader", choices=("polars", "pandas", "numpy.load", "numpy.memmap"))
parser.add_argument("operation", choices=("fit", "transform"))
parser.add_argument("paths", nargs="+", type=Path, help="[MODEL_DIRECTORY] FILE")
parser.add_argument("-k", type=int)
parser.add_argument("--variance", type=float)
parser.add_argument("--scores", type=Path)
for flag in ("--standardize", "--whiten", "--json"):
    parser.add_argument(flag, action="store_true")
options = parser.parse_args()

if options.reader.startswith("numpy"):
    x = np.load(options.paths[-1], mmap_mode="r" if options.reader == "numpy.memmap" else None)
else:
    x = import_module(options.reader).read_csv(options.paths[-1]).to_numpy()

if options.operation == "transform":
    basis, mean = (np.load(options.paths[0] / f"{name}.npy") for name in ("basis", "mean"))
    np.save(options.scores, x @ basis.T - basis @ mean)
else:
    from sklearn.decomposition import PCA

    x = x.astype(np.float32) if x.dtype == np.float16 else x
    if options.standardize:
        x = x / x.std(axis=0, ddof=1)
    solver = "covariance_eigh" if len(x) >= x.shape[1] else "full"
    model = PCA(options.variance or options.k, svd_solver=solver).fit(x)
    model_arrays = {
        "explained_variance": model.explained_variance_,
        "components": model.components_,
    }
    print(json.dumps({name: array.tolist() for name, array in model_arrays.items()}))
