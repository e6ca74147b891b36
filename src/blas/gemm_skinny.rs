//! Inner products of a few vectors with many, where each vector is a matrix row.
//!
//! The microkernel would need one operand transposed first, which for so few vectors costs more
//! than the product.

use super::{BlockSizes, PrefetchCursor};
use crate::matrix::{MatMut, MatRef};
use crate::parallel::chunk_range;
use crate::real::Real;
use crate::simd::{Simd, dispatch_simd, unroll_loop};

/// The number of SIMD vectors of a row summed at once: few enough to keep X in cache and the rounding
/// error small.
const MAX_SPAN_VECTOR_COUNT: usize = 256;

/// C += X Aᵀ, that is cᵢⱼ += xᵢ · aⱼ.
#[inline]
pub fn gemm_nt_skinny<T: Real>(c: MatMut<T>, x: MatRef<T>, a: MatRef<T>) {
    gemm_nt_skinny_with_prefetch(c, x, a, &mut PrefetchCursor::default());
}

/// C += X Aᵀ, while advancing `cursor`.
#[inline(never)]
pub fn gemm_nt_skinny_with_prefetch<T: Real>(
    c: MatMut<T>,
    x: MatRef<T>,
    a: MatRef<T>,
    cursor: &mut PrefetchCursor,
) {
    assert!(c.rows() == x.rows() && c.cols() == a.rows() && x.cols() == a.cols());
    dispatch_simd!(|s| select_register_block(s, c, [x, a], cursor));
}

#[inline(always)]
fn select_register_block<S: Simd, T: Real>(
    s: S,
    c: MatMut<T>,
    operands: [MatRef<T>; 2],
    cursor: &mut PrefetchCursor,
) {
    match operands[0].rows() {
        1 => multiply_blocks::<S, T, 1, 4>(s, c, operands, cursor),
        2 => multiply_blocks::<S, T, 2, 4>(s, c, operands, cursor),
        _ if const { BlockSizes::from_simd::<S>().register_count >= 32 } => {
            multiply_blocks::<S, T, 4, 4>(s, c, operands, cursor)
        }
        _ => multiply_blocks::<S, T, 4, 2>(s, c, operands, cursor),
    }
}

/// Iterates over register blocks of `NX` vectors by `NA` rows. At an edge, the last row is repeated.
#[inline(always)]
fn multiply_blocks<S: Simd, T: Real, const NX: usize, const NA: usize>(
    s: S,
    mut c: MatMut<T>,
    [x, a]: [MatRef<T>; 2],
    cursor: &mut PrefetchCursor,
) {
    let lane_count = s.get_lane_count::<T>();
    for cols in chunk_range(0..x.cols(), MAX_SPAN_VECTOR_COUNT * lane_count) {
        let cache_line_count = cursor.count_cache_lines(x.rows() * NA * cols.len());
        for rows in chunk_range(0..a.rows(), NA) {
            cursor.prefetch_cache_lines(cache_line_count);
            for vector_indices in chunk_range(0..x.rows(), NX) {
                let (x, a) = (
                    x.get_block(vector_indices.clone(), cols.clone()),
                    a.get_block(rows.clone(), cols.clone()),
                );
                let (x_rows, a_rows): ([_; NX], [_; NA]) =
                    (get_row_slices(x, cols.len()), get_row_slices(a, cols.len()));
                let mut sums = [[s.splat(T::ZERO); NA]; NX];
                let mut col_offset = 0;
                macro_rules! accumulate_step {
                    ($range:expr) => {{
                        let mut a_vectors = [s.splat(T::ZERO); NA];
                        for j in 0..NA {
                            a_vectors[j] = s.load(&a_rows[j][$range]);
                        }
                        for i in 0..NX {
                            let x = s.load(&x_rows[i][$range]);
                            for j in 0..NA {
                                sums[i][j] = x.mul_add(a_vectors[j], sums[i][j]);
                            }
                        }
                    }};
                }
                while col_offset + lane_count <= cols.len() {
                    accumulate_step!(col_offset..col_offset + lane_count);
                    col_offset += lane_count;
                }
                if col_offset < cols.len() {
                    accumulate_step!(col_offset..);
                }
                unroll_loop!(|index| NX * NA, {
                    let (i, j) = (index / NA, index % NA);
                    if i < vector_indices.len() && j < rows.len() {
                        c[(vector_indices.start + i, rows.start + j)] += sums[i][j].sum_lanes();
                    }
                });
            }
        }
    }
}

/// The first `column_count` entries of the first `N` rows. The last row is repeated if there are fewer.
#[inline(always)]
pub fn get_row_slices<'a, T: Real, const N: usize>(x: MatRef<'a, T>, column_count: usize) -> [&'a [T]; N] {
    let mut row_slices = [&[][..]; N];
    for (i, row) in row_slices.iter_mut().enumerate() {
        *row = &x.row(i.min(x.rows() - 1))[..column_count];
    }
    row_slices
}
