//! The largest eigenpairs of a matrix or an operator: convergence and completeness.

use crate::support::*;
use hotelling::eigen::{self, Method, Operator, Options};
use hotelling::{Error, Mat, Real};
use std::f64::consts::TAU;

/// An operator defined by its order and a function that computes entry i of A·x.
struct EntrywiseOperator<F>(usize, F);

impl<T: Real, F: Fn(&[T], usize) -> f64 + Sync> Operator<T> for EntrywiseOperator<F> {
    fn order(&self) -> usize {
        self.0
    }

    fn apply(&self, x: &[T], y: &mut [T]) {
        for (x, y) in x.chunks(self.0).zip(y.chunks_mut(self.0)) {
            y.iter_mut().enumerate().for_each(|(i, y)| *y = T::from_f64(self.1(x, i)));
        }
    }
}

fn assert_each_method<T: Real>(a: &Mat<T>, expected: &[f64]) {
    run_cases([Method::Auto, Method::Ql, Method::DivideAndConquer, Method::Lanczos], |method| {
        assert_largest_eigenpairs(
            a,
            &Options::new().method(method).top(a.view(), expected.len()).unwrap(),
            expected,
        );
    });
}

fn solves_clustered_and_multiple_spectra<T: Real>() {
    run_cases(SPECTRA, |spectrum| {
        // The shift makes the spectrum indefinite or negative, so algebraic and magnitude order differ.
        run_cases([(40, 0.0), (200, 0.0), (130, 0.9), (90, 200.0)], |(n, shift)| {
            let values: Vec<f64> = evaluate_spectrum(spectrum, n).iter().map(|value| value - shift).collect();
            let a: Mat<T> = cast_matrix(&apply_random_similarity(&build_tridiagonal(&values, &[]), 1));
            run_cases([1, 5, 24], |k| assert_each_method(&a, &values[..k]));
        });
    });
}

fn solves_each_eigenpair_count_of_small_matrices<T: Real>() {
    run_cases([1, 2, 3, 9, 17], |n| {
        let values: Vec<f64> = (0..n).map(|i| 3.0 - i as f64).collect();
        let a: Mat<T> = cast_matrix(&apply_random_similarity(&build_tridiagonal(&values, &[]), 2));
        run_on_each_backend(|| run_cases(1..=n, |k| assert_each_method(&a, &values[..k])));
    });
}

fn solves_extreme_scales_and_graded_spectra<T: Real>() {
    run_cases(
        [
            (1.0, 1e-30),
            (select_by_type::<T, f64>(1e290, 1e30), 1e-3),
            (select_by_type::<T, f64>(1e-290, 1e-30), 1e-3),
        ],
        |(scale, min_ratio): (f64, f64)| {
            let values: Vec<f64> =
                build_geometric_sequence(150, min_ratio).iter().map(|value: &f64| value * scale).collect();
            assert_each_method::<T>(
                &cast_matrix(&apply_random_similarity(&build_tridiagonal(&values, &[]), 3)),
                &values[..30],
            );
        },
    );
}

fn resolves_double_eigenvalues_of_cycle_laplacian<T: Real>() {
    run_cases([20, 200], |n| {
        let a: Mat<T> = build_matrix(n, n, |i, j| {
            f64::from(i == j) - 0.5 * f64::from([1, n - 1].contains(&i.abs_diff(j)))
        });
        let expected =
            [0.0, 1.0, 1.0, 2.0, 2.0].map(|frequency: f64| 1.0 + (TAU * frequency / n as f64).cos());
        assert_each_method(&a, &expected);
        let cycle_operator = EntrywiseOperator(n, |x: &[T], i: usize| {
            x[i].to_f64() - 0.5 * (x[(i + 1) % n] + x[(i + n - 1) % n]).to_f64()
        });
        assert_largest_eigenpairs(&a, &eigen::top_of(&cycle_operator, 5).unwrap(), &expected);
    });
}

/// With a diagonal operator, rounding errors do not introduce missed eigenvectors into the Krylov space.
fn resolves_multiplicities_of_large_diagonal_operator<T: Real>() {
    run_cases([SPECTRA[0], SPECTRA[2], SPECTRA[3], SPECTRA[6], SPECTRA[7], SPECTRA[8]], |spectrum| {
        let values = evaluate_spectrum(spectrum, 12_000);
        let operator = EntrywiseOperator(values.len(), |x: &[T], i: usize| values[i] * x[i].to_f64());
        let actual = eigen::top_of(&operator, 22).unwrap();
        assert_close_absolute(
            actual.values(),
            &values[..22],
            select_by_type::<T, _>(1e-10, 1e-4) * values[0],
        );
    });
}

fn seed_affects_only_rounding_errors<T: Real>() {
    let values = evaluate_spectrum(SPECTRA[0], 300);
    let a: Mat<T> = cast_matrix(&apply_random_similarity(&build_tridiagonal(&values, &[]), 4));
    let compute_eigenpairs =
        |seed| Options::new().method(Method::Lanczos).seed(seed).top(a.view(), 4).unwrap();
    run_cases(0..4, |seed| assert_largest_eigenpairs(&a, &compute_eigenpairs(seed), &values[..4]));
    assert!(widen_matrix(compute_eigenpairs(1).vectors()) == widen_matrix(compute_eigenpairs(1).vectors()));
    assert!(widen_matrix(compute_eigenpairs(1).vectors()) != widen_matrix(compute_eigenpairs(2).vectors()));
}

fn rejects_nonfinite_or_nonsymmetric_operator<T: Real>() {
    run_cases([10, 300], |n| {
        let nonfinite_operator =
            EntrywiseOperator(n, |x: &[T], i: usize| if i == 7 { f64::NAN } else { x[i].to_f64() });
        assert_error!(
            eigen::top_of(&nonfinite_operator, 2),
            Error::NotFinite { .. } | Error::Range { .. } | Error::NoConvergence { .. }
        );
        let shift_operator =
            EntrywiseOperator(n, |x: &[T], i: usize| x[(i + 1) % n].to_f64() * (1 + i % 3) as f64);
        assert_error!(eigen::top_of(&shift_operator, 2), error if error.to_string().contains("not symmetric"));
        run_cases(
            [0, n + 1],
            |k| assert_error!(eigen::top_of(&shift_operator, k), Error::Components { requested, .. } if requested == k),
        );
    });
}

test_both_types!(
    solves_clustered_and_multiple_spectra,
    solves_each_eigenpair_count_of_small_matrices,
    solves_extreme_scales_and_graded_spectra,
    resolves_double_eigenvalues_of_cycle_laplacian,
    resolves_multiplicities_of_large_diagonal_operator,
    seed_affects_only_rounding_errors,
    rejects_nonfinite_or_nonsymmetric_operator,
);
