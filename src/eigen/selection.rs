//! The selection of the eigenpairs that a solver returns, and their order, type and sign.

use std::ops::Range;

use crate::blas::{compute_max_abs, scal};
use crate::error::{Error, Result, check_component_count};
use crate::matrix::try_collect;
use crate::real::{Precision, Real};

/// A part of the spectrum. The selected eigenpairs are returned in descending order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Selection {
    /// The given number of algebraically largest eigenvalues.
    Largest(usize),
    /// The given number of algebraically smallest eigenvalues. The smallest is the *last*.
    Smallest(usize),
    /// The eigenvalues with these indices in descending order: index 0 is the largest.
    Indices(Range<usize>),
    /// The eigenvalues λ with `start` ≤ λ < `end`. The bounds may be infinite, and the result empty.
    Values(Range<f64>),
}

impl Selection {
    /// Checks the selection for a matrix of `order`. Indices at an end of the spectrum become a count.
    pub(super) fn normalize_for_order(self, order: usize) -> Result<Self> {
        let create_error = |name, value, expected| Err(Error::Parameter { name, value, expected });
        match self {
            Self::Largest(pair_count) | Self::Smallest(pair_count) => {
                check_component_count(pair_count, order).map(|()| self)
            }
            Self::Indices(Range { end, .. }) if end > order => {
                create_error("the end of Selection::Indices", end as f64, "at most the order of the matrix")
            }
            Self::Indices(Range { start, end }) if start > end => {
                create_error("the start of Selection::Indices", start as f64, "at most its end")
            }
            Self::Indices(Range { start: 0, end: end @ 1.. }) => Ok(Self::Largest(end)),
            Self::Indices(Range { start, end }) if start < end && end == order => {
                Ok(Self::Smallest(end - start))
            }
            Self::Values(Range { end, .. }) if end.is_nan() => {
                create_error("the end of Selection::Values", end, "a number")
            }
            Self::Values(Range { start, end }) if start > end || start.is_nan() => {
                create_error("the start of Selection::Values", start, "at most its end")
            }
            Self::Indices(_) | Self::Values(_) => Ok(self),
        }
    }

    /// The pair count of `Largest` or `Smallest`, which an iteration can compute.
    pub(super) fn get_extreme_count(&self) -> Option<usize> {
        match *self {
            Self::Largest(pair_count) | Self::Smallest(pair_count) => Some(pair_count),
            Self::Indices(_) | Self::Values(_) => None,
        }
    }

    /// The selected indices into all `eigenvalues`, which are descending and are compared as `T`.
    pub(super) fn select_indices<T: Real>(&self, eigenvalues: &[impl Real]) -> Range<usize> {
        let count_values_at_least =
            |bound: f64| eigenvalues.partition_point(|x| T::from_f64(x.to_f64()).to_f64() >= bound);
        match self {
            Self::Largest(pair_count) => 0..*pair_count,
            Self::Smallest(pair_count) => eigenvalues.len() - pair_count..eigenvalues.len(),
            Self::Indices(indices) => indices.clone(),
            // An eigenvalue that overflows is selected by an infinite bound, and reported.
            Self::Values(bounds) if bounds.end == f64::INFINITY => 0..count_values_at_least(bounds.start),
            Self::Values(bounds) => count_values_at_least(bounds.end)..count_values_at_least(bounds.start),
        }
    }
}

/// Returns the number of largest eigenpairs to compute, given the descending eigenvalues known so
/// far. If those do not determine it, returns an estimate greater than their number.
pub type EigenpairCountFn<'a> = &'a (dyn Fn(&[f64]) -> usize + Sync);

/// The eigenvectors that the dense solver computes. It returns their eigenvalues, or with `No` all.
#[derive(Clone, Copy)]
pub enum ComputeEigenvectors<'a> {
    No,
    All,
    Largest(EigenpairCountFn<'a>),
    /// The function maps all eigenvalues, in descending order, to a range of indices into them.
    Range(&'a (dyn Fn(&[f64]) -> Range<usize> + Sync)),
}

impl ComputeEigenvectors<'_> {
    pub fn has_eigenvectors(self) -> bool {
        !matches!(self, Self::No)
    }

    /// The indices into the descending `eigenvalues` whose eigenvectors are computed.
    #[inline]
    pub fn select_eigenvectors(self, eigenvalues: &[f64]) -> Range<usize> {
        match self {
            Self::No => 0..0,
            Self::All => 0..eigenvalues.len(),
            Self::Largest(count_pairs) => 0..count_pairs(eigenvalues).min(eigenvalues.len()),
            Self::Range(select_range) => select_range(eigenvalues),
        }
    }
}

/// The permutation that sorts `values` in descending order. The sort is stable.
pub fn argsort_descending(values: &[f64]) -> Vec<usize> {
    let mut permutation: Vec<_> = (0..values.len()).collect();
    permutation.sort_by(|&i, &j| values[j].total_cmp(&values[i]));
    permutation
}

/// Converts `values` to `T`, or returns [`Error::Range`] if one overflows.
pub fn cast_eigenvalues<T: Real>(values: impl ExactSizeIterator<Item = f64>) -> Result<Vec<T>> {
    let values = try_collect(values.map(T::from_f64))?;
    if values.iter().all(|x| x.to_f64().is_finite()) {
        return Ok(values);
    }
    Err(Error::Range { what: "an eigenvalue", index: None })
}

/// The number of entries whose maximum is computed at once, enough to amortize its reduction.
const SIGN_SEARCH_CHUNK_LENGTH: usize = 256;

/// Negates `vector` if its entry of largest magnitude is negative.
pub fn normalize_sign<T: Real>(vector: &mut [T], precision: Precision) {
    if compute_sign(vector, compute_max_abs(vector), precision) < 0.0 {
        scal(-T::ONE, vector);
    }
}

/// The sign of the first entry whose magnitude ties with `max_abs`.
#[inline]
pub fn compute_sign<T: Real>(vector: &[T], max_abs: f64, precision: Precision) -> f64 {
    // The tolerance exceeds the error of an eigenvector, so that rounding does not decide between equal
    // magnitudes.
    let relative_tie_tolerance = precision.select_value(1e-3, 1e-7);
    let threshold = T::from_f64(max_abs * (1.0 - relative_tie_tolerance));
    // The scalar search starts in the first chunk that reaches the threshold.
    let mut candidates = vector;
    while let Some((chunk, remainder)) = candidates.split_at_checked(SIGN_SEARCH_CHUNK_LENGTH)
        && compute_max_abs(chunk) < threshold.to_f64()
    {
        candidates = remainder;
    }
    candidates.iter().find(|x| x.abs() >= threshold).map_or(1.0, |x| x.to_f64().signum())
}
