//! The types in which data may be stored. The kernels read the 8-bit and 16-bit types by converting
//! them to `f32` or `f64` block by block, and every such conversion is exact.

use std::fmt;

use crate::real::{Precision, Real};

/// A type in which data may be stored: `f32`, `f64`, `u8`, `i8`, `u16`, `i16`, and with the `half`
/// feature `half::f16` and `half::bf16`. The trait is sealed.
///
/// ```
/// use hotelling::{Mat, MatRef, Pca};
///
/// let pixels: [u8; 6] = [0, 10, 100, 110, 200, 210];
/// let x = MatRef::from_row_major(&pixels, 3, 2)?;
/// let model = Pca::new().components(1).fit(x)?;
/// assert!((model.explained_variance()[0] - 20_000.0).abs() < 1e-8);
/// let scores: Mat<f32> = model.transform(x)?;
/// # Ok::<(), hotelling::Error>(())
/// ```
pub trait Element: Sealed + Copy + fmt::Debug + Send + Sync + 'static {
    /// The type of the scores of such data: `f64` for `f64`, and `f32` otherwise.
    type Score: Real;
    /// This type as a value.
    const TYPE: ElementType;
}

/// All-zero bits are the value 0 in every implementing type.
pub trait Sealed {
    const ZERO_ELEMENT: Self;

    /// This value as an `f64`. It has no branch, so a loop over it vectorizes.
    fn decode_element(self) -> f64;
}

impl<T: Real> Element for T {
    type Score = T;
    const TYPE: ElementType = T::PRECISION.select_value(ElementType::F32, ElementType::F64);
}

impl<T: Real> Sealed for T {
    const ZERO_ELEMENT: Self = T::ZERO;

    #[inline(always)]
    fn decode_element(self) -> f64 {
        self.to_f64()
    }
}

macro_rules! impl_element {
    ($element:ty, $variant:ident, $zero:expr, $decode_to_f32:expr) => {
        impl Element for $element {
            type Score = f32;
            const TYPE: ElementType = ElementType::$variant;
        }

        impl Sealed for $element {
            const ZERO_ELEMENT: Self = $zero;

            #[inline(always)]
            fn decode_element(self) -> f64 {
                f64::from($decode_to_f32(self))
            }
        }
    };
}

impl_element!(u8, U8, 0, f32::from);
impl_element!(i8, I8, 0, f32::from);
impl_element!(u16, U16, 0, f32::from);
impl_element!(i16, I16, 0, f32::from);
#[cfg(feature = "half")]
impl_element!(half::f16, F16, half::f16::ZERO, decode_f16);
#[cfg(feature = "half")]
impl_element!(half::bf16, Bf16, half::bf16::ZERO, decode_bf16);

/// `half`'s own conversion detects processor features on each call, which prevents vectorization.
#[cfg(feature = "half")]
#[inline(always)]
fn decode_f16(value: half::f16) -> f32 {
    /// The difference of the exponent biases, 127 − 15, in the exponent field of an `f32`.
    const EXPONENT_OFFSET: i32 = 112 << 23;
    /// The smallest subnormal `f16`, 2⁻²⁴.
    const SUBNORMAL_UNIT: f32 = 1.0 / (1 << 24) as f32;
    const MIN_NORMAL_BITS: i32 = 0x0400;
    const INFINITY_BITS: i32 = 0x7c00;

    let bits = i32::from(value.to_bits());
    let (sign, magnitude) = ((bits & 0x8000) << 16, bits & 0x7fff);
    // A second offset maps the largest exponent, that of infinity and NaN, to 255.
    let exponent_offset = if magnitude >= INFINITY_BITS { 2 * EXPONENT_OFFSET } else { EXPONENT_OFFSET };
    let normal = (magnitude << 13) + exponent_offset;
    let subnormal = (magnitude as f32 * SUBNORMAL_UNIT).to_bits().cast_signed();
    f32::from_bits((sign | if magnitude < MIN_NORMAL_BITS { subnormal } else { normal }).cast_unsigned())
}

/// A `bf16` is the upper half of an `f32`.
#[cfg(feature = "half")]
#[inline(always)]
fn decode_bf16(value: half::bf16) -> f32 {
    f32::from_bits(u32::from(value.to_bits()) << 16)
}

/// An [`Element`] type as a value. It prints as the type's name.
///
/// The order is by [`storage_epsilon`](Self::storage_epsilon), so the maximum of several types is the
/// least precise one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum ElementType {
    /// `u8`.
    U8,
    /// `i8`.
    I8,
    /// `u16`.
    U16,
    /// `i16`.
    I16,
    /// `f64`.
    F64,
    /// `f32`.
    F32,
    /// IEEE 754 binary16.
    F16,
    /// bfloat16.
    Bf16,
}

impl ElementType {
    /// Whether this is an integer type.
    pub const fn is_integer(self) -> bool {
        matches!(self, Self::U8 | Self::I8 | Self::U16 | Self::I16)
    }

    /// The distance from 1 to the next larger value of a floating-point type. It is 0 for an integer
    /// type, whose values are taken as exact.
    pub const fn storage_epsilon(self) -> f64 {
        match self {
            Self::U8 | Self::I8 | Self::U16 | Self::I16 => 0.0,
            Self::F64 => f64::EPSILON,
            Self::F32 => f32::EPSILON as f64,
            Self::F16 => 1.0 / 1024.0,
            Self::Bf16 => 1.0 / 128.0,
        }
    }

    /// The precision whose accuracy guarantee applies to data of this type.
    #[inline]
    pub(crate) const fn get_precision(self) -> Precision {
        match self {
            Self::F32 | Self::F16 | Self::Bf16 => Precision::Single,
            _ => Precision::Double,
        }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[cfg(all(test, feature = "half"))]
mod tests {
    use super::Sealed;

    #[test]
    fn decodes_every_16_bit_float_as_the_half_crate_does() {
        for bits in 0..=u16::MAX {
            let (binary16, bfloat16) = (half::f16::from_bits(bits), half::bf16::from_bits(bits));
            for (actual, expected) in [
                (binary16.decode_element(), binary16.to_f64()),
                (bfloat16.decode_element(), bfloat16.to_f64()),
            ] {
                assert!(
                    actual.to_bits() == expected.to_bits() || (actual.is_nan() && expected.is_nan()),
                    "bits {bits:#06x} decode to {actual}, expected {expected}"
                );
            }
        }
    }
}
