//! Graph Laplacians, whose eigenvalues have closed forms, are repeated, and converge slowly.

use crate::support::*;
use hotelling::eigen::{self, Eigen, Method, Operator, Options, Selection};
use hotelling::{Error, Pca, Real, SparseRef};
use std::f64::consts::PI;

/// A matrix in CSR form.
struct CsrMatrix<T> {
    offsets: Vec<usize>,
    indices: Vec<usize>,
    values: Vec<T>,
}

impl<T: Real> CsrMatrix<T> {
    /// `shift` I + `sign` L, where L is the Laplacian of `copy_count` disjoint grids of shape
    /// `row_count` × `column_count`.
    fn from_grids(
        (copy_count, row_count, column_count): (usize, usize, usize),
        shift: f64,
        sign: f64,
    ) -> Self {
        let mut matrix = Self { offsets: vec![0], indices: Vec::new(), values: Vec::new() };
        for node in 0..copy_count * row_count * column_count {
            let (row, col) = (node / column_count % row_count, node % column_count);
            let stencil = [
                (row > 0, node.wrapping_sub(column_count)),
                (col > 0, node.wrapping_sub(1)),
                (true, node),
                (col + 1 < column_count, node + 1),
                (row + 1 < row_count, node + column_count),
            ];
            let indices: Vec<usize> =
                stencil.into_iter().filter_map(|(exists, index)| exists.then_some(index)).collect();
            let diagonal = shift + sign * (indices.len() - 1) as f64;
            matrix.values.extend(
                indices.iter().map(|&index| T::from_f64(if index == node { diagonal } else { -sign })),
            );
            matrix.indices.extend(indices);
            matrix.offsets.push(matrix.indices.len());
        }
        matrix
    }

    fn as_sparse(&self) -> SparseRef<'_, T> {
        let order = self.offsets.len() - 1;
        SparseRef::from_csr(order, order, &self.offsets, &self.indices, &self.values).unwrap()
    }

    fn multiply_row(&self, row: usize, x: &[T]) -> f64 {
        let entry_indices = self.offsets[row]..self.offsets[row + 1];
        entry_indices
            .map(|entry_index| self.values[entry_index].to_f64() * x[self.indices[entry_index]].to_f64())
            .sum()
    }

    /// Asserts the eigenvalues, orthonormality, and residuals within the tolerance or 50 ε‖A‖, with ‖A‖ ≤ 8.
    fn assert_eigenpairs(&self, eigen: Eigen<T>, expected: &[f64]) {
        let reported_norms = eigen.get_statistics().residual_norms.clone();
        let (values, vectors) = eigen.into_parts();
        assert_eq!(values.len(), expected.len());
        let orthogonality_error = compute_orthonormality_error(&widen_matrix(vectors.view()));
        assert_within(
            "orthogonality",
            compute_max_abs(orthogonality_error.as_slice()),
            0.0,
            100.0 * get_epsilon::<T>(),
        );
        let rounding_error = 50.0 * get_epsilon::<T>() * 8.0;
        for (j, value) in values.iter().map(|value| value.to_f64()).enumerate() {
            let bound = select_by_type::<T, _>(1e-10, 1e-4) * value.abs() + rounding_error;
            assert_within(("value", j), value, expected[j], bound);
            let x = vectors.row(j);
            let square_sum: f64 =
                (0..x.len()).map(|i| (self.multiply_row(i, x) - value * x[i].to_f64()).powi(2)).sum();
            assert_within(("residual", j), square_sum.sqrt(), 0.0, bound);
            if let Some(&reported_norm) = reported_norms.get(j) {
                assert_within(
                    ("reported residual", j),
                    reported_norm,
                    square_sum.sqrt(),
                    0.1 * bound + rounding_error,
                );
            }
        }
    }
}

/// A user-defined operator, which bypasses the library's sparse kernels.
impl<T: Real> Operator<T> for CsrMatrix<T> {
    fn order(&self) -> usize {
        self.offsets.len() - 1
    }

    fn apply(&self, x: &[T], y: &mut [T]) {
        for (x, y) in x.chunks(self.order()).zip(y.chunks_mut(self.order())) {
            y.iter_mut().enumerate().for_each(|(row, y)| *y = T::from_f64(self.multiply_row(row, x)));
        }
    }
}

/// The descending eigenvalues of [`CsrMatrix::from_grids`].
fn compute_grid_spectrum(
    (copy_count, row_count, column_count): (usize, usize, usize),
    shift: f64,
    sign: f64,
) -> Vec<f64> {
    let compute_path_eigenvalue = |i: usize, n: usize| 4.0 * (PI * i as f64 / (2 * n) as f64).sin().powi(2);
    let compute_grid_eigenvalue = |i: usize| {
        compute_path_eigenvalue(i / column_count % row_count, row_count)
            + compute_path_eigenvalue(i % column_count, column_count)
    };
    let mut values: Vec<f64> = (0..copy_count * row_count * column_count)
        .map(|i| shift + sign * compute_grid_eigenvalue(i))
        .collect();
    values.sort_by(|a, b| b.total_cmp(a));
    values
}

fn computes_extreme_eigenpairs_of_grid_laplacians<T: Real>() {
    run_cases([(1, 3, 3), (1, 45, 45), (1, 1, 400), (13, 1, 90), (6, 12, 12)], |shape| {
        let (matrix, values) =
            (CsrMatrix::<T>::from_grids(shape, 0.0, 1.0), compute_grid_spectrum(shape, 0.0, 1.0));
        let cases =
            [(Selection::Largest(5), &values[..5]), (Selection::Smallest(9), &values[values.len() - 9..])];
        run_cases(cases, |(selection, expected)| {
            let lanczos_options = Options::new().method(Method::Lanczos);
            matrix.assert_eigenpairs(
                eigen::compute_selected_of(&matrix.as_sparse(), selection.clone()).unwrap(),
                expected,
            );
            matrix.assert_eigenpairs(
                lanczos_options.compute_selected_of(&matrix.as_sparse(), selection.clone()).unwrap(),
                expected,
            );
            matrix.assert_eigenpairs(eigen::compute_selected_of(&matrix, selection).unwrap(), expected);
        });
    });
}

#[test]
#[ignore = "slow"]
fn converges_on_large_grid_and_path() {
    run_cases([((1, 300, 300), 8.0, -1.0, 10), ((1, 1, 10_000), 0.0, 1.0, 4)], |(shape, shift, sign, k)| {
        let matrix = CsrMatrix::<f64>::from_grids(shape, shift, sign);
        matrix.assert_eigenpairs(
            eigen::top_of(&matrix.as_sparse(), k).unwrap(),
            &compute_grid_spectrum(shape, shift, sign)[..k],
        );
    });
}

/// The covariance of a Laplacian, whose columns have mean zero, is L² / (n − 1).
fn assert_pca_of_path_laplacian(order: usize) {
    let matrix = CsrMatrix::<f64>::from_grids((1, 1, order), 0.0, 1.0);
    let model =
        Pca::new().components(2).solver(hotelling::Solver::MatrixFree).fit(matrix.as_sparse()).unwrap();
    let values = compute_grid_spectrum((1, 1, order), 0.0, 1.0);
    let expected = [0, 1].map(|i| values[i].powi(2) / (order - 1) as f64);
    assert_close_relative(model.explained_variance(), &expected, 1e-10);
}

#[test]
fn pca_converges_on_tridiagonal_matrix() {
    assert_pca_of_path_laplacian(2_000);
}

#[test]
#[ignore = "slow"]
fn pca_converges_on_large_tridiagonal_matrix() {
    assert_pca_of_path_laplacian(21_000);
}

#[test]
fn sparse_results_are_independent_of_thread_count_and_format() {
    let matrix = CsrMatrix::<f64>::from_grids((1, 100, 100), 0.0, 1.0);
    let compute_eigenpairs = |thread_count, matrix: SparseRef<f64>| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
        pool.install(|| eigen::compute_selected_of(&matrix, Selection::Smallest(3)).unwrap())
    };
    let csc = SparseRef::from_csc(10_000, 10_000, &matrix.offsets, &matrix.indices, &matrix.values).unwrap();
    assert!(compute_eigenpairs(1, matrix.as_sparse()) == compute_eigenpairs(3, csc));
}

#[test]
fn sparse_kernel_runs_on_each_backend() {
    let shape = (1, 30, 31);
    let (matrix, values) =
        (CsrMatrix::<f64>::from_grids(shape, 0.0, 1.0), compute_grid_spectrum(shape, 0.0, 1.0));
    let options = Options::new().method(Method::Lanczos);
    run_on_each_backend(|| {
        matrix.assert_eigenpairs(options.top_of(&matrix.as_sparse(), 6).unwrap(), &values[..6])
    });
}

#[test]
fn sparse_matrix_multiplies_vectors() {
    let mut products = [0.0; 6];
    CsrMatrix::from_grids((1, 1, 3), 0.0, 1.0)
        .as_sparse()
        .apply(&[1.0, 2.0, 4.0, 0.0, 1.0, 0.0], &mut products);
    assert_eq!(products, [-1.0, -1.0, 2.0, -1.0, 2.0, -1.0]);
}

#[test]
fn rejects_invalid_sparse_operators() {
    let compute_eigenpairs = |column_count, values: &[f64], selection| {
        let matrix = SparseRef::from_csr(3, column_count, &[0_u32, 1, 2, 3], &[1, 0, 0], values).unwrap();
        eigen::compute_selected_of(&matrix, selection)
    };
    assert_error!(
        compute_eigenpairs(4, &[1.0, 1.0, 0.0], Selection::Largest(1)),
        Error::NotSquare { rows: 3, cols: 4 }
    );
    assert_error!(
        compute_eigenpairs(3, &[1.0, 2.0, 0.0], Selection::Largest(1)),
        Error::NotSymmetric { row: 0, col: 1 }
    );
    assert_error!(
        compute_eigenpairs(3, &[1.0, 1.0, 1.0], Selection::Largest(1)),
        Error::NotSymmetric { row: 0, col: 2 }
    );
    assert_error!(
        compute_eigenpairs(3, &[1.0, f64::NAN, 0.0], Selection::Largest(1)),
        Error::NotFinite { row: 1, col: 0 }
    );
    assert_error!(
        compute_eigenpairs(3, &[1.0, 1.0, 0.0], Selection::Values(0.0..1.0)),
        Error::Unsupported { .. }
    );
    assert_close_absolute(
        compute_eigenpairs(3, &[1.0, 1.0, 0.0], Selection::Smallest(2)).unwrap().values(),
        &[0.0, -1.0],
        1e-15,
    );
}

test_both_types!(computes_extreme_eigenpairs_of_grid_laplacians);
