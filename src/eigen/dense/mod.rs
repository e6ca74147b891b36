//! The dense solver (LAPACK's `syevd`): A = Q T Qᵀ by Householder reflectors, T = Z Λ Zᵀ by QL or by
//! divide and conquer, and the back-transformation Q Z of the selected eigenvectors only.

mod back_transform;
mod divide_and_conquer;
mod givens;
mod householder;
mod ql;
mod rank_one_update;
mod secular;
mod small;

use back_transform::BlockReflectors;
use divide_and_conquer::DivideAndConquer;
use givens::GivensSequence;

use super::selection::{ComputeEigenvectors, argsort_descending, cast_eigenvalues, normalize_sign};
use super::{Eigen, Eigenpairs, Selection};
use crate::blas::{PackedPanels, compute_max_abs, copy_matrix};
use crate::error::Result;
use crate::matrix::{AlignedMatrix, Mat, MatMut, MatRef, probe_allocation, try_collect};
use crate::parallel::{self, chunk_range};
use crate::progress::{ProgressCounter, ProgressReporter, Stage};
use crate::real::{Real, compute_power_of_two_scale};
use crate::simd::get_lane_count;

/// The largest order at which QL is faster than divide and conquer.
const DEFAULT_LEAF_ORDER: usize = 32;

/// The largest order that QL solves for eigenvalues only, where it requires O(n²) operations.
const MAX_QL_ORDER_FOR_EIGENVALUES: usize = 96;

/// The smallest order at which a second thread saves more time than its synchronization takes.
const MIN_PARALLEL_ORDER: usize = 160;

/// With max |aᵢⱼ| in this range, no square of a significant entry overflows or underflows even in
/// `f32`, so the scaling pass is skipped.
const UNSCALED_RANGE: std::ops::Range<f64> = 1e-3..1e6;

/// The number of eigenvectors transposed at once: the `f32` elements of one cache line.
const TRANSPOSE_BLOCK_ROW_COUNT: usize = 16;

/// The tridiagonalization's fraction of the solver's time, for progress reports.
const TRIDIAGONALIZATION_TIME_FRACTION: f64 = 0.6;

/// The cost of `pair_count` eigenpairs of an `f64` matrix, in multiply-adds at the processor's peak.
pub fn estimate_dense_cost(order: usize, pair_count: usize) -> f64 {
    /// The latency of the scalar square roots and divisions, per eigenvalue.
    const COST_PER_EIGENVALUE: f64 = 1e5;
    /// The tridiagonalization requires (2/3) n³ multiply-adds, at about half of the peak rate.
    const TRIDIAGONALIZATION_COST_FACTOR: f64 = 1.4;
    /// The last merge and the back-transformation require n² multiply-adds each, per eigenvector.
    const EIGENVECTOR_COST_FACTOR: f64 = 2.0;
    let n = order as f64;
    n * (COST_PER_EIGENVALUE
        + n * (TRIDIAGONALIZATION_COST_FACTOR * n + EIGENVECTOR_COST_FACTOR * pair_count as f64))
}

/// The settings of the dense solver.
#[derive(Clone, Copy, Default)]
pub struct DenseSolver<'a> {
    /// Overrides [`DEFAULT_LEAF_ORDER`].
    pub leaf_order: Option<usize>,
    pub progress: ProgressReporter<'a>,
}

/// A symmetric tridiagonal matrix, multiplied by the power of two `scale`.
struct ScaledTridiagonal {
    diagonal: Vec<f64>,
    off_diagonal: Vec<f64>,
    scale: f64,
}

/// The eigenvectors of the tridiagonal matrix, in the representation that its solver produces.
enum TridiagonalEigenvectors<T> {
    Rotations(GivensSequence<T>),
    Rows(AlignedMatrix<T>),
}

impl DenseSolver<'_> {
    /// Solves the eigenproblem of the symmetric matrix `a`. `max_abs` is about max |aᵢⱼ|.
    #[inline(never)]
    pub fn solve_matrix<T: Real>(
        self,
        a: MatRef<T>,
        max_abs: f64,
        vector_selection: ComputeEigenvectors,
    ) -> Result<Eigenpairs<T>> {
        let order = a.rows();
        if order <= small::MAX_SMALL_ORDER.min(self.leaf_order.unwrap_or(DEFAULT_LEAF_ORDER)) {
            return small::solve_small_matrix(a, max_abs, vector_selection);
        }
        // The reflectors, and with eigenvectors also Z and the result.
        let workspace_matrix_count = if vector_selection.has_eigenvectors() { 3 } else { 1 };
        probe_allocation(
            order.saturating_mul(order).saturating_mul(workspace_matrix_count * size_of::<T>()),
        )?;
        let scale =
            if UNSCALED_RANGE.contains(&max_abs) { 1.0 } else { compute_power_of_two_scale::<T>(max_abs) };
        parallel::run_in_pool(order >= MIN_PARALLEL_ORDER, || {
            let householder::Tridiagonalization { diagonal, off_diagonal, reflectors, taus } =
                householder::tridiagonalize_matrix(a, scale, self.progress)?;
            let q = vector_selection
                .has_eigenvectors()
                .then(|| BlockReflectors::new(reflectors, taus))
                .transpose()?;
            let tridiagonal = ScaledTridiagonal { diagonal, off_diagonal, scale };
            self.solve_and_back_transform(tridiagonal, q, vector_selection)
        })
    }

    /// Computes the eigenpairs of `selection`, which must be valid for `a`.
    pub fn solve_selected_pairs<T: Real>(
        self,
        a: MatRef<T>,
        max_abs: f64,
        selection: &Selection,
    ) -> Result<Eigen<T>> {
        let vector_selection = ComputeEigenvectors::Range(&|values| selection.select_indices::<T>(values));
        self.solve_matrix(a, max_abs, vector_selection).map(Eigen::from_dense_solver)
    }

    /// Solves the eigenproblem of a symmetric tridiagonal matrix.
    #[inline(never)]
    pub fn solve_tridiagonal<T: Real>(
        self,
        diagonal: &[T],
        off_diagonal: &[T],
        vector_selection: ComputeEigenvectors,
    ) -> Result<Eigenpairs<T>> {
        let max_abs = compute_max_abs(diagonal).max(compute_max_abs(off_diagonal));
        let scale = compute_power_of_two_scale::<f64>(max_abs);
        probe_allocation(diagonal.len().saturating_pow(2).saturating_mul(size_of::<T>()))?;
        let copy_scaled_entries = |entries: &[T]| try_collect(entries.iter().map(|x| x.to_f64() * scale));
        let (diagonal, off_diagonal) = (copy_scaled_entries(diagonal)?, copy_scaled_entries(off_diagonal)?);
        parallel::run_in_pool(diagonal.len() >= MIN_PARALLEL_ORDER, || {
            let tridiagonal = ScaledTridiagonal { diagonal, off_diagonal, scale };
            self.solve_and_back_transform(tridiagonal, None, vector_selection)
        })
    }

    /// Solves the eigenproblem of `tridiagonal` = Qᵀ A Q, and multiplies the selected eigenvectors by `q`.
    fn solve_and_back_transform<T: Real>(
        self,
        tridiagonal: ScaledTridiagonal,
        q: Option<BlockReflectors<T>>,
        vector_selection: ComputeEigenvectors,
    ) -> Result<Eigenpairs<T>> {
        let ScaledTridiagonal { diagonal: mut d, off_diagonal: mut e, scale } = tridiagonal;
        let order = d.len();
        let is_ql_faster = !vector_selection.has_eigenvectors() && order <= MAX_QL_ORDER_FOR_EIGENVALUES;
        let leaf_order = self.leaf_order.unwrap_or(if is_ql_faster { order } else { DEFAULT_LEAF_ORDER });
        if order <= leaf_order && !vector_selection.has_eigenvectors() {
            ql::diagonalize_tridiagonal::<T>(&mut d, &mut e, &mut ())?;
            d.sort_by(|a, b| b.total_cmp(a));
            let values = cast_eigenvalues(d.iter().map(|x| x / scale))?;
            return Ok(Eigenpairs { values, vectors: Mat::create_zeros(0, order)? });
        }
        // The counter starts after the tridiagonalization, and then counts back-transformed eigenvectors.
        let initial_progress_count =
            (order as f64 / (1.0 / TRIDIAGONALIZATION_TIME_FRACTION - 1.0)).ceil() as usize;
        let progress = &self.progress.create_counter(Stage::Decomposing, initial_progress_count + order);
        progress.add_progress(initial_progress_count)?;
        let eigenvectors = if order <= leaf_order {
            TridiagonalEigenvectors::Rotations(GivensSequence::from_ql(&mut d, &mut e)?)
        } else {
            let is_eigenvalues_only = !vector_selection.has_eigenvectors();
            let mut rows = AlignedMatrix::create_zeros(order, if is_eigenvalues_only { 2 } else { order })?;
            let select_range = |scaled_values: &[f64]| {
                vector_selection
                    .select_eigenvectors(&scaled_values.iter().map(|x| x / scale).collect::<Vec<_>>())
            };
            let solver = DivideAndConquer { leaf_order, is_eigenvalues_only, progress };
            let scaled_selection = ComputeEigenvectors::Range(&select_range);
            solver.solve_subproblem(&mut d, &mut e, rows.view_mut(), scaled_selection)?;
            TridiagonalEigenvectors::Rows(rows)
        };
        let permutation = argsort_descending(&d);
        let mut sorted_values = e;
        sorted_values.clear();
        sorted_values.extend(permutation.iter().map(|&i| d[i] / scale));
        let selected_indices = vector_selection.select_eigenvectors(&sorted_values);
        let returned_indices =
            if vector_selection.has_eigenvectors() { selected_indices.clone() } else { 0..order };
        let values = cast_eigenvalues(sorted_values[returned_indices].iter().copied())?;
        let vectors = eigenvectors.back_transform_vectors(
            &permutation[selected_indices],
            order,
            q.as_ref(),
            progress,
        )?;
        self.progress.report_progress(Stage::Decomposing, 1.0)?;
        Ok(Eigenpairs { values, vectors })
    }
}

impl<T: Real> TridiagonalEigenvectors<T> {
    /// Returns Q z, with its sign normalized, for each eigenvector z in `indices`, one per row.
    ///
    /// A panel of eigenvectors, one per column, stays in cache from the gather to the final transpose.
    fn back_transform_vectors(
        &self,
        indices: &[usize],
        order: usize,
        q: Option<&BlockReflectors<T>>,
        progress: &ProgressCounter,
    ) -> Result<Mat<T>> {
        let is_parallel = parallel::should_parallelize((order * order * indices.len()) as f64 * 2.0);
        let cols_per_thread = indices.len().div_ceil(parallel::get_thread_count(is_parallel));
        let panel_width = cols_per_thread
            .clamp(1, 2 * PackedPanels::<T>::PANEL_WIDTH)
            .next_multiple_of(get_lane_count::<T>());
        let mut vectors = Mat::create_zeros(indices.len(), order)?;
        parallel::for_each_with(
            is_parallel,
            vectors.view_mut().into_row_chunks(panel_width),
            || AlignedMatrix::<T>::create_zeros(order, panel_width),
            |buffer, (rows, mut output)| {
                let mut panel =
                    buffer.view_mut().col_range(0..rows.len().next_multiple_of(get_lane_count::<T>()));
                self.gather_columns(&indices[rows.clone()], panel.reborrow(), output.reborrow());
                if let Some(q) = q {
                    q.apply_to_panel(panel.reborrow())?;
                }
                copy_matrix(panel.view().col_range(0..rows.len()).transpose(), output.reborrow());
                (0..rows.len()).for_each(|i| normalize_sign(output.row(i), T::PRECISION));
                progress.add_progress(rows.len())
            },
        )?;
        Ok(vectors)
    }

    /// Writes the eigenvectors in `indices` as the columns of `panel`. `scratch` has one row for each.
    fn gather_columns(&self, indices: &[usize], mut panel: MatMut<T>, mut scratch: MatMut<T>) {
        match self {
            Self::Rotations(sequence) => {
                panel.fill(T::ZERO);
                indices.iter().enumerate().for_each(|(col, &i)| panel[(i, col)] = T::ONE);
                sequence.apply_rotations(panel);
            }
            Self::Rows(rows) => {
                for block in chunk_range(0..indices.len(), TRANSPOSE_BLOCK_ROW_COUNT) {
                    block.clone().for_each(|i| scratch.row(i).copy_from_slice(rows.row(indices[i])));
                    let target = panel.get_block(0..panel.rows(), block.start..panel.cols());
                    copy_matrix(scratch.view().row_range(block).transpose(), target);
                }
            }
        }
    }
}
