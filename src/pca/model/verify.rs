//! The check of a model against its data: that its components are eigenvectors of the covariance, that
//! their scores satisfy the six identities of PCA, and that no larger component was omitted.

use super::Model;
use super::complement::estimate_complement_variance;
use super::imputation::{Imputer, MissingPolicy};
use super::verification::{Check, Verification};
use crate::blas::{axpy, copy_lower_to_upper, dot, scal};
use crate::covariance::{Moments, compute_total_weight};
use crate::eigen;
use crate::error::{BoxError, Error, Result, check_column_count};
use crate::matrix::{Batch, Data, Mat, MatRef, allocate_zeros, try_collect};
use crate::operator::{CenteredView, SubspaceProjection, matmul};
use crate::parallel::chunk_range;
use crate::pca::fit::{BatchSource, Sink, read_row_batches};
use crate::progress::{ProgressReporter, Stage};
use crate::real::{Precision, compute_power_of_two_scale};

/// The tolerance of a residual or a correlation, in multiples of a variance's tolerance. The error of a
/// variance is of second order in those quantities.
const FIRST_ORDER_FACTOR: f64 = 10.0;

/// The tolerance of the entries of ΓΓᵀ − I, as a fraction of the relative tolerance of a variance.
const ORTHONORMALITY_FRACTION: f64 = 1e-2;

/// The margin on each estimate of a rounding error.
const ROUNDING_MARGIN: f64 = 4.0;

/// A bound, in multiples of p ε² times the trace, on the variance that rounding adds to a projection.
const PROJECTION_ROUNDING_FACTOR: f64 = 1e3;

/// The number of entries of an incomplete batch that are imputed per chunk: 8 MiB.
const IMPUTED_CHUNK_ENTRY_COUNT: usize = 1 << 20;

impl Model {
    /// Measures whether the model is the PCA of `x`, the data that was fitted. Missing entries are imputed
    /// according to the [`missing_policy`](Self::missing_policy).
    ///
    /// It makes one pass over the data. If the variance outside the components exceeds that of the last
    /// component, up to 40 more passes search for a larger one that was omitted.
    ///
    /// ```
    /// # use hotelling::{MatRef, Pca};
    /// let x = MatRef::from_row_major(&[1.0, 2.0, 2.0, 1.0, 3.0, 5.0, 4.0, 3.0], 4, 2)?;
    /// let model = Pca::new().fit(x)?;
    /// assert!(model.verify(x)?.holds());
    /// assert!(!model.verify(x.row_range(0..3))?.holds());
    /// # Ok::<(), hotelling::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::NoRows`] or [`Error::TooFewRows`] if the total weight of `x` is 0, [`Error::Columns`] if its
    /// column count is not the model's, [`Error::NotFinite`], [`Error::Weight`], [`Error::Range`],
    /// [`Error::Cancelled`] and [`Error::Memory`]; [`Error::Length`] or [`Error::Unsupported`] for an invalid
    /// [`Weighted`](crate::Weighted).
    pub fn verify(&self, x: impl Data) -> Result<Verification> {
        self.verify_batches(|sink| Ok(sink.push(&x)?))
    }

    /// As [`verify`](Self::verify), for a source like that of [`Pca::fit_batches`](crate::Pca::fit_batches).
    ///
    /// # Errors
    /// [`Error::Source`] if `source` fails, [`Error::SourceChanged`] if its row count differs between passes,
    /// and as [`verify`](Self::verify): `NoRows`, `TooFewRows`, `Columns`, `NotFinite`, `Weight`, `Range`,
    /// `Length`, `Unsupported`, `Cancelled` or `Memory`.
    pub fn verify_batches(
        &self,
        mut source: impl FnMut(&mut Sink<'_>) -> Result<(), BoxError>,
    ) -> Result<Verification> {
        Verifier::new(self, &mut source)?.run_checks()
    }
}

/// Runs the checks on Z, the data scaled as in a fit: ZᵀZ is the covariance times `variance_scale`.
struct Verifier<'a, 'b> {
    model: &'a Model,
    source: &'a mut BatchSource<'b>,
    /// The power of two that scales the model's total variance to about 1.
    variance_scale: f64,
    /// The mean of each score, in its standard deviations, that the rounding of the column means can cause.
    /// That rounding is relative to the columns' standard deviations.
    mean_errors: Vec<f64>,
    /// The row count of the first pass.
    row_count: Option<u64>,
}

impl<'a, 'b> Verifier<'a, 'b> {
    fn new(model: &'a Model, source: &'a mut BatchSource<'b>) -> Result<Self> {
        let total_variance = model.total_variance;
        let variance_scale =
            if total_variance > 0.0 { compute_power_of_two_scale::<f64>(total_variance) } else { 1.0 };
        let mean_error_factor = ROUNDING_MARGIN * model.element_type.get_precision().get_epsilon();
        let mean_errors = try_collect(model.variances.iter().enumerate().map(|(i, variance)| {
            let terms = model.components.row(i).iter().zip(&model.column_variances);
            mean_error_factor
                * terms.map(|(v, column_variance)| v.abs() * column_variance.sqrt()).sum::<f64>()
                / variance.sqrt()
        }))?;
        Ok(Self { model, source, variance_scale, mean_errors, row_count: None })
    }

    /// The factor from model units to Z.
    fn get_entry_scale(&self) -> f64 {
        self.variance_scale.sqrt() / self.model.divisor.sqrt()
    }

    /// One pass that projects Z on `vectors`, and adds the columns' moments to `moments` if given.
    fn project_data(
        &mut self,
        vectors: MatRef<f64>,
        mut moments: Option<&mut Moments>,
    ) -> Result<SubspaceProjection> {
        let (model, entry_scale) = (self.model, self.get_entry_scale());
        let (mut projection, mut row_count) = (SubspaceProjection::new(vectors)?, 0);
        let mut add_batch = |batch: Batch| {
            if let Some(moments) = &mut moments {
                moments.merge_moments(&Moments::from_batch(batch, None, ProgressReporter::default())?)?;
            }
            let mut transform = model.get_column_transform(batch.matrix, Precision::Double)?;
            for (scale, &variance) in transform.scale.iter_mut().zip(&model.column_variances) {
                // As in a fit, a constant column is zero in Z. `compute_trace` checks that it is constant.
                *scale *= if variance > 0.0 { entry_scale } else { 0.0 };
            }
            projection.add_rows(CenteredView::new(batch, &transform), vectors, &mut |block_row_count| {
                row_count += block_row_count as u64;
                model
                    .progress
                    .get_reporter()
                    .report_progress(Stage::Verifying, row_count as f64 / model.sample_count.max(1) as f64)
            })
        };
        read_row_batches(self.source, &mut |batch| visit_imputed_chunks(model, batch, &mut add_batch))?;
        if *self.row_count.get_or_insert(row_count) == row_count {
            Ok(projection)
        } else {
            Err(Error::SourceChanged)
        }
    }

    /// The trace of ZᵀZ, plus the variance of each constant column that varies by more than rounding error.
    fn compute_trace(&self, moments: &Moments) -> f64 {
        let (model_transform, deviation_scale) =
            (&self.model.transform, self.get_entry_scale() * moments.total_weight.sqrt());
        let compute_second_moment = |j: usize| {
            let deviation = moments.variances[j].sqrt().hypot(moments.center_mean(model_transform, j));
            let rounding_error =
                ROUNDING_MARGIN * self.model.element_type.storage_epsilon() * model_transform.shift[j].abs();
            let is_constant = self.model.column_variances[j] == 0.0 && deviation <= rounding_error;
            if is_constant { 0.0 } else { (deviation * (model_transform.scale[j] * deviation_scale)).powi(2) }
        };
        (0..moments.get_column_count()).map(compute_second_moment).sum()
    }

    /// The error that the model's own bound allows for variance `i`. The worst-case bounds of `f32`
    /// arithmetic greatly exceed the accuracy guarantee, so they are ignored where it applies.
    fn get_error_bound(&self, i: usize) -> f64 {
        let Model { variances, error_bounds, is_signal, element_type, .. } = self.model;
        let precision = element_type.get_precision();
        let is_guaranteed =
            is_signal[i] && variances[i] >= precision.get_min_guaranteed_ratio() * variances[0];
        if is_guaranteed && precision == Precision::Single { 0.0 } else { error_bounds[i] }
    }

    /// The relative tolerance of the variance of component `i`. Below 1e-16 of the total variance, the
    /// rounding error of the projection dominates.
    fn get_tolerance(&self, i: usize) -> f64 {
        let Model { variances, total_variance, element_type, .. } = self.model;
        let rounding_error = ROUNDING_MARGIN * f64::EPSILON * (total_variance / variances[i]).sqrt();
        element_type.get_precision().get_relative_tolerance()
            + self.get_error_bound(i) / variances[i]
            + rounding_error
            + self.mean_errors[i].powi(2)
    }

    /// The largest variance in Z that is consistent with component `i` being rounding noise.
    fn get_noise_limit(&self, i: usize) -> f64 {
        let (model, precision) = (self.model, self.model.element_type.get_precision());
        ROUNDING_MARGIN * (model.error_bounds[i] + model.variances[i]) * self.variance_scale
            + PROJECTION_ROUNDING_FACTOR * model.n_features() as f64 * f64::EPSILON.powi(2)
            + precision.get_relative_tolerance() * precision.get_min_guaranteed_ratio()
    }

    /// ‖Cv − λv‖/λ for each signal component, with the larger components projected out.
    fn compute_residuals(&self, operator_products: &Mat<f64>) -> Result<Vec<f64>> {
        let (model, v) = (self.model, self.model.components());
        let coefficients = matmul(operator_products.view().transpose(), v.transpose())?;
        let mut norms = allocate_zeros(v.rows())?;
        for i in (0..v.rows()).filter(|&i| model.is_signal[i]) {
            let variance = model.variances[i] * self.variance_scale;
            let mut residual =
                try_collect((0..v.cols()).map(|j| operator_products[(j, i)] - variance * v[(i, j)]))?;
            (0..i).for_each(|c| axpy(-coefficients[(i, c)], v.row(c), &mut residual));
            scal(1.0 / variance, &mut residual);
            norms[i] = dot(&residual, &residual).sqrt();
        }
        Ok(norms)
    }

    /// Compares the largest variance orthogonal to the components with that of the last component.
    /// `complement_trace` is the sum of the variances orthogonal to the components.
    fn check_complement(&mut self, complement_trace: f64) -> Result<Check> {
        let (model, last_index) = (self.model, self.model.n_components() - 1);
        let variance = model.variances[last_index] * self.variance_scale;
        let variance_limit = match model.is_signal[last_index] {
            true => variance * (1.0 + FIRST_ORDER_FACTOR * self.get_tolerance(last_index)),
            false => self.get_noise_limit(last_index),
        };
        let trace_error = ROUNDING_MARGIN * model.n_features() as f64 * f64::EPSILON;
        let complement_variance = if model.n_components() >= model.n_features()
            || complement_trace + trace_error <= variance_limit
        {
            0.0
        } else {
            estimate_complement_variance(model.components(), variance_limit, &mut |vectors| {
                Ok(self.project_data(vectors, None)?.operator_products)
            })?
        };
        let error_scale = if model.is_signal[last_index] { variance } else { 1.0 };
        let excess_variance = (complement_variance - variance).clamp(0.0, f64::INFINITY);
        Ok(Check::from_worst_case(
            "no larger component is omitted",
            [(excess_variance / error_scale, (variance_limit - variance) / error_scale)],
        ))
    }

    fn run_checks(mut self) -> Result<Verification> {
        let (model, variance_scale) = (self.model, self.variance_scale);
        let (k, p, v) = (model.n_components(), model.n_features(), model.components());
        let mut moments = Moments::create_empty(p, false)?;
        let projection = self.project_data(v, Some(&mut moments))?;
        moments.compute_divisor(0)?;
        let SubspaceProjection {
            projected_matrix: mut score_covariance, operator_products, score_sums, ..
        } = projection;
        copy_lower_to_upper(score_covariance.view_mut());
        let trace = self.compute_trace(&moments);
        let complement_check =
            self.check_complement(trace - (0..k).map(|i| score_covariance[(i, i)]).sum::<f64>())?;

        let variances = try_collect(model.variances.iter().map(|variance| variance * variance_scale))?;
        let correlate_scores =
            |i: usize, j: usize| score_covariance[(i, j)] / variances[i].sqrt() / variances[j].sqrt();
        let residuals = self.compute_residuals(&operator_products)?;
        let gram = matmul(v, v.transpose())?;
        let list_signal_indices = |end_index: usize| (0..end_index).filter(|&i| model.is_signal[i]);

        let relative_tolerance = model.element_type.get_precision().get_relative_tolerance();
        let residual_cases =
            list_signal_indices(k).map(|i| (residuals[i], FIRST_ORDER_FACTOR * self.get_tolerance(i)));
        let gram_cases = (0..k)
            .flat_map(|i| (0..=i).map(move |j| (i, j)))
            .map(|(i, j)| (gram[(i, j)] - f64::from(i == j), ORTHONORMALITY_FRACTION * relative_tolerance));
        let mean_cases = list_signal_indices(if model.is_centered { k } else { 0 }).map(|i| {
            (
                score_sums[i] / (variances[i] * moments.total_weight).sqrt(),
                self.get_tolerance(i) + self.mean_errors[i],
            )
        });
        let variance_cases = (0..k).map(|i| match model.is_signal[i] {
            true => (score_covariance[(i, i)] / variances[i] - 1.0, self.get_tolerance(i)),
            false => (score_covariance[(i, i)], self.get_noise_limit(i)),
        });
        let correlation_cases =
            list_signal_indices(k).flat_map(|i| list_signal_indices(i).map(move |j| (i, j))).map(|(i, j)| {
                (
                    correlate_scores(i, j),
                    FIRST_ORDER_FACTOR * self.get_tolerance(i).max(self.get_tolerance(j)),
                )
            });
        let order_cases =
            variances.array_windows().map(|[larger, smaller]| ((smaller - larger).max(0.0), f64::EPSILON));
        let trace_tolerance =
            relative_tolerance + (0..k).map(|i| self.get_error_bound(i)).sum::<f64>() * variance_scale;
        let variance_sum = variances.iter().sum::<f64>() + model.residual_variance * variance_scale;
        let trace_cases =
            [model.total_variance * variance_scale, variance_sum].map(|sum| (sum - trace, trace_tolerance));

        let mut checks = vec![
            Check::from_worst_case("residuals are small", residual_cases),
            Check::from_worst_case("components are orthonormal", gram_cases),
            Check::from_worst_case("scores have mean 0", mean_cases),
            Check::from_worst_case("scores have the model's variances", variance_cases),
            Check::from_worst_case("scores are uncorrelated", correlation_cases),
            Check::from_worst_case("variances descend", order_cases),
            Check::from_worst_case("variances sum to the trace", trace_cases),
        ];
        if model.rank() == p && k == p {
            // det C / Π λ is the determinant of the covariance of the whitened scores.
            let correlations = Mat::from_fn(k, k, |i, j| correlate_scores(i.max(j), i.min(j)))?;
            let log_ratio = match eigen::values(correlations.view()) {
                Err(Error::NotFinite { .. } | Error::Range { .. }) => f64::INFINITY,
                spectrum => spectrum?.iter().map(|value| value.ln()).sum(),
            };
            let tolerance = (0..k).map(|i| self.get_tolerance(i)).sum();
            checks.push(Check::from_worst_case("their product is the determinant", [(log_ratio, tolerance)]));
        }
        checks.push(complement_check);
        Ok(Verification { residuals, checks })
    }
}

/// Passes `batch` to `visit_batch`: unchanged, or in imputed chunks if it has NaN entries that
/// `model.missing_policy` accepts.
fn visit_imputed_chunks(
    model: &Model,
    batch: Batch,
    visit_batch: &mut dyn FnMut(Batch) -> Result<()>,
) -> Result<()> {
    let (matrix, p) = (batch.matrix, model.n_features());
    check_column_count(p, matrix.cols())?;
    if model.missing_policy == MissingPolicy::Error || matrix.find_entry(f64::is_nan).is_none() {
        return visit_batch(batch);
    }
    // Errors are located before the batch is split, so that their row indices are relative to it.
    compute_total_weight(batch)?;
    matrix.check_not_infinite()?;
    let imputer = Imputer::new(model, model.missing_policy)?;
    chunk_range(0..matrix.rows(), IMPUTED_CHUNK_ENTRY_COUNT.div_ceil(p)).try_for_each(|row_range| {
        let imputed_chunk = imputer.impute_matrix::<f64>(matrix.get_block(row_range.clone(), 0..p))?;
        visit_batch(Batch {
            matrix: imputed_chunk.view().into(),
            weights: batch.weights.map(|weights| &weights[row_range]),
        })
    })
}
