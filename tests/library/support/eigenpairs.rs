//! Backward-error checks for eigenpairs: small residuals and orthonormal vectors bound the eigenvalue errors.

use super::*;
use hotelling::eigen::{self, Eigen, Method, Options};
use hotelling::{Mat, Real};

/// The maximum error in units of nε‖A‖. LAPACK satisfies this bound on its test matrices.
pub const MAX_LAPACK_ERROR_RATIO: f64 = 10.0;

/// (method, leaf order): the default, QL, and divide and conquer with the default and minimum leaf order.
pub const DENSE_METHODS: [(Method, Option<usize>); 4] = [
    (Method::Auto, None),
    (Method::Ql, None),
    (Method::DivideAndConquer, None),
    (Method::DivideAndConquer, Some(2)),
];

/// The options for one of [`DENSE_METHODS`].
pub fn build_dense_options((method, leaf_order): (Method, Option<usize>)) -> Options {
    let options = Options::new().method(method);
    leaf_order.map_or(options, |order| options.leaf_order(order))
}

/// ‖A‖₁, the maximum absolute column sum. Propagates NaN.
pub fn compute_one_norm(a: &Mat<f64>) -> f64 {
    let mut column_sums = vec![0.0; a.cols()];
    for i in 0..a.rows() {
        column_sums.iter_mut().zip(a.row(i)).for_each(|(sum, entry)| *sum += entry.abs());
    }
    column_sums.into_iter().map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0)
}

/// `MAX_LAPACK_ERROR_RATIO`·nε‖A‖₁: the bound on the rounding error of an eigenvalue of A.
pub fn compute_eigenvalue_error_bound<T: Real>(a: &Mat<T>) -> f64 {
    MAX_LAPACK_ERROR_RATIO * a.rows() as f64 * get_epsilon::<T>() * compute_one_norm(&widen_matrix(a.view()))
}

/// The eigenvalues in f64.
pub fn widen_eigenvalues<T: Real>(eigen: &Eigen<T>) -> Vec<f64> {
    eigen.values().iter().map(|value| value.to_f64()).collect()
}

/// Asserts the sign convention and ‖VᵀV − I‖₁ ≤ `max_error_ratio`·nε. Returns Vᵀ and (AV − VΛ)/‖A‖₁.
pub fn validate_and_compute_residuals<T: Real>(
    a: &Mat<T>,
    eigen: &Eigen<T>,
    max_error_ratio: f64,
) -> (Mat<f64>, Mat<f64>) {
    let (a, v, eigenvalues) =
        (widen_matrix(a.view()), widen_matrix(eigen.vectors()), widen_eigenvalues(eigen));
    assert_eq!((v.rows(), v.cols()), (a.rows(), eigenvalues.len()));
    let vectors = transpose_matrix(&v);
    assert_sign_convention::<T>(&vectors);
    let error_unit = a.rows().max(1) as f64 * get_epsilon::<T>();
    let orthogonality_error = compute_one_norm(&compute_orthonormality_error(&vectors));
    assert_within("orthogonality ratio", orthogonality_error / error_unit, 0.0, max_error_ratio);

    let norm = compute_one_norm(&a).max(f64::MIN_POSITIVE);
    let product = matmul(&map_entries(&a, |_, _, entry| entry / norm), &v);
    (vectors, map_entries(&product, |i, j, entry| entry - v[(i, j)] * (eigenvalues[j] / norm)))
}

/// Asserts that `eigenvalues` has `expected_count` entries in descending order.
fn assert_descending<T: Real>(eigenvalues: &[T], expected_count: usize) {
    assert_eq!(eigenvalues.len(), expected_count);
    assert!(eigenvalues.is_sorted_by(|a, b| a >= b), "eigenvalues are not descending: {eigenvalues:?}");
}

/// Asserts a full decomposition to LAPACK's accuracy.
pub fn assert_decomposition<T: Real>(a: &Mat<T>, eigen: &Eigen<T>) {
    assert_descending(eigen.values(), a.rows());
    let error_unit = a.rows().max(1) as f64 * get_epsilon::<T>();
    let (_, residuals) = validate_and_compute_residuals(a, eigen, MAX_LAPACK_ERROR_RATIO);
    assert_within("residual ratio", compute_one_norm(&residuals) / error_unit, 0.0, MAX_LAPACK_ERROR_RATIO);
}

/// Asserts that `eigen` contains the eigenpairs of all the `expected` largest eigenvalues.
pub fn assert_largest_eigenpairs<T: Real>(a: &Mat<T>, eigen: &Eigen<T>, expected: &[f64]) {
    assert_descending(eigen.values(), expected.len());
    let (vectors, residuals) = validate_and_compute_residuals(a, eigen, MAX_LAPACK_ERROR_RATIO);
    let (residuals, norm) = (transpose_matrix(&residuals), compute_one_norm(&widen_matrix(a.view())));
    // The rounding errors of an iterative solver grow as √n, not as n.
    let rounding_error = compute_eigenvalue_error_bound(a) / (a.rows() as f64).sqrt();
    for (j, (actual, &expected)) in widen_eigenvalues(eigen).into_iter().zip(expected).enumerate() {
        let bound = get_relative_tolerance::<T>() * expected.abs() + rounding_error;
        assert_within(("eigenvalue", j), actual, expected, bound);
        let residual = compute_distance_from_span(residuals.row(j), (0..j).map(|i| vectors.row(i)));
        assert_within(("residual", j), residual * norm, 0.0, bound);
    }
}

/// Checks each dense method on `a`, and `eigen::values` against them. Returns the eigenvalues.
pub fn assert_dense_methods<T: Real>(a: &Mat<T>) -> Vec<T> {
    let eigenvalues = eigen::values(a.view()).unwrap();
    run_cases(DENSE_METHODS, |method| {
        let eigen = build_dense_options(method).decompose(a.view()).unwrap();
        assert_decomposition(a, &eigen);
        assert_close_absolute(&eigenvalues, &widen_eigenvalues(&eigen), compute_eigenvalue_error_bound(a));
    });
    eigenvalues
}

/// Applies [`assert_dense_methods`] to a tridiagonal matrix, and also checks `Options::tridiagonal`.
pub fn assert_tridiagonal<T: Real>(diagonal: &[f64], off_diagonal: &[f64]) -> Vec<T> {
    let a: Mat<T> = cast_matrix(&build_tridiagonal(diagonal, off_diagonal));
    run_cases(DENSE_METHODS, |method| {
        assert_decomposition(
            &a,
            &build_dense_options(method)
                .tridiagonal(&cast_slice(diagonal), &cast_slice(off_diagonal))
                .unwrap(),
        );
    });
    assert_dense_methods(&a)
}
