//! The map from rows to scores, y = Γ (x − μ)/s, and its inverse. A large mean is subtracted before the
//! product, so that it causes no cancellation.

use super::Model;
use super::projection::ProjectionCache;
use super::row_evaluation::{OVERFLOW_ERROR, RowStatistic};
use crate::blas::gemm_nt_skinny;
use crate::error::{Result, check_column_count, check_length};
use crate::matrix::{
    AlignedMatrix, Data, DynMatrixView, Element, Mat, MatMut, MatRef, allocate_zeros, try_collect,
};
use crate::operator::{CenteredView, ColumnTransform, Projector};
use crate::parallel::chunk_range;
use crate::progress::{ProgressCounter, Stage};
use crate::real::{Precision, Real};

/// Up to this many multiply-adds, a scalar loop takes less time than the setup of a kernel.
const MAX_SCALAR_MULTIPLY_ADD_COUNT: usize = 256;

/// The lengths of the stack buffers of a single-row transform: together under 9 KiB, within L1.
const ROW_BUFFER_LENGTH: usize = 1024;
const SCORE_BUFFER_LENGTH: usize = 64;

#[cfg(doc)]
use crate::Error;

impl Model {
    /// The scores of the rows of `x`: `f64` for `f64` data, and `f32` otherwise. A row with NaN entries is
    /// treated according to the [`missing_policy`](Self::missing_policy).
    ///
    /// # Errors
    /// [`Error::Columns`] if the column count of `x` is not the model's, [`Error::NotFinite`] for an
    /// infinite entry or a NaN that the policy rejects, [`Error::Range`] if a score overflows its type,
    /// [`Error::Length`] or [`Error::Unsupported`] for an invalid [`Weighted`](crate::Weighted),
    /// [`Error::Cancelled`] and [`Error::Memory`].
    pub fn transform<D: Data>(&self, x: D) -> Result<Mat<D::Element>> {
        self.compute_row_statistic(&x, RowStatistic::Scores)
    }

    /// Writes the scores to `out`, in row-major order. One complete dense row needs no allocation and no
    /// other thread.
    ///
    /// # Errors
    /// [`Error::Length`] if `out.len()` is not rows × k.
    /// As [`transform`](Self::transform): `Columns`, `NotFinite`, `Range`, `Length`, `Unsupported`,
    /// `Cancelled` or `Memory`.
    pub fn transform_into<D: Data>(&self, x: D, out: &mut [D::Element]) -> Result<()> {
        let (matrix, k) = (self.validate_input(&x)?, self.n_components());
        check_length("out", matrix.rows().saturating_mul(k), out.len())?;
        self.write_row_statistic(matrix, RowStatistic::Scores, MatMut::new(out, matrix.rows(), k, k))
    }

    /// The scores of one row.
    ///
    /// # Errors
    /// [`Error::Columns`], [`Error::NotFinite`], [`Error::Range`] and [`Error::Memory`], as for
    /// [`transform`](Self::transform).
    pub fn transform_row<T: Element>(&self, row: &[T]) -> Result<Vec<T::Score>> {
        Ok(self.transform(MatRef::from_row(row))?.into_vec())
    }

    /// The rows, in the original units, that have these scores and lie in the span of the components.
    ///
    /// # Errors
    /// [`Error::Columns`] if `scores` does not have k columns, [`Error::NotFinite`] for one of its entries,
    /// [`Error::Range`] if a result overflows its type, [`Error::Cancelled`] and [`Error::Memory`].
    pub fn inverse_transform<T: Real>(&self, scores: MatRef<'_, T>) -> Result<Mat<T>> {
        let (matrix, k) = (DynMatrixView::from(scores), self.n_components());
        check_column_count(k, scores.cols())?;
        let unwhitening_transform;
        let y = if self.is_whitened {
            let scale = try_collect(self.variances.iter().map(|variance| variance.sqrt()))?;
            unwhitening_transform =
                ColumnTransform { shift: allocate_zeros(k)?, offset: allocate_zeros(k)?, scale };
            CenteredView::new(matrix.into(), &unwhitening_transform)
        } else {
            CenteredView::from_raw(matrix)
        };
        let mut reconstructed_rows = Mat::create_zeros_in_parallel(scores.rows(), self.n_features())?;
        // Any dense matrix of p columns selects the cached projection.
        let dense_rows = DynMatrixView::from(self.components());
        self.run_with_f64_fallback::<T>(matrix, self.total_variance, |compute_precision| {
            let ProjectionCache { f32_cells, f64_cells, .. } = &self.derived_state.projections;
            let (vectors, gain_and_bias) = (self.components().transpose(), [&self.scale, self.mean()]);
            let (row_counter, out) = (&self.create_row_counter(matrix), reconstructed_rows.view_mut());
            match compute_precision {
                Precision::Single => {
                    let projector = &self.get_projection(f32_cells, dense_rows)?.projectors.backward;
                    apply_affine_map(projector, y, vectors, gain_and_bias, row_counter, out)
                }
                Precision::Double => {
                    let projector = &self.get_projection(f64_cells, dense_rows)?.projectors.backward;
                    apply_affine_map(projector, y, vectors, gain_and_bias, row_counter, out)
                }
            }
        })?;
        Ok(reconstructed_rows)
    }

    pub(super) fn create_row_counter(&self, matrix: DynMatrixView) -> ProgressCounter<'_> {
        self.progress.get_reporter().create_counter(Stage::Transforming, matrix.rows())
    }

    #[inline]
    pub(super) fn convert_to_model_units(&self, value: f64, col_index: usize) -> f64 {
        let ColumnTransform { shift, offset, scale } = &self.transform;
        ((value - shift[col_index]) - offset[col_index]) * scale[col_index]
    }

    /// The factor on the score of a component: 1, or if the model is whitened 1/√λ (0 for rounding noise).
    #[inline]
    pub(super) fn get_whitening_gain(&self, component_index: usize) -> f64 {
        if self.is_whitened { self.derived_state.inverse_deviations[component_index] } else { 1.0 }
    }

    /// Writes the scores without allocation, if `matrix` is small or is one dense row. Otherwise returns `None`.
    #[inline]
    pub(super) fn try_write_scores_unblocked<T: Real>(
        &self,
        matrix: DynMatrixView,
        mut out: MatMut<T>,
    ) -> Option<Result<()>> {
        let multiply_add_count = matrix.rows().saturating_mul(self.components.as_slice().len());
        let is_finite = if let Some(x) =
            matrix.as_dense::<T>().filter(|_| multiply_add_count <= MAX_SCALAR_MULTIPLY_ADD_COUNT)
        {
            self.compute_scores_scalar(x, out)
        } else if matrix.rows() == 1 && matrix.as_sparse().is_none() {
            let (z, scores) = (CenteredView::new(matrix.into(), &self.transform), out.row(0));
            self.compute_row_scores_f32(matrix, scores)
                || self.compute_row_scores(z, self.components(), &[], scores)
        } else {
            return None;
        };
        Some(if is_finite { Ok(()) } else { matrix.check_finite().and(Err(OVERFLOW_ERROR)) })
    }

    /// Returns whether all scores are finite.
    fn compute_scores_scalar<T: Real>(&self, x: MatRef<T>, mut out: MatMut<T>) -> bool {
        let ColumnTransform { shift, offset, scale } = &self.transform;
        let mut is_finite = true;
        for c in 0..self.n_components() {
            let (component, gain) = (self.components.row(c), self.get_whitening_gain(c));
            for i in 0..x.rows() {
                let compute_term =
                    |j: usize| ((x[(i, j)].to_f64() - shift[j]) - offset[j]) * scale[j] * component[j];
                out[(i, c)] = T::from_f64((0..x.cols()).map(compute_term).sum::<f64>() * gain);
                is_finite &= out[(i, c)].to_f64().is_finite();
            }
        }
        is_finite
    }

    /// Returns whether the scores are `f32`, the components were prepacked, and the results are finite.
    fn compute_row_scores_f32<T: Real>(&self, row: DynMatrixView, out: &mut [T]) -> bool {
        let [dense_cell, _] = &self.derived_state.projections.f32_cells;
        let Some(projection) = dense_cell.get().filter(|_| !T::IS_F64 && self.should_prepack_components())
        else {
            return false;
        };
        let projector = &projection.projectors.forward;
        let (z, correction) = match projector.get_centering_correction() {
            Some(correction) => (CenteredView::from_raw(row), correction),
            None => (CenteredView::new(row.into(), &projection.transform), &[][..]),
        };
        projector
            .get_rows(self.components())
            .is_ok_and(|vectors| self.compute_row_scores(z, vectors.view(), correction, out))
    }

    /// Computes the products of the row `z` with `vectors`, minus `centering_correction` unless it is empty,
    /// in stack buffers. Returns whether all scores are finite.
    fn compute_row_scores<U: Real, T: Real>(
        &self,
        z: CenteredView,
        vectors: MatRef<U>,
        centering_correction: &[f64],
        out: &mut [T],
    ) -> bool {
        #[repr(align(64))]
        struct AlignedRow<U>([U; ROW_BUFFER_LENGTH]);

        let stored_row = z.matrix.as_dense::<U>().filter(|row| z.is_raw() && row.has_contiguous_rows());
        let (mut row_buffer, mut is_finite) = (None, true);
        for component_range in chunk_range(0..out.len(), SCORE_BUFFER_LENGTH) {
            let scores = &mut [U::ZERO; SCORE_BUFFER_LENGTH][..component_range.len()];
            for (score, correction) in
                scores.iter_mut().zip(centering_correction.iter().skip(component_range.start))
            {
                *score = U::from_f64(-correction);
            }
            for column_range in chunk_range(0..z.cols(), ROW_BUFFER_LENGTH) {
                let row = match stored_row {
                    Some(row) => row.col_range(column_range.clone()),
                    None => {
                        #[expect(
                            clippy::unnecessary_lazy_evaluations,
                            reason = "zeroing the buffer has a cost"
                        )]
                        let buffer =
                            row_buffer.get_or_insert_with(|| AlignedRow([U::ZERO; ROW_BUFFER_LENGTH]));
                        z.get_block(0..1, column_range.clone())
                            .write_entries(MatMut::from_row(&mut buffer.0));
                        MatRef::from_row(&buffer.0[..column_range.len()])
                    }
                };
                gemm_nt_skinny(
                    MatMut::from_row(scores),
                    row,
                    vectors.get_block(component_range.clone(), column_range),
                );
            }
            for (c, score) in component_range.zip(&*scores) {
                out[c] = T::from_f64(score.to_f64() * self.get_whitening_gain(c));
                is_finite &= out[c].to_f64().is_finite();
            }
        }
        is_finite
    }
}

/// Sets `out` to Z Vᵀ, with column j multiplied by `gain[j]` and increased by `bias[j]`, if present.
#[inline(never)]
pub(super) fn apply_affine_map<U: Real, T: Real>(
    projector: &Projector<U>,
    z: CenteredView,
    vectors: MatRef<f64>,
    [gain, bias]: [&[f64]; 2],
    row_counter: &ProgressCounter,
    out: MatMut<T>,
) -> Result<()> {
    let mut coefficients = AlignedMatrix::<U>::create_zeros(2, gain.len())?;
    for (i, values) in [gain, bias].into_iter().enumerate() {
        coefficients.row_mut(i).iter_mut().zip(values).for_each(|(x, &value)| *x = U::from_f64(value));
    }
    let [gain, bias] = [0, 1].map(|i| coefficients.as_padded_view().row(i));
    projector.project_rows(z, vectors, out, &|row_range, products, out| {
        if products.write_affine_transform(gain, bias, out) {
            row_counter.add_progress(row_range.len())
        } else {
            Err(OVERFLOW_ERROR)
        }
    })
}
