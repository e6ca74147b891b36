//! The fit of imputed data, which is materialized one block at a time.
//!
//! A completed row z, in model units, satisfies zⱼ = Σ (1 − σ²/λ) (v·z) vⱼ in its missing columns j, with
//! the sum over the components (λ, v). So k scores for each row determine all its imputed entries, and
//! blocks of columns and sparse blocks are completed from those scores.

use std::ops::Range;

use super::Input;
use crate::blas::{UpdateMode, dot, gemm};
use crate::error::{Error, Result};
use crate::matrix::{AlignedMatrix, Batch, CompressedView, DynMatrixView, Mat, allocate_zeros, try_collect};
use crate::operator::CenteredView;
use crate::parallel::{self, chunk_range};
use crate::pca::fit::{self, Side};
use crate::pca::model::imputation::Imputer;
use crate::pca::{MissingPolicy, Model, Pca};
use crate::progress::{ProgressReporter, Stage};

/// The number of stored entries of a block: 4 MiB in `f64`.
const BLOCK_ENTRY_COUNT: usize = 1 << 19;

/// The minimum row or column count of a block, which amortizes merging its result.
const MIN_BLOCK_LINE_COUNT: usize = 64;

/// The number of entries that one task completes: 128 KiB, which stays in L2.
const TASK_ENTRY_COUNT: usize = 1 << 14;

/// The values that replace missing entries.
#[derive(Clone, Copy)]
pub enum Imputation<'a> {
    /// One value for each column.
    Means(&'a [f64]),
    /// The conditional means under a model.
    ConditionalMeans(&'a Model),
}

/// Fits `input`, of the given `shape`, with its missing entries imputed.
pub fn fit_imputed_data(
    options: &Pca,
    input: &mut Input,
    shape: (usize, usize),
    imputation: Imputation,
) -> Result<Model> {
    let side = input.select_side(options.solver);
    let mut completer = BlockCompleter::new(imputation, options.get_reporter())?;
    if let (Input::InMemory(batch), Side::Gram) = (&input, side) {
        completer.update_scores(batch.matrix)?;
    }
    // A block of `order` / 2 lines amortizes the cost of merging its matrix.
    let order = if side == Side::Gram { shape.0 } else { shape.1 };
    let min_line_count =
        if order <= fit::get_max_first_pass_order(options.solver, side) { order / 2 } else { 0 };
    let mut input_error = None;
    let fit_result = fit::fit_batches(options, side, &mut |sink| {
        let read_result = for_each_block(input, side, shape, min_line_count, &mut |block, first_column| {
            completer.complete_block(block.matrix, side, first_column, &mut |matrix| {
                sink.push_batch(Ok(Batch { matrix, ..block }))
            })
        });
        Ok(read_result.inspect_err(|error| input_error = Some(error.clone()))?)
    });
    // The driver wraps every error of its source, including those that are already an `Error`.
    fit_result.map_err(|error| input_error.filter(|_| matches!(error, Error::Source(_))).unwrap_or(error))
}

/// Calls `visit_block` with each block of rows, or of columns on the Gram side, and its first column.
pub fn for_each_block(
    input: &mut Input,
    side: Side,
    shape: (usize, usize),
    min_line_count: usize,
    visit_block: &mut dyn FnMut(Batch, usize) -> Result<()>,
) -> Result<()> {
    let get_order_and_depth = |(rows, cols)| if side == Side::Gram { (rows, cols) } else { (cols, rows) };
    let (order, mut remaining_depth) = get_order_and_depth(shape);
    input.read_batches(&mut |Batch { matrix, weights }, first_column| {
        let (batch_order, depth) = get_order_and_depth((matrix.rows(), matrix.cols()));
        remaining_depth = remaining_depth
            .checked_sub(depth)
            .filter(|_| batch_order == order)
            .ok_or(Error::SourceChanged)?;
        let line_entry_count = matrix.as_sparse().map_or(order, |sparse| sparse.nnz() / depth.max(1));
        let line_count =
            (BLOCK_ENTRY_COUNT / line_entry_count.max(1)).max(MIN_BLOCK_LINE_COUNT.max(min_line_count));
        chunk_range(0..depth, line_count).try_for_each(|line_range| match side {
            Side::Gram => visit_block(
                Batch { matrix: matrix.get_block(0..order, line_range.clone()), weights },
                first_column + line_range.start,
            ),
            Side::Covariance => {
                let weights = weights.map(|weights| &weights[line_range.clone()]);
                visit_block(Batch { matrix: matrix.get_block(line_range, 0..order), weights }, 0)
            }
        })
    })?;
    if remaining_depth == 0 { Ok(()) } else { Err(Error::SourceChanged) }
}

/// Entry (i, j) is imputed as `means[j]` plus the inner product of score row i and loading row j.
pub struct BlockCompleter<'a> {
    means: &'a [f64],
    /// `None` for `Imputation::Means`, which has no scores.
    imputer: Option<Imputer<'a>>,
    /// The components, as p × k.
    components: AlignedMatrix<f64>,
    /// The components times 1 − σ²/λ, in the original units, as p × k.
    loadings: Mat<f64>,
    /// The scores of the completed rows. A row with no missing entry may have zeros instead.
    scores: Mat<f64>,
    progress: ProgressReporter<'a>,
}

impl<'a> BlockCompleter<'a> {
    pub fn new(imputation: Imputation<'a>, progress: ProgressReporter<'a>) -> Result<Self> {
        let (components, loadings, scores) =
            (AlignedMatrix::create_zeros(0, 0)?, Mat::create_zeros(0, 0)?, Mat::create_zeros(0, 0)?);
        let model = match imputation {
            Imputation::Means(means) => {
                return Ok(Self { means, imputer: None, components, loadings, scores, progress });
            }
            Imputation::ConditionalMeans(model) => model,
        };
        let (v, noise_variance) = (model.components(), model.noise_variance());
        let compute_shrinkage =
            |&variance: &f64| if variance > noise_variance { 1.0 - noise_variance / variance } else { 0.0 };
        let shrinkages = try_collect(model.explained_variance().iter().map(compute_shrinkage))?;
        Ok(Self {
            means: model.mean(),
            imputer: Some(Imputer::new(model, MissingPolicy::Iterative)?),
            components: CenteredView::from(v.transpose()).to_aligned_matrix()?,
            loadings: Mat::from_fn(v.cols(), v.rows(), |j, c| model.scale()[j] * shrinkages[c] * v[(c, j)])?,
            scores,
            progress,
        })
    }

    /// Computes the scores of `matrix`, which has all columns.
    fn update_scores(&mut self, matrix: DynMatrixView) -> Result<()> {
        let Some(imputer) = &self.imputer else { return Ok(()) };
        let (n, p, k) = (matrix.rows(), matrix.cols(), self.components.cols());
        self.scores = Mat::create_zeros(n, k)?;
        let (block_row_count, progress_counter) =
            (imputer.get_block_row_count().min(n), self.progress.create_counter(Stage::Iterating, n));
        parallel::for_each_with(
            should_parallelize_scan(matrix),
            self.scores.view_mut().into_row_chunks(block_row_count),
            || imputer.create_block(block_row_count),
            |block, (row_range, scores)| {
                let matrix = matrix.get_block(row_range, 0..p);
                if matrix.find_entry(f64::is_nan).is_some() {
                    imputer.impute_block(matrix, block)?;
                    gemm(scores, UpdateMode::Set, block.get_rows(), self.components.as_padded_view());
                }
                progress_counter.add_progress(matrix.rows())
            },
        )
    }

    #[inline]
    fn impute_entry(&self, value: f64, i: usize, j: usize) -> f64 {
        match self.imputer {
            _ if !value.is_nan() => value,
            None => self.means[j],
            Some(_) => self.means[j] + dot(self.scores.row(i), self.loadings.row(j)),
        }
    }

    /// Calls `visit_block` with an imputed `f64` copy of `block`, which is sparse if `block` is.
    pub fn complete_block(
        &mut self,
        block: DynMatrixView,
        side: Side,
        first_column: usize,
        visit_block: &mut dyn FnMut(DynMatrixView) -> Result<()>,
    ) -> Result<()> {
        match (block.as_sparse(), &self.imputer) {
            (None, Some(imputer)) if side == Side::Covariance => {
                visit_block(imputer.impute_matrix::<f64>(block)?.view().into())
            }
            (None, _) => visit_block(self.complete_dense_block(block, first_column)?.view().into()),
            (Some(sparse), _) => {
                if side == Side::Covariance {
                    self.update_scores(block)?;
                }
                self.complete_sparse_block(sparse, first_column, visit_block)
            }
        }
    }

    fn complete_dense_block(&self, block: DynMatrixView, first_column: usize) -> Result<Mat<f64>> {
        let mut completed_block = Mat::create_zeros(block.rows(), block.cols())?;
        let tasks = completed_block.view_mut().into_row_chunks(TASK_ENTRY_COUNT.div_ceil(block.cols()));
        parallel::for_each(
            should_parallelize_scan(block),
            tasks,
            |(row_range, mut target): (Range<usize>, _)| {
                CenteredView::from_raw(block.get_block(row_range.clone(), 0..block.cols()))
                    .copy_raw_entries(target.reborrow());
                for (index, i) in row_range.enumerate() {
                    let row = target.row(index);
                    if self.imputer.is_some() {
                        row.iter_mut()
                            .zip(first_column..)
                            .for_each(|(value, j)| *value = self.impute_entry(*value, i, j));
                    } else {
                        // Missing entries are unpredictable, and this loop has no branch.
                        for (value, &mean) in row.iter_mut().zip(&self.means[first_column..]) {
                            *value = if value.is_nan() { mean } else { *value };
                        }
                    }
                }
                Ok(())
            },
        )?;
        Ok(completed_block)
    }

    fn complete_sparse_block(
        &self,
        block: CompressedView,
        first_column: usize,
        visit_block: &mut dyn FnMut(DynMatrixView) -> Result<()>,
    ) -> Result<()> {
        let mut offsets = try_collect(std::iter::repeat_n(0, block.count_lines() + 1))?;
        for line_index in 0..block.count_lines() {
            offsets[line_index + 1] = offsets[line_index];
            block.get_line(line_index).for_each_entry(|_, _| offsets[line_index + 1] += 1);
        }
        let nnz: usize = offsets[block.count_lines()];
        let (mut indices, mut values) = (try_collect(std::iter::repeat_n(0, nnz))?, allocate_zeros(nnz)?);
        let mut entry_index = 0;
        block.for_each_entry(|i, j, value| {
            indices[entry_index] = if block.is_csr { j } else { i };
            values[entry_index] = self.impute_entry(value, i, first_column + j);
            entry_index += 1;
        });
        let (rows, cols) = block.get_shape();
        let csr_view =
            CompressedView::from_csr(if block.is_csr { cols } else { rows }, &offsets, &indices, &values);
        visit_block(DynMatrixView::Sparse(if block.is_csr { csr_view } else { csr_view.transpose() }))
    }
}

fn should_parallelize_scan(matrix: DynMatrixView) -> bool {
    let entry_count = matrix.rows() as f64 * matrix.cols() as f64;
    parallel::should_parallelize(entry_count * parallel::MEMORY_BOUND_COST_PER_ELEMENT)
}
