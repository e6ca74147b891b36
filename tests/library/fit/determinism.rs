//! Results are bitwise identical for any thread count, at sizes above the parallelization thresholds.

use crate::support::*;
use hotelling::eigen::{self, Eigen, Method, Options};
use hotelling::{Mat, Pca, Real, Solver};

fn fit_is_independent_of_thread_count<T: Real>() {
    let cases = [
        (60_000, 6, 6, FitPath::InMemory(Solver::Auto, Layout::RowMajor)),
        (12_000, 50, 50, FitPath::InMemory(Solver::Covariance, Layout::ColumnMajor)),
        (12_000, 50, 5, FitPath::Batches(5000)),
        (1500, 400, 20, FitPath::InMemory(Solver::Covariance, Layout::RowMajor)),
        (150, 4000, 10, FitPath::InMemory(Solver::Gram, Layout::RowMajor)),
        (2000, 500, 3, FitPath::InMemory(Solver::MatrixFree, Layout::RowMajor)),
        (2000, 500, 3, FitPath::InMemory(Solver::MatrixFree, Layout::ColumnMajor)),
        (3000, 200, 3, FitPath::InMemory(Solver::MatrixFree, Layout::Csr)),
        (3000, 200, 3, FitPath::InMemory(Solver::Auto, Layout::Csc)),
    ];
    run_cases(cases, |(row_count, column_count, k, fit_path)| {
        let (x, weights) =
            (generate_well_conditioned::<T>(row_count, column_count, 1), build_nonuniform_weights(row_count));
        let weights = (k != 3).then_some(weights.as_slice());
        assert_same_bits(|| fit_path.fit_model(&Pca::new().components(k), &x, weights).unwrap());
    });
}

fn refinement_is_independent_of_thread_count<T: Real>() {
    let x: Mat<T> = cast_matrix(&generate_with_spectrum(
        10_000,
        48,
        &build_geometric_sequence(48, get_min_resolvable_ratio::<T>()),
        2,
    ));
    run_on_each_backend(|| assert_same_bits(|| Pca::new().fit(&x).unwrap()));
}

fn model_methods_are_independent_of_thread_count<T: Real>() {
    let x = generate_well_conditioned::<T>(8000, 100, 3);
    let model = Pca::new().components(4).fit(&x).unwrap();
    assert_same_bits(|| {
        let scores = model.transform(&x).unwrap();
        let reconstruction = model.inverse_transform(scores.view()).unwrap();
        let row_sums: Vec<f64> =
            (0..x.rows()).map(|i| reconstruction.row(i).iter().map(|v| v.to_f64()).sum()).collect();
        (scores, row_sums, model.log_likelihood(&x).unwrap(), model.verify(&x).unwrap().residuals().to_vec())
    });
}

fn eigensolvers_are_independent_of_thread_count<T: Real>() {
    let a: Mat<T> = cast_matrix(&apply_random_similarity(
        &build_tridiagonal(&evaluate_spectrum(SPECTRA[0], 530), &[]),
        4,
    ));
    let compute_digest = |eigen: Eigen<T>| {
        let update_hash = |hash: u64, entry: &f64| hash.wrapping_mul(31).wrapping_add(entry.to_bits());
        (widen_eigenvalues(&eigen), widen_matrix(eigen.vectors()).as_slice().iter().fold(0, update_hash))
    };
    run_cases([Method::Ql, Method::DivideAndConquer], |method| {
        assert_same_bits(|| compute_digest(Options::new().method(method).decompose(a.view()).unwrap()));
    });
    assert_same_bits(|| eigen::values(a.view()).unwrap());
    assert_same_bits(|| compute_digest(Options::new().method(Method::Lanczos).top(a.view(), 8).unwrap()));
}

test_both_types!(
    fit_is_independent_of_thread_count,
    refinement_is_independent_of_thread_count,
    model_methods_are_independent_of_thread_count,
    eigensolvers_are_independent_of_thread_count
);
