//! Principal component analysis: the options, the entry points and the fitted model.

mod criteria;
mod fit;
mod missing;
mod model;
mod options;
mod selection;

pub use fit::{Pass, PassResult, Sink, Solver};
use fit::{Preprocessing, Side};
use missing::Input;
pub use model::public::*;
use selection::ComponentSelection;

use crate::covariance::Covariance;
use crate::error::{BoxError, Error, Result};
use crate::matrix::{Data, Mat, MatRef};
use crate::progress::{ProgressReporter, SharedCallback};
use crate::real::Real;

/// The options of a fit. It borrows nothing, and can be reused.
///
/// By default the data is centered and not scaled, variances have the divisor n − 1, and there are
/// min(rows, cols) components.
///
/// ```
/// use hotelling::{MatRef, Pca};
///
/// let x = MatRef::from_row_major(&[1.0, 2.0, 2.0, 4.1, 3.0, 5.9, 4.0, 8.0], 4, 2)?;
/// let model = Pca::new().standardize(true).variance_fraction(0.95).fit(x)?;
/// assert_eq!(model.n_components(), 1);
/// # Ok::<(), hotelling::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Pca {
    selection: ComponentSelection,
    preprocessing: Preprocessing,
    missing_policy: MissingPolicy,
    whiten: bool,
    solver: Solver,
    seed: u64,
    progress: SharedCallback,
}

impl Pca {
    fn get_reporter(&self) -> ProgressReporter<'_> {
        self.progress.get_reporter()
    }

    /// Applies the criterion and the missing policy, which the fit driver ignores, to `model`.
    fn finish_model(&self, model: Model) -> Result<Model> {
        Ok(criteria::apply_criterion(self, model)?.with_missing_policy(self.missing_policy))
    }

    /// Fits the rows of `x`, without copying them.
    ///
    /// Every variance has a relative error of at most 1e-8 (1e-3 for `f32`, `f16` and `bf16` data),
    /// down to 1e-16 (1e-8) of the largest, regardless of the column means.
    ///
    /// # Errors
    /// - [`Error::NoColumns`], [`Error::NoRows`] or [`Error::TooFewRows`] for insufficient data.
    /// - [`Error::NotFinite`], [`Error::Weight`] or [`Error::Length`] for an invalid entry or invalid
    ///   weights.
    /// - [`Error::Components`] or [`Error::Parameter`] for an option out of range.
    /// - [`Error::Range`] if a variance is outside the range of `f64`.
    /// - [`Error::NoConvergence`] if an iteration or a refinement reaches its limit.
    /// - [`Error::NoObservedValues`], [`Error::IterationLimit`] or [`Error::Unsupported`] if missing entries
    ///   cannot be imputed; see [`with_missing_policy`](Self::with_missing_policy).
    /// - [`Error::Memory`] and [`Error::Cancelled`].
    pub fn fit(&self, x: impl Data) -> Result<Model> {
        let batch = x.as_batch()?;
        if batch.weights.is_none() && batch.matrix.rows() > 0 {
            criteria::check_sample_size(self, batch.matrix.rows() as f64, batch.matrix.cols())?;
        }
        missing::fit_input(self, Input::InMemory(batch))
    }

    /// Fits `x`, and returns its scores too.
    ///
    /// # Errors
    /// [`Error::Range`] if a score overflows its type.
    /// As [`fit`](Self::fit): `NoColumns`, `NoRows`, `TooFewRows`, `NotFinite`, `Weight`, `Length`,
    /// `Components`, `Parameter`, `Range`, `NoConvergence`, `NoObservedValues`, `IterationLimit`,
    /// `Unsupported`, `Memory` or `Cancelled`.
    pub fn fit_transform<D: Data>(&self, x: D) -> Result<(Model, Mat<D::Element>)> {
        let model = self.fit(&x)?;
        let scores = model.transform(x)?;
        Ok((model, scores))
    }

    /// Fits data that arrives in batches of rows, in memory independent of the row count, and as
    /// accurately as [`fit`](Self::fit).
    ///
    /// `source` pushes all batches, and is called once for each pass. Up to 2,500 columns require one
    /// pass unless small variances need refinement. Few components of more columns are found by an
    /// iteration, which stores no cols × cols matrix.
    ///
    /// ```
    /// use hotelling::{MatRef, Pca};
    ///
    /// let entries: Vec<f64> = (0..3000).map(|i| f64::from(i).sin()).collect();
    /// let model = Pca::new().components(2).fit_batches(|sink| {
    ///     for batch_entries in entries.chunks(300) {
    ///         sink.push(MatRef::from_row_major(batch_entries, batch_entries.len() / 3, 3)?)?;
    ///     }
    ///     Ok(())
    /// })?;
    /// assert_eq!(model.n_samples(), 1000);
    /// # Ok::<(), hotelling::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Columns`] if the batches differ in their column counts, [`Error::Source`] if `source` fails,
    /// and [`Error::SourceChanged`] if it changes between passes. Row indices count from the first batch.
    /// As [`fit`](Self::fit): `NoColumns`, `NoRows`, `TooFewRows`, `NotFinite`, `Weight`, `Length`,
    /// `Components`, `Parameter`, `Range`, `NoConvergence`, `NoObservedValues`, `IterationLimit`,
    /// `Unsupported`, `Memory` or `Cancelled`.
    pub fn fit_batches(
        &self,
        mut source: impl FnMut(&mut Sink<'_>) -> Result<(), BoxError>,
    ) -> Result<Model> {
        missing::fit_input(self, Input::Batches(Side::Covariance, &mut source))
    }

    /// As [`fit_batches`](Self::fit_batches), for wide data stored by variable: each batch contains
    /// all rows of the next columns, with the same weights if any.
    ///
    /// Up to 2,500 rows, the Gram matrix is summed over the batches, and a second pass gives the
    /// components. Few components of more rows are found by an iteration.
    ///
    /// ```
    /// use hotelling::{MatRef, Pca};
    ///
    /// let variables: Vec<f64> = (0..3000).map(|i| f64::from(i * i).sin()).collect();
    /// let model = Pca::new().components(2).fit_column_batches(|sink| {
    ///     for columns in variables.chunks(500) {
    ///         sink.push(MatRef::from_col_major(columns, 10, 50)?)?;
    ///     }
    ///     Ok(())
    /// })?;
    /// assert_eq!((model.n_samples(), model.n_features()), (10, 300));
    /// # Ok::<(), hotelling::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Length`] if the batches differ in their row counts, [`Error::Source`] if `source` fails, and
    /// [`Error::SourceChanged`] if it changes between passes. Column indices count from the first batch.
    /// As [`fit`](Self::fit): `NoColumns`, `NoRows`, `TooFewRows`, `NotFinite`, `Weight`, `Length`,
    /// `Components`, `Parameter`, `Range`, `NoConvergence`, `NoObservedValues`, `Unsupported`,
    /// `Memory` or `Cancelled`.
    pub fn fit_column_batches(
        &self,
        mut source: impl FnMut(&mut Sink<'_>) -> Result<(), BoxError>,
    ) -> Result<Model> {
        missing::fit_input(self, Input::Batches(Side::Gram, &mut source))
    }

    /// Fits rows that are partitioned over threads, processes or machines, as accurately as
    /// [`fit`](Self::fit) and with the passes of [`fit_batches`](Self::fit_batches).
    ///
    /// `run_pass` is called once for each pass. It must process every partition with
    /// [`Pass::process_batch`], and return the merged result.
    ///
    /// ```
    /// use hotelling::{MatRef, Pca};
    ///
    /// let first_partition = MatRef::from_row_major(&[1.0, 2.0, 3.0, 5.0], 2, 2)?;
    /// let second_partition = MatRef::from_row_major(&[5.0, 2.0], 1, 2)?;
    /// let model = Pca::new().fit_partitions(|pass| {
    ///     let mut merged_result = pass.process_batch(first_partition)?;
    ///     merged_result.merge_result(pass.process_batch(second_partition)?)?;
    ///     Ok(merged_result)
    /// })?;
    /// assert_eq!(model.mean(), [3.0, 3.0]);
    /// # Ok::<(), hotelling::Error>(())
    /// ```
    ///
    /// # Errors
    /// An [`Error`] from `run_pass` unchanged, and any other error as [`Error::Source`];
    /// [`Error::SourceChanged`] if the data changes between passes; and [`Error::Unsupported`] for the
    /// result of another pass, or for a NaN that the missing policy allows.
    /// As [`fit`](Self::fit): `NoColumns`, `NoRows`, `TooFewRows`,
    /// `Components`, `Parameter`, `Length`, `Range`, `NoConvergence`, `Memory` or `Cancelled`.
    pub fn fit_partitions(
        &self,
        mut run_pass: impl FnMut(&Pass) -> Result<PassResult, BoxError>,
    ) -> Result<Model> {
        self.fit_partitioned_side(Side::Covariance, &mut run_pass)
    }

    /// As [`fit_partitions`](Self::fit_partitions), for partitions of the columns, which
    /// [`Pass::process_column_batch`] processes.
    ///
    /// # Errors
    /// [`Error::Parameter`] if the batches overlap, leave a gap or differ in their weights.
    /// As [`fit_partitions`](Self::fit_partitions): the errors of `run_pass`, `Source`, `SourceChanged`,
    /// `Unsupported`, `NoColumns`, `NoRows`, `TooFewRows`,
    /// `Components`, `Parameter`, `Length`, `Range`, `NoConvergence`, `Memory` or `Cancelled`.
    pub fn fit_column_partitions(
        &self,
        mut run_pass: impl FnMut(&Pass) -> Result<PassResult, BoxError>,
    ) -> Result<Model> {
        self.fit_partitioned_side(Side::Gram, &mut run_pass)
    }

    fn fit_partitioned_side(
        &self,
        side: Side,
        run_pass: &mut dyn FnMut(&Pass) -> Result<PassResult, BoxError>,
    ) -> Result<Model> {
        match fit::fit_partitions(self, side, &mut |pass| run_pass(pass).map_err(unwrap_source_error)) {
            Err(Error::NotFinite { .. }) if self.missing_policy != MissingPolicy::Error => {
                Err(missing::INCOMPLETE_PARTITION_ERROR)
            }
            result => self.finish_model(result?),
        }
    }

    /// Fits the rows of an accumulator.
    ///
    /// The rows cannot be read again, so a small variance is only as accurate as
    /// [`Model::variance_error_bounds`] indicates, and one below its bound counts as noise.
    ///
    /// # Errors
    /// [`Error::NoRows`], [`Error::TooFewRows`], [`Error::Components`], [`Error::Parameter`],
    /// [`Error::Range`], [`Error::Memory`] or [`Error::Cancelled`], as for [`fit`](Self::fit); and
    /// [`Error::Unsupported`] if a solver other than [`Solver::Covariance`] is forced.
    pub fn fit_covariance(&self, covariance: &Covariance) -> Result<Model> {
        self.finish_model(fit::fit_moments(self, &*covariance.compute_total_moments()?)?)
    }

    /// Fits a covariance or correlation matrix that was computed from `rows` rows with the divisor
    /// `rows - ddof`. If `mean` is `None`, the data is assumed to be centered.
    ///
    /// ```
    /// use hotelling::{MatRef, Pca};
    ///
    /// let correlation = MatRef::from_row_major(&[1.0, 0.6, 0.6, 1.0], 2, 2)?;
    /// let model = Pca::new().fit_covariance_matrix(correlation, None, 100)?;
    /// assert!((model.explained_variance()[0] - 1.6).abs() < 1e-14);
    /// # Ok::<(), hotelling::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::NotSquare`], [`Error::NoColumns`], [`Error::NotFinite`], [`Error::NotSymmetric`] or
    /// [`Error::NotCovariance`] for an invalid `matrix`, and [`Error::Length`] if the length of `mean` is not
    /// its order. As [`fit_covariance`](Self::fit_covariance): `NoRows`, `TooFewRows`, `Components`,
    /// `Parameter`, `Range`, `Unsupported`, `Memory` or `Cancelled`.
    pub fn fit_covariance_matrix<T: Real>(
        &self,
        matrix: MatRef<'_, T>,
        mean: Option<&[f64]>,
        rows: u64,
    ) -> Result<Model> {
        self.finish_model(fit::fit_covariance_matrix(self, matrix, mean, rows)?)
    }
}

fn unwrap_source_error(error: BoxError) -> Error {
    error.downcast().map_or_else(|other| Error::Source(other.into()), |error| *error)
}
