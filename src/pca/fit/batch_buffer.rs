//! Small batches, concatenated to amortize the fixed cost of a batch's result and to allow parallelism.
//!
//! A line is a row of a batch of rows, or a column of a batch of columns. The element type is kept, since it
//! determines the tolerances and the arithmetic.

use std::any::Any;

use super::layout::Side;
use crate::blas::copy_entries;
use crate::error::Result;
use crate::matrix::{Batch, DynMatrixView, Element, ElementType, Mat, MatRef, with_compact_view};
use crate::simd::dispatch_simd;

/// The maximum entry count of the buffer: 8 MiB of `f64`.
const MAX_BUFFER_ENTRY_COUNT: usize = 1 << 20;

/// A batch with more lines or entries amortizes the cost of its own result.
const MAX_BATCH_LINE_COUNT: usize = 256;
const MAX_BATCH_ENTRY_COUNT: usize = MAX_BUFFER_ENTRY_COUNT / 4;

/// The initial line capacity. A capacity may be a stride, where a power of two would cause cache conflicts,
/// so the final one is odd.
const INITIAL_LINE_CAPACITY: usize = 2 * MAX_BATCH_LINE_COUNT + 16;

/// The buffer grows by this factor whenever it is full, so that its size is proportional to the input.
const GROWTH_FACTOR: usize = 7;

/// The buffered lines, in the layout of the batches, so that no copy is a transposition.
struct LineStorage<T> {
    entries: Mat<T>,
    /// Whether each line is a column of `entries`.
    is_transposed: bool,
}

/// A [`LineStorage`] of any element type.
trait AnyLineStorage: Any {
    /// A row for each line, including the unused capacity.
    fn view_lines(&self) -> DynMatrixView<'_>;
}

impl<T: Element> AnyLineStorage for LineStorage<T> {
    fn view_lines(&self) -> DynMatrixView<'_> {
        if self.is_transposed { self.entries.view().transpose() } else { self.entries.view() }.into()
    }
}

pub struct BatchBuffer {
    side: Side,
    storage: Option<Box<dyn AnyLineStorage>>,
    line_count: usize,
    /// The line length and the element type of the previous batch.
    previous_format: Option<(usize, ElementType)>,
}

impl BatchBuffer {
    pub fn new(side: Side) -> Self {
        Self { side, storage: None, line_count: 0, previous_format: None }
    }

    /// Appends `batch`, or passes it to `visit_batch` after the buffered lines. Any batch that might be
    /// invalid is passed immediately, so that the indices in its error are relative to that batch.
    pub fn push_batch(
        &mut self,
        batch: Batch,
        visit_batch: &mut dyn FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        let lines = self.orient_matrix(batch.matrix);
        let format = Some((lines.cols(), lines.get_element_type()));
        if std::mem::replace(&mut self.previous_format, format) != format {
            self.flush_batches(visit_batch)?;
            self.storage = None;
            return visit_batch(batch);
        }
        let is_bufferable = lines.rows() <= MAX_BATCH_LINE_COUNT
            && (1..=MAX_BATCH_ENTRY_COUNT).contains(&lines.rows().saturating_mul(lines.cols()))
            && batch.weights.is_none();
        let is_appended = match lines {
            DynMatrixView::Single(x) if is_bufferable => self.try_append_lines(x, visit_batch)?,
            DynMatrixView::Double(x) if is_bufferable => self.try_append_lines(x, visit_batch)?,
            DynMatrixView::Compact(x) if is_bufferable => {
                with_compact_view!(x, |x| self.try_append_lines(x, visit_batch))?
            }
            _ => false,
        };
        if is_appended { Ok(()) } else { self.flush_batches(visit_batch).and_then(|()| visit_batch(batch)) }
    }

    /// Passes the buffered lines to `visit_batch` as one batch.
    pub fn flush_batches(&mut self, visit_batch: &mut dyn FnMut(Batch) -> Result<()>) -> Result<()> {
        let line_count = std::mem::take(&mut self.line_count);
        let Some(storage) = self.storage.as_ref().filter(|_| line_count > 0) else { return Ok(()) };
        let lines = storage.view_lines();
        visit_batch(self.orient_matrix(lines.get_block(0..line_count, 0..lines.cols())).into())
    }

    fn orient_matrix<'a>(&self, matrix: DynMatrixView<'a>) -> DynMatrixView<'a> {
        if self.side == Side::Gram { matrix.transpose() } else { matrix }
    }

    /// Flushes the buffer first if it is full. Returns false, and appends nothing, if an entry is not finite.
    fn try_append_lines<T: Element>(
        &mut self,
        lines: MatRef<T>,
        visit_batch: &mut dyn FnMut(Batch) -> Result<()>,
    ) -> Result<bool> {
        let line_capacity = self.storage.as_ref().map_or(0, |storage| storage.view_lines().rows());
        if self.line_count + lines.rows() > line_capacity {
            self.flush_batches(visit_batch)?;
            let next_capacity = (GROWTH_FACTOR * line_capacity)
                .max(INITIAL_LINE_CAPACITY)
                .min((MAX_BUFFER_ENTRY_COUNT / lines.cols() - 1) | 1);
            if next_capacity > line_capacity {
                self.storage = None;
                self.storage = Some(Box::new(LineStorage::new(lines, next_capacity)?));
            }
        }
        let storage =
            self.storage.as_deref_mut().and_then(|storage| (storage as &mut dyn Any).downcast_mut());
        let storage: &mut LineStorage<T> = storage.expect("`self.storage` must have the element type `T`");
        let is_finite = storage.write_lines(self.line_count, lines);
        self.line_count += if is_finite { lines.rows() } else { 0 };
        Ok(is_finite)
    }
}

impl<T: Element> LineStorage<T> {
    /// Storage for `line_capacity` lines, with the length and the layout of `lines`.
    fn new(lines: MatRef<T>, line_capacity: usize) -> Result<Self> {
        let is_transposed = !DynMatrixView::from(lines).is_row_major();
        let (row_count, column_count) =
            if is_transposed { (lines.cols(), line_capacity) } else { (line_capacity, lines.cols()) };
        Ok(Self { entries: Mat::create_zeros(row_count, column_count)?, is_transposed })
    }

    /// Stores `lines` from index `first_line` on. Returns whether all their entries are finite.
    fn write_lines(&mut self, first_line: usize, lines: MatRef<T>) -> bool {
        let (entries, line_range) = (self.entries.view_mut(), first_line..first_line + lines.rows());
        let (source, mut target) = match self.is_transposed {
            true => (lines.transpose(), entries.col_range(line_range)),
            false => (lines, entries.row_range(line_range)),
        };
        copy_entries(source, target.reborrow());
        let written_entries = target.view().as_slice().map_or(target.view(), MatRef::from_row);
        if const { T::TYPE.is_integer() } {
            return true;
        }
        dispatch_simd!(|_s| {
            // Without an early exit the loop is vectorized.
            let mut is_finite = true;
            for i in 0..written_entries.rows() {
                for entry in written_entries.row(i) {
                    is_finite &= entry.decode_element().is_finite();
                }
            }
            is_finite
        })
    }
}
