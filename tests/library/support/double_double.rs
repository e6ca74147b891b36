//! Double-double arithmetic (Dekker, 1971): an unevaluated sum of two f64, accurate to 31 digits.

use std::iter::Sum;
use std::ops::{Add, Div, Mul, Sub};

#[derive(Clone, Copy)]
pub struct DoubleDouble {
    /// The value rounded to f64.
    pub high: f64,
    low: f64,
}

impl DoubleDouble {
    #[inline]
    pub fn new(high: f64) -> Self {
        Self { high, low: 0.0 }
    }

    /// The error-free transformation of a + b (Knuth's TwoSum).
    #[inline]
    fn compute_two_sum(a: f64, b: f64) -> Self {
        let high = a + b;
        let b_virtual = high - a;
        Self { high, low: (a - (high - b_virtual)) + (b - b_virtual) }
    }

    /// One Newton step from the f64 root.
    pub fn sqrt(self) -> Self {
        let root = Self::new(self.high.sqrt());
        if root.high == 0.0 {
            return root;
        }
        root + Self::new((self - root * root).high / (2.0 * root.high))
    }
}

impl Add for DoubleDouble {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        let sum = Self::compute_two_sum(self.high, other.high);
        Self::compute_two_sum(sum.high, sum.low + (self.low + other.low))
    }
}

impl Sub for DoubleDouble {
    type Output = Self;
    #[inline]
    fn sub(self, other: Self) -> Self {
        self.add(Self { high: -other.high, low: -other.low })
    }
}

impl Mul for DoubleDouble {
    type Output = Self;
    #[inline]
    fn mul(self, other: Self) -> Self {
        let high = self.high * other.high;
        let product_error = self.high.mul_add(other.high, -high);
        Self::compute_two_sum(high, product_error + (self.high * other.low + self.low * other.high))
    }
}

impl Div for DoubleDouble {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        let quotient = Self::new(self.high / other.high);
        quotient + Self::new((self - quotient * other).high / other.high)
    }
}

impl Sum for DoubleDouble {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::new(0.0), Add::add)
    }
}
