"""scikit-learn's PCA of the USArrests data set, with two components."""

from pathlib import Path

import numpy as np
import sklearn
from output import write_results
from sklearn.decomposition import PCA, TruncatedSVD


def main() -> None:
    csv_path = Path(__file__).parents[2] / "data" / "usarrests.csv"
    x = np.loadtxt(csv_path, delimiter=",", skiprows=1, usecols=range(1, 5))
    first_rows = x[:5]
    pca = PCA(2, svd_solver="full").fit(x)
    whitened_pca = PCA(2, svd_solver="full", whiten=True).fit(x)
    truncated_svd = TruncatedSVD(2, algorithm="arpack", random_state=0).fit(x)
    results = {
        "mean": pca.mean_,
        "components": pca.components_,
        "explained variance": pca.explained_variance_,
        "explained variance ratio": pca.explained_variance_ratio_,
        "singular values": pca.singular_values_,
        "noise variance": pca.noise_variance_,
        "scores": pca.transform(first_rows),
        "whitened scores": whitened_pca.transform(first_rows),
        "reconstruction": pca.inverse_transform(pca.transform(first_rows)),
        "log-likelihood": pca.score_samples(first_rows),
        "log-likelihood of all components": PCA(svd_solver="full").fit(x).score_samples(first_rows),
        "truncated singular values": truncated_svd.singular_values_,
        "truncated components": truncated_svd.components_,
        "truncated scores": truncated_svd.transform(first_rows),
    }
    write_results(__file__, f"scikit-learn {sklearn.__version__}", results)


if __name__ == "__main__":
    main()
