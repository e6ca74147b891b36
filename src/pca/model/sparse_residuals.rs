//! The norms and residual norms of sparse rows, in O(nnz · k) operations.
//!
//! In model units a sparse row is z = z₀ + d, where z₀ corresponds to a row of zeros and d is sparse. With
//! orthonormal components, ‖r‖² = ‖z‖² − ‖y‖². Where that difference cancels, it is replaced by
//! ‖z − Γᵀŷ‖² = ‖z‖² − 2 ŷᵀΓz + ŷᵀΓΓᵀŷ in double-double arithmetic, which holds for any Γ and ŷ.

use super::Model;
use super::projection::MAX_DEFERRED_MEAN_DEVIATIONS;
use super::row_evaluation::{OVERFLOW_ERROR, QuadraticForm, RowStatistic, create_null_counter, invert_norm};
use crate::blas::{axpy, compute_max_abs};
use crate::error::Result;
use crate::matrix::{DynMatrixView, Mat, MatMut, allocate_zeros, try_collect};
use crate::operator::CenteredView;
use crate::parallel;
use crate::real::{Real, add_with_error};
use crate::simd::dispatch_simd;

/// The smallest ‖r‖²/‖z‖² that is computed by subtraction, whose relative error is then about 1e-11.
const MIN_SUBTRACTED_FRACTION: f64 = 1e-4;

/// ΓΓᵀ in double-double costs about as much as the dense residuals of this many rows per component.
const DENSE_ROWS_PER_COMPONENT: usize = 4;

/// The row count of one task, whose accumulators stay in L2.
const TASK_ROW_COUNT: usize = 1024;

/// The cost of one compensated update with scattered operands, in multiply-adds of a dense kernel.
const COMPENSATED_UPDATE_COST: f64 = 100.0;

/// Adds a · b to the double-double number `high + low`. The rounding errors of both operations are added to
/// `low`.
#[inline(always)]
fn add_product(a: f64, b: f64, high: &mut f64, low: &mut f64) {
    let product = a * b;
    let (sum, sum_error) = add_with_error(*high, product);
    *high = sum;
    *low += sum_error + a.mul_add(b, -product);
}

/// y += a x, where `y` holds the high parts of a double-double vector and then its low parts.
fn add_scaled_vector(a: f64, x: &[f64], y: &mut [f64]) {
    let (high, low) = y.split_at_mut(x.len());
    dispatch_simd!(|_s| for ((&x, high), low) in x.iter().zip(high).zip(low) {
        add_product(a, x, high, low);
    });
}

/// The decomposition z = z₀ + d. A column with a large mean is dense in d and zero in z₀, since its
/// terms would cancel.
struct SparseRows<'a> {
    model: &'a Model,
    /// z₀, which is the same for all rows.
    constant_part: Vec<f64>,
    is_dense_column: Vec<bool>,
    /// ‖z₀‖² in double-double.
    constant_squared_norm: [f64; 2],
}

impl<'a> SparseRows<'a> {
    fn new(model: &'a Model) -> Result<Self> {
        let mut constant_part =
            try_collect((0..model.n_features()).map(|j| model.convert_to_model_units(0.0, j)))?;
        let is_dense_column = try_collect(
            constant_part
                .iter()
                .zip(&model.column_variances)
                .map(|(z, variance)| z.abs() > MAX_DEFERRED_MEAN_DEVIATIONS * variance.sqrt()),
        )?;
        let [mut high, mut low] = [0.0; 2];
        for (z, &is_dense) in constant_part.iter_mut().zip(&is_dense_column) {
            *z = if is_dense { 0.0 } else { *z };
            add_product(*z, *z, &mut high, &mut low);
        }
        Ok(Self { model, constant_part, is_dense_column, constant_squared_norm: [high, low] })
    }

    /// Visits (i, j, zᵢⱼ) for each entry that may differ from `constant_part[j]`.
    fn for_each_entry(
        &self,
        matrix: DynMatrixView,
        mut visit_entry: impl FnMut(usize, usize, f64),
    ) -> Result<()> {
        matrix.as_sparse().expect("`matrix` is sparse").for_each_entry(|i, j, value| {
            if !self.is_dense_column[j] {
                visit_entry(i, j, self.model.convert_to_model_units(value, j));
            }
        });
        let mut column = allocate_zeros(matrix.rows())?;
        for j in (0..matrix.cols()).filter(|&j| self.is_dense_column[j]) {
            let entries = matrix.get_block(0..matrix.rows(), j..j + 1).transpose();
            CenteredView::from_raw(entries).copy_raw_entries(MatMut::from_row(&mut column));
            for (i, &value) in column.iter().enumerate() {
                visit_entry(i, j, self.model.convert_to_model_units(value, j));
            }
        }
        Ok(())
    }

    /// Calls `process_block` with the first row index of each block of `matrix`, the block and its rows of
    /// `out`, in parallel.
    fn for_each_block(
        &self,
        matrix: DynMatrixView,
        updates_per_entry: usize,
        out: MatMut<f64>,
        process_block: impl Fn(usize, DynMatrixView, MatMut<f64>) -> Result<()> + Sync,
    ) -> Result<()> {
        // Each block of a CSC matrix needs a binary search in every column.
        let block_row_count =
            if matrix.is_row_major() { TASK_ROW_COUNT } else { TASK_ROW_COUNT.max(matrix.cols()) };
        let entry_count = matrix.as_sparse().map_or(0, |sparse| sparse.nnz()) + matrix.rows();
        let estimated_cost = entry_count as f64 * updates_per_entry as f64 * COMPENSATED_UPDATE_COST;
        let row_counter = self.model.create_row_counter(matrix);
        parallel::for_each(
            parallel::should_parallelize(estimated_cost),
            out.into_row_chunks(block_row_count),
            |(rows, out)| {
                process_block(rows.start, matrix.get_block(rows.clone(), 0..matrix.cols()), out)?;
                row_counter.add_progress(rows.len())
            },
        )
    }

    /// ‖z‖² of each row, as its high and low part.
    fn compute_squared_norms(&self, matrix: DynMatrixView) -> Result<Mat<f64>> {
        let mut squared_norms =
            Mat::from_fn(matrix.rows(), 2, |_, part_index| self.constant_squared_norm[part_index])?;
        self.for_each_block(matrix, 1, squared_norms.view_mut(), |_, block, out| {
            let (block_squared_norms, _) = out.into_slice().as_chunks_mut();
            self.for_each_entry(block, |i, j, z| {
                let [high, low] = &mut block_squared_norms[i];
                add_product(-self.constant_part[j], self.constant_part[j], high, low);
                add_product(z, z, high, low);
            })
        })?;
        Ok(squared_norms)
    }

    /// Replaces each NaN in the column `squared_residuals` by its value in double-double arithmetic.
    fn recompute_residuals(
        &self,
        matrix: DynMatrixView,
        squared_norms: &Mat<f64>,
        squared_residuals: MatMut<f64>,
    ) -> Result<()> {
        let (k, p) = (self.model.n_components(), self.model.n_features());
        // Row j is column j of Γ.
        let component_columns = self.model.components().transpose().try_to_mat()?;
        // Row c is Γ times component c, and row k is Γ z₀.
        let mut products = Mat::create_zeros(k + 1, 2 * k)?;
        let row_counter = self.model.create_row_counter(products.view().into());
        let is_parallel = parallel::should_parallelize((k * p) as f64 * COMPENSATED_UPDATE_COST);
        parallel::for_each(
            is_parallel,
            products.as_mut_slice().chunks_mut(2 * k).enumerate(),
            |(c, product)| {
                let vector = if c < k { self.model.components.row(c) } else { &self.constant_part };
                (0..p).for_each(|j| add_scaled_vector(vector[j], component_columns.row(j), product));
                row_counter.add_progress(1)
            },
        )?;

        self.for_each_block(matrix, k, squared_residuals, |first_row_index, block, out| {
            let out = out.into_slice();
            let mut scores = Mat::from_fn(block.rows(), 2 * k, |_, c| products[(k, c)])?;
            self.for_each_entry(block, |i, j, z| {
                if out[i].is_nan() {
                    add_scaled_vector(-self.constant_part[j], component_columns.row(j), scores.row_mut(i));
                    add_scaled_vector(z, component_columns.row(j), scores.row_mut(i));
                }
            })?;
            let mut gradient = allocate_zeros(2 * k)?;
            for (i, out) in out.iter_mut().enumerate().filter(|(_, out)| out.is_nan()) {
                // `gradient` = ΓΓᵀŷ − 2 Γz, with ŷ the rounded scores.
                let y = scores.row(i);
                let round_score = |c: usize| y[c] + y[k + c];
                gradient.iter_mut().zip(y).for_each(|(entry, y)| *entry = -2.0 * y);
                for c in 0..k {
                    let (gram_high, gram_low) = products.row(c).split_at(k);
                    add_scaled_vector(round_score(c), gram_high, &mut gradient);
                    axpy(round_score(c), gram_low, &mut gradient[k..]);
                }
                let (mut high, mut low) =
                    (squared_norms[(first_row_index + i, 0)], squared_norms[(first_row_index + i, 1)]);
                for c in 0..k {
                    add_product(round_score(c), gradient[c], &mut high, &mut low);
                    low += round_score(c) * gradient[k + c];
                }
                *out = (high + low).clamp(0.0, f64::INFINITY);
            }
            Ok(())
        })
    }
}

impl Model {
    pub(super) fn evaluate_sparse_quadratic_form<O: Real>(
        &self,
        matrix: DynMatrixView,
        form: QuadraticForm,
        mut out: MatMut<O>,
    ) -> Result<()> {
        let (n, p) = (matrix.rows(), matrix.cols());
        let mut score_norms = Mat::<f64>::create_zeros(n, 2)?;
        self.evaluate_complete_rows(matrix, RowStatistic::ScoreNorms, score_norms.view_mut())?;
        let sparse_rows = SparseRows::new(self)?;
        let squared_norms = sparse_rows.compute_squared_norms(matrix)?;

        // NaN marks a residual that the subtraction does not resolve. The rounding error of y is
        // proportional to ‖z‖ + ‖z₀‖, and ‖z₀‖ is at most a few times `total_deviation`.
        let total_deviation = self.total_variance.sqrt();
        let min_fraction = MIN_SUBTRACTED_FRACTION.max(self.estimate_min_cancellation_ratio()?);
        let mut squared_residuals = Mat::from_fn(n, 1, |i, _| {
            let squared_norm = squared_norms.row(i).iter().sum::<f64>();
            let difference = squared_norm - score_norms[(i, 1)];
            let threshold = min_fraction * (squared_norm + squared_norm.sqrt() * total_deviation);
            if difference >= threshold { difference } else { f64::NAN }
        })?;
        let unresolved_count =
            squared_residuals.as_slice().iter().filter(|squared_residual| squared_residual.is_nan()).count();
        if unresolved_count > DENSE_ROWS_PER_COMPONENT * self.n_components() {
            sparse_rows.recompute_residuals(matrix, &squared_norms, squared_residuals.view_mut())?;
        }

        let (cells, row_counter) = (&self.derived_state.projections.f64_cells, create_null_counter());
        for i in 0..n {
            let squared_residual = squared_residuals.row_mut(i);
            if squared_residual[0].is_nan() {
                let statistic = RowStatistic::Quadratic(QuadraticForm::SQUARED_RESIDUAL);
                self.evaluate_with_cache(
                    cells,
                    matrix.get_block(i..i + 1, 0..p),
                    statistic,
                    &row_counter,
                    MatMut::from_row(squared_residual),
                )?;
            }
            let value = form.constant
                + form.t_squared_weight * score_norms[(i, 0)]
                + form.residual_weight * squared_residual[0];
            out[(i, 0)] = O::from_f64(value);
        }
        if n > 0 && compute_max_abs(out.into_slice()).is_nan() { Err(OVERFLOW_ERROR) } else { Ok(()) }
    }

    pub(super) fn evaluate_sparse_cos2<O: Real>(
        &self,
        matrix: DynMatrixView,
        mut out: MatMut<O>,
    ) -> Result<()> {
        let mut scores = Mat::<f64>::create_zeros(out.rows(), out.cols())?;
        self.evaluate_complete_rows(matrix, RowStatistic::UnwhitenedScores, scores.view_mut())?;
        let squared_norms = SparseRows::new(self)?.compute_squared_norms(matrix)?;
        for i in 0..out.rows() {
            let inverse_norm = invert_norm(squared_norms.row(i).iter().sum())?;
            for (cos2, score) in out.row(i).iter_mut().zip(scores.row(i)) {
                *cos2 = O::from_f64((score * inverse_norm).powi(2).min(1.0));
            }
        }
        Ok(())
    }
}
