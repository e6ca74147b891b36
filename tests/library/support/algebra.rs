//! Reference f64 linear algebra, independent of the library's kernels.

use hotelling::{Mat, MatRef, Real};
use rayon::prelude::*;
use std::ops::{Add, Mul};

/// Builds the matrix with entries `compute_entry(i, j)`, rounded to `T`.
pub fn build_matrix<T: Real>(
    row_count: usize,
    column_count: usize,
    mut compute_entry: impl FnMut(usize, usize) -> f64,
) -> Mat<T> {
    let entries = (0..row_count * column_count)
        .map(|index| T::from_f64(compute_entry(index / column_count, index % column_count)));
    Mat::from_vec(entries.collect(), row_count, column_count).unwrap()
}

/// Maps a row index, a column index and an entry to a new entry.
pub type EntryMap = fn(usize, usize, f64) -> f64;

/// Builds the matrix with entries `map_entry(i, j, x[(i, j)])`, rounded to `T`.
pub fn map_entries<T: Real>(x: &Mat<f64>, mut map_entry: impl FnMut(usize, usize, f64) -> f64) -> Mat<T> {
    build_matrix(x.rows(), x.cols(), |i, j| map_entry(i, j, x[(i, j)]))
}

/// A copy of `x` rounded to `T`.
pub fn cast_matrix<T: Real>(x: &Mat<f64>) -> Mat<T> {
    map_entries(x, |_, _, value| value)
}

/// A copy of `values` rounded to `T`.
pub fn cast_slice<T: Real>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::from_f64(value)).collect()
}

/// An exact copy of `x` in f64.
pub fn widen_matrix<T: Real>(x: MatRef<T>) -> Mat<f64> {
    build_matrix(x.rows(), x.cols(), |i, j| x[(i, j)].to_f64())
}

/// Xᵀ.
pub fn transpose_matrix(x: &Mat<f64>) -> Mat<f64> {
    widen_matrix(x.view().transpose())
}

/// xᵀy.
pub fn compute_dot_product(x: &[f64], y: &[f64]) -> f64 {
    sum_products(x, y, 0.0)
}

/// xᵀy, in four independent sums, which hide the latency of an addition.
pub fn sum_products<T: Copy + Add<Output = T> + Mul<Output = T>>(x: &[T], y: &[T], zero: T) -> T {
    let mut sums = [zero; 4];
    let ((x_groups, x_remainder), (y_groups, y_remainder)) =
        (x.as_chunks::<4>(), y[..x.len()].as_chunks::<4>());
    for (x, y) in x_groups.iter().zip(y_groups) {
        sums = [sums[0] + x[0] * y[0], sums[1] + x[1] * y[1], sums[2] + x[2] * y[2], sums[3] + x[3] * y[3]];
    }
    x_remainder
        .iter()
        .zip(y_remainder)
        .fold((sums[0] + sums[1]) + (sums[2] + sums[3]), |sum, (&x, &y)| sum + x * y)
}

/// The maximum absolute value in `values`.
pub fn compute_max_abs(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |max, value| value.abs().max(max))
}

/// The 2-norm of the component of `x` orthogonal to the orthonormal `basis`.
pub fn compute_distance_from_span<'a>(x: &[f64], basis: impl Iterator<Item = &'a [f64]>) -> f64 {
    let mut residual = x.to_vec();
    for vector in basis {
        let projection = compute_dot_product(&residual, vector);
        residual.iter_mut().zip(vector).for_each(|(r, v)| *r -= projection * v);
    }
    compute_dot_product(&residual, &residual).sqrt()
}

/// AB, unrolled over four rows of B and skipping zeros of A. Suitable up to order 2000.
pub fn matmul(a: &Mat<f64>, b: &Mat<f64>) -> Mat<f64> {
    const BLOCK_ROWS: usize = 8;
    let (inner_dimension, column_count) = (b.rows(), b.cols());
    assert_eq!(a.cols(), inner_dimension);
    let mut product = vec![0.0; a.rows() * column_count];
    let product_blocks = product.par_chunks_mut(BLOCK_ROWS * column_count.max(1));
    product_blocks.enumerate().for_each(|(block_index, product_block)| {
        for k in (0..inner_dimension).step_by(4) {
            let [b0, b1, b2, b3] = [0, 1, 2, 3].map(|offset| b.row((k + offset).min(inner_dimension - 1)));
            for (i, row) in product_block.chunks_mut(column_count).enumerate() {
                let a_row = a.row(block_index * BLOCK_ROWS + i);
                let a_entries = [0, 1, 2, 3].map(|offset| a_row.get(k + offset).copied().unwrap_or(0.0));
                if a_entries != [0.0; 4] {
                    for ((((sum, w), x), y), z) in row.iter_mut().zip(b0).zip(b1).zip(b2).zip(b3) {
                        *sum += (a_entries[0] * w + a_entries[1] * x) + (a_entries[2] * y + a_entries[3] * z);
                    }
                }
            }
        }
    });
    Mat::from_vec(product, a.rows(), column_count).unwrap()
}

/// VVᵀ − I, which is zero for orthonormal rows.
pub fn compute_orthonormality_error(v: &Mat<f64>) -> Mat<f64> {
    map_entries(&matmul(v, &transpose_matrix(v)), |i, j, product| product - f64::from(i == j))
}

/// The mean and the covariance (divisor n − 1) by the two-pass algorithm.
pub fn compute_two_pass_moments(x: &Mat<f64>) -> (Vec<f64>, Mat<f64>) {
    let n = x.rows() as f64;
    let sum_column = |j| (0..x.rows()).map(|i| x[(i, j)]).sum::<f64>();
    let mean: Vec<f64> = (0..x.cols()).map(|j| sum_column(j) / n).collect();
    let centered = map_entries(x, |_, j, value| value - mean[j]);
    let scatter = matmul(&transpose_matrix(&centered), &centered);
    (mean, map_entries(&scatter, |_, _, sum| sum / (n - 1.0)))
}
