//! Packing: an operand copied into panels of full tiles, each contiguous in memory.

use std::ops::Range;

use super::block_sizes::PANEL_BYTES;
use super::{BLOCK_DEPTH, PrefetchCursor, UpdateMode, gemm_with_prefetch};
use crate::error::Result;
use crate::matrix::{AlignedMatrix, DynMatrixView, MatMut, MatRef};
use crate::parallel::chunk_range;
use crate::real::Real;

/// The number of statistics that a [`PackSource`] computes for each column while it is packed.
pub const STATISTIC_COUNT: usize = 3;

/// The number of rows packed together if they are wider than `PANEL_WIDTH`. Each is read sequentially, for
/// the hardware prefetchers.
const STREAMED_ROW_COUNT: usize = 64;

/// Above this size, packed panels do not stay in the L2 cache between products.
const MAX_RESIDENT_BYTES: usize = 512 << 10;

/// An operand whose entries are computed from a stored matrix while they are packed.
pub trait PackSource: Copy + Sync {
    /// The stored matrix, which gives the shape, the layout and the addresses to prefetch.
    fn get_storage(&self) -> DynMatrixView<'_>;

    fn get_block(&self, rows: Range<usize>, cols: Range<usize>) -> Self;

    /// Writes the entries into `target`, whose rows may be longer, and updates `statistics`.
    fn pack_entries<U: Real>(&self, target: MatMut<U>, statistics: Option<MatMut<f64>>);
}

/// A matrix of up to `max_row_count` rows. Its panels of columns are stacked in one tall matrix.
pub struct PackedPanels<U> {
    panels: AlignedMatrix<U>,
    max_row_count: usize,
}

impl<U: Real> PackedPanels<U> {
    pub const PANEL_WIDTH: usize = PANEL_BYTES / size_of::<U>();

    pub fn new(max_row_count: usize, column_count: usize) -> Result<Self> {
        let stacked_row_count = max_row_count.saturating_mul(column_count.div_ceil(Self::PANEL_WIDTH));
        Ok(Self {
            panels: AlignedMatrix::create_zeros(stacked_row_count, column_count.min(Self::PANEL_WIDTH))?,
            max_row_count,
        })
    }

    pub fn from_source(source: impl PackSource) -> Result<Self> {
        let storage = source.get_storage();
        let mut packed_panels = Self::new(storage.rows(), storage.cols())?;
        packed_panels.pack_source(source, None);
        Ok(packed_panels)
    }

    /// Fills the first rows with `source`.
    pub fn pack_source(&mut self, source: impl PackSource, mut statistics: Option<MatMut<f64>>) {
        let storage = source.get_storage();
        let has_multi_panel_rows = storage.is_row_major() && storage.cols() > Self::PANEL_WIDTH;
        let chunk_row_count = if has_multi_panel_rows { STREAMED_ROW_COUNT } else { BLOCK_DEPTH };
        for rows in chunk_range(0..storage.rows(), chunk_row_count) {
            for cols in chunk_range(0..storage.cols(), Self::PANEL_WIDTH) {
                let statistics =
                    statistics.as_mut().map(|sums| sums.get_block(0..STATISTIC_COUNT, cols.clone()));
                let target = self.get_panel_mut(rows.clone(), cols.start);
                source.get_block(rows.clone(), cols).pack_entries(target, statistics);
            }
        }
    }

    /// Fills the first rows with the slices of `rows`.
    pub fn gather_rows<'a>(&mut self, rows: impl Iterator<Item = &'a [U]>) {
        let mut panels = self.panels.view_mut();
        for (i, row) in rows.enumerate() {
            let mut segments = row.chunks(Self::PANEL_WIDTH).enumerate();
            // Full segments have a constant length, so their copies are inlined.
            for (panel_index, segment) in segments.by_ref().take(row.len() / Self::PANEL_WIDTH) {
                panels.row(panel_index * self.max_row_count + i)[..Self::PANEL_WIDTH]
                    .copy_from_slice(&segment[..Self::PANEL_WIDTH]);
            }
            if let Some((panel_index, segment)) = segments.next() {
                panels.row(panel_index * self.max_row_count + i)[..segment.len()].copy_from_slice(segment);
            }
        }
    }

    /// The given `rows` of the panel that starts at column `first_col_index`, with their padding.
    #[inline]
    pub fn get_panel(&self, rows: Range<usize>, first_col_index: usize) -> MatRef<'_, U> {
        let row_offset = first_col_index / Self::PANEL_WIDTH * self.max_row_count;
        self.panels.as_padded_view().row_range(row_offset + rows.start..row_offset + rows.end)
    }

    #[inline]
    pub fn get_panel_mut(&mut self, rows: Range<usize>, first_col_index: usize) -> MatMut<'_, U> {
        let row_offset = first_col_index / Self::PANEL_WIDTH * self.max_row_count;
        self.panels.as_padded_view_mut().row_range(row_offset + rows.start..row_offset + rows.end)
    }

    /// Updates C with A times the rows of this matrix starting at `first_row_index`.
    pub fn multiply_panels<O: Real>(
        &self,
        mut c: MatMut<O>,
        mode: UpdateMode,
        a: MatRef<U>,
        first_row_index: usize,
        cursor: &mut PrefetchCursor,
    ) {
        // The operand with more memory traffic is prefetched: the caller's, or else the next panel.
        let is_streamed =
            size_of_val(self.panels.get_padded_rows(0..self.panels.rows())) > MAX_RESIDENT_BYTES;
        let (steps, mut panel_cursor) =
            (first_row_index..first_row_index + a.cols(), PrefetchCursor::default());
        for cols in chunk_range(0..c.cols(), Self::PANEL_WIDTH) {
            let prefetches_panel = is_streamed && cols.end < c.cols() && c.cols() >= a.rows();
            if prefetches_panel {
                let next_panel = self.get_panel(steps.clone(), cols.end);
                panel_cursor = PrefetchCursor::new(next_panel.into(), a.rows() * a.cols() * cols.len());
            }
            let (panel, cursor) = (
                self.get_panel(steps.clone(), cols.start),
                if prefetches_panel { &mut panel_cursor } else { &mut *cursor },
            );
            gemm_with_prefetch(c.get_block(0..a.rows(), cols), mode, a, panel, cursor);
        }
    }
}
