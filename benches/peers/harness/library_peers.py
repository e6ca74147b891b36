"""The Python libraries as peers. Each function does the untimed setup and returns the call."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.decomposition import PCA, IncrementalPCA, TruncatedSVD
from sklearn.preprocessing import StandardScaler

from . import numpy_peers
from .case import EIGEN_OPERATIONS, FIT_OPERATIONS
from .generators import Array
from .numpy_peers import convert_input
from .problem import Problem, RunOutput, TimedCall
from .registry import HAS_ONEDAL
from .storage import DTYPES

if HAS_ONEDAL:
    from onedal.decomposition import PCA as OneDalPCA

warnings.simplefilter("ignore", RuntimeWarning)  # A peer's overflow fails the validation instead.


def prepare_lapack(problem: Problem, driver: str) -> TimedCall:
    """Call the LAPACK routine `driver` directly, on the column-major matrix."""
    case, a = problem.case, problem.x.T if problem.case.layout == "row" else problem.x
    lapack_routine = scipy.linalg.get_lapack_funcs(driver, (a,))
    n, k, is_smallest = case.cols, case.k, case.operation == "smallest"
    lapack_options: dict[str, object] = {"compute_v": case.operation != "values", "lower": True}
    # The wrappers default to the minimum workspace, which disables the blocked algorithms.
    if driver == "syevr":
        first_index = 1 if is_smallest else n - k + 1
        lapack_options.update(range="I", il=first_index, iu=first_index + k - 1, lwork=70 * n)
    else:
        lapack_options.update(lwork=1 + 70 * n + 3 * n * n * (case.operation != "values"))
    selected_range = slice(k) if is_smallest or driver == "syevr" else slice(n - k, n)

    def solve_eigenproblem() -> RunOutput:
        eigenvalues, eigenvectors, *_ = lapack_routine(a, **lapack_options)
        return RunOutput(eigenvalues[selected_range][::-1], eigenvectors.T[selected_range][::-1])

    return solve_eigenproblem


def prepare_arpack(problem: Problem, use_symv: bool = False) -> TimedCall:
    """Iterate to the same residual tolerance as hotelling."""
    case = problem.case
    tolerance = 1e-4 if case.compute_dtype == "f32" else 1e-10
    spectrum_end = "SA" if case.operation == "smallest" else "LA"

    def compute_eigenpairs(matvec: Callable[[Array], Array]) -> RunOutput:
        operator = LinearOperator((case.cols, case.cols), matvec, dtype=DTYPES[case.compute_dtype])
        eigenvalues, eigenvectors = eigsh(
            operator, case.k, which=spectrum_end, tol=tolerance, rng=0
        )
        return RunOutput(eigenvalues[::-1], eigenvectors.T[::-1])

    def run_arpack() -> RunOutput:
        z = convert_input(case, problem.x)
        if use_symv:
            symv = scipy.linalg.get_blas_funcs("symv", (z,))
            a = np.asfortranarray(z.T if z.flags.c_contiguous else z)
            return compute_eigenpairs(partial(symv, 1, a))
        if case.operation in EIGEN_OPERATIONS:
            return compute_eigenpairs(lambda v: z @ v)
        if case.standardize:
            z = StandardScaler().fit_transform(z) * ((case.rows - 1) / case.rows) ** 0.5
        z_transposed = z.T

        def compute_scores(v: Array) -> Array:
            scores: Array = z @ v
            scores -= 0 if case.uncentered else scores.mean(axis=0)
            return scores

        output = compute_eigenpairs(lambda v: z_transposed @ compute_scores(v) / (case.rows - 1))
        if case.operation == "fit_transform":
            return output._replace(result_rows=compute_scores(output.eigenvectors.T))
        return output

    return run_arpack


def prepare_shift_invert(problem: Problem) -> TimedCall:
    """ARPACK on A⁻¹. The time includes the sparse LU factorization."""

    def solve_eigenproblem() -> RunOutput:
        eigenvalues, eigenvectors = eigsh(problem.x, problem.case.k, sigma=0, tol=1e-10, rng=0)
        return RunOutput(eigenvalues, eigenvectors.T)

    return solve_eigenproblem


def prepare_scikit_learn(problem: Problem, solver: str = "auto") -> TimedCall:
    case = problem.case
    if case.operation not in FIT_OPERATIONS:
        return _prepare_scikit_learn_method(problem)

    def fit_model() -> RunOutput:
        x = convert_input(case, problem.x)
        if case.uncentered:
            svd = TruncatedSVD(case.k, algorithm=solver, random_state=0).fit(x)
            return RunOutput(svd.singular_values_**2 / (case.rows - 1), svd.components_)
        n_components = "mle" if case.minka else case.fraction or case.k
        model = PCA(n_components, svd_solver=solver, random_state=0)
        if case.operation == "fit_transform":
            scores = model.fit_transform(x)
            return RunOutput(model.explained_variance_, model.components_, scores)
        model.fit(StandardScaler().fit_transform(x) if case.standardize else x)
        # StandardScaler divides by n, and the other implementations by n - 1.
        divisor_correction = 1 - case.standardize / case.rows
        return RunOutput(model.explained_variance_ * divisor_correction, model.components_)

    return fit_model


def _prepare_scikit_learn_method(problem: Problem) -> TimedCall:
    case, model = problem.case, PCA(problem.case.k, whiten=problem.case.whiten)
    model.components_, model.mean_, model.explained_variance_, model.noise_variance_ = map(
        problem.load_array, ("axes", "mean", "variances", "noise_variance")
    )
    model.n_components_, model.n_features_in_ = case.k, case.cols
    method = getattr(model, {"log_likelihood": "score_samples"}.get(case.operation, case.operation))
    return lambda: RunOutput(
        result_rows=method(problem.x.astype(DTYPES[case.compute_dtype], copy=False))
    )


def prepare_incremental_pca(problem: Problem) -> TimedCall:
    case = problem.case

    def fit_model() -> RunOutput:
        model = IncrementalPCA(case.k, batch_size=case.batch).fit(problem.x)
        return RunOutput(model.explained_variance_, model.components_)

    return fit_model


def prepare_onedal(problem: Problem) -> TimedCall:
    """Use oneDAL's own interface, without the checks that its scikit-learn wrapper adds."""
    case, model = problem.case, OneDalPCA(problem.case.k)

    def get_input() -> Array:
        return problem.x.astype(DTYPES[case.compute_dtype], copy=False)

    if case.operation == "fit":
        return lambda: RunOutput(
            model.fit(get_input()).explained_variance_[: case.k], model.components_
        )
    model.components_, model.mean_ = problem.load_array("basis"), problem.load_array("mean")
    model.n_components_ = case.k
    return lambda: RunOutput(result_rows=model.predict(get_input()))


def prepare_statsmodels(problem: Problem) -> TimedCall:
    from statsmodels.multivariate.pca import PCA as StatsmodelsPCA

    case = problem.case

    def fit_model() -> RunOutput:
        model = StatsmodelsPCA(
            problem.x, case.k, standardize=False, method="eig", missing="fill-em"
        )
        return RunOutput(model.eigenvals / (case.rows - 1), model.eigenvecs.T)

    return fit_model


PEER_FACTORIES: dict[str, Callable[[Problem], TimedCall]] = {
    "numpy": numpy_peers.prepare_numpy,
    "numpy blocked": numpy_peers.prepare_numpy_blocked,
    "numpy centered f64": numpy_peers.prepare_numpy_centered,
    "LAPACK syevd": partial(prepare_lapack, driver="syevd"),
    "LAPACK syevr": partial(prepare_lapack, driver="syevr"),
    "ARPACK": prepare_arpack,
    "ARPACK symv": partial(prepare_arpack, use_symv=True),
    "scipy shift-invert": prepare_shift_invert,
    "oneDAL": prepare_onedal,
    "statsmodels fill-em": prepare_statsmodels,
    "scikit-learn IncrementalPCA": prepare_incremental_pca,
    "scikit-learn": prepare_scikit_learn,
    **{
        f"scikit-learn {solver}": partial(prepare_scikit_learn, solver=solver)
        for solver in ("covariance_eigh", "arpack", "randomized", "full")
    },
}
