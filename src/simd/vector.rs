//! A register with its element type, and the arithmetic operators.

use std::marker::PhantomData;
use std::ops::{Add, Div, Mul, Sub};

use super::{MAX_LANE_COUNT, Simd};
use crate::real::Real;

#[derive(Clone, Copy)]
pub struct Vector<T, S: Simd> {
    simd: S,
    register: S::Register,
    element: PhantomData<T>,
}

impl<T: Real, S: Simd> Vector<T, S> {
    #[inline(always)]
    pub(super) fn new(simd: S, register: S::Register) -> Self {
        Self { simd, register, element: PhantomData }
    }

    /// Writes as many lanes as fit in `target`.
    #[inline(always)]
    pub fn store(self, target: &mut [T]) {
        self.simd.store_register(self.register, target);
    }

    /// Sets the start of `target` to `self * alpha`, plus its previous value if `accumulate`. The arithmetic
    /// is in `O`, which is `T` or `f64`.
    #[inline(always)]
    pub fn store_scaled<O: Real>(self, alpha: O, accumulate: bool, target: &mut [O]) {
        #[inline(always)]
        fn store_scaled_register<O: Real, S: Simd>(
            s: S,
            register: S::Register,
            alpha: O,
            accumulate: bool,
            target: &mut [O],
        ) {
            let previous_value = if accumulate { s.load(target) } else { s.splat(O::ZERO) };
            Vector::new(s, register).mul_add(s.splat(alpha), previous_value).store(target);
        }
        let s = self.simd;
        assert!(O::IS_F64 || !T::IS_F64);
        if O::IS_F64 == T::IS_F64 {
            return store_scaled_register(s, self.register, alpha, accumulate, target);
        }
        let [low, high] = s.widen_floats(self.register);
        let (low_target, high_target) = target.split_at_mut(target.len().min(s.get_lane_count::<O>()));
        store_scaled_register(s, low, alpha, accumulate, low_target);
        store_scaled_register(s, high, alpha, accumulate, high_target);
    }

    /// As many lanes as both types have, converted to `O`.
    #[inline(always)]
    pub fn convert_lanes<O: Real>(self) -> Vector<O, S> {
        let register = match (T::IS_F64, O::IS_F64) {
            (false, true) => self.simd.widen_floats(self.register)[0],
            (true, false) => self.simd.narrow_floats([self.register; 2]),
            _ => self.register,
        };
        Vector::new(self.simd, register)
    }

    /// `self * b + c`, with one rounding if the processor supports FMA.
    #[inline(always)]
    pub fn mul_add(self, b: Self, c: Self) -> Self {
        Self::new(self.simd, self.simd.mul_add::<T>(self.register, b.register, c.register))
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        Self::new(self.simd, self.simd.max::<T>(self.register, other.register))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        Self::new(self.simd, self.simd.abs::<T>(self.register))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self::new(self.simd, self.simd.sqrt::<T>(self.register))
    }

    /// The sum of the lanes.
    #[inline(always)]
    pub fn sum_lanes(self) -> T {
        self.simd.sum_lanes(self.register)
    }

    /// The lanes, followed by zeros.
    #[inline(always)]
    pub fn to_array(self) -> [T; MAX_LANE_COUNT] {
        let mut lanes = [T::ZERO; MAX_LANE_COUNT];
        self.store(&mut lanes);
        lanes
    }

    /// Transposes the square matrix in the first vectors of `tile`. A perfect shuffle rotates the bits of
    /// (row, lane) by one position, so log₂ g shuffles transpose each block of g rows and g grouped lanes.
    #[inline(always)]
    pub fn transpose_tile(tile: [Self; MAX_LANE_COUNT]) -> [Self; MAX_LANE_COUNT] {
        #[inline(always)]
        fn shuffle_tile<T: Real, S: Simd>(
            tile: [Vector<T, S>; MAX_LANE_COUNT],
        ) -> [Vector<T, S>; MAX_LANE_COUNT] {
            let (s, mut shuffled, half_group_lane_count) =
                (tile[0].simd, tile, S::GROUP_BYTES / size_of::<T>() / 2);
            for pair_index in 0..s.get_lane_count::<T>() / 2 {
                let i = pair_index + pair_index / half_group_lane_count * half_group_lane_count;
                let [low, high] =
                    s.interleave_lanes::<T>(tile[i].register, tile[half_group_lane_count + i].register);
                (shuffled[2 * pair_index], shuffled[2 * pair_index + 1]) =
                    (Vector::new(s, low), Vector::new(s, high));
            }
            shuffled
        }
        const {
            assert!(
                matches!(S::GROUP_BYTES / size_of::<T>(), 2 | 4 | 8 | 16),
                "expected 2, 4, 8 or 16 lanes per group"
            )
        };
        let (s, group_lane_count, shuffled) =
            (tile[0].simd, S::GROUP_BYTES / size_of::<T>(), shuffle_tile(tile));
        let mut tile = match group_lane_count {
            2 => shuffled,
            4 => shuffle_tile(shuffled),
            8 => shuffle_tile(shuffle_tile(shuffled)),
            _ => shuffle_tile(shuffle_tile(shuffle_tile(shuffled))),
        };
        for i in 0..s.get_lane_count::<T>() - group_lane_count {
            let [low, high] = s.interleave_groups(tile[i].register, tile[group_lane_count + i].register);
            (tile[i], tile[group_lane_count + i]) = (Vector::new(s, low), Vector::new(s, high));
        }
        tile
    }
}

/// Integer lanes are stored as the bit patterns of `f32` lanes.
impl<S: Simd> Vector<f32, S> {
    #[inline(always)]
    pub fn widen_floats(self) -> [Vector<f64, S>; 2] {
        let [low, high] = self.simd.widen_floats(self.register);
        [Vector::new(self.simd, low), Vector::new(self.simd, high)]
    }

    /// See [`Simd::widen_integers`].
    #[inline(always)]
    pub fn widen_integers(self) -> [Vector<f64, S>; 2] {
        let [low, high] = self.simd.widen_integers(self.register);
        [Vector::new(self.simd, low), Vector::new(self.simd, high)]
    }

    /// See [`Simd::round_to_pairs`].
    #[inline(always)]
    pub fn round_to_pairs(self, high: Self) -> Self {
        Self::new(self.simd, self.simd.round_to_pairs(self.register, high.register))
    }

    /// See [`Simd::multiply_add_pairs`].
    #[inline(always)]
    pub fn multiply_add_pairs(self, b: Self, sum: Self) -> Self {
        Self::new(self.simd, self.simd.multiply_add_pairs(self.register, b.register, sum.register))
    }
}

macro_rules! impl_operators {
    ($($trait_name:ident $method:ident),*) => {$(
        impl<T: Real, S: Simd> $trait_name for Vector<T, S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::new(self.simd, self.simd.$method::<T>(self.register, other.register))
            }
        }
    )*};
}

impl_operators!(Add add, Sub sub, Mul mul, Div div);
