//! Z Vᵀ: the rows of the data projected onto some vectors, one block of rows at a time.

use std::ops::Range;
use std::sync::OnceLock;

use super::blocking::{MAX_GEMV_VECTOR_COUNT, ProjectionBlocking, VectorizationAxis};
use super::{CenteredView, ColumnTransform, ProductBlock, sparse};
use crate::blas::{
    PackedPanels, PrefetchCursor, UpdateMode, copy_matrix, dot, gemm_nt_skinny_with_prefetch,
    gemm_with_prefetch, gemv,
};
use crate::error::Result;
use crate::matrix::{AlignedMatrix, MatMut, MatRef, allocate_zeros, try_collect};
use crate::parallel::{self, chunk_range};
use crate::real::Real;

/// The number of products of sparse rows buffered at once: 4 MiB.
const SPARSE_CHUNK_ENTRY_COUNT: usize = 1 << 19;

/// The number of products of sparse rows per epilogue call: 16 KiB, which fits the L1 cache.
const SPARSE_EPILOGUE_ENTRY_COUNT: usize = 2048;

/// Converts the products of a block of rows into those rows of the output.
pub type Epilogue<'a, U, O> = dyn Fn(Range<usize>, ProductBlock<U>, MatMut<O>) -> Result<()> + Sync + 'a;

/// The vectors V, in the layouts that the kernels read. Each layout is built on first use.
///
/// Data with no shifts, Z = diag(a) (M − r cᵀ) diag(b), is read in place: V is prescaled by b, and
/// a and r cᵀ are applied to the products.
pub struct Projector<U> {
    deferred_centering: Option<DeferredCentering>,
    vector_rows: OnceLock<AlignedMatrix<U>>,
    vector_panels: OnceLock<PackedPanels<U>>,
    vector_columns: OnceLock<AlignedMatrix<f64>>,
}

struct DeferredCentering {
    /// Scales by b.
    prescaling: ColumnTransform,
    /// V diag(b) c.
    correction: Vec<f64>,
}

fn get_or_try_init<V>(cell: &OnceLock<V>, build_value: impl FnOnce() -> Result<V>) -> Result<&V> {
    match cell.get() {
        Some(value) => Ok(value),
        None => build_value().map(|value| cell.get_or_init(|| value)),
    }
}

/// The default uses the vectors unchanged.
impl<U> Default for Projector<U> {
    fn default() -> Self {
        Self {
            deferred_centering: None,
            vector_rows: OnceLock::new(),
            vector_panels: OnceLock::new(),
            vector_columns: OnceLock::new(),
        }
    }
}

impl<U: Real> Projector<U> {
    /// A projector onto `vectors`, one per row, for data whose columns are transformed like those of `z`.
    pub fn new(z: CenteredView, vectors: MatRef<f64>) -> Result<Self> {
        if z.is_raw() || !(z.is_unshifted() || z.matrix.as_sparse().is_some()) {
            return Ok(Self::default());
        }
        let (p, z_transposed) = (z.cols(), z.transpose());
        let scale = try_collect((0..p).map(|j| z_transposed.get_row_factors(j).0))?;
        let scaled_offsets = try_collect(z.iter_scaled_offsets())?;
        let compute_correction = |i| match vectors.has_contiguous_rows() {
            true => dot(vectors.row(i), &scaled_offsets),
            false => scaled_offsets.iter().enumerate().map(|(j, offset)| offset * vectors[(i, j)]).sum(),
        };
        let correction = (0..vectors.rows()).map(compute_correction).collect();
        let prescaling = ColumnTransform { shift: allocate_zeros(p)?, offset: allocate_zeros(p)?, scale };
        Ok(Self { deferred_centering: Some(DeferredCentering { prescaling, correction }), ..Self::default() })
    }

    fn prescale_vectors<'a>(&'a self, vectors: MatRef<'a, f64>) -> CenteredView<'a> {
        let matrix = vectors.into();
        match &self.deferred_centering {
            Some(centering) => CenteredView::new(crate::matrix::Batch::from(matrix), &centering.prescaling),
            None => CenteredView::from_raw(matrix),
        }
    }

    /// The vectors as aligned rows of `U`.
    pub fn get_rows(&self, vectors: MatRef<f64>) -> Result<&AlignedMatrix<U>> {
        get_or_try_init(&self.vector_rows, || self.prescale_vectors(vectors).to_aligned_matrix())
    }

    /// The vectors as the packed columns of a right operand.
    pub fn get_panels(&self, vectors: MatRef<f64>) -> Result<&PackedPanels<U>> {
        get_or_try_init(&self.vector_panels, || {
            PackedPanels::from_source(self.prescale_vectors(vectors).transpose())
        })
    }

    /// If centering is deferred: the vector to subtract from a stored row's products to get its scores.
    pub fn get_centering_correction(&self) -> Option<&[f64]> {
        self.deferred_centering.as_ref().map(|centering| &centering.correction[..])
    }

    /// Computes Z Vᵀ, in `U` unless Z is sparse, and passes each block to `epilogue`.
    #[inline(never)]
    pub fn project_rows<O: Real>(
        &self,
        z: CenteredView,
        vectors: MatRef<f64>,
        output: MatMut<O>,
        epilogue: &Epilogue<U, O>,
    ) -> Result<()> {
        match z.matrix.as_sparse() {
            _ if z.rows() == 0 => Ok(()),
            Some(_) => self.project_sparse_rows(z, vectors, output, epilogue),
            None => self.project_dense_rows(z, vectors, output, epilogue),
        }
    }

    fn project_dense_rows<O: Real>(
        &self,
        z: CenteredView,
        vectors: MatRef<f64>,
        output: MatMut<O>,
        epilogue: &Epilogue<U, O>,
    ) -> Result<()> {
        let operand = if self.deferred_centering.is_some() { CenteredView::from_raw(z.matrix) } else { z };
        let blocking = ProjectionBlocking::new::<U>(operand, vectors.rows());
        // The operand is built before the tasks start, so that only one thread builds it.
        let right_operand = match blocking.axis {
            VectorizationAxis::Vectors => RightOperand::Panels(self.get_panels(vectors)?),
            _ => RightOperand::Rows(self.get_rows(vectors)?.view()),
        };
        let tasks = output.into_row_chunks(blocking.task_row_count);
        let allocate_buffers = || blocking.allocate_buffers::<U>(operand, vectors.rows());
        parallel::for_each_with(
            blocking.is_parallel,
            tasks,
            allocate_buffers,
            |buffers, (task_rows, output)| {
                for (local_rows, output) in output.into_row_chunks(blocking.block_row_count) {
                    let rows = task_rows.start + local_rows.start..task_rows.start + local_rows.end;
                    let remaining_block = operand.row_range(rows.start..task_rows.end);
                    let mut products = multiply_block(&blocking, remaining_block, &right_operand, buffers);
                    if let Some(correction) = self.get_centering_correction() {
                        products.apply_rank_one_correction(z.row_range(rows.clone()), correction);
                    }
                    epilogue(rows, products, output)?;
                }
                Ok(())
            },
        )
    }

    fn project_sparse_rows<O: Real>(
        &self,
        z: CenteredView,
        vectors: MatRef<f64>,
        output: MatMut<O>,
        epilogue: &Epilogue<U, O>,
    ) -> Result<()> {
        let k = vectors.rows();
        let operand = get_or_try_init(&self.vector_columns, || {
            self.prescale_vectors(vectors).transpose().to_aligned_matrix()
        })?;
        let correction = self.get_centering_correction().unwrap_or_default();
        // Each row chunk of a CSC matrix requires a binary search in every column.
        let min_chunk_row_count = if z.matrix.is_row_major() { 1 } else { z.cols() };
        let chunk_row_count = (SPARSE_CHUNK_ENTRY_COUNT / k).max(min_chunk_row_count).clamp(1, z.rows());
        let mut products = AlignedMatrix::create_zeros(chunk_row_count, k)?;
        for (chunk_rows, output) in output.into_row_chunks(chunk_row_count) {
            let target = products.as_padded_view_mut().row_range(0..chunk_rows.len());
            sparse::multiply_centered(
                target,
                z.row_range(chunk_rows.clone()),
                operand.as_padded_view(),
                correction,
            )?;
            let cost = parallel::MEMORY_BOUND_COST_PER_ELEMENT * (chunk_rows.len() * k) as f64;
            let block_row_count = (SPARSE_EPILOGUE_ENTRY_COUNT / k).clamp(1, chunk_rows.len());
            let (tasks, allocate_buffer) = (output.into_row_chunks(block_row_count), || {
                AlignedMatrix::<U>::create_zeros(block_row_count, k)
            });
            parallel::for_each_with(
                parallel::should_parallelize(cost),
                tasks,
                allocate_buffer,
                |buffer, (rows, output)| {
                    let mut converted_products = buffer.as_padded_view_mut().row_range(0..rows.len());
                    copy_matrix(products.view().row_range(rows.clone()), converted_products.reborrow());
                    epilogue(
                        chunk_rows.start + rows.start..chunk_rows.start + rows.end,
                        ProductBlock::ByRow(converted_products),
                        output,
                    )
                },
            )?;
        }
        Ok(())
    }
}

enum RightOperand<'a, U> {
    Panels(&'a PackedPanels<U>),
    Rows(MatRef<'a, U>),
}

/// The products of the first block of rows of `z`. The next block is prefetched.
fn multiply_block<'a, U: Real>(
    blocking: &ProjectionBlocking,
    z: CenteredView,
    right_operand: &RightOperand<U>,
    [packing_buffer, products]: &'a mut [AlignedMatrix<U>; 2],
) -> ProductBlock<'a, U> {
    let &ProjectionBlocking { axis, block_row_count, block_column_count, padded_vector_count, .. } = blocking;
    let (row_count, p) = (block_row_count.min(z.rows()), z.cols());
    let mut products = match axis {
        VectorizationAxis::Vectors => products.as_padded_view_mut().row_range(0..row_count),
        _ => products.view_mut().col_range(0..row_count),
    };
    let in_place_matrix = z.matrix.as_dense::<U>().filter(|_| blocking.reads_in_place);
    for cols in chunk_range(0..p, block_column_count) {
        let left_operand = match in_place_matrix {
            Some(matrix) => matrix.get_block(0..row_count, cols.clone()),
            None if axis == VectorizationAxis::Rows => {
                z.get_block(0..row_count, cols.clone()).transpose().pack_row_major(packing_buffer).transpose()
            }
            None => z.get_block(0..row_count, cols.clone()).pack_block(packing_buffer),
        };
        let create_cursor = || {
            let next_block = match cols.end < p {
                true => z.matrix.get_block(0..row_count, cols.end..p.min(cols.end + block_column_count)),
                false => z.matrix.get_block(row_count..z.rows().min(2 * row_count), 0..block_column_count),
            };
            PrefetchCursor::new(next_block, row_count * cols.len() * padded_vector_count)
        };
        let (mut c, mode) =
            (products.reborrow(), if cols.start == 0 { UpdateMode::Set } else { UpdateMode::Add });
        match right_operand {
            RightOperand::Panels(panels) => {
                panels.multiply_panels(c, mode, left_operand, cols.start, &mut create_cursor())
            }
            RightOperand::Rows(vectors)
                if axis == VectorizationAxis::Rows && vectors.rows() <= MAX_GEMV_VECTOR_COUNT =>
            {
                let cursor = &mut create_cursor();
                for i in 0..vectors.rows() {
                    gemv(c.row(i), mode, &vectors.row(i)[cols.clone()], left_operand.transpose(), cursor);
                }
            }
            RightOperand::Rows(vectors) if axis == VectorizationAxis::Rows => {
                gemm_with_prefetch(
                    c,
                    mode,
                    vectors.col_range(cols.clone()),
                    left_operand.transpose(),
                    &mut create_cursor(),
                );
            }
            RightOperand::Rows(vectors) => {
                if mode == UpdateMode::Set {
                    c.fill(U::ZERO);
                }
                gemm_nt_skinny_with_prefetch(
                    c,
                    vectors.col_range(cols.clone()),
                    left_operand,
                    &mut create_cursor(),
                );
            }
        }
    }
    if axis == VectorizationAxis::Vectors {
        ProductBlock::ByRow(products)
    } else {
        ProductBlock::ByVector(products)
    }
}
