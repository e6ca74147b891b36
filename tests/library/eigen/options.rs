//! The tolerance, the iteration limit, initial vectors, statistics, cancellation and operator errors.

use crate::support::*;
use hotelling::eigen::{self, Method, Operator, Options, Selection};
use hotelling::{BoxError, Error, Mat, MatRef};
use std::cell::Cell;
use std::ops::ControlFlow;

/// A diagonal matrix that counts its products, and fails when they exceed `max_product_count`.
struct DiagonalOperator {
    diagonal: Vec<f64>,
    product_count: Cell<usize>,
    max_product_count: usize,
}

impl DiagonalOperator {
    fn new(order: usize, compute_entry: impl Fn(f64) -> f64) -> Self {
        let diagonal = (0..order).map(|i| compute_entry(i as f64)).collect();
        Self { diagonal, product_count: Cell::new(0), max_product_count: usize::MAX }
    }
}

impl Operator<f64> for DiagonalOperator {
    fn order(&self) -> usize {
        self.diagonal.len()
    }

    fn apply(&self, x: &[f64], y: &mut [f64]) {
        self.product_count.update(|count| count + x.len() / self.order());
        y.iter_mut().zip(x).zip(self.diagonal.iter().cycle()).for_each(|((y, x), entry)| *y += entry * x);
    }

    fn try_apply(&self, x: &[f64], y: &mut [f64]) -> Result<(), BoxError> {
        self.apply(x, y);
        if self.product_count.get() > self.max_product_count {
            return Err(format!("product_count exceeds {}", self.max_product_count).into());
        }
        Ok(())
    }
}

fn create_harmonic_operator() -> DiagonalOperator {
    DiagonalOperator::new(2000, |i| 1.0 / (1.0 + i))
}

#[test]
fn statistics_report_products_and_residuals() {
    let operator = create_harmonic_operator();
    let product_counts = [1e-3, 1e-7, 0.0].map(|tolerance| {
        let eigen = Options::new().with_tolerance(tolerance).top_of(&operator, 6).unwrap();
        let statistics = eigen.get_statistics();
        assert_eq!(statistics.product_count, operator.product_count.take());
        assert_eq!(statistics.residual_norms.len(), 6);
        for (j, value) in eigen.values().iter().enumerate() {
            let residuals =
                eigen.vectors().iter_col(j).zip(&operator.diagonal).map(|(x, entry)| (entry - value) * x);
            let residual_norm = residuals.map(|x| x * x).sum::<f64>().sqrt();
            assert_within(("residual", j), residual_norm, 0.0, tolerance * value + 1e-14);
            assert_within(("reported residual", j), statistics.residual_norms[j], residual_norm, 1e-14);
        }
        statistics.product_count
    });
    assert!(product_counts.is_sorted_by(|a, b| a < b), "{product_counts:?}");
}

#[test]
fn iteration_limit_is_exact() {
    let spectra: [fn(f64) -> f64; 2] = [|i| 1.0 / (1.0 + i), |i| (i / 318.0).cos()];
    run_cases(0..spectra.len(), |case_index| {
        let operator = DiagonalOperator::new(1000, spectra[case_index]);
        let iteration_count = eigen::top_of(&operator, 3).unwrap().get_statistics().iteration_count;
        let compute_eigenpairs =
            |max_iterations| Options::new().with_max_iterations(max_iterations).top_of(&operator, 3);
        assert_eq!(
            compute_eigenpairs(iteration_count).unwrap().get_statistics().iteration_count,
            iteration_count
        );
        assert_error!(compute_eigenpairs(iteration_count - 1), Error::NoConvergence { .. });
        assert_error!(compute_eigenpairs(5), Error::NoConvergence { residuals } if residuals.len() == 3);
    });
}

#[test]
fn dense_solver_replaces_iteration_at_limit_under_auto_only() {
    let values = evaluate_spectrum(SPECTRA[0], 400);
    let (a, options) = (build_tridiagonal(&values, &[]), Options::new().with_max_iterations(2));
    assert_largest_eigenpairs(&a, &options.top(a.view(), 3).unwrap(), &values[..3]);
    assert_error!(options.method(Method::Lanczos).top(a.view(), 3), Error::NoConvergence { .. });
}

#[test]
fn initial_vectors_reduce_iteration_count() {
    let cold_start = eigen::top_of(&create_harmonic_operator(), 8).unwrap();
    let perturbed_operator = DiagonalOperator::new(2000, |i| 1.0 / (1.01 + i));
    let warm_start =
        Options::new().with_initial_vectors(cold_start.vectors()).top_of(&perturbed_operator, 8).unwrap();
    assert_close_relative(warm_start.values(), &perturbed_operator.diagonal[..8], 1e-12);
    assert!(2 * warm_start.get_statistics().iteration_count < cold_start.get_statistics().iteration_count);
}

#[test]
fn inaccurate_initial_vectors_do_not_change_result() {
    let operator = create_harmonic_operator();
    // Exact eigenvectors except that of the largest eigenvalue, linearly dependent vectors, and zeros.
    let entry_functions: [fn(usize, usize) -> bool; 4] =
        [|i, j| i == j + 1, |i, j| i == 3 * j, |i, _| i == 9, |_, _| false];
    run_cases(0..entry_functions.len(), |case_index| {
        let vectors: Mat<f32> = build_matrix(2000, 5, |i, j| f64::from(entry_functions[case_index](i, j)));
        let eigen = Options::new().with_initial_vectors(vectors.view()).top_of(&operator, 4).unwrap();
        assert_close_relative(eigen.values(), &operator.diagonal[..4], 1e-12);
    });
}

#[test]
fn finds_largest_eigenpairs_from_smallest_eigenvectors() {
    run_cases(SPECTRA, |spectrum| {
        run_cases([(2, 2), (9, 4), (40, 1), (120, 7), (120, 24)], |(n, k)| {
            let values = evaluate_spectrum(spectrum, n);
            let a = apply_random_similarity(&build_tridiagonal(&values, &[]), 6);
            let options = Options::new().method(Method::Lanczos);
            let smallest_eigenpairs = options.compute_selected(a.view(), Selection::Smallest(k)).unwrap();
            let largest_eigenpairs =
                options.with_initial_vectors(smallest_eigenpairs.vectors()).top(a.view(), k).unwrap();
            assert_largest_eigenpairs(&a, &largest_eigenpairs, &values[..k]);
        });
    });
}

/// The cluster is larger than the filter's initial subspace, and resolving it exceeds the degree limit.
#[test]
fn resolves_tight_cluster_above_small_gap() {
    let operator =
        DiagonalOperator::new(1500, |i| if i < 20.0 { -1e-9 * i } else { ((i - 17.0) / 480.0).cos() - 1.0 });
    let eigen = Options::new().with_max_iterations(20_000).top_of(&operator, 3).unwrap();
    assert_close_absolute(eigen.values(), &operator.diagonal[..3], 1e-13);
}

/// Rounding errors do not introduce a missed eigenvector of a diagonal operator.
#[test]
fn resolves_multiplicities_for_each_seed() {
    run_cases([(2.0, 0.0), (3.0, 1e-11), (7.0, 0.0), (2.0, 3e-9)], |(multiplicity, spacing)| {
        run_cases([0.0, -5.0], |shift| {
            let operator = DiagonalOperator::new(600, |i| {
                shift + 1.0 / (1.0 + (i / multiplicity).floor()) - spacing * i
            });
            run_cases(0..25, |seed| {
                let k = 1 + seed as usize % 10;
                assert_close_relative(
                    Options::new().seed(seed).top_of(&operator, k).unwrap().values(),
                    &operator.diagonal[..k],
                    5e-10,
                );
            });
        });
    });
}

/// Large outliers and a low-density lower tail are the two cases in which a Chebyshev filter can overflow.
#[test]
fn slow_iteration_converges_with_outliers() {
    let compute_bulk_eigenvalue = |i: f64| (i / 500.0).cos() - (i / 1500.0).powi(200);
    run_cases([0.0, 1.0, 6.0], |outlier_count| {
        run_cases([3.0, 1e4], |outlier_value| {
            let operator = DiagonalOperator::new(1500, |i| {
                if i < outlier_count { outlier_value } else { compute_bulk_eigenvalue(i) }
            });
            let eigen = Options::new().with_max_iterations(20_000).top_of(&operator, 8).unwrap();
            assert_close_relative(eigen.values(), &operator.diagonal[..8], 1e-10);
        });
    });
}

#[test]
fn operator_error_is_returned_with_its_cause() {
    run_cases([Method::Auto, Method::Ql], |method| {
        let operator = DiagonalOperator { max_product_count: 7, ..create_harmonic_operator() };
        let result = Options::new().method(method).top_of(&operator, 3);
        assert_error!(result, Error::Operator(cause) if cause.to_string() == "product_count exceeds 7");
        assert!(operator.product_count.get() <= 8);
    });
}

#[test]
fn callback_cancels_each_solver() {
    let a = build_tridiagonal(&evaluate_spectrum(SPECTRA[0], 300), &[]);
    let cancel_solver = |_| ControlFlow::Break(());
    let (options, operator) = (Options::new().with_progress(&cancel_solver), create_harmonic_operator());
    assert_error!(options.decompose(a.view()), Error::Cancelled);
    assert_error!(options.values(a.view()), Error::Cancelled);
    assert_error!(options.tridiagonal(&[1.0; 300], &[1.0; 299]), Error::Cancelled);
    run_cases([Method::Lanczos, Method::Ql], |method| {
        assert_error!(options.method(method).top(a.view(), 2), Error::Cancelled);
        assert_error!(options.method(method).top_of(&operator, 2), Error::Cancelled);
    });
    assert_eq!(operator.product_count.get(), 0);
}

#[test]
fn rejects_invalid_options() {
    let operator = DiagonalOperator::new(2, |i| i);
    let compute_eigenpairs = |options: Options<_>| options.top_of(&operator, 1);
    run_cases([-1e-3, 1.0, f64::NAN], |tolerance| {
        assert_error!(
            compute_eigenpairs(Options::new().with_tolerance(tolerance)),
            Error::Parameter { name: "tolerance", .. }
        );
    });
    assert_error!(
        compute_eigenpairs(Options::new().with_max_iterations(0)),
        Error::Parameter { name: "max_iterations", .. }
    );
    let build_initial_vector_options = |vector: &'static [f64]| {
        Options::new().with_initial_vectors(MatRef::from_col_major(vector, vector.len(), 1).unwrap())
    };
    assert_error!(
        compute_eigenpairs(build_initial_vector_options(&[1.0; 3])),
        Error::Length { expected: 2, found: 3, .. }
    );
    assert_error!(
        compute_eigenpairs(build_initial_vector_options(&[1.0, f64::NAN])),
        Error::NotFinite { row: 1, col: 0 }
    );
}
