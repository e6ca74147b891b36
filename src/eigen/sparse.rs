//! A symmetric sparse matrix as an operator. Its CSR and CSC forms are the same arrays.
//!
//! The kernel multiplies a strip of interleaved vectors: each stored entry then requires one broadcast
//! and one multiply-add per SIMD vector, on one cache line of the strip.

use super::Operator;
use super::lanczos::Recurrence;
use super::validation::get_symmetry_tolerance;
use crate::blas::{SPMM_TASKS_PER_THREAD, STRIP_WIDTH, StripRow, copy_matrix};
use crate::error::{Error, Result};
use crate::matrix::{
    AlignedMatrix, CompressedView, Data, DynMatrixView, MatMut, MatRef, SparseIndex, SparseRef,
};
use crate::parallel;
use crate::real::{Precision, Real};
use crate::simd::dispatch_simd;

/// The cost of one stored entry and of one row for a strip, in multiply-adds at the processor's peak:
/// 3 and 15 cycles.
const STRIP_COST_PER_ENTRY: f64 = 24.0;
const STRIP_COST_PER_ROW: f64 = 120.0;

/// An iteration keeps the threads active, so a product amortizes a fork at this fraction of the default
/// threshold.
const PARALLEL_COST_FRACTION: f64 = 0.25;

/// The matrix must be symmetric, which the solvers check.
impl<T: Real, I: SparseIndex> Operator<T> for SparseRef<'_, T, I> {
    fn order(&self) -> usize {
        self.rows()
    }

    /// # Panics
    /// If the matrix is not square.
    fn apply(&self, x: &[T], y: &mut [T]) {
        let order = self.rows();
        assert_eq!(order, self.cols(), "the row count of the operator must equal its column count");
        let Some(matrix) = self.as_sparse_matrix().filter(|_| order > 0) else { return };
        for (x, y) in x.chunks_exact(order).zip(y.chunks_exact_mut(order)) {
            for (row, y) in y.iter_mut().enumerate() {
                let mut sum = 0.0;
                matrix.get_line(row).for_each_entry(|col, value| sum += value * x[col].to_f64());
                *y = T::from_f64(sum);
            }
        }
    }

    fn as_sparse_matrix(&self) -> Option<CompressedView<'_>> {
        get_compressed_view(self)
    }
}

fn get_compressed_view(matrix: &impl Data) -> Option<CompressedView<'_>> {
    matrix.as_batch().ok()?.matrix.as_sparse()
}

/// A sparse matrix that is square, finite and symmetric.
#[derive(Clone, Copy)]
pub struct SymmetricSparseMatrix<'a>(CompressedView<'a>);

impl<'a> SymmetricSparseMatrix<'a> {
    /// Validates `matrix`, with the symmetry tolerance of `precision`.
    ///
    /// # Errors
    /// [`Error::NotSquare`], [`Error::NotFinite`] or [`Error::NotSymmetric`].
    pub fn new(matrix: CompressedView<'a>, precision: Precision) -> Result<Self> {
        let (rows, cols) = matrix.get_shape();
        if rows != cols {
            return Err(Error::NotSquare { rows, cols });
        }
        DynMatrixView::Sparse(matrix).check_finite()?;
        let mut max_abs = 0.0_f64;
        matrix.for_each_entry(|_, _, value| max_abs = max_abs.max(value.abs()));
        let tolerance = max_abs * get_symmetry_tolerance(precision);
        let mut asymmetric_entry = None;
        matrix.for_each_entry(|row, col, value| {
            let mut transposed_value = 0.0;
            matrix
                .get_block(col..col + 1, row..row + 1)
                .for_each_entry(|_, _, value| transposed_value = value);
            if (value - transposed_value).abs() > tolerance {
                asymmetric_entry.get_or_insert((row.min(col), row.max(col)));
            }
        });
        asymmetric_entry.map_or(Ok(Self(matrix)), |(row, col)| Err(Error::NotSymmetric { row, col }))
    }

    pub fn get_order(self) -> usize {
        self.0.count_lines()
    }

    fn estimate_strip_cost(self) -> f64 {
        STRIP_COST_PER_ENTRY * self.0.nnz() as f64 + STRIP_COST_PER_ROW * self.get_order() as f64
    }

    /// The cost of a product with one vector of a full strip.
    pub fn estimate_product_cost(self) -> f64 {
        self.estimate_strip_cost() / STRIP_WIDTH as f64
    }

    pub fn should_parallelize(self) -> bool {
        parallel::should_parallelize(self.estimate_strip_cost() / PARALLEL_COST_FRACTION)
    }

    /// Two strips, as the workspace of the products.
    pub fn allocate_strips(self) -> Result<[AlignedMatrix<f64>; 2]> {
        let allocate_strip = || AlignedMatrix::create_zeros(self.get_order(), STRIP_WIDTH);
        Ok([allocate_strip()?, allocate_strip()?])
    }

    /// Y = X A, for up to [`STRIP_WIDTH`] rows.
    pub fn multiply_block(
        self,
        x: MatRef<f64>,
        y: MatMut<f64>,
        [input_strip, output_strip]: &mut [AlignedMatrix<f64>; 2],
    ) -> Result<()> {
        copy_matrix(x.transpose(), input_strip.view_mut());
        output_strip.view_mut().fill(0.0);
        self.update_strip(1.0, 0.0, input_strip, output_strip)?;
        copy_matrix(output_strip.view().col_range(0..x.rows()).transpose(), y);
        Ok(())
    }

    /// Advances the rows of `current_block` and `previous_block` by `recurrence`, interleaving them only
    /// once.
    pub fn run_recurrence(
        self,
        recurrence: Recurrence,
        current_block: MatMut<f64>,
        previous_block: MatMut<f64>,
    ) -> Result<()> {
        let [mut current_strip, mut previous_strip] = self.allocate_strips()?;
        let blocks =
            current_block.into_row_chunks(STRIP_WIDTH).zip(previous_block.into_row_chunks(STRIP_WIDTH));
        for ((rows, current_block), (_, previous_block)) in blocks {
            for (vectors, strip) in
                [(&current_block, &mut current_strip), (&previous_block, &mut previous_strip)]
            {
                strip.view_mut().fill(0.0);
                copy_matrix(vectors.view().transpose(), strip.view_mut());
            }
            for _ in 0..recurrence.step_count {
                self.update_strip(recurrence.alpha, recurrence.beta, &current_strip, &mut previous_strip)?;
                std::mem::swap(&mut current_strip, &mut previous_strip);
            }
            for (strip, vectors) in [(&current_strip, current_block), (&previous_strip, previous_block)] {
                copy_matrix(strip.view().col_range(0..rows.len()).transpose(), vectors);
            }
        }
        Ok(())
    }

    /// Y ← α A X + β X − Y. One task computes each row, so no result depends on the thread count.
    fn update_strip(
        self,
        alpha: f64,
        beta: f64,
        x: &AlignedMatrix<f64>,
        y: &mut AlignedMatrix<f64>,
    ) -> Result<()> {
        let (order, is_parallel) = (self.get_order(), self.should_parallelize());
        let rows_per_task = order.div_ceil(SPMM_TASKS_PER_THREAD * parallel::get_thread_count(is_parallel));
        let x = x.view();
        parallel::for_each(is_parallel, y.view_mut().into_row_chunks(rows_per_task), |(rows, y)| {
            let y = y.into_slice().as_chunks_mut::<STRIP_WIDTH>().0;
            dispatch_simd!(|s| for (row, y) in rows.zip(y) {
                let products = StripRow::gather_rows(s, self.0.get_line(row), x);
                let terms = StripRow::create_zeros(s).add_scaled_row(-1.0, StripRow::load_row(s, y));
                terms
                    .add_scaled_row(beta, StripRow::load_row(s, x.row(row)))
                    .add_scaled_row(alpha, products)
                    .store_row(y);
            });
            Ok(())
        })
    }
}
