//! Products with a symmetric matrix. They are bound by memory bandwidth, so they read only the upper
//! triangle, and use each entry twice: in an inner product along its row and in an `axpy` along its column.
//!
//! The SIMD-vector-sized blocks on the diagonal are read in full, so that no load needs a mask. They
//! contribute to the inner products only.

use std::ops::Range;

use super::dot_axpy::{FUSED_VECTOR_COUNT, FusedDotAxpy};
use super::gemm_skinny::get_row_slices;
use super::{add_matrices, copy_matrix};
use crate::error::Result;
use crate::matrix::{AlignedMatrix, MatMut, MatRef};
use crate::parallel::{self, chunk_range};
use crate::real::Real;
use crate::simd::{Simd, dispatch_simd, get_lane_count};

/// The number of rows processed together. They share each load and store of the result, and fit in 16
/// registers.
pub const SYMV_ROW_COUNT: usize = 4;

/// The cost of one pass per matrix element, in multiply-adds at the processor's peak. It is several
/// times the actual cost, since an iteration keeps the threads active and a fork is then cheap.
const PARTITIONING_COST_PER_ELEMENT: f64 = 16.0;

/// The partition count is at most order / `MIN_PARTITION_ORDER`, since each partition adds a partial result
/// of n elements.
const MIN_PARTITION_ORDER: usize = 320;

/// The first row of partition `partition_index`, when the upper triangle over `rows` is split into
/// `partition_count` partitions of equal area. Inner boundaries are multiples of [`SYMV_ROW_COUNT`].
pub fn partition_triangle(rows: &Range<usize>, partition_index: usize, partition_count: usize) -> usize {
    if partition_index == 0 {
        return rows.start;
    }
    let trailing_order = rows.len() as f64 * (1.0 - partition_index as f64 / partition_count as f64).sqrt();
    (rows.end - trailing_order as usize).next_multiple_of(SYMV_ROW_COUNT).min(rows.end)
}

/// Y = X A, for up to [`FUSED_VECTOR_COUNT`] rows of X. The rows of A must be contiguous.
#[inline(never)]
pub fn symm<T: Real>(a: MatRef<T>, x: MatRef<f64>, y: MatMut<f64>) -> Result<()> {
    let (order, is_single_vector) = (a.rows(), x.rows() == 1);
    let mut vectors =
        AlignedMatrix::<T>::create_zeros(if is_single_vector { 1 } else { FUSED_VECTOR_COUNT }, order)?;
    copy_matrix(x, vectors.view_mut().row_range(0..x.rows()));
    let cost = (order * order) as f64 * PARTITIONING_COST_PER_ELEMENT;
    let partition_count = parallel::choose_partition_count(cost, order / MIN_PARTITION_ORDER);
    let multiply_partitions = |partitions: Range<usize>| {
        let [start_row, end_row] =
            [partitions.start, partitions.end].map(|i| partition_triangle(&(0..order), i, partition_count));
        if is_single_vector {
            symv_rows(a, start_row..end_row, &vectors)
        } else {
            symm_rows(a, start_row..end_row, &vectors)
        }
    };
    let products =
        parallel::map_reduce(0..partition_count, partition_count, &multiply_partitions, &add_matrices)?;
    copy_matrix(products.view().row_range(0..x.rows()), y);
    Ok(())
}

/// The contribution of `rows` of the triangle to X A.
fn symm_rows<T: Real>(a: MatRef<T>, rows: Range<usize>, x: &AlignedMatrix<T>) -> Result<AlignedMatrix<f64>> {
    let mut kernel = FusedDotAxpy::new(x)?;
    let mut inner_products = Vec::with_capacity(rows.len().div_ceil(SYMV_ROW_COUNT));
    for block_rows in chunk_range(rows.clone(), SYMV_ROW_COUNT) {
        let coefficients = std::array::from_fn(|r| {
            std::array::from_fn(|vector_index| x.as_padded_view().row(vector_index)[block_rows.start + r])
        });
        let first_col_index = block_rows.start - block_rows.start % get_lane_count::<T>();
        inner_products.push(kernel.run_symmetric_sweep(
            a.row_range(block_rows),
            &coefficients,
            first_col_index,
        )?);
    }
    let mut y = kernel.take_total_sum()?;
    for vector_index in 0..FUSED_VECTOR_COUNT {
        let entries = y.row_mut(vector_index)[rows.clone()].iter_mut();
        entries
            .zip(inner_products.as_flattened())
            .for_each(|(y, inner_product)| *y += inner_product[vector_index]);
    }
    Ok(y)
}

/// The contribution of `rows` of the triangle to A x.
fn symv_rows<T: Real>(a: MatRef<T>, rows: Range<usize>, x: &AlignedMatrix<T>) -> Result<AlignedMatrix<f64>> {
    let mut sums = AlignedMatrix::<T>::create_zeros(1, a.rows())?;
    let (x, y) = (x.as_padded_view().row(0), sums.as_padded_view_mut().into_row(0));
    dispatch_simd!(|s| for block_rows in chunk_range(rows, SYMV_ROW_COUNT) {
        symv_block(s, a.row_range(block_rows.clone()), block_rows.start, x, y);
    });
    let mut y = AlignedMatrix::create_zeros(1, a.rows())?;
    copy_matrix(sums.view(), y.view_mut());
    Ok(y)
}

/// Adds the contribution of `rows`, which start at row `first_row_index` of A. `x` and `y` are zero-padded.
#[inline(always)]
fn symv_block<S: Simd, T: Real>(s: S, rows: MatRef<T>, first_row_index: usize, x: &[T], y: &mut [T]) {
    let (lane_count, order, zero) = (s.get_lane_count::<T>(), rows.cols(), s.splat(T::ZERO));
    // At the bottom edge the last row is repeated, with the coefficient zero from the padding of x.
    let a: [_; SYMV_ROW_COUNT] = get_row_slices(rows, order);
    let diagonal_col_index = first_row_index - first_row_index % lane_count;
    let (mut coefficients, mut inner_products) = ([zero; SYMV_ROW_COUNT], [zero; SYMV_ROW_COUNT]);
    for r in 0..SYMV_ROW_COUNT {
        coefficients[r] = s.splat(x[first_row_index + r]);
        inner_products[r] = s.load(&a[r][diagonal_col_index..]) * s.load(&x[diagonal_col_index..]);
    }
    macro_rules! process_columns {
        ($cols:expr, $x:expr, $y:expr) => {{
            let (x_entries, mut y_entries) = (s.load($x), s.load($y));
            for r in 0..SYMV_ROW_COUNT {
                let entries = s.load($cols[r]);
                inner_products[r] = entries.mul_add(x_entries, inner_products[r]);
                y_entries = entries.mul_add(coefficients[r], y_entries);
            }
            y_entries.store($y);
        }};
    }
    let start_col = (diagonal_col_index + lane_count).min(order);
    let end_col = order - (order - start_col) % lane_count;
    let get_chunks = |r: usize| a[r][start_col..end_col].chunks_exact(lane_count);
    let row_chunks = get_chunks(0).zip(get_chunks(1)).zip(get_chunks(2)).zip(get_chunks(3));
    let vector_chunks = x[start_col..end_col]
        .chunks_exact(lane_count)
        .zip(y[start_col..end_col].chunks_exact_mut(lane_count));
    for ((((a0, a1), a2), a3), (x, y)) in row_chunks.zip(vector_chunks) {
        process_columns!([a0, a1, a2, a3], x, y);
    }
    if end_col < order {
        process_columns!(
            [&a[0][end_col..], &a[1][end_col..], &a[2][end_col..], &a[3][end_col..]],
            &x[end_col..],
            &mut y[end_col..]
        );
    }
    for r in 0..rows.rows() {
        y[first_row_index + r] += inner_products[r].sum_lanes();
    }
}

/// Adds to `y` the contribution to A u of `rows`, which start at row `first_row_index` of A. Given
/// `update_vectors = [v, w]`, it first subtracts v wᵀ + w vᵀ from them, in the same pass.
///
/// The row count must be a multiple of [`SYMV_ROW_COUNT`], and the row length of the SIMD width.
#[inline]
pub fn syr2_symv<T: Real>(
    rows: MatMut<T>,
    first_row_index: usize,
    update_vectors: Option<[&[T]; 2]>,
    u: &[T],
    y: &mut [T],
) {
    match update_vectors {
        Some(vectors) => {
            dispatch_simd!(|s| run_syr2_symv::<_, T, true>(s, rows, first_row_index, vectors, u, y))
        }
        None => dispatch_simd!(|s| run_syr2_symv::<_, T, false>(s, rows, first_row_index, [u, u], u, y)),
    }
}

#[inline(always)]
fn run_syr2_symv<S: Simd, T: Real, const HAS_UPDATE: bool>(
    s: S,
    mut rows: MatMut<T>,
    first_row_index: usize,
    [v, w]: [&[T]; 2],
    u: &[T],
    y: &mut [T],
) {
    let (lane_count, n, zero) = (s.get_lane_count::<T>(), rows.cols(), s.splat(T::ZERO));
    let (v, w, u, y) = (&v[..n], &w[..n], &u[..n], &mut y[..n]);
    for local_row_index in (0..rows.rows()).step_by(SYMV_ROW_COUNT) {
        let a = rows.get_block(local_row_index..local_row_index + SYMV_ROW_COUNT, 0..n).into_four_rows();
        let i = first_row_index + local_row_index;
        let [mut v_i, mut w_i, mut u_i, mut inner_products] = [[zero; SYMV_ROW_COUNT]; 4];
        for r in 0..SYMV_ROW_COUNT {
            (v_i[r], w_i[r], u_i[r]) = (s.splat(-v[i + r]), s.splat(-w[i + r]), s.splat(u[i + r]));
        }
        // Processes one SIMD vector of columns from `j`, and returns its new entries of y.
        macro_rules! process_columns {
            ($j:expr) => {{
                let cols = $j..$j + lane_count;
                let (v_j, w_j, u_j) =
                    (s.load(&v[cols.clone()]), s.load(&w[cols.clone()]), s.load(&u[cols.clone()]));
                let mut y_j = s.load(&y[cols.clone()]);
                for r in 0..SYMV_ROW_COUNT {
                    let mut entries = s.load(&a[r][cols.clone()]);
                    if HAS_UPDATE {
                        entries = v_i[r].mul_add(w_j, w_i[r].mul_add(v_j, entries));
                        entries.store(&mut a[r][cols.clone()]);
                    }
                    inner_products[r] = entries.mul_add(u_j, inner_products[r]);
                    y_j = entries.mul_add(u_i[r], y_j);
                }
                y_j
            }};
        }
        let diagonal_col_index = i - i % lane_count;
        let _ = process_columns!(diagonal_col_index);
        for block_index in diagonal_col_index / lane_count + 1..n / lane_count {
            let j = block_index * lane_count;
            process_columns!(j).store(&mut y[j..j + lane_count]);
        }
        for r in 0..SYMV_ROW_COUNT {
            y[i + r] += inner_products[r].sum_lanes();
        }
    }
}
