//! Level-1 operations, on single vectors.

use crate::matrix::AlignedMatrix;
use crate::real::Real;
use crate::simd::{Simd, dispatch_simd};

/// Σ xᵢyᵢ.
#[inline]
pub fn dot<T: Real>(x: &[T], y: &[T]) -> T {
    dispatch_simd!(|s| {
        let (lane_count, y) = (s.get_lane_count::<T>(), &y[..x.len()]);
        let unrolled_length = x.len() - x.len() % (4 * lane_count);
        // Four independent sums hide the FMA latency.
        let mut sums = [s.splat(T::ZERO); 4];
        for (x, y) in x.chunks_exact(4 * lane_count).zip(y.chunks_exact(4 * lane_count)) {
            for (i, sum) in sums.iter_mut().enumerate() {
                *sum = s.load(&x[i * lane_count..]).mul_add(s.load(&y[i * lane_count..]), *sum);
            }
        }
        let mut sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        for (x, y) in x[unrolled_length..].chunks(lane_count).zip(y[unrolled_length..].chunks(lane_count)) {
            sum = s.load(x).mul_add(s.load(y), sum);
        }
        sum.sum_lanes()
    })
}

/// y += a x.
#[inline]
pub fn axpy<T: Real>(a: T, x: &[T], y: &mut [T]) {
    dispatch_simd!(|s| {
        let (lane_count, a) = (s.get_lane_count::<T>(), s.splat(a));
        let (mut x_chunks, mut y_chunks) =
            (x[..y.len()].chunks_exact(lane_count), y.chunks_exact_mut(lane_count));
        for (x, y) in (&mut x_chunks).zip(&mut y_chunks) {
            a.mul_add(s.load(x), s.load(y)).store(y);
        }
        if let y @ [_, ..] = y_chunks.into_remainder() {
            a.mul_add(s.load(x_chunks.remainder()), s.load(y)).store(y);
        }
    })
}

/// Adds `addend` to `sum` in place, and returns `sum`.
pub fn add_matrices(mut sum: AlignedMatrix<f64>, addend: AlignedMatrix<f64>) -> AlignedMatrix<f64> {
    (0..sum.rows()).for_each(|i| axpy(1.0, addend.row(i), sum.row_mut(i)));
    sum
}

/// x *= a.
#[inline]
pub fn scal<T: Real>(a: T, x: &mut [T]) {
    dispatch_simd!(|s| {
        let mut x_chunks = x.chunks_exact_mut(s.get_lane_count::<T>());
        for x in &mut x_chunks {
            (s.splat(a) * s.load(x)).store(x);
        }
        if let x @ [_, ..] = x_chunks.into_remainder() {
            (s.splat(a) * s.load(x)).store(x);
        }
    })
}

/// (x, y) = (cos x + sin y, cos y − sin x), a Givens rotation of two vectors.
#[inline(always)]
pub fn rot<T: Real>(cos: T, sin: T, x: &mut [T], y: &mut [T]) {
    for (x, y) in x.iter_mut().zip(y) {
        (*x, *y) = (cos * *x + sin * *y, cos * *y - sin * *x);
    }
}

/// max |xᵢ|, or NaN if some xᵢ is not finite.
#[inline]
pub fn compute_max_abs<T: Real>(x: &[T]) -> f64 {
    dispatch_simd!(|s| {
        let (lane_count, zero) = (s.get_lane_count::<T>(), s.splat(T::ZERO));
        let x_chunks = x.chunks_exact(lane_count);
        let mut lane_maxima = s.load(x_chunks.remainder()).abs();
        // 0 · x is 0 for finite x and NaN otherwise.
        let mut nan_accumulator = lane_maxima * zero;
        for x in x_chunks {
            let x = s.load(x);
            (lane_maxima, nan_accumulator) = (lane_maxima.max(x.abs()), nan_accumulator + x * zero);
        }
        let mut max_abs = T::ZERO;
        for &lane in &lane_maxima.to_array()[..lane_count] {
            max_abs = if lane > max_abs { lane } else { max_abs };
        }
        (max_abs + nan_accumulator.sum_lanes()).to_f64()
    })
}
