//! The affine map that centers and scales each column.
//!
//! The mean is split into two terms. The shift is close to the data, so that subtracting it is nearly
//! exact. The offset is small, so that it may be subtracted later, even after a product.

use std::borrow::Cow;
use std::ops::Range;

use crate::error::Result;
use crate::matrix::{DynMatrixView, try_collect, try_to_vec};
use crate::real::Precision;

/// A sparse column is shifted, and so densified, only if mean² exceeds this multiple of the variance.
/// Deferred centering then amplifies rounding errors by at most 17.
pub const MAX_DEFERRED_MEAN_SQUARE_RATIO: f64 = 16.0;

/// Maps a value x of column j to ((x − shiftⱼ) − offsetⱼ) · scaleⱼ.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ColumnTransform {
    pub shift: Vec<f64>,
    pub offset: Vec<f64>,
    pub scale: Vec<f64>,
}

/// A borrowed range of a [`ColumnTransform`].
#[derive(Clone, Copy)]
pub struct TransformSlices<'a> {
    pub shift: &'a [f64],
    pub offset: &'a [f64],
    pub scale: &'a [f64],
}

impl TransformSlices<'_> {
    #[inline]
    pub fn select_columns(self, cols: Range<usize>) -> Self {
        Self {
            shift: &self.shift[cols.clone()],
            offset: &self.offset[cols.clone()],
            scale: &self.scale[cols],
        }
    }
}

impl ColumnTransform {
    #[inline]
    pub fn as_slices(&self) -> TransformSlices<'_> {
        TransformSlices { shift: &self.shift, offset: &self.offset, scale: &self.scale }
    }

    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self {
            shift: try_to_vec(&self.shift)?,
            offset: try_to_vec(&self.offset)?,
            scale: try_to_vec(&self.scale)?,
        })
    }

    /// An equivalent transform, with the shifts that `choose_shift` returns for the column's index and mean.
    fn with_shifts(&self, choose_shift: impl Fn(usize, f64) -> f64) -> Result<Self> {
        let means = self.shift.iter().zip(&self.offset);
        let shift = try_collect(
            means.clone().enumerate().map(|(j, (shift, offset))| choose_shift(j, shift + offset)),
        )?;
        let offset =
            try_collect(means.zip(&shift).map(|((shift, offset), new_shift)| (shift - new_shift) + offset))?;
        Ok(Self { shift, offset, scale: try_to_vec(&self.scale)? })
    }

    /// The squared norm of the scaled mean; infinite if products of the stored values might overflow.
    pub fn compute_squared_mean_norm(&self) -> f64 {
        let safe_maximum = Precision::Double.get_safe_maximum();
        let compute_square = |(mean, scale): (&f64, &f64)| {
            if mean.abs() < safe_maximum { (mean * scale).powi(2) } else { f64::INFINITY }
        };
        self.shift.iter().zip(&self.scale).map(compute_square).sum()
    }

    /// An equivalent transform with no shifts, so that data is read in place. Rounding errors grow by the
    /// ratio of the mean's norm to a centered row's.
    pub fn with_deferred_centering(&self) -> Result<Self> {
        self.with_shifts(|_, _| 0.0)
    }

    /// An equivalent transform, with the mean split as `matrix` and `precision` require: shifts that are
    /// exact in `f32`, or for sparse data as few shifts as possible. `get_variance` is in scaled units.
    pub fn split_mean(
        &self,
        matrix: DynMatrixView,
        precision: Precision,
        get_variance: impl Fn(usize) -> f64,
    ) -> Result<Cow<'_, Self>> {
        let requires_shift = |j: usize, mean: f64| {
            (mean * self.scale[j]).powi(2) > MAX_DEFERRED_MEAN_SQUARE_RATIO * get_variance(j)
        };
        match precision {
            _ if matrix.as_sparse().is_some() => {
                self.with_shifts(|j, mean| if requires_shift(j, mean) { mean } else { 0.0 }).map(Cow::Owned)
            }
            Precision::Single => self.with_shifts(|_, mean| f64::from(mean as f32)).map(Cow::Owned),
            Precision::Double => Ok(Cow::Borrowed(self)),
        }
    }
}
