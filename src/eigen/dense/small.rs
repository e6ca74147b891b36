//! The dense solver for the smallest orders, where allocation and dispatch would dominate.
//!
//! The algorithms are those of [`householder`](super::householder) and [`ql`]. The matrix is stored
//! on the stack in `f64`, and each transformation is applied immediately, which overlaps with the
//! latency of the next square root.

use std::ops::Range;

use super::householder::{Reflector, generate_reflector};
use super::ql::{self, RotationSink};
use crate::eigen::Eigenpairs;
use crate::eigen::selection::{ComputeEigenvectors, cast_eigenvalues, compute_sign};
use crate::error::Result;
use crate::matrix::{Mat, MatRef};
use crate::real::{Real, compute_power_of_two_scale};
use crate::simd::dispatch_simd;

/// The largest order at which a pair of rows fits in the AVX2 registers.
pub const MAX_SMALL_ORDER: usize = 16;

/// A square matrix whose rows start on cache lines.
#[repr(align(64))]
struct StackMatrix<const N: usize>([[f64; N]; N]);

/// [`DenseSolver::solve_matrix`](super::DenseSolver::solve_matrix) for orders up to [`MAX_SMALL_ORDER`].
pub fn solve_small_matrix<T: Real>(
    a: MatRef<T>,
    max_abs: f64,
    vector_selection: ComputeEigenvectors,
) -> Result<Eigenpairs<T>> {
    match a.rows() {
        0..=8 => solve_padded_matrix::<T, 8>(a, max_abs, vector_selection),
        _ => solve_padded_matrix::<T, MAX_SMALL_ORDER>(a, max_abs, vector_selection),
    }
}

/// Solves with rows padded to `N` elements, so that every row operation has a fixed length.
fn solve_padded_matrix<T: Real, const N: usize>(
    a: MatRef<T>,
    max_abs: f64,
    vector_selection: ComputeEigenvectors,
) -> Result<Eigenpairs<T>> {
    let (order, scale) = (a.rows(), compute_power_of_two_scale::<f64>(max_abs));
    let (mut scaled_matrix, mut basis) = (StackMatrix([[0.0; N]; N]), StackMatrix([[0.0; N]; N]));
    for i in 0..order {
        basis.0[i][i] = 1.0;
        for j in i..order {
            let entry = a[(i, j)].to_f64() * scale;
            (scaled_matrix.0[i][j], scaled_matrix.0[j][i]) = (entry, entry);
        }
    }
    let mut diagonal = [0.0; N];
    let (rows, q, d) = (&mut scaled_matrix.0[..order], &mut basis, &mut diagonal[..order]);
    dispatch_simd!(|_s| diagonalize_matrix::<T, N>(rows, q, d))?;

    let mut permutation: [usize; N] = std::array::from_fn(|i| i);
    permutation[..order].sort_unstable_by(|&i, &j| diagonal[j].total_cmp(&diagonal[i]));
    let sorted_values = &permutation.map(|i| diagonal[i] / scale)[..order];
    let selected_indices = vector_selection.select_eigenvectors(sorted_values);
    let mut vectors = Vec::with_capacity(selected_indices.len() * order);
    for row in permutation[selected_indices.clone()].iter().map(|&i| &basis.0[i][..order]) {
        let max_abs = row.iter().fold(0.0, |max_abs, x| if x.abs() > max_abs { x.abs() } else { max_abs });
        let sign = compute_sign(row, max_abs, T::PRECISION);
        vectors.extend(row.iter().map(|x| T::from_f64(sign * x)));
    }
    let vectors = Mat::from_vec(vectors, selected_indices.len(), order)?;
    let returned_indices = if vector_selection.has_eigenvectors() { selected_indices } else { 0..order };
    Ok(Eigenpairs { values: cast_eigenvalues(sorted_values[returned_indices].iter().copied())?, vectors })
}

/// Writes the eigenvalues of `a` to `d`, and overwrites the identity `basis` by its eigenvectors, one per
/// row.
#[inline(always)]
fn diagonalize_matrix<T: Real, const N: usize>(
    a: &mut [[f64; N]],
    basis: &mut StackMatrix<N>,
    d: &mut [f64],
) -> Result<()> {
    let (order, mut e) = (a.len(), [0.0; N]);
    for i in 0..order {
        d[i] = a[i][i];
        if i + 2 >= order {
            e[i] = a[i][(i + 1).min(order - 1)];
            continue;
        }
        let tail_norm_square = a[i][i + 2..order].iter().map(|x| x * x).sum();
        let Reflector { beta, tau, tail_scale } = generate_reflector(a[i][i + 1], tail_norm_square);
        e[i] = beta;
        let mut v = [0.0; N];
        for j in 0..N {
            v[j] = if j > i + 1 { a[i][j] * tail_scale } else { f64::from(j == i + 1) };
        }
        let (mut w, mut basis_product) = ([0.0; N], [0.0; N]);
        for row in i + 1..order {
            axpy(tau * v[row], &a[row], &mut w);
            axpy(tau * v[row], &basis.0[row], &mut basis_product);
        }
        let correction = -0.5 * tau * (i + 1..order).map(|row| w[row] * v[row]).sum::<f64>();
        axpy(correction, &v, &mut w);
        for row in i + 1..order {
            axpy(-v[row], &w, &mut a[row]);
            axpy(-w[row], &v, &mut a[row]);
            axpy(-v[row], &basis_product, &mut basis.0[row]);
        }
    }
    ql::diagonalize_tridiagonal::<T>(d, &mut e[..order.saturating_sub(1)], basis)
}

/// y += α x, for a length known at compile time.
#[inline(always)]
fn axpy<const N: usize>(alpha: f64, x: &[f64; N], y: &mut [f64; N]) {
    for j in 0..N {
        y[j] += alpha * x[j];
    }
}

/// Accumulates the transpose of the product of all transformations.
impl<const N: usize> RotationSink for StackMatrix<N> {
    fn reverse_block(&mut self, block: Range<usize>) {
        self.0[block].reverse();
    }

    #[inline(always)]
    fn push_rotation(&mut self, row_index: usize, cos: f64, sin: f64) {
        let (x, y) = (self.0[row_index], self.0[row_index + 1]);
        for j in 0..N {
            (self.0[row_index][j], self.0[row_index + 1][j]) =
                (cos * x[j] - sin * y[j], sin * x[j] + cos * y[j]);
        }
    }
}
