//! The streaming accumulator of means and covariances.

mod batch;
mod moments;
mod observed_means;
mod row_buffer;
#[cfg(feature = "serde")]
mod serialization;
mod shift;
mod weights;

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::sync::Arc;

pub(crate) use moments::{Moments, create_range_error};
pub use observed_means::ObservedMeans;
use row_buffer::{MAX_BUFFERED_BATCH_ROW_COUNT, RowBuffer};
pub(crate) use weights::{TOTAL_WEIGHT_ERROR, compute_total_weight};

use crate::blas::{compute_max_abs, dot};
use crate::error::{Error, Result, check_column_count, check_length};
use crate::matrix::{Batch, Data, DynMatrixView, Element, Mat, MatRef, try_collect};
use crate::operator::Arithmetic;
use crate::progress::{Progress, ProgressReporter, SharedCallback};

/// The mean and covariance of rows that arrive in batches, in memory independent of the row count.
///
/// Large means do not reduce the accuracy. Products are in `f64` or exact, so neither the batch size nor the
/// element type changes the accuracy. Accumulators of separate shards merge into the accumulator of all rows.
///
/// ```
/// use hotelling::{Covariance, MatRef, Pca};
///
/// let mut total = Covariance::new(2)?;
/// total.update(MatRef::from_row_major(&[1.0, 2.0, 3.0, 5.0], 2, 2)?)?;
/// let mut shard = Covariance::new(2)?;
/// shard.update_row(&[5.0, 2.0])?;
/// total.merge(&shard)?;
/// assert_eq!(total.mean(), [3.0, 3.0]);
/// let model = Pca::new().fit_covariance(&total)?;
/// assert!((model.explained_variance()[0] - 4.0).abs() < 1e-14);
/// # Ok::<(), hotelling::Error>(())
/// ```
///
/// # Parallel updates
///
/// [`update`](Self::update) uses rayon, and a rayon thread that waits runs other queued tasks. If
/// your tasks share one accumulator behind a mutex, a thread that holds the lock may start another
/// of them and deadlock. Give each task its own accumulator, and merge them:
///
/// ```
/// use hotelling::{Covariance, MatRef};
/// use rayon::prelude::*;
///
/// let data: Vec<f64> = (0..3000).map(f64::from).collect();
/// let total = data
///     .par_chunks(300)
///     .try_fold(
///         || Covariance::new(3).expect("three columns"),
///         |mut sum, rows| sum.update(MatRef::from_row_major(rows, 100, 3)?).map(|()| sum),
///     )
///     .try_reduce_with(|mut left, right| left.merge(&right).map(|()| left));
/// assert_eq!(total.expect("ten chunks")?.count(), 1000);
/// # Ok::<(), hotelling::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Covariance {
    moments: Moments,
    /// Rows that are not in `moments` yet.
    row_buffer: RowBuffer,
    progress: SharedCallback,
}

impl Covariance {
    /// An accumulator with no rows yet.
    ///
    /// # Errors
    /// [`Error::NoColumns`] if `cols` is 0, and [`Error::Memory`] if a `cols` × `cols` matrix cannot be
    /// allocated.
    pub fn new(cols: usize) -> Result<Self> {
        if cols == 0 {
            return Err(Error::NoColumns);
        }
        Self::from_moments(Moments::create_empty(cols, true)?)
    }

    pub(crate) fn from_moments(moments: Moments) -> Result<Self> {
        Ok(Self {
            row_buffer: RowBuffer::new(moments.get_column_count())?,
            moments,
            progress: SharedCallback::default(),
        })
    }

    /// Calls `callback` during each update, as [`Pca::progress`](crate::Pca::progress) does during a
    /// fit. Batches of up to 256 rows are only copied, and may not call it. It is not serialized.
    #[must_use]
    pub fn with_progress(
        self,
        callback: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        Self { progress: SharedCallback(Some(Arc::new(callback))), ..self }
    }

    /// Adds any number of rows, of any element type.
    ///
    /// # Errors
    /// [`Error::Columns`], [`Error::NotFinite`] or [`Error::Weight`] for an invalid batch,
    /// [`Error::Range`] if a variance overflows, [`Error::Memory`] and [`Error::Cancelled`]. The
    /// accumulator is then unchanged.
    pub fn update(&mut self, x: impl Data) -> Result<()> {
        let progress = self.progress.clone();
        self.add_batch(x.as_batch()?, Arithmetic::Double, progress.get_reporter())
    }

    /// Adds one row.
    ///
    /// # Errors
    /// [`Error::Columns`], [`Error::NotFinite`], [`Error::Range`] or [`Error::Memory`], as for
    /// [`update`](Self::update).
    pub fn update_row<T: Element>(&mut self, row: &[T]) -> Result<()> {
        self.update(MatRef::from_row(row))
    }

    /// Adds a batch, with products in `arithmetic` unless it is buffered.
    pub(crate) fn add_batch(
        &mut self,
        batch: Batch,
        arithmetic: Arithmetic,
        progress: ProgressReporter,
    ) -> Result<()> {
        let row_count = batch.matrix.rows();
        check_column_count(self.cols(), batch.matrix.cols())?;
        if row_count <= MAX_BUFFERED_BATCH_ROW_COUNT {
            if self.row_buffer.weights.len() + row_count > self.row_buffer.get_row_capacity() {
                self.flush_buffer()?;
            }
            if self.row_buffer.try_append_batch(batch, &self.moments)? {
                if row_count > 0 {
                    self.moments.element_type =
                        self.moments.element_type.max(batch.matrix.get_element_type());
                }
                return Ok(());
            }
        }
        self.merge_moments(&compute_batch_moments(batch, Some(arithmetic), progress)?)
    }

    fn compute_buffer_moments(&self, has_matrix: bool) -> Result<Moments> {
        let arithmetic = has_matrix.then_some(Arithmetic::Double);
        let moments =
            compute_batch_moments(self.row_buffer.as_batch(), arithmetic, ProgressReporter::default())?;
        Ok(Moments { element_type: self.moments.element_type, ..moments })
    }

    fn flush_buffer(&mut self) -> Result<()> {
        if !self.row_buffer.weights.is_empty() {
            self.moments.merge_moments(&self.compute_buffer_moments(true)?)?;
            self.row_buffer.weights.clear();
        }
        Ok(())
    }

    fn merge_moments(&mut self, other: &Moments) -> Result<()> {
        self.flush_buffer()?;
        self.moments.merge_moments(other)
    }

    pub(crate) fn into_moments(mut self) -> Result<Moments> {
        self.flush_buffer().map(|()| self.moments)
    }

    /// The moments of all rows, including the buffered ones.
    pub(crate) fn compute_total_moments(&self) -> Result<Cow<'_, Moments>> {
        self.merge_buffered_rows(true)
    }

    fn merge_buffered_rows(&self, has_matrix: bool) -> Result<Cow<'_, Moments>> {
        if self.row_buffer.weights.is_empty() {
            return Ok(Cow::Borrowed(&self.moments));
        }
        let mut moments = self.moments.try_clone(has_matrix)?;
        moments.merge_moments(&self.compute_buffer_moments(has_matrix)?)?;
        Ok(Cow::Owned(moments))
    }

    /// Adds all rows of `other`.
    ///
    /// # Errors
    /// [`Error::Columns`] if the column counts differ, [`Error::Range`] if a variance overflows, and
    /// [`Error::Memory`]. The accumulator is then unchanged.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        check_column_count(self.cols(), other.cols())?;
        self.merge_moments(&*other.compute_total_moments()?)
    }

    /// Multiplies the weight of all rows so far by `factor`, for exponential forgetting.
    ///
    /// # Errors
    /// [`Error::Parameter`] if `factor` is not from 0 to 1.
    pub fn decay(&mut self, factor: f64) -> Result<()> {
        if !(0.0..=1.0).contains(&factor) {
            return Err(Error::Parameter { name: "factor", value: factor, expected: "from 0 to 1" });
        }
        for weight in self.row_buffer.weights.iter_mut().chain([&mut self.moments.total_weight]) {
            *weight = Some(*weight * factor).filter(|w| w.is_normal()).unwrap_or(0.0);
        }
        Ok(())
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.moments.get_column_count()
    }

    /// The number of rows added, regardless of their weights.
    pub fn count(&self) -> u64 {
        self.moments.row_count + self.row_buffer.weights.len() as u64
    }

    /// The total weight of the rows: their number, if none was weighted or has decayed.
    pub fn weight(&self) -> f64 {
        self.moments.total_weight + self.row_buffer.weights.iter().sum::<f64>()
    }

    /// The mean of each column, or zeros before the first row.
    pub fn mean(&self) -> Vec<f64> {
        self.row_buffer.compute_means(&self.moments, self.weight())
    }

    /// The variance of each column, with divisor `weight() - ddof`.
    ///
    /// # Errors
    /// [`Error::NoRows`] or [`Error::TooFewRows`] if that divisor is not positive, [`Error::Range`]
    /// if a variance is outside the range of `f64`, and [`Error::Memory`].
    pub fn variances(&self, ddof: usize) -> Result<Vec<f64>> {
        self.merge_buffered_rows(false)?.compute_variances(ddof)
    }

    /// The covariance matrix, with divisor `weight() - ddof`.
    ///
    /// # Errors
    /// [`Error::NoRows`], [`Error::TooFewRows`], [`Error::Range`] or [`Error::Memory`], as for
    /// [`variances`](Self::variances).
    pub fn covariance(&self, ddof: usize) -> Result<Mat<f64>> {
        let moments = self.compute_total_moments()?;
        let (variances, scale) = (
            moments.compute_variances(ddof)?,
            (moments.total_weight / moments.compute_divisor(ddof)?).sqrt(),
        );
        let mut c = moments.compute_scaled_matrix(
            moments.get_lower_triangle(),
            &try_collect(variances.iter().map(|_| scale))?,
        )?;
        variances.iter().enumerate().for_each(|(j, &variance)| c.row_mut(j)[j] = variance);
        Ok(c)
    }

    /// The correlation matrix. A constant column has 1 on the diagonal and 0 elsewhere.
    ///
    /// # Errors
    /// [`Error::NoRows`] or [`Error::TooFewRows`] if the total weight is 0, [`Error::Range`] if a
    /// variance is outside the range of `f64`, and [`Error::Memory`].
    pub fn correlation(&self) -> Result<Mat<f64>> {
        let moments = self.compute_total_moments()?;
        let mut factors = moments.compute_variances(0)?;
        factors
            .iter_mut()
            .filter(|variance| **variance > 0.0)
            .for_each(|variance| *variance = 1.0 / variance.sqrt());
        let mut c = moments.compute_scaled_matrix(moments.get_lower_triangle(), &factors)?;
        c.as_mut_slice().iter_mut().for_each(|r| *r = r.clamp(-1.0, 1.0));
        (0..self.cols()).for_each(|j| c.row_mut(j)[j] = 1.0);
        Ok(c)
    }

    /// The variance of the data along `direction`: the Rayleigh quotient vᵀCv / vᵀv.
    ///
    /// # Errors
    /// [`Error::Length`], [`Error::NotFinite`] or [`Error::Parameter`] if `direction` has an invalid
    /// length, is not finite or is zero. [`Error::NoRows`], [`Error::TooFewRows`], [`Error::Range`]
    /// or [`Error::Memory`], as for [`variances`](Self::variances).
    pub fn variance_along(&self, direction: &[f64], ddof: usize) -> Result<f64> {
        check_length("direction", self.cols(), direction.len())?;
        DynMatrixView::from(MatRef::from_row(direction)).check_finite()?;
        let max_entry = compute_max_abs(direction);
        if max_entry == 0.0 {
            return Err(Error::Parameter { name: "the norm of direction", value: 0.0, expected: "positive" });
        }
        let (moments, v) =
            (self.compute_total_moments()?, try_collect(direction.iter().map(|x| x / max_entry))?);
        let (factor, lower_triangle) = (
            moments.total_weight / moments.compute_divisor(ddof)? / dot(&v, &v),
            moments.get_lower_triangle(),
        );
        let mut variance = 0.0;
        for (i, &x) in v.iter().enumerate() {
            variance += x
                * (x * moments.get_variance(i, factor)?
                    + 2.0 * factor * dot(&lower_triangle.row(i)[..i], &v));
        }
        let overflow_error = Error::Range { what: "the variance along the direction", index: None };
        if variance.is_finite() { Ok(variance.max(0.0)) } else { Err(overflow_error) }
    }
}

/// The moments of `batch`, with `squared_weight_ratio` computed from its weights, which may be unequal.
fn compute_batch_moments(
    batch: Batch,
    arithmetic: Option<Arithmetic>,
    progress: ProgressReporter,
) -> Result<Moments> {
    let mut moments = Moments::from_batch(batch, arithmetic, progress)?;
    if let Some(weights) = batch.weights.filter(|_| moments.total_weight > 0.0) {
        moments.squared_weight_ratio = weights.iter().map(|w| (w / moments.total_weight).powi(2)).sum();
    }
    Ok(moments)
}

/// The variance of each column of `x`, with the divisor total weight − `ddof`. It forms no matrix.
///
/// # Errors
/// [`Error::NoColumns`], [`Error::NoRows`], [`Error::TooFewRows`], [`Error::NotFinite`] or
/// [`Error::Weight`] for invalid data, [`Error::Range`] if a variance is outside the range of `f64`,
/// and [`Error::Memory`].
pub fn compute_column_variances(x: impl Data, ddof: usize) -> Result<Vec<f64>> {
    match x.as_batch()? {
        batch if batch.matrix.cols() == 0 => Err(Error::NoColumns),
        batch => Moments::from_batch(batch, None, ProgressReporter::default())?.compute_variances(ddof),
    }
}
