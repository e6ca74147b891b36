//! Householder tridiagonalization (LAPACK's `sytrd`): A = Q T Qᵀ with Q = H₀ H₁ ⋯ Hₙ₋₃.
//!
//! Hᵢ = I − τ v vᵀ zeroes row i beyond the superdiagonal and replaces the trailing matrix by
//! A − v wᵀ − w vᵀ, where y = τ A v and w = y − (τ/2)(yᵀv) v (Golub and Van Loan, §8.3.1).
//!
//! The product A v is bound by memory bandwidth, so the rank-2 updates are deferred. If the triangle
//! fits in cache, each is deferred by one step and fused with the next product. Otherwise a panel of
//! them is deferred (Dongarra, Hammarling and Sorensen's blocked form), and the products only read A.

use std::ops::Range;

use super::TRIDIAGONALIZATION_TIME_FRACTION;
use crate::blas::{
    SYMV_ROW_COUNT, UpdateMode, axpy, copy_matrix, dot, gemm, gemm_nt_skinny, partition_triangle, scal,
    syr2_symv,
};
use crate::error::Result;
use crate::matrix::{AlignedMatrix, MatMut, MatRef, allocate_zeros};
use crate::parallel::{self, chunk_range};
use crate::progress::{ProgressReporter, Stage};
use crate::real::Real;
use crate::simd::{CACHE_LINE_BYTES, MAX_LANE_COUNT};

/// The number of deferred updates per panel. The `gemm` depth is twice this, and the panel's own cost
/// grows with it.
const PANEL_SIZE: usize = 32;

/// The largest triangle that is updated at every step: beyond it, the stores miss the L3 cache.
const MAX_UNBLOCKED_BYTES: usize = 12 << 20;

/// The smallest triangle whose product takes longer than a fork and a join.
const MIN_PARALLEL_BYTES: usize = 400 << 10;

/// The maximum partition count of a matrix-vector product. Each partition adds a partial sum of n elements.
const MAX_PARTITION_COUNT: usize = 16;

/// The rows and columns of one `gemm` of a panel update, whose operands then fit in the L2 cache.
const UPDATE_BLOCK_SHAPE: (usize, usize) = (96, 384);

/// T, and the reflectors whose product is Q.
pub struct Tridiagonalization<T> {
    pub diagonal: Vec<f64>,
    pub off_diagonal: Vec<f64>,
    /// Row i holds vᵢ, from entry i + 1 on.
    pub reflectors: AlignedMatrix<T>,
    pub taus: Vec<T>,
}

/// Tridiagonalizes `scale` · A. `scale` must normalize max |aᵢⱼ| to about 1.
pub fn tridiagonalize_matrix<T: Real>(
    a: MatRef<T>,
    scale: f64,
    progress: ProgressReporter,
) -> Result<Tridiagonalization<T>> {
    let order = a.rows();
    let mut workspace = copy_upper_triangle(a, scale)?;
    let (padded_row_count, padded_column_count) = (workspace.rows(), workspace.as_padded_view().cols());
    let count_trailing_bytes = |i: usize| (order - i) * (order - i) / 2 * size_of::<T>();
    let max_partition_count = count_partitions(count_trailing_bytes(0));
    let thread_count = parallel::get_thread_count(max_partition_count > 1);
    let blocked_step_count =
        (0..order).step_by(PANEL_SIZE).find(|&i| count_trailing_bytes(i) <= MAX_UNBLOCKED_BYTES).unwrap_or(0);
    let mut panel = (blocked_step_count > 0).then(|| UpdatePanel::new(padded_column_count)).transpose()?;
    // Rows: v and w of the deferred update, the new reflector u, and each partition's partial sum of A u.
    let mut vectors = AlignedMatrix::<T>::create_zeros(3 + max_partition_count, padded_column_count)?;
    let (mut diagonal, mut off_diagonal) = (allocate_zeros(order)?, allocate_zeros(order - 1)?);
    let mut taus = allocate_zeros(order.saturating_sub(2))?;
    for i in 0..order {
        // The kernels process whole SIMD vectors; v and w are zero before entry i + 1.
        let active_cols = i - i % (CACHE_LINE_BYTES / size_of::<T>())..padded_column_count;
        let (mut deferred_vectors, other_rows) = vectors.view_mut().split_rows(2);
        let (reflector_row, mut partial_sums) = other_rows.split_rows(1);
        let ([v, w], u) = (deferred_vectors.get_row_pair(0, 1), reflector_row.into_row(0));
        let mut panel = panel.as_mut().filter(|_| i < blocked_step_count);

        // Apply the deferred updates to row i.
        let row = workspace.as_padded_view_mut().into_row(i);
        if let Some(panel) = &panel {
            panel.update_row(i, row);
        } else {
            axpy(-v[i], &w[active_cols.clone()], &mut row[active_cols.clone()]);
            axpy(-w[i], &v[active_cols.clone()], &mut row[active_cols.clone()]);
        }
        diagonal[i] = row[i].to_f64();
        if i + 2 >= order {
            off_diagonal[i..].fill(row.get(i + 1).map_or(0.0, |x| x.to_f64()));
            continue;
        }
        (v[i], w[i]) = (T::ZERO, T::ZERO);

        let Reflector { beta, tau, .. } =
            overwrite_with_reflector(&mut row[active_cols.clone()], i + 1 - active_cols.start);
        (off_diagonal[i], taus[i]) = (beta.to_f64(), tau);
        u[active_cols.clone()].copy_from_slice(&row[active_cols.clone()]);

        // y = A u.
        let rows = (i + 1) / SYMV_ROW_COUNT * SYMV_ROW_COUNT..padded_row_count;
        let partition_count = count_partitions(count_trailing_bytes(i));
        let rank_two_update = panel.is_none().then_some([&*v, &*w]);
        let product = TrailingProduct { rows: rows.clone(), partition_count, rank_two_update, u };
        let sums = partial_sums.get_block(0..partition_count, 0..padded_column_count);
        product.sum_partitions(workspace.as_padded_view_mut().row_range(rows), 0, sums, thread_count);
        let y = partial_sums.row(0);
        if let Some(panel) = &panel {
            panel.correct_product(i, u, y);
        }

        // Overwrite y by the new w, and defer the update.
        y[active_cols.start..=i].fill(T::ZERO);
        let (u, y) = (&u[active_cols.clone()], &mut y[active_cols.clone()]);
        scal(tau, y);
        axpy(-tau * dot(y, u) * T::from_f64(0.5), u, y);
        if let Some(panel) = &mut panel {
            panel.push_update(i, u, y, workspace.as_padded_view_mut())?;
        } else {
            v[active_cols.clone()].copy_from_slice(u);
            w[active_cols].copy_from_slice(y);
        }
        if i.is_multiple_of(PANEL_SIZE) {
            let remaining_fraction = (1.0 - i as f64 / order as f64).powi(3);
            progress.report_progress(
                Stage::Decomposing,
                TRIDIAGONALIZATION_TIME_FRACTION * (1.0 - remaining_fraction),
            )?;
        }
    }
    Ok(Tridiagonalization { diagonal, off_diagonal, reflectors: workspace, taus })
}

/// The number of partitions, a power of two, for the product with a triangle of `triangle_bytes`.
fn count_partitions(triangle_bytes: usize) -> usize {
    match triangle_bytes / MIN_PARALLEL_BYTES {
        0 => 1,
        ratio => (2 << ratio.isqrt().ilog2()).min(MAX_PARTITION_COUNT),
    }
}

/// A scaled copy of the upper triangle and of the full diagonal blocks, padded with zeros.
fn copy_upper_triangle<T: Real>(a: MatRef<T>, scale: f64) -> Result<AlignedMatrix<T>> {
    let (order, a) = (a.rows(), if a.has_contiguous_rows() { a } else { a.transpose() });
    let mut triangle = AlignedMatrix::create_zeros(order.next_multiple_of(SYMV_ROW_COUNT), order)?;
    let row_blocks = triangle.as_padded_view_mut().row_range(0..order).into_row_chunks(PANEL_SIZE);
    let is_parallel =
        parallel::should_parallelize((order * order) as f64 * parallel::MEMORY_BOUND_COST_PER_ELEMENT);
    parallel::for_each(is_parallel, row_blocks, |(rows, row_block)| {
        let mut target = row_block.split_cols(rows.start).1;
        copy_matrix(a.get_block(rows.clone(), rows.start..order), target.reborrow());
        if scale != 1.0 {
            (0..rows.len()).for_each(|i| scal(T::from_f64(scale), target.row(i)));
        }
        Ok(())
    })?;
    Ok(triangle)
}

/// For x = (α, tail), the vector v = (1, `tail_scale` · tail) gives (I − τ v vᵀ) x = (β, 0).
pub struct Reflector<T> {
    pub beta: T,
    pub tau: T,
    pub tail_scale: T,
}

/// Computes the reflector of x = (`alpha`, tail) (LAPACK's `larfg`).
#[inline(always)]
pub fn generate_reflector<T: Real>(alpha: T, tail_norm_square: T) -> Reflector<T> {
    // About the smallest normal number over ε. A smaller sum of squares may have lost digits to
    // underflow, and its tail is far below the rounding error of a scaled A, so it is treated as zero.
    let min_safe_square = T::PRECISION.select_value(1e-30, 1e-290);
    if tail_norm_square.to_f64() <= min_safe_square {
        return Reflector { beta: alpha, tau: T::ZERO, tail_scale: T::ZERO };
    }
    let norm = (alpha * alpha + tail_norm_square).sqrt();
    // This sign avoids cancellation in α − β.
    let beta = if alpha > T::ZERO { -norm } else { norm };
    Reflector { beta, tau: (beta - alpha) / beta, tail_scale: T::ONE / (alpha - beta) }
}

/// Overwrites `x[pivot_index..]` by the vector v of its reflector, and the entries before it by zeros.
#[inline(always)]
fn overwrite_with_reflector<T: Real>(x: &mut [T], pivot_index: usize) -> Reflector<T> {
    let alpha = x[pivot_index];
    x[..=pivot_index].fill(T::ZERO);
    let reflector = generate_reflector(alpha, dot(x, x));
    scal(reflector.tail_scale, x);
    x[pivot_index] = T::ONE;
    reflector
}

/// The product of the trailing matrix with `u`, split into partitions of equal area.
struct TrailingProduct<'a, T> {
    rows: Range<usize>,
    partition_count: usize,
    /// The [v, w] of a rank-2 update to apply in the same pass.
    rank_two_update: Option<[&'a [T]; 2]>,
    u: &'a [T],
}

impl<T: Real> TrailingProduct<'_, T> {
    /// Sums one partition for each row of `sums`, from partition `first_partition` on, into row 0 of `sums`.
    /// `a` starts at the first row of those partitions.
    ///
    /// A thread is assigned the same partitions at every step, so they stay in its cache.
    fn sum_partitions(&self, a: MatMut<T>, first_partition: usize, mut sums: MatMut<T>, thread_count: usize) {
        let find_first_row = |partition_index| match self.partition_count {
            1 => self.rows.start,
            partition_count => partition_triangle(&self.rows, partition_index, partition_count),
        };
        let get_active_cols = |row: usize| row - row % MAX_LANE_COUNT..self.u.len();
        let (start_row, half_partition_count) = (find_first_row(first_partition), sums.rows() / 2);
        if half_partition_count == 0 {
            sums.row(0)[get_active_cols(start_row)].fill(T::ZERO);
            return syr2_symv(a, start_row, self.rank_two_update, self.u, sums.row(0));
        }
        let middle_row = find_first_row(first_partition + half_partition_count);
        let (upper_rows, lower_rows) = a.split_rows(middle_row - start_row);
        let (upper_sums, lower_sums) = sums.reborrow().split_rows(half_partition_count);
        let sum_upper_half =
            || self.sum_partitions(upper_rows, first_partition, upper_sums, thread_count.div_ceil(2));
        let sum_lower_half = || {
            self.sum_partitions(
                lower_rows,
                first_partition + half_partition_count,
                lower_sums,
                thread_count.div_ceil(2),
            )
        };
        let ((), ()) = if thread_count > 1 {
            rayon::join(sum_upper_half, sum_lower_half)
        } else {
            (sum_upper_half(), sum_lower_half())
        };
        let [total_sum, lower_sum] = sums.get_row_pair(0, half_partition_count);
        axpy(T::ONE, &lower_sum[get_active_cols(middle_row)], &mut total_sum[get_active_cols(middle_row)]);
    }
}

/// The deferred updates, stored as [V; W; V] so that both [V; W] and [W; V] are blocks of it.
struct UpdatePanel<T>(AlignedMatrix<T>);

impl<T: Real> UpdatePanel<T> {
    fn new(column_count: usize) -> Result<Self> {
        AlignedMatrix::create_zeros(3 * PANEL_SIZE, column_count).map(Self)
    }

    /// Applies the deferred updates to `row`, which is row `step_index` of A.
    fn update_row(&self, step_index: usize, row: &mut [T]) {
        for j in (0..step_index % PANEL_SIZE).flat_map(|j| [j, PANEL_SIZE + j]) {
            let coefficient = self.0.row(PANEL_SIZE + j)[step_index];
            axpy(-coefficient, &self.0.row(j)[step_index..], &mut row[step_index..]);
        }
    }

    /// y −= Vᵀ W u + Wᵀ V u.
    fn correct_product(&self, step_index: usize, u: &[T], y: &mut [T]) {
        let update_count = step_index % PANEL_SIZE;
        for row_offset in [0, PANEL_SIZE] {
            let coefficients = &mut [T::ZERO; PANEL_SIZE][..update_count];
            let paired_rows = PANEL_SIZE + row_offset..PANEL_SIZE + row_offset + update_count;
            let paired_vectors = self.0.view().get_block(paired_rows, step_index..u.len());
            gemm_nt_skinny(
                MatMut::from_row(coefficients),
                MatRef::from_row(&u[step_index..]),
                paired_vectors,
            );
            for (j, &coefficient) in coefficients.iter().enumerate() {
                axpy(-coefficient, &self.0.row(row_offset + j)[step_index..], &mut y[step_index..]);
            }
        }
    }

    /// Stores the trailing entries `v` and `w` of step `step_index`. If the panel is then full, applies it to
    /// `a`.
    fn push_update(&mut self, step_index: usize, v: &[T], w: &[T], a: MatMut<T>) -> Result<()> {
        let column_count = a.cols();
        for (block_index, vector) in [v, w, v].into_iter().enumerate() {
            let row = self.0.row_mut(block_index * PANEL_SIZE + step_index % PANEL_SIZE);
            row[column_count - vector.len()..].copy_from_slice(vector);
        }
        let first_row = step_index + 1;
        if !first_row.is_multiple_of(PANEL_SIZE) {
            return Ok(());
        }
        let vw = self.0.view().row_range(0..2 * PANEL_SIZE);
        let wv = self.0.view().row_range(PANEL_SIZE..3 * PANEL_SIZE);
        let row_blocks = a.split_rows(first_row).1.into_row_chunks(UPDATE_BLOCK_SHAPE.0);
        parallel::for_each(true, row_blocks, |(rows, mut row_block)| {
            let rows = first_row + rows.start..first_row + rows.end;
            for cols in chunk_range(rows.start..column_count, UPDATE_BLOCK_SHAPE.1) {
                let target = row_block.get_block(0..rows.len(), cols.clone());
                gemm(
                    target,
                    UpdateMode::Subtract,
                    vw.col_range(rows.clone()).transpose(),
                    wv.col_range(cols),
                );
            }
            Ok(())
        })
    }
}
