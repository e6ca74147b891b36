//! The blocked evaluation of scores and row statistics. Each block of rows is projected on the
//! components, and its statistic is computed from the scores while they are in cache.

use super::Model;
use super::imputation::{Imputer, MissingPolicy};
use super::projection::{ProjectionCells, Projectors};
use super::residual_norms::compute_squared_residuals;
use super::transform::apply_affine_map;
use crate::blas::{PrefetchCursor, UpdateMode, compute_max_abs, copy_matrix, dot};
use crate::error::{Error, Result, check_column_count};
use crate::matrix::{AlignedMatrix, Data, DynMatrixView, Mat, MatMut, MatRef, try_collect};
use crate::operator::{CenteredView, Projector, add_squared_row_norms};
use crate::progress::{ProgressCounter, ProgressReporter, Stage};
use crate::real::{Precision, Real};

pub const OVERFLOW_ERROR: Error = Error::Range { what: "the result for a row", index: None };

/// The size of the buffer of residual rows: half of a 32 KiB L1 cache.
const ROW_BUFFER_BYTES: usize = 16 << 10;

/// The row count of the row buffer is a multiple of this value, the largest MR of the microkernel.
const ROW_BUFFER_ALIGNMENT: usize = 8;

/// For long rows, the maximum row count of the row buffer, which amortizes reading the packed components.
const MAX_AMORTIZING_ROW_COUNT: usize = 64;

/// `constant` + `t_squared_weight` · T² + `residual_weight` · ‖residual‖².
#[derive(Clone, Copy, PartialEq)]
pub struct QuadraticForm {
    pub constant: f64,
    pub t_squared_weight: f64,
    pub residual_weight: f64,
}

impl QuadraticForm {
    pub const T_SQUARED: Self = Self { constant: 0.0, t_squared_weight: 1.0, residual_weight: 0.0 };
    pub const SQUARED_RESIDUAL: Self = Self { constant: 0.0, t_squared_weight: 0.0, residual_weight: 1.0 };
}

#[derive(Clone, Copy, PartialEq)]
pub enum RowStatistic {
    Scores,
    UnwhitenedScores,
    /// T² and ‖y‖².
    ScoreNorms,
    Cos2,
    VarianceContributions,
    TSquaredContributions,
    Residuals,
    Quadratic(QuadraticForm),
}

impl RowStatistic {
    fn needs_residuals(self) -> bool {
        match self {
            Self::Quadratic(form) => form.residual_weight != 0.0,
            other => other == Self::Residuals,
        }
    }
}

impl Model {
    pub(super) fn validate_input<'a>(&self, x: &'a impl Data) -> Result<DynMatrixView<'a>> {
        let matrix = x.as_batch()?.matrix;
        check_column_count(self.n_features(), matrix.cols())?;
        Ok(matrix)
    }

    pub(super) fn compute_row_statistic<O: Real>(
        &self,
        x: &impl Data,
        statistic: RowStatistic,
    ) -> Result<Mat<O>> {
        let matrix = self.validate_input(x)?;
        let column_count = match statistic {
            RowStatistic::Quadratic(_) => 1,
            RowStatistic::Residuals | RowStatistic::TSquaredContributions => self.n_features(),
            _ => self.n_components(),
        };
        let mut out = Mat::create_zeros_in_parallel(matrix.rows(), column_count)?;
        self.write_row_statistic(matrix, statistic, out.view_mut())?;
        Ok(out)
    }

    /// Calls non-generic functions, so that dependent crates do not compile the kernels again.
    pub(super) fn write_row_statistic<O: Real>(
        &self,
        matrix: DynMatrixView,
        statistic: RowStatistic,
        mut out: MatMut<O>,
    ) -> Result<()> {
        #[inline(never)]
        fn write_statistic_f32(
            model: &Model,
            matrix: DynMatrixView,
            statistic: RowStatistic,
            out: MatMut<f32>,
        ) -> Result<()> {
            model.evaluate_rows(matrix, statistic, out)
        }
        #[inline(never)]
        fn write_statistic_f64(
            model: &Model,
            matrix: DynMatrixView,
            statistic: RowStatistic,
            out: MatMut<f64>,
        ) -> Result<()> {
            model.evaluate_rows(matrix, statistic, out)
        }
        match out.downcast() {
            Some(out) => write_statistic_f32(self, matrix, statistic, out),
            None => write_statistic_f64(self, matrix, statistic, out.downcast().expect("`O` is f32 or f64")),
        }
    }

    /// Assumes complete rows first, so that they are never scanned for NaN.
    fn evaluate_rows<O: Real>(
        &self,
        matrix: DynMatrixView,
        statistic: RowStatistic,
        mut out: MatMut<O>,
    ) -> Result<()> {
        let evaluation_result = if statistic == RowStatistic::Scores
            && let Some(result) = self.try_write_scores_unblocked(matrix, out.reborrow())
        {
            result
        } else if matrix.as_sparse().is_none() {
            self.evaluate_complete_rows(matrix, statistic, out.reborrow())
        } else {
            match statistic {
                RowStatistic::Quadratic(form) if statistic.needs_residuals() => {
                    self.evaluate_sparse_quadratic_form(matrix, form, out.reborrow())
                }
                RowStatistic::Cos2 => self.evaluate_sparse_cos2(matrix, out.reborrow()),
                _ => self.evaluate_complete_rows(matrix, statistic, out.reborrow()),
            }
        };
        match evaluation_result {
            Err(Error::NotFinite { .. }) if self.missing_policy != MissingPolicy::Error => {
                let projectors =
                    Projectors::<f64> { forward: Projector::default(), backward: Projector::default() };
                Imputer::new(self, self.missing_policy)?.for_each_block(matrix, out, &|_, block, out| {
                    self.evaluate_blocks(
                        &projectors,
                        block.get_rows().into(),
                        statistic,
                        &create_null_counter(),
                        out,
                    )
                })
            }
            result => result,
        }
    }

    pub(super) fn evaluate_complete_rows<O: Real>(
        &self,
        matrix: DynMatrixView,
        statistic: RowStatistic,
        mut out: MatMut<O>,
    ) -> Result<()> {
        let min_variance = match statistic {
            RowStatistic::Residuals => self.residual_variance,
            _ if statistic.needs_residuals() => self.get_min_signal_variance().min(self.residual_variance),
            _ => self.get_min_signal_variance(),
        };
        self.run_with_f64_fallback::<O>(matrix, min_variance, |compute_precision| {
            let (cache, row_counter, out) =
                (&self.derived_state.projections, &self.create_row_counter(matrix), out.reborrow());
            match compute_precision {
                Precision::Single => {
                    self.evaluate_with_cache(&cache.f32_cells, matrix, statistic, row_counter, out)
                }
                Precision::Double => {
                    self.evaluate_with_cache(&cache.f64_cells, matrix, statistic, row_counter, out)
                }
            }
        })
    }

    pub(super) fn evaluate_with_cache<U: Real, O: Real>(
        &self,
        cells: &ProjectionCells<U>,
        matrix: DynMatrixView,
        statistic: RowStatistic,
        row_counter: &ProgressCounter,
        out: MatMut<O>,
    ) -> Result<()> {
        let projection = self.get_projection(cells, matrix)?;
        let z = CenteredView::new(matrix.into(), &projection.transform);
        self.evaluate_blocks(&projection.projectors, z, statistic, row_counter, out)
    }

    /// Evaluates `statistic` on the rows of `z`, with the products in `U`.
    fn evaluate_blocks<U: Real, O: Real>(
        &self,
        Projectors { forward, backward }: &Projectors<U>,
        z: CenteredView,
        statistic: RowStatistic,
        row_counter: &ProgressCounter,
        out: MatMut<O>,
    ) -> Result<()> {
        let (k, p) = (self.n_components(), self.n_features());
        if statistic == RowStatistic::Scores {
            let gains = try_collect((0..k).map(|c| self.get_whitening_gain(c)))?;
            return apply_affine_map(forward, z, self.components(), [&gains, &[]], row_counter, out);
        }
        let is_contribution = statistic == RowStatistic::TSquaredContributions;
        let needs_panels = statistic.needs_residuals() || is_contribution;
        let needs_buffer = needs_panels || statistic == RowStatistic::Cos2;
        let panels = needs_panels.then(|| backward.get_panels(self.components().transpose())).transpose()?;
        let row_bytes = size_of::<U>() * if needs_buffer { p.max(ROW_BUFFER_ALIGNMENT) } else { 1 };
        let min_chunk_row_count = k.clamp(ROW_BUFFER_ALIGNMENT, MAX_AMORTIZING_ROW_COUNT);
        let chunk_row_count =
            (ROW_BUFFER_BYTES / row_bytes).max(min_chunk_row_count).next_multiple_of(ROW_BUFFER_ALIGNMENT);

        let needs_norms = needs_panels && matches!(statistic, RowStatistic::Quadratic(_));
        let subtracts_norms = self.should_subtract_norms::<U>();
        forward.project_rows(z, self.components(), out, &|block_rows, products, out| {
            let mut squared_norms =
                Mat::create_zeros(2, if needs_norms { chunk_row_count.min(block_rows.len()) } else { 0 })?;
            let mut row_buffer = AlignedMatrix::<U>::create_zeros(
                chunk_row_count.min(block_rows.len()),
                if needs_buffer { p } else { 0 },
            )?;
            for (rows, mut out) in out.into_row_chunks(chunk_row_count) {
                let scores = products.as_view(k).row_range(rows.clone());
                let mut buffered_rows = row_buffer.as_padded_view_mut().row_range(0..rows.len());
                if needs_buffer && !is_contribution {
                    z.row_range(block_rows.start + rows.start..block_rows.start + rows.end)
                        .write_entries(buffered_rows.reborrow());
                }
                let prefetch_cursor = &mut PrefetchCursor::default();
                match panels {
                    Some(panels) if is_contribution => {
                        let whiten_score = |i, c| {
                            U::from_f64(scores[(i, c)].to_f64() * self.derived_state.inverse_deviations[c])
                        };
                        panels.multiply_panels(
                            buffered_rows,
                            UpdateMode::Set,
                            Mat::from_fn(rows.len(), k, whiten_score)?.view(),
                            0,
                            prefetch_cursor,
                        );
                    }
                    Some(panels) if needs_norms => {
                        let mut squared_norms = squared_norms.view_mut().col_range(0..rows.len());
                        compute_squared_residuals(
                            buffered_rows,
                            scores,
                            panels,
                            subtracts_norms,
                            squared_norms.get_row_pair(0, 1),
                        );
                    }
                    Some(panels) => panels.multiply_panels(
                        buffered_rows,
                        UpdateMode::Subtract,
                        scores,
                        0,
                        prefetch_cursor,
                    ),
                    None => {}
                }
                self.apply_epilogue(
                    statistic,
                    scores,
                    row_buffer.view().row_range(0..rows.len()),
                    squared_norms.row(0),
                    out.reborrow(),
                )?;
                if compute_max_abs(out.into_slice()).is_nan() {
                    return Err(OVERFLOW_ERROR);
                }
            }
            row_counter.add_progress(block_rows.len())
        })
    }

    /// `vectors` holds the rows for `Cos2`, Γᵀ Λ^(−1/2) y for `TSquaredContributions`, and the residuals for
    /// `Residuals`. `squared_residuals` is empty unless a quadratic form needs them.
    #[inline]
    fn apply_epilogue<U: Real, O: Real>(
        &self,
        statistic: RowStatistic,
        scores: MatRef<U>,
        vectors: MatRef<U>,
        squared_residuals: &[f64],
        mut out: MatMut<O>,
    ) -> Result<()> {
        let inverse_deviations = &self.derived_state.inverse_deviations[..];
        let get_score = |i, c| scores[(i, c)].to_f64();
        let square_whitened_score = |i, c| (get_score(i, c) * inverse_deviations[c]).powi(2);
        match statistic {
            RowStatistic::Quadratic(QuadraticForm { constant, t_squared_weight, residual_weight }) => {
                let out = out.into_slice();
                out.fill(O::from_f64(constant));
                if t_squared_weight != 0.0 {
                    add_squared_row_norms(t_squared_weight, scores, Some(inverse_deviations), out);
                }
                for (out, squared_residual) in out.iter_mut().zip(squared_residuals) {
                    *out += O::from_f64(residual_weight * squared_residual);
                }
            }
            RowStatistic::ScoreNorms => fill_rows(out, |i, j| match j {
                0 => (0..scores.cols()).map(|c| square_whitened_score(i, c)).sum(),
                _ => (0..scores.cols()).map(|c| get_score(i, c).powi(2)).sum(),
            }),
            RowStatistic::VarianceContributions => {
                let percent_scale = 100.0 / self.divisor;
                fill_rows(out, |i, c| square_whitened_score(i, c) * percent_scale);
            }
            RowStatistic::Cos2 => {
                for i in 0..out.rows() {
                    let inverse_norm = invert_norm(dot(vectors.row(i), vectors.row(i)).to_f64())?;
                    fill_rows(MatMut::from_row(out.row(i)), |_, c| {
                        (get_score(i, c) * inverse_norm).powi(2).min(1.0)
                    });
                }
            }
            RowStatistic::TSquaredContributions => fill_rows(out, |i, j| vectors[(i, j)].to_f64().powi(2)),
            RowStatistic::Residuals => copy_matrix(vectors, out),
            RowStatistic::Scores | RowStatistic::UnwhitenedScores => copy_matrix(scores, out),
        }
        Ok(())
    }
}

/// 1/‖z‖ from ‖z‖², or 0 for a zero vector.
pub fn invert_norm(squared_norm: f64) -> Result<f64> {
    match squared_norm {
        ..=0.0 => Ok(0.0),
        _ if squared_norm.is_finite() => Ok(1.0 / squared_norm.sqrt()),
        _ => Err(OVERFLOW_ERROR),
    }
}

/// A counter with no callback, for work that its caller reports.
pub fn create_null_counter() -> ProgressCounter<'static> {
    ProgressReporter::default().create_counter(Stage::Transforming, 0)
}

#[inline(always)]
fn fill_rows<O: Real>(mut out: MatMut<O>, compute_entry: impl Fn(usize, usize) -> f64) {
    for i in 0..out.rows() {
        out.row(i).iter_mut().enumerate().for_each(|(j, entry)| *entry = O::from_f64(compute_entry(i, j)));
    }
}
