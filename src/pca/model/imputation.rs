//! Missing values: the policy for NaN entries, and their imputation in blocks of rows.

use std::ops::Range;

use super::Model;
use super::conditional_mean::{ConditionalMean, SolverWorkspace};
use super::row_evaluation::OVERFLOW_ERROR;
use crate::error::{Error, Result};
use crate::matrix::{AlignedMatrix, Data, DynMatrixView, Mat, MatMut, MatRef, try_collect};
use crate::operator::{CenteredView, ColumnTransform};
use crate::parallel;
use crate::real::Real;

/// The entry count of a block: 128 KiB, so that the block and its indices stay in L2.
const BLOCK_ENTRY_COUNT: usize = 1 << 14;

/// The minimum row count of a block, which amortizes reading the components.
const MIN_BLOCK_ROW_COUNT: usize = 16;

/// The maximum entry count of a block, which overrides `MIN_BLOCK_ROW_COUNT`: 4 MiB, and as much for the
/// indices.
const MAX_BLOCK_ENTRY_COUNT: usize = 1 << 19;

/// The cost of packing and scanning one entry, in multiply-adds of a dense kernel.
const SCAN_COST_PER_ENTRY: usize = 64;

/// The treatment of NaN entries, which denote missing values. An infinite entry is always an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MissingPolicy {
    /// A NaN is an [`Error::NotFinite`].
    #[default]
    Error,
    /// A missing entry is replaced by the mean of its column.
    Mean,
    /// A missing entry is replaced by its conditional mean, given the observed entries of its row, under
    /// probabilistic PCA. A fit iterates until the model and the imputed entries are consistent.
    Iterative,
}

/// Imputes the missing entries of rows from a model.
pub struct Imputer<'a> {
    model: &'a Model,
    /// `None` if every missing entry becomes its column's mean.
    conditional_mean: Option<ConditionalMean>,
    /// The means to impute, in the original units, if they are not 0 in model units.
    column_means: Option<&'a [f64]>,
}

/// A reusable buffer that holds one block of imputed rows.
pub struct ImputedBlock {
    /// The rows in model units.
    rows: AlignedMatrix<f64>,
    row_count: usize,
    /// The missing columns of row i are `missing_col_indices[row_offsets[i]..row_offsets[i + 1]]`.
    row_offsets: Vec<usize>,
    missing_col_indices: Vec<usize>,
    workspace: Option<SolverWorkspace>,
}

impl ImputedBlock {
    /// The completed rows, in model units.
    pub fn get_rows(&self) -> MatRef<'_, f64> {
        self.rows.view().row_range(0..self.row_count)
    }

    /// The imputed entries as (row in the block, column, value in the original units), in row-major order.
    pub fn iter_imputed_entries<'a>(
        &'a self,
        model: &'a Model,
    ) -> impl Iterator<Item = (usize, usize, f64)> + 'a {
        let ColumnTransform { shift, offset, .. } = &model.transform;
        (0..self.row_count).flat_map(move |i| {
            let (row, col_indices) =
                (self.rows.row(i), &self.missing_col_indices[self.row_offsets[i]..self.row_offsets[i + 1]]);
            col_indices.iter().map(move |&j| (i, j, shift[j] + (offset[j] + row[j] * model.scale[j])))
        })
    }
}

/// Receives the row range of a block, its imputed rows and the same rows of the output.
pub type BlockVisitor<'a, O> = dyn Fn(Range<usize>, &ImputedBlock, MatMut<O>) -> Result<()> + Sync + 'a;

impl<'a> Imputer<'a> {
    /// Uses column means if `policy` is `Mean`, and conditional means otherwise. Costs O(k p).
    pub fn new(model: &'a Model, policy: MissingPolicy) -> Result<Self> {
        let conditional_mean =
            if policy == MissingPolicy::Mean { None } else { ConditionalMean::new(model)? };
        let column_means = model.imputation_means.as_ref().filter(|_| policy == MissingPolicy::Mean);
        Ok(Self { model, conditional_mean, column_means: column_means.map(|means| &means[..]) })
    }

    /// The row count for which `impute_block` is fastest.
    pub fn get_block_row_count(&self) -> usize {
        let p = self.model.n_features();
        (BLOCK_ENTRY_COUNT / p).max(MIN_BLOCK_ROW_COUNT).min(MAX_BLOCK_ENTRY_COUNT / p).max(1)
    }

    /// A buffer for blocks of up to `block_row_count` rows.
    pub fn create_block(&self, block_row_count: usize) -> Result<ImputedBlock> {
        let p = self.model.n_features();
        Ok(ImputedBlock {
            rows: AlignedMatrix::create_zeros(block_row_count, p)?,
            row_count: 0,
            row_offsets: try_collect(std::iter::repeat_n(0, block_row_count + 1))?,
            missing_col_indices: try_collect(std::iter::repeat_n(0, block_row_count * p))?,
            workspace: self
                .conditional_mean
                .as_ref()
                .map(|solver| solver.create_workspace(block_row_count))
                .transpose()?,
        })
    }

    /// Fills `block` with the rows of `matrix`, imputed, on the calling thread.
    ///
    /// # Errors
    /// `Range` if an entry is infinite or overflows in model units, and `Memory`.
    pub fn impute_block(&self, matrix: DynMatrixView, block: &mut ImputedBlock) -> Result<()> {
        let ImputedBlock { rows, row_count, row_offsets, missing_col_indices, workspace } = block;
        *row_count = matrix.rows();
        CenteredView::new(matrix.into(), &self.model.transform)
            .write_entries(rows.as_padded_view_mut().row_range(0..*row_count));
        let mut missing_count = 0;
        for i in 0..*row_count {
            let row = rows.row_mut(i);
            // The store is unconditional, since a branch on each entry would be mispredicted.
            for (j, z) in row.iter().enumerate() {
                missing_col_indices[missing_count] = j;
                missing_count += usize::from(!z.is_finite());
            }
            row_offsets[i + 1] = missing_count;
            for &j in &missing_col_indices[row_offsets[i]..missing_count] {
                if row[j].is_infinite() {
                    return Err(OVERFLOW_ERROR);
                }
                row[j] =
                    self.column_means.map_or(0.0, |means| self.model.convert_to_model_units(means[j], j));
            }
        }
        if let (Some(solver), Some(workspace)) = (&self.conditional_mean, workspace)
            && missing_count > 0
        {
            solver.impute_rows(
                rows.view_mut().row_range(0..*row_count),
                row_offsets,
                missing_col_indices,
                workspace,
            )?;
        }
        Ok(())
    }

    /// Imputes `matrix` block by block, in parallel, and passes each block to `visit_block`.
    ///
    /// # Errors
    /// `NotFinite` for an infinite entry, `Range`, `Cancelled`, `Memory`, and the errors of `visit_block`.
    pub fn for_each_block<O: Real>(
        &self,
        matrix: DynMatrixView,
        out: MatMut<O>,
        visit_block: &BlockVisitor<O>,
    ) -> Result<()> {
        let (n, p, k) = (matrix.rows(), matrix.cols(), self.model.n_components());
        let block_row_count = self.get_block_row_count().min(n.max(1));
        let is_parallel =
            parallel::should_parallelize(n as f64 * p as f64 * (SCAN_COST_PER_ENTRY + k) as f64);
        let row_counter = self.model.create_row_counter(matrix);
        let create_block = || self.create_block(block_row_count);
        let imputation_result = parallel::for_each_with(
            is_parallel,
            out.into_row_chunks(block_row_count),
            create_block,
            |block, (row_range, out)| {
                self.impute_block(matrix.get_block(row_range.clone(), 0..p), block)?;
                visit_block(row_range.clone(), block, out)?;
                row_counter.add_progress(row_range.len())
            },
        );
        match imputation_result {
            Err(error @ Error::Range { .. }) => matrix.check_not_infinite().and(Err(error)),
            result => result,
        }
    }

    /// A dense copy of `matrix` with its missing entries imputed.
    pub fn impute_matrix<O: Real>(&self, matrix: DynMatrixView) -> Result<Mat<O>> {
        let mut imputed_matrix = Mat::create_zeros(matrix.rows(), matrix.cols())?;
        self.for_each_block(matrix, imputed_matrix.view_mut(), &|row_range, block, mut out| {
            CenteredView::from_raw(matrix.get_block(row_range, 0..matrix.cols()))
                .copy_raw_entries(out.reborrow());
            block.iter_imputed_entries(self.model).try_for_each(|(i, j, value)| {
                out[(i, j)] = O::from_f64(value);
                if out[(i, j)].to_f64().is_finite() { Ok(()) } else { Err(OVERFLOW_ERROR) }
            })
        })?;
        Ok(imputed_matrix)
    }
}

impl Model {
    /// A dense copy of `x` with each NaN replaced: by the column mean if the
    /// [`missing_policy`](Self::missing_policy) is `Mean`, and otherwise by its conditional mean given the
    /// observed entries of its row. The observed entries are unchanged.
    ///
    /// ```
    /// # use hotelling::{MatRef, Pca};
    /// // The second column is twice the first.
    /// let x = MatRef::from_row_major(&[1.0, 2.0, 2.0, 4.0, 4.0, 8.0], 3, 2)?;
    /// let model = Pca::new().components(1).fit(x)?;
    /// let imputed = model.impute_missing(MatRef::from_row_major(&[3.0, f64::NAN], 1, 2)?)?;
    /// assert!((imputed[(0, 1)] - 6.0).abs() < 1e-8);
    /// # Ok::<(), hotelling::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Columns`] if the column count of `x` is not the model's, [`Error::NotFinite`] for an infinite
    /// entry, [`Error::Range`] if a value overflows, [`Error::Length`] or [`Error::Unsupported`] for an
    /// invalid [`Weighted`](crate::Weighted), [`Error::Cancelled`] and [`Error::Memory`].
    pub fn impute_missing<D: Data>(&self, x: D) -> Result<Mat<D::Element>> {
        let matrix = self.validate_input(&x)?;
        Imputer::new(self, self.missing_policy)?.impute_matrix(matrix)
    }
}
