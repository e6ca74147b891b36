//! The floating-point types `f32` and `f64`, and the tolerances of each.

use std::fmt::{Debug, Display};
use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Sub, SubAssign};

/// A floating-point type: `f32` or `f64`. The trait is sealed.
pub trait Real:
    Sealed
    + Copy
    + Debug
    + Display
    + PartialOrd
    + Send
    + Sync
    + 'static
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
{
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;
    /// The distance from 1 to the next larger number.
    const EPSILON: Self;
    /// The nearest value of this type.
    fn from_f64(value: f64) -> Self;
    /// This value as an `f64`.
    fn to_f64(self) -> f64;
    /// The absolute value.
    fn abs(self) -> Self;
    /// The square root.
    fn sqrt(self) -> Self;
}

pub trait Sealed {
    const PRECISION: Precision;
    const IS_F64: bool = matches!(Self::PRECISION, Precision::Double);
    fn from_f32(value: f32) -> Self;
    /// For `f32` this is bit-exact, whereas a round trip through `f64` may change the payload of a NaN.
    fn to_f32(self) -> f32;
}

macro_rules! impl_real {
    ($float:ty, $precision:expr) => {
        impl Sealed for $float {
            const PRECISION: Precision = $precision;
            #[inline(always)]
            fn from_f32(value: f32) -> Self {
                value as Self
            }
            #[inline(always)]
            fn to_f32(self) -> f32 {
                self as f32
            }
        }

        impl Real for $float {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const EPSILON: Self = <$float>::EPSILON;
            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn to_f64(self) -> f64 {
                f64::from(self)
            }
            #[inline(always)]
            fn abs(self) -> Self {
                <$float>::abs(self)
            }
            #[inline(always)]
            fn sqrt(self) -> Self {
                <$float>::sqrt(self)
            }
        }
    };
}

impl_real!(f32, Precision::Single);
impl_real!(f64, Precision::Double);

/// A floating-point type as a value, with its tolerances. `Single` is less than `Double`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Precision {
    Single,
    Double,
}

impl Precision {
    /// `single` or `double`, according to this precision.
    pub const fn select_value<V: Copy>(self, single: V, double: V) -> V {
        match self {
            Self::Single => single,
            Self::Double => double,
        }
    }

    pub const fn get_epsilon(self) -> f64 {
        self.select_value(f32::EPSILON as f64, f64::EPSILON)
    }

    /// The relative error guaranteed for a variance.
    pub const fn get_relative_tolerance(self) -> f64 {
        self.select_value(1e-3, 1e-8)
    }

    /// The smallest λᵢ/λ₁ to which the relative tolerance applies.
    pub const fn get_min_guaranteed_ratio(self) -> f64 {
        self.select_value(1e-8, 1e-16)
    }

    /// The residual norm, relative to its eigenvalue, at which an iteration stops.
    pub const fn get_residual_tolerance(self) -> f64 {
        self.select_value(1e-4, 1e-10)
    }

    /// The smallest λᵢ/λ₁ for which one solve in this precision meets the relative tolerance. Smaller
    /// ratios fail on two-valued columns, whose rounding errors are correlated.
    pub const fn get_min_resolvable_ratio(self) -> f64 {
        self.select_value(1e-2, 1e-5)
    }

    /// About the cube root of the overflow threshold, so that long sums of products stay finite.
    pub const fn get_safe_maximum(self) -> f64 {
        self.select_value(1e12, 1e100)
    }

    /// Whether `magnitude` is zero, or between the safe maximum and its reciprocal.
    pub fn is_in_safe_range(self, magnitude: f64) -> bool {
        let safe_maximum = self.get_safe_maximum();
        magnitude == 0.0 || (magnitude <= safe_maximum && magnitude >= 1.0 / safe_maximum)
    }
}

/// The power of two that scales a positive `magnitude` into [1, 2), within the exponent range of `T`.
pub fn compute_power_of_two_scale<T: Real>(magnitude: f64) -> f64 {
    let max_exponent = T::PRECISION.select_value(126, 1022);
    let exponent = (magnitude.to_bits() >> 52) as i64 - 1023;
    f64::from_bits(((1023 - exponent.clamp(-max_exponent, max_exponent)) as u64) << 52)
}

/// The rounded sum and its rounding error, which together are exactly `a + b` (Knuth's two-sum).
pub fn add_with_error(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let b_part = sum - a;
    (sum, (a - (sum - b_part)) + (b - b_part))
}
