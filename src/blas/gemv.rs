//! A linear combination of the rows of a matrix. The microkernel would pad its one row of coefficients to
//! a whole tile.

use super::{PrefetchCursor, UpdateMode};
use crate::matrix::MatRef;
use crate::real::Real;
use crate::simd::{Simd, dispatch_simd, unroll_loop};

/// The number of SIMD vectors of y summed at once, which hides the FMA latency.
const STRIP_VECTOR_COUNT: usize = 4;

/// y = xᵀB, y += xᵀB or y −= xᵀB, while advancing `cursor`. B's rows must be contiguous.
#[inline(never)]
pub fn gemv<T: Real>(y: &mut [T], mode: UpdateMode, x: &[T], b: MatRef<T>, cursor: &mut PrefetchCursor) {
    assert!(b.rows() == x.len() && b.cols() == y.len() && b.has_contiguous_rows());
    dispatch_simd!(|s| {
        let (lane_count, mut first_col) = (s.get_lane_count::<T>(), 0);
        let cache_line_count = cursor.count_cache_lines(x.len() * STRIP_VECTOR_COUNT * lane_count);
        let mut strips = y.chunks_exact_mut(STRIP_VECTOR_COUNT * lane_count);
        for strip in &mut strips {
            cursor.prefetch_cache_lines(cache_line_count);
            let cols = first_col..first_col + strip.len();
            update_strip::<_, T, STRIP_VECTOR_COUNT>(s, strip, mode, x, b.col_range(cols));
            first_col += strip.len();
        }
        for strip in strips.into_remainder().chunks_mut(2 * lane_count) {
            let b = b.col_range(first_col..first_col + strip.len());
            match strip.len() > lane_count {
                true => update_strip::<_, T, 2>(s, strip, mode, x, b),
                false => update_strip::<_, T, 1>(s, strip, mode, x, b),
            }
            first_col += strip.len();
        }
    });
}

/// Updates `NV` SIMD vectors of y, the last of which may be partial.
#[inline(always)]
fn update_strip<S: Simd, T: Real, const NV: usize>(
    s: S,
    y: &mut [T],
    mode: UpdateMode,
    x: &[T],
    b: MatRef<T>,
) {
    let (lane_count, mut sums) = (s.get_lane_count::<T>(), [s.splat(T::ZERO); NV]);
    assert!(y.len() > (NV - 1) * lane_count);
    for (i, &coefficient) in x.iter().enumerate() {
        let row = &b.row(i)[..y.len()];
        unroll_loop!(|v| NV, {
            sums[v] = s.splat(coefficient).mul_add(s.load(&row[v * lane_count..]), sums[v])
        });
    }
    let alpha = if mode == UpdateMode::Subtract { -T::ONE } else { T::ONE };
    unroll_loop!(|v| NV, { sums[v].store_scaled(alpha, mode != UpdateMode::Set, &mut y[v * lane_count..]) });
}
