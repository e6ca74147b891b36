//! A view of the centered, scaled and weighted data:
//!
//! zᵢⱼ = √wᵢ · ((xᵢⱼ − shiftⱼ) − offsetⱼ) · scaleⱼ.

use std::ops::Range;

use super::ColumnTransform;
use super::column_transform::TransformSlices;
use crate::error::Result;
use crate::matrix::{AlignedMatrix, Batch, DynMatrixView, MatRef};
use crate::real::{Precision, Real, compute_power_of_two_scale};

/// A block of Z or of its transpose.
#[derive(Clone, Copy)]
pub struct CenteredView<'a> {
    /// The stored entries of this block.
    pub matrix: DynMatrixView<'a>,
    /// `None` means the identity.
    pub(super) transform: Option<TransformSlices<'a>>,
    pub(super) weights: Option<&'a [f64]>,
    /// Whether each variable is a row.
    pub is_transposed: bool,
}

impl<'a, T: Real> From<MatRef<'a, T>> for CenteredView<'a> {
    fn from(x: MatRef<'a, T>) -> Self {
        Self::from_raw(x.into())
    }
}

impl<'a> CenteredView<'a> {
    /// A view whose entries are the stored entries.
    #[inline]
    pub fn from_raw(matrix: DynMatrixView<'a>) -> Self {
        Self { matrix, transform: None, weights: None, is_transposed: false }
    }

    #[inline]
    pub fn new(Batch { matrix, weights }: Batch<'a>, transform: &'a ColumnTransform) -> Self {
        Self { matrix, transform: Some(transform.as_slices()), weights, is_transposed: false }
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.matrix.rows()
    }

    #[inline]
    pub fn cols(&self) -> usize {
        self.matrix.cols()
    }

    pub fn transpose(&self) -> Self {
        Self { matrix: self.matrix.transpose(), is_transposed: !self.is_transposed, ..*self }
    }

    #[inline]
    pub fn get_block(&self, rows: Range<usize>, cols: Range<usize>) -> Self {
        let matrix = self.matrix.get_block(rows.clone(), cols.clone());
        let (observations, variables) = if self.is_transposed { (cols, rows) } else { (rows, cols) };
        let transform = self.transform.map(|transform| transform.select_columns(variables));
        Self { matrix, transform, weights: self.weights.map(|w| &w[observations]), ..*self }
    }

    #[inline]
    pub fn row_range(&self, rows: Range<usize>) -> Self {
        self.get_block(rows, 0..self.cols())
    }

    pub fn get_shifts(&self) -> &'a [f64] {
        self.transform.map_or(&[], |transform| transform.shift)
    }

    pub fn is_raw(&self) -> bool {
        self.transform.is_none()
    }

    /// Whether the stored entries are M in [`get_row_factors`](Self::get_row_factors).
    pub fn is_unshifted(&self) -> bool {
        self.get_shifts().iter().all(|&shift| shift == 0.0)
    }

    pub fn to_aligned_matrix<U: Real>(self) -> Result<AlignedMatrix<U>> {
        let mut matrix = AlignedMatrix::create_zeros(self.rows(), self.cols())?;
        self.write_entries(matrix.as_padded_view_mut());
        Ok(matrix)
    }

    /// ‖a∘r‖², for the factors of [`get_row_factors`](Self::get_row_factors).
    pub fn compute_squared_row_factor_norm(&self) -> f64 {
        (0..self.rows()).map(|i| self.get_row_factors(i)).map(|(a, r)| (a * r).powi(2)).sum()
    }

    /// A power of two that divides every entry if the stored values are integers.
    pub fn find_integer_quantum(&self) -> Option<f64> {
        let TransformSlices { shift, offset, scale } = self.transform.filter(|_| self.weights.is_none())?;
        let quantum = scale[0];
        let is_power_of_two = Precision::Single.is_in_safe_range(quantum)
            && quantum * compute_power_of_two_scale::<f64>(quantum) == 1.0;
        let is_quantized_column =
            |j: usize| shift[j].fract() == 0.0 && offset[j] == 0.0 && scale[j] == quantum;
        (is_power_of_two && (0..shift.len()).all(is_quantized_column)).then_some(quantum)
    }

    /// With M the shifted matrix, Z = diag(a) (M − r cᵀ) diag(b). Returns (aᵢ, rᵢ) for row i, or on
    /// the transpose (bⱼ, cⱼ).
    #[inline(always)]
    pub fn get_row_factors(&self, i: usize) -> (f64, f64) {
        match self.transform {
            None => (1.0, 0.0),
            Some(transform) if self.is_transposed => (transform.scale[i], transform.offset[i]),
            Some(_) => (self.weights.map_or(1.0, |w| w[i].sqrt()), 1.0),
        }
    }

    /// The scaled offsets b∘c of [`get_row_factors`](Self::get_row_factors), one for each column.
    pub fn iter_scaled_offsets(&self) -> impl ExactSizeIterator<Item = f64> {
        let transposed_view = self.transpose();
        (0..self.cols()).map(move |j| transposed_view.get_row_factors(j)).map(|(b, c)| b * c)
    }
}
