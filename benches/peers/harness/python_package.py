"""The Python package of hotelling as an implementation."""

import numpy as np

from .case import EIGEN_OPERATIONS, FIT_OPERATIONS
from .problem import Problem, RunOutput, TimedCall
from .storage import DTYPES

METHOD_BY_OPERATION = {
    "t_squared": "compute_t_squared",
    "reconstruction_error": "compute_reconstruction_error",
    "log_likelihood": "score_samples",
}


def prepare_hotelling(problem: Problem) -> TimedCall:
    """Do the untimed setup and return the call."""
    import hotelling_pca  # Importable only after `build.install_python_package`.

    case, x = problem.case, problem.x
    weights = problem.load_array("weights") if case.weighted else None

    def solve_eigenproblem() -> RunOutput:
        if case.operation == "values":
            return RunOutput(hotelling_pca.eigh(x, eigvals_only=True)[::-1])
        index_range_by_operation = {
            "top": (case.cols - case.k, case.cols - 1),
            "smallest": (0, case.k - 1),
        }
        eigenvalues, eigenvectors = hotelling_pca.eigh(
            x, subset_by_index=index_range_by_operation.get(case.operation)
        )
        return RunOutput(eigenvalues[::-1], eigenvectors.T[::-1])

    def fit_model() -> RunOutput:
        if case.uncentered:
            svd = hotelling_pca.TruncatedSVD(case.k).fit(x)
            return RunOutput(svd.singular_values_**2 / (case.rows - 1), svd.components_)
        if case.interface == "incremental":
            model = hotelling_pca.IncrementalPCA(case.k, whiten=case.whiten, batch_size=case.batch)
            return RunOutput(model.fit(x).explained_variance_, model.components_)
        model = hotelling_pca.PCA(
            "mle" if case.minka else case.fraction or case.k,
            whiten=case.whiten,
            standardize=case.standardize,
            **({"missing": case.imputation} if case.imputation else {}),
        )
        if case.operation == "fit":
            model.fit(x, sample_weight=weights)
            return RunOutput(model.explained_variance_, model.components_)
        scores = model.fit_transform(x)
        return RunOutput(model.explained_variance_, model.components_, scores)

    if case.operation in (*EIGEN_OPERATIONS, *FIT_OPERATIONS):
        return fit_model if case.operation in FIT_OPERATIONS else solve_eigenproblem
    # As in scikit-learn, only a model that was fitted to f32 data computes in f32.
    training_data = problem.load_array("training_data").astype(DTYPES[case.compute_dtype])
    model = hotelling_pca.PCA(case.k, whiten=case.whiten).fit(training_data)
    # In an f32 model, entries that tie to 1e-3 can give an axis the opposite sign.
    signs = np.sign(np.einsum("ij,ij->i", model.components_, problem.load_array("axes")))
    if case.operation == "inverse_transform" and min(signs) < 0:
        x = x * signs
    method = getattr(model, METHOD_BY_OPERATION.get(case.operation, case.operation))
    column_signs = signs if case.operation == "transform" else np.ones(1)
    return lambda: RunOutput(result_rows=method(x), column_signs=column_signs)
