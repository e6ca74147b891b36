//! The mergeable result of a pass over some batches.

use super::layout::Side;
use super::operation::OperationSums;
use crate::covariance::Moments;
use crate::error::{Error, Result, check_column_count, check_length};
use crate::matrix::Mat;

/// The result of a [`Pass`](super::Pass) over one or more batches. Results of the same pass merge in any
/// order; a fixed order gives bitwise identical results.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct PassResult {
    pub(super) pass_index: usize,
    pub(super) side: Side,
    /// One block for partitions of the rows; otherwise one for each batch of columns.
    pub(super) blocks: Vec<ColumnBlock>,
    pub(super) sums: Option<OperationSums>,
    /// The number of stored entries, if every batch was sparse.
    pub(super) nnz: Option<usize>,
}

/// The results for adjacent columns. Every pass computes the moments, to detect changed data.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct ColumnBlock {
    pub first_column: usize,
    pub moments: Moments,
    #[cfg_attr(feature = "serde", serde(with = "crate::messages::matrix"))]
    pub back_projection: Mat<f64>,
}

impl PassResult {
    /// Adds the batches of `other`.
    ///
    /// # Errors
    /// [`Error::Columns`] or [`Error::Length`] if the shapes differ, [`Error::Unsupported`] if the
    /// results are of different passes or corrupted, [`Error::Range`] if a variance overflows, and
    /// [`Error::Memory`].
    pub fn merge_result(&mut self, mut other: Self) -> Result<()> {
        other.check_consistency(self.pass_index, self.side)?;
        self.check_consistency(self.pass_index, self.side)?;
        let (moments, other_moments) = (&mut self.blocks[0].moments, &mut other.blocks[0].moments);
        if self.side == Side::Gram {
            check_length(
                "a column of the batch",
                moments.row_count as usize,
                other_moments.row_count as usize,
            )?;
            self.blocks.append(&mut other.blocks);
        } else {
            check_column_count(moments.get_column_count(), other_moments.get_column_count())?;
            // An empty batch has no matrix.
            if moments.row_count == 0 {
                std::mem::swap(moments, other_moments);
            }
            if other_moments.row_count > 0
                && moments.lower_triangle.is_some() != other_moments.lower_triangle.is_some()
            {
                return Err(PASS_MISMATCH_ERROR);
            }
            moments.merge_moments(other_moments)?;
        }
        match (&mut self.sums, other.sums) {
            (Some(sums), Some(other_sums)) => sums.add_sums(&other_sums)?,
            (sums, other_sums) => *sums = sums.take().or(other_sums),
        }
        self.nnz = self.nnz.zip(other.nnz).map(|(a, b)| a.saturating_add(b));
        Ok(())
    }

    /// Checks the invariants that a deserialized result might violate.
    pub(super) fn check_consistency(&self, pass_index: usize, side: Side) -> Result<()> {
        if (self.pass_index, self.side) != (pass_index, side) || self.blocks.is_empty() {
            return Err(PASS_MISMATCH_ERROR);
        }
        self.blocks[0].validate_moments()
    }
}

impl ColumnBlock {
    pub fn validate_moments(&self) -> Result<()> {
        let Moments { transform, variances, lower_triangle, error_bounds, total_weight, .. } = &self.moments;
        let p = variances.len();
        let order = lower_triangle.as_ref().map_or(p, |lower_triangle| lower_triangle.cols());
        check_length("`shift` in the `PassResult`", p, transform.shift.len())?;
        check_length("`offset` in the `PassResult`", p, transform.offset.len())?;
        check_length("`scale` in the `PassResult`", p, transform.scale.len())?;
        check_length("`error_bounds` in the `PassResult`", p, error_bounds.len())?;
        check_length("a row of `lower_triangle` in the `PassResult`", p, order)?;
        let is_valid =
            variances.iter().chain(error_bounds).chain([total_weight]).all(|x| (0.0..=f64::MAX).contains(x))
                && transform
                    .shift
                    .iter()
                    .zip(&transform.offset)
                    .all(|(shift, offset)| (shift + offset).is_finite());
        if is_valid { Ok(()) } else { Err(CORRUPTED_MESSAGE_ERROR) }
    }
}

const PASS_MISMATCH_ERROR: Error = Error::Unsupported {
    reason: "the `PassResult` is of another pass; expected a result of the current `Pass`",
};

pub(super) const CORRUPTED_MESSAGE_ERROR: Error = Error::Unsupported {
    reason: "the `Pass` or `PassResult` is corrupted; expected a message that this crate produced",
};
