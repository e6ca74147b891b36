//! A small vector trait with three back ends. No other module imports `wide` or `core::arch`.
//!
//! A kernel is written once, over [`Vector`], inside [`dispatch_simd!`], which compiles it for each back
//! end and selects one at run time. Everything it calls must be `#[inline(always)]`: a function or
//! closure that is not inlined silently loses the target features.

#![allow(unsafe_code)]

mod backend;
mod portable;
mod vector;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use backend::{Backend, BackendToken, get_lane_count};
pub use vector::Vector;

use crate::real::Real;

/// The maximum lane count of a vector.
pub const MAX_LANE_COUNT: usize = 16;

/// The maximum number of iterations that [`unroll_loop!`] expands.
pub const MAX_UNROLL_COUNT: usize = 16;

/// The size of a cache line, and of the widest vector.
pub const CACHE_LINE_BYTES: usize = 64;

/// An instruction set. A value of the type is proof that the processor supports it.
///
/// One register type holds either element type, and the `T` of each operation specifies which. The
/// lane-wise arithmetic has the method names of `std::simd`.
pub trait Simd: Copy {
    type Register: Copy;
    const REGISTER_BYTES: usize;
    const BACKEND: Backend;
    /// The size of the lane groups within which [`interleave_lanes`](Self::interleave_lanes) permutes: the
    /// full register, or half of it.
    const GROUP_BYTES: usize = Self::REGISTER_BYTES;

    /// Runs `kernel` with the instruction set enabled.
    fn run_with_features<R>(self, kernel: impl FnOnce() -> R) -> R;

    fn broadcast_scalar<T: Real>(self, value: T) -> Self::Register;
    /// The start of `source`, padded with zeros if it is shorter than a vector.
    fn load_register<T: Real>(self, source: &[T]) -> Self::Register;
    /// Writes as many lanes as fit in `target`.
    fn store_register<T: Real>(self, a: Self::Register, target: &mut [T]);

    fn add<T: Real>(self, a: Self::Register, b: Self::Register) -> Self::Register;
    fn sub<T: Real>(self, a: Self::Register, b: Self::Register) -> Self::Register;
    fn mul<T: Real>(self, a: Self::Register, b: Self::Register) -> Self::Register;
    fn div<T: Real>(self, a: Self::Register, b: Self::Register) -> Self::Register;
    /// The maximum in each lane; either operand if one is NaN.
    fn max<T: Real>(self, a: Self::Register, b: Self::Register) -> Self::Register;
    fn abs<T: Real>(self, a: Self::Register) -> Self::Register;
    fn sqrt<T: Real>(self, a: Self::Register) -> Self::Register;
    fn mul_add<T: Real>(self, a: Self::Register, b: Self::Register, c: Self::Register) -> Self::Register;
    fn sum_lanes<T: Real>(self, a: Self::Register) -> T;
    /// a₀ b₀ a₁ b₁ … for each group of lanes, in two registers.
    fn interleave_lanes<T: Real>(self, a: Self::Register, b: Self::Register) -> [Self::Register; 2];
    /// The first groups of `a` and `b`, and the second groups. With one group, `a` and `b`.
    #[inline(always)]
    fn interleave_groups(self, a: Self::Register, b: Self::Register) -> [Self::Register; 2] {
        [a, b]
    }
    /// `f32` lanes as `f64`.
    fn widen_floats(self, a: Self::Register) -> [Self::Register; 2];
    /// `f64` lanes as `f32`.
    fn narrow_floats(self, halves: [Self::Register; 2]) -> Self::Register;
    /// `i32` lanes as `f64`.
    fn widen_integers(self, a: Self::Register) -> [Self::Register; 2];
    /// Rounds `f32` lanes to `i16`, and stores those of `low` and `high` in the halves of each lane.
    fn round_to_pairs(self, low: Self::Register, high: Self::Register) -> Self::Register;
    /// `sum + a₀b₀ + a₁b₁` in each `i32` lane, for the two `i16` halves of `a` and `b`.
    fn multiply_add_pairs(self, a: Self::Register, b: Self::Register, sum: Self::Register) -> Self::Register;

    #[inline(always)]
    fn get_lane_count<T>(self) -> usize {
        Self::REGISTER_BYTES / size_of::<T>()
    }

    #[inline(always)]
    fn splat<T: Real>(self, value: T) -> Vector<T, Self> {
        Vector::new(self, self.broadcast_scalar(value))
    }

    /// The start of `source`, padded with zeros if it is shorter than a vector.
    #[inline(always)]
    fn load<T: Real>(self, source: &[T]) -> Vector<T, Self> {
        Vector::new(self, self.load_register(source))
    }

    /// As `load`, converted to `U`.
    #[inline(always)]
    fn load_as<U: Real, T: Real>(self, source: &[T]) -> Vector<U, Self> {
        let (low, high) = source.split_at(source.len().min(self.get_lane_count::<f64>()));
        let register = match (T::IS_F64, U::IS_F64) {
            (false, true) => self.widen_floats(self.load_register(low))[0],
            (true, false) => self.narrow_floats([self.load_register(low), self.load_register(high)]),
            _ => self.load_register(source),
        };
        Vector::new(self, register)
    }
}

/// `dispatch_simd!(|s| body)` runs `body` with `s` the current thread's [`Simd`].
///
/// `dispatch_simd!(with_vnni, |s| body)` also compiles it for the VNNI variant of each x86 back end.
macro_rules! dispatch_simd {
    (|$s:ident| $body:expr) => {
        match $crate::simd::BackendToken::get_current() {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::BackendToken::Avx512($s) => $crate::simd::dispatch_simd!(@run $s, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::BackendToken::Avx2($s) => $crate::simd::dispatch_simd!(@run $s, $body),
            $crate::simd::BackendToken::Portable($s) => $crate::simd::dispatch_simd!(@run $s, $body),
        }
    };
    (with_vnni, |$s:ident| $body:expr) => {
        match $crate::simd::BackendToken::get_current() {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::BackendToken::Avx512(s) if let Some($s) = s.detect_vnni() => $crate::simd::dispatch_simd!(@run $s, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::BackendToken::Avx2(s) if let Some($s) = s.detect_vnni() => $crate::simd::dispatch_simd!(@run $s, $body),
            _ => $crate::simd::dispatch_simd!(|$s| $body),
        }
    };
    (@run $s:ident, $body:expr) => {
        $crate::simd::Simd::run_with_features(
            $s,
            #[inline(always)]
            move || $body,
        )
    };
}
pub(crate) use dispatch_simd;

/// `unroll_loop!(|i| n, body)` is `for i in 0..n { body }`, unrolled, for a constant `n` up to
/// [`MAX_UNROLL_COUNT`].
///
/// An array stays in registers only if every loop over it is unrolled, and the compiler does not
/// unroll the longer bodies.
macro_rules! unroll_loop {
    (|$i:ident| $n:expr, $body:block) => {
        $crate::simd::unroll_loop!($i, $n, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($i:ident, $n:expr, $body:block, $($index:literal)*) => {{
        const { assert!($n <= $crate::simd::MAX_UNROLL_COUNT) };
        $(
        let $i: usize = std::convert::identity($index);
        if const { $index < $n } $body
    )*}};
}
pub(crate) use unroll_loop;

/// Prefetches the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch_address<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults and changes no memory, and every x86-64 processor supports it.
    unsafe {
        core::arch::x86_64::_mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}
