//! Software prefetch of the next block of data during the current block's product.
//!
//! Without it, memory and the FMA units would be idle alternately. The microkernel advances this cursor
//! at a rate that completes the next block just before the product finishes.

use crate::matrix::{DynMatrixView, Element, MatRef, with_compact_view};
use crate::simd::{CACHE_LINE_BYTES, prefetch_address};

/// With a larger column stride, in elements, most of each cache line would be unused.
pub const MAX_SHORT_STRIDE: usize = 4;

/// Rows separated by at most this many elements are prefetched as one segment.
const MAX_MERGED_GAP: usize = 8;

/// A cursor over equally spaced segments of memory. The default is empty.
#[derive(Default)]
pub struct PrefetchCursor {
    segment_address: usize,
    segment_offset: usize,
    segment_bytes: usize,
    segment_stride: isize,
    remaining_segment_count: usize,
    cache_lines_per_multiply_add: f32,
}

impl PrefetchCursor {
    /// Distributes the prefetches for `block` over `multiply_add_count` multiply-adds.
    pub fn new(block: DynMatrixView, multiply_add_count: usize) -> Self {
        match if block.is_row_major() { block } else { block.transpose() } {
            DynMatrixView::Single(x) => Self::from_rows(x, multiply_add_count),
            DynMatrixView::Double(x) => Self::from_rows(x, multiply_add_count),
            DynMatrixView::Compact(x) => with_compact_view!(x, |x| Self::from_rows(x, multiply_add_count)),
            DynMatrixView::Sparse(_) => Self::default(),
        }
    }

    fn from_rows<T: Element>(x: MatRef<T>, multiply_add_count: usize) -> Self {
        let (row_stride, col_stride) = x.get_strides();
        if x.rows() == 0 || x.cols() == 0 || !(1..=MAX_SHORT_STRIDE as isize).contains(&col_stride) {
            return Self::default();
        }
        let row_span = x.cols() * col_stride as usize;
        let (segment_count, segment_span) =
            if (0..=row_span + MAX_MERGED_GAP).contains(&(row_stride as usize)) {
                (1, (x.rows() - 1) * row_stride as usize + row_span)
            } else {
                (x.rows(), row_span)
            };
        // An unaligned segment spans one more cache line.
        let segment_bytes = segment_span * size_of::<T>() + CACHE_LINE_BYTES - size_of::<T>();
        let cache_line_count = segment_count * segment_bytes.div_ceil(CACHE_LINE_BYTES);
        Self {
            segment_address: x.get_address(0, 0).addr(),
            segment_offset: 0,
            segment_bytes,
            segment_stride: row_stride.wrapping_mul(size_of::<T>() as isize),
            remaining_segment_count: segment_count,
            cache_lines_per_multiply_add: cache_line_count as f32 / multiply_add_count.max(1) as f32,
        }
    }

    /// The number of cache lines to prefetch during `multiply_add_count` multiply-adds.
    #[inline(always)]
    pub fn count_cache_lines(&self, multiply_add_count: usize) -> usize {
        (self.cache_lines_per_multiply_add * multiply_add_count as f32) as usize + 1
    }

    #[inline(always)]
    pub fn prefetch_cache_lines(&mut self, cache_line_count: usize) {
        let mut byte_count = cache_line_count.saturating_mul(CACHE_LINE_BYTES);
        while self.remaining_segment_count > 0 && byte_count > 0 {
            let mut offset = self.segment_offset;
            let end_offset = self.segment_bytes.min(offset.saturating_add(byte_count));
            while offset < end_offset {
                prefetch_address(std::ptr::without_provenance::<u8>(
                    self.segment_address.wrapping_add(offset),
                ));
                offset += CACHE_LINE_BYTES;
            }
            byte_count = byte_count.saturating_sub(offset - self.segment_offset);
            self.segment_offset = offset;
            if offset >= self.segment_bytes {
                self.segment_address = self.segment_address.wrapping_add_signed(self.segment_stride);
                self.segment_offset = 0;
                self.remaining_segment_count -= 1;
            }
        }
    }
}
