//! Selected eigenpairs of a dense matrix, against its full decomposition or a closed form.

use crate::support::*;
use hotelling::eigen::{self, Eigen, Method, Options, Selection};
use hotelling::{Error, Mat, MatRef, Real};
use std::f64::consts::PI;
use std::ops::Range;

/// The bound on the dense solver's residual and orthogonality errors, in units of nε‖A‖₁ and nε.
const MAX_ERROR_RATIO: f64 = 3.0;

/// Asserts that `eigen` has orthonormal eigenvectors for the `expected` eigenvalues. An iterative solver
/// may add its tolerance to each residual.
pub fn assert_selected_eigenpairs<T: Real>(a: &Mat<T>, eigen: &Eigen<T>, expected: &[f64]) {
    assert_eq!(eigen.values().len(), expected.len());
    let residuals = transpose_matrix(&validate_and_compute_residuals(a, eigen, MAX_ERROR_RATIO).1);
    let error_unit = a.rows() as f64 * get_epsilon::<T>();
    let norm = compute_one_norm(&widen_matrix(a.view())).max(f64::MIN_POSITIVE);
    let tolerance =
        if eigen.get_statistics().iteration_count > 0 { select_by_type::<T, _>(1e-10, 1e-4) } else { 0.0 };
    for (j, value) in eigen.values().iter().map(|value| value.to_f64() / norm).enumerate() {
        let bound = MAX_ERROR_RATIO * error_unit + tolerance * value.abs();
        let residual = residuals.row(j);
        assert_within(("residual", j), compute_dot_product(residual, residual).sqrt(), 0.0, bound);
        assert_within(("value", j), value, expected[j] / norm, 5.0 * bound);
    }
}

/// Asserts selections of each kind against the full decomposition. One boundary lies in the smallest gap.
pub fn assert_selections<T: Real>(a: &Mat<T>, options: Options) {
    let (n, all_values) = (a.rows(), widen_eigenvalues(&options.decompose(a.view()).unwrap()));
    let get_gap = |i: &usize| all_values[i - 1] - all_values[*i];
    let split_index = (1..n).min_by(|i, j| get_gap(i).total_cmp(&get_gap(j))).unwrap_or(0);
    let (eigenpair_count, end_index) = (n.min(5), n.min(split_index + 7));
    let mut cases = vec![
        (Selection::Largest(eigenpair_count), 0..eigenpair_count),
        (Selection::Smallest(eigenpair_count), n - eigenpair_count..n),
        (Selection::Indices(split_index..end_index), split_index..end_index),
        (
            Selection::Indices(split_index.saturating_sub(7)..split_index),
            split_index.saturating_sub(7)..split_index,
        ),
    ];
    if let Some(i) = (1..n).max_by(|i, j| get_gap(i).total_cmp(&get_gap(j)))
        && get_gap(&i) > 4.0 * compute_eigenvalue_error_bound(a)
    {
        cases.push((Selection::Values(all_values[i].midpoint(all_values[i - 1])..f64::INFINITY), 0..i));
    }
    run_cases(cases, |(selection, indices)| {
        assert_selected_eigenpairs(
            a,
            &options.compute_selected(a.view(), selection).unwrap(),
            &all_values[indices],
        );
    });
}

fn selections_match_full_decomposition<T: Real>() {
    run_cases(SPECTRA, |spectrum| {
        run_cases([12, 30, 200], |n| {
            let diagonal = build_tridiagonal(&evaluate_spectrum(spectrum, n), &[]);
            let a: Mat<T> = cast_matrix(&apply_random_similarity(&diagonal, 5));
            run_cases([Method::Auto, Method::Ql, Method::Lanczos], |method| {
                assert_selections(&a, Options::new().method(method))
            });
        });
    });
}

fn selections_split_glued_wilkinson_clusters<T: Real>() {
    let diagonal: Vec<f64> = (0..210_usize).map(|i| (i % 21).abs_diff(10) as f64).collect();
    let off_diagonal: Vec<f64> = (1..210).map(|i| if i % 21 == 0 { 1e-10 } else { 1.0 }).collect();
    let a: Mat<T> = cast_matrix(&apply_random_similarity(&build_tridiagonal(&diagonal, &off_diagonal), 1));
    run_cases(DENSE_METHODS, |method| assert_selections(&a, build_dense_options(method)));
    assert_selections(&a, Options::new().method(Method::Lanczos));
}

fn selects_closed_form_eigenvalues<T: Real>() {
    run_cases([11, 101], |n| {
        let a: Mat<T> = cast_matrix(&build_tridiagonal(&vec![2.0; n], &vec![-1.0; n]));
        let expected: Vec<f64> =
            (1..=n).map(|i| 2.0 + 2.0 * (PI * i as f64 / (n + 1) as f64).cos()).collect();
        let cases: [(Selection, Range<usize>); 7] = [
            (Selection::Smallest(3), n - 3..n),
            (Selection::Smallest(n), 0..n),
            (Selection::Indices(4..9), 4..9),
            (Selection::Indices(4..4), 4..4),
            (Selection::Values(1.99..2.01), n / 2..n / 2 + 1),
            (Selection::Values(f64::NEG_INFINITY..1.99), n / 2 + 1..n),
            (Selection::Values(5.0..6.0), 0..0),
        ];
        run_cases(cases, |(selection, indices)| {
            let values = Options::new().compute_selected_values(a.view(), selection.clone()).unwrap();
            assert_close_absolute(&values, &expected[indices.clone()], compute_eigenvalue_error_bound(&a));
            assert_selected_eigenpairs(
                &a,
                &eigen::compute_selected(a.view(), selection).unwrap(),
                &expected[indices],
            );
        });
    });
}

#[test]
fn value_range_includes_its_start_and_excludes_its_end() {
    let a = build_tridiagonal(&[1.0, 4.0, 2.0, 3.0], &[]);
    let (values, vectors) =
        eigen::compute_selected(a.view(), Selection::Values(2.0..4.0)).unwrap().into_parts();
    assert_eq!(values, [3.0, 2.0]);
    assert_eq!(vectors.as_slice(), [0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1.0, 0.0]);
}

#[test]
fn rejects_invalid_selections() {
    let a = build_tridiagonal(&[1.0, 2.0, 3.0], &[]);
    run_cases([Selection::Largest(0), Selection::Smallest(0), Selection::Smallest(4)], |selection| {
        assert_error!(eigen::compute_selected(a.view(), selection), Error::Components { limit: 3, .. });
    });
    let invalid_selections = [
        Selection::Indices(1..4),
        Selection::Indices(Range { start: 2, end: 1 }),
        Selection::Values(2.0..1.0),
        Selection::Values(f64::NAN..1.0),
        Selection::Values(1.0..f64::NAN),
    ];
    run_cases(invalid_selections, |selection| {
        assert_error!(eigen::compute_selected(a.view(), selection), Error::Parameter { .. })
    });
}

#[test]
fn validates_eigenpair_count_before_copying_strided_matrix() {
    let a = MatRef::from_strided(&[1.0], 1 << 28, 1 << 28, 0, 0).unwrap();
    assert_error!(eigen::top(a, 0), Error::Components { .. });
    assert_error!(eigen::top(a, 1), Error::Memory { .. });
}

test_both_types!(
    selections_match_full_decomposition,
    selections_split_glued_wilkinson_clusters,
    selects_closed_form_eigenvalues
);
