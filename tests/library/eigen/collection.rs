//! The dense eigensolvers on STCollection and on matrices from Matrix Market.

use super::selection::assert_selections;
use crate::support::*;
use hotelling::eigen::{self, Method, Options};
use hotelling::{Mat, Real};

/// The collection's eigenvalues of a matrix, descending.
fn load_published_eigenvalues(matrix_name: &str) -> Vec<f64> {
    parse_numbers(&read_text(&get_reference_data_path(&format!("stcollection/{matrix_name}.eig"))))[1..]
        .iter()
        .rev()
        .copied()
        .collect()
}

/// Calls `run_test` with each matrix's diagonal, off-diagonal and eigenvalues.
fn run_on_stcollection(run_test: impl Fn(&[f64], &[f64], &[f64])) {
    let file_names =
        get_reference_data_path("stcollection").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let matrix_names: Vec<String> =
        file_names.filter_map(|file| Some(file.to_str()?.strip_suffix(".dat")?.into())).collect();
    assert!(matrix_names.len() >= 85, "the matrix count is {}, expected at least 85", matrix_names.len());
    run_cases(matrix_names, |matrix_name| {
        let entries =
            parse_numbers(&read_text(&get_reference_data_path(&format!("stcollection/{matrix_name}.dat"))));
        let (diagonal, off_diagonal): (Vec<f64>, Vec<f64>) =
            entries[1..].chunks(3).map(|row| (row[1], row[2])).unzip();
        run_test(
            &diagonal,
            &off_diagonal[..off_diagonal.len() - 1],
            &load_published_eigenvalues(&matrix_name),
        );
    });
}

/// The published values are accurate to about 1e-14 of the norm.
fn assert_published_eigenvalues<T: Real>(a: &Mat<T>, actual: &[T], expected: &[f64]) {
    assert_close_absolute(
        actual,
        expected,
        compute_eigenvalue_error_bound(a) + 1e-14 * compute_max_abs(expected),
    );
}

/// QL, and divide and conquer with leaf order 2 below order 500, so that small matrices are also split.
fn list_dense_methods(order: usize) -> [(Method, Option<usize>); 2] {
    [(Method::Ql, None), (Method::DivideAndConquer, (order < 500).then_some(2))]
}

fn solves_stcollection_tridiagonals<T: Real>() {
    run_on_stcollection(|diagonal, off_diagonal, expected| {
        let a: Mat<T> = cast_matrix(&build_tridiagonal(diagonal, off_diagonal));
        run_cases(list_dense_methods(a.rows()), |method| {
            let eigen = build_dense_options(method)
                .tridiagonal(&cast_slice(diagonal), &cast_slice(off_diagonal))
                .unwrap();
            assert_decomposition(&a, &eigen);
            assert_published_eigenvalues(&a, eigen.values(), expected);
        });
    });
}

fn solves_stcollection_after_orthogonal_similarity<T: Real>() {
    run_on_stcollection(|diagonal, off_diagonal, expected| {
        let a: Mat<T> = cast_matrix(&apply_random_similarity(&build_tridiagonal(diagonal, off_diagonal), 1));
        run_cases(list_dense_methods(a.rows()), |method| {
            assert_decomposition(&a, &build_dense_options(method).decompose(a.view()).unwrap())
        });
        assert_published_eigenvalues(&a, &eigen::values(a.view()).unwrap(), expected);
        if (30..500).contains(&a.rows()) {
            assert_largest_eigenpairs(
                &a,
                &Options::new().method(Method::Lanczos).top(a.view(), 7).unwrap(),
                &expected[..7],
            );
        }
    });
}

fn selects_eigenpairs_of_stcollection<T: Real>() {
    run_on_stcollection(|diagonal, off_diagonal, _| {
        let tridiagonal = build_tridiagonal(diagonal, off_diagonal);
        assert_selections::<T>(&cast_matrix(&apply_random_similarity(&tridiagonal, 1)), Options::new());
        assert_selections::<T>(&cast_matrix(&tridiagonal), Options::new());
    });
}

fn solves_matrix_market_matrices<T: Real>() {
    assert_dense_methods::<T>(&cast_matrix(&load_matrix_market("can___24")));
    run_cases(["nos4", "494_bus", "1138_bus"], |matrix_name| {
        let (a, expected) = (
            cast_matrix::<T>(&load_matrix_market(matrix_name)),
            load_published_eigenvalues(&format!("T_{matrix_name}")),
        );
        assert_published_eigenvalues(&a, &assert_dense_methods(&a), &expected);
        assert_selections(&a, Options::new());
        assert_largest_eigenpairs(&a, &eigen::top(a.view(), 10).unwrap(), &expected[..10]);
    });
}

test_both_types!(
    #[ignore = "needs HOTELLING_DATA"]
    solves_stcollection_tridiagonals,
    #[ignore = "needs HOTELLING_DATA"]
    solves_stcollection_after_orthogonal_similarity,
    #[ignore = "needs HOTELLING_DATA"]
    selects_eigenpairs_of_stcollection,
    #[ignore = "needs HOTELLING_DATA"]
    solves_matrix_market_matrices,
);
