//! Givens rotations (`lasr`) and Householder reflections (`orm2r`) of the rows of a panel, whose width
//! must be a multiple of the SIMD width.
//!
//! Each transformation depends on the previous one, so up to four SIMD vectors of columns are
//! processed together to hide the latency.

use crate::matrix::{MatMut, MatRef};
use crate::real::Real;
use crate::simd::{Simd, dispatch_simd};

/// Calls `$kernel::<_, _, NV>` on strips of 4, 2 or 1 vectors until the panel is covered.
macro_rules! for_each_strip {
    ($panel:ident, $kernel:ident($($argument:expr),*)) => {
        dispatch_simd!(|s| {
            let (lane_count, mut remaining_panel) = (s.get_lane_count::<T>(), $panel);
            while remaining_panel.cols() > 0 {
                let vector_count = 1 << (remaining_panel.cols() / lane_count).min(4).ilog2();
                let strip;
                (strip, remaining_panel) = remaining_panel.split_cols(vector_count * lane_count);
                match vector_count {
                    4 => $kernel::<_, T, 4>(s, strip, $($argument),*),
                    2 => $kernel::<_, T, 2>(s, strip, $($argument),*),
                    _ => $kernel::<_, T, 1>(s, strip, $($argument),*),
                }
            }
        })
    };
}

/// For i = 0, 1, … replaces rows (x, y) = (i, i + 1) by (c x + s y, c y − s x). The pairs [c, s]
/// are read from the end of `rotations` backwards.
#[inline]
pub fn apply_givens_sequence<T: Real>(panel: MatMut<T>, rotations: &[[T; 2]]) {
    for_each_strip!(panel, rotate_strip(rotations));
}

#[inline(always)]
fn rotate_strip<S: Simd, T: Real, const NV: usize>(s: S, mut strip: MatMut<T>, rotations: &[[T; 2]]) {
    let lane_count = s.get_lane_count::<T>();
    assert!(strip.cols() == NV * lane_count && strip.rows() == rotations.len() + 1);
    // The lower row of one rotation is the upper row of the next, and stays in registers.
    let mut x = [s.splat(T::ZERO); NV];
    for (vector_index, x) in x.iter_mut().enumerate() {
        *x = s.load(&strip.row(0)[vector_index * lane_count..]);
    }
    for (i, &[cos, sin]) in rotations.iter().rev().enumerate() {
        let (cos, sin, minus_sin) = (s.splat(cos), s.splat(sin), s.splat(-sin));
        for (vector_index, x) in x.iter_mut().enumerate() {
            let y = s.load(&strip.row(i + 1)[vector_index * lane_count..]);
            cos.mul_add(*x, sin * y).store(&mut strip.row(i)[vector_index * lane_count..]);
            *x = minus_sin.mul_add(*x, cos * y);
        }
    }
    for (vector_index, x) in x.iter().enumerate() {
        x.store(&mut strip.row(rotations.len())[vector_index * lane_count..]);
    }
}

/// Applies I − τᵢ vᵢ vᵢᵀ for i from the last to the first. Row i of `reflectors` holds vᵢ, which is
/// zero up to entry i.
#[inline]
pub fn apply_householder_sequence<T: Real>(panel: MatMut<T>, reflectors: MatRef<T>, taus: &[T]) {
    for_each_strip!(panel, reflect_strip(reflectors, taus));
}

#[inline(always)]
fn reflect_strip<S: Simd, T: Real, const NV: usize>(
    s: S,
    mut strip: MatMut<T>,
    reflectors: MatRef<T>,
    taus: &[T],
) {
    let (lane_count, n) = (s.get_lane_count::<T>(), strip.rows());
    assert!(strip.cols() == NV * lane_count);
    for (i, &tau) in taus.iter().enumerate().rev() {
        let reflector = &reflectors.row(i)[..n];
        let mut sums = [s.splat(T::ZERO); NV];
        for (k, &entry) in reflector.iter().enumerate().skip(i + 1) {
            for (vector_index, sum) in sums.iter_mut().enumerate() {
                *sum = s.splat(entry).mul_add(s.load(&strip.row(k)[vector_index * lane_count..]), *sum);
            }
        }
        for sum in &mut sums {
            *sum = *sum * s.splat(-tau);
        }
        for (k, &entry) in reflector.iter().enumerate().skip(i + 1) {
            for (vector_index, sum) in sums.iter().enumerate() {
                let x = &mut strip.row(k)[vector_index * lane_count..];
                s.splat(entry).mul_add(*sum, s.load(x)).store(x);
            }
        }
    }
}
