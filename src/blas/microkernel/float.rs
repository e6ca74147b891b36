//! The floating-point microkernel, on fused multiply-adds.

use std::marker::PhantomData;
use std::ops::Range;

use super::{Microkernel, OperandVector, SyrkKernel, Tile};
use crate::blas::{BlockSizes, PackSource, PackedPanels, STATISTIC_COUNT};
use crate::matrix::MatMut;
use crate::parallel::chunk_range;
use crate::real::{Precision, Real};
use crate::simd::{Backend, CACHE_LINE_BYTES, Simd, dispatch_simd};

/// The number of roundings of a product's two operands while they are packed.
const PACKING_ROUNDING_COUNT: usize = 6;

/// The number of rows converted from `f64` at once, through a buffer in the L1 cache.
const CONVERTED_ROW_COUNT: usize = 64;

#[derive(Clone, Copy)]
pub struct FloatKernel<T> {
    /// The precision in which entries are computed, before they are rounded to `T`.
    source_precision: Precision,
    operand: PhantomData<T>,
}

impl<T> FloatKernel<T> {
    pub fn new(source_precision: Precision) -> Self {
        Self { source_precision, operand: PhantomData }
    }
}

impl<T: Real> Microkernel for FloatKernel<T> {
    type Operand = T;

    #[inline(always)]
    fn get_kc(block_sizes: BlockSizes) -> usize {
        block_sizes.kc
    }

    #[inline(always)]
    fn multiply_add<S: Simd>(
        a: OperandVector<Self, S>,
        b: OperandVector<Self, S>,
        sum: OperandVector<Self, S>,
    ) -> OperandVector<Self, S> {
        a.mul_add(b, sum)
    }

    #[inline(always)]
    fn update_output<S: Simd, O: Real>(
        _: S,
        sum: OperandVector<Self, S>,
        tile: &mut Tile<Self, O>,
        row_index: usize,
        columns: Range<usize>,
    ) {
        sum.store_scaled(tile.alpha, tile.accumulate, &mut tile.c.row(row_index)[columns]);
    }
}

impl<T: Real> SyrkKernel for FloatKernel<T> {
    type Microkernel = Self;

    fn pack_block(
        self,
        panels: &mut PackedPanels<T>,
        source: impl PackSource,
        statistics: MatMut<f64>,
    ) -> bool {
        if const { !T::IS_F64 } && self.source_precision == Precision::Double {
            pack_rounded(panels, source, statistics);
        } else {
            panels.pack_source(source, Some(statistics));
        }
        true
    }

    fn bound_block_error(self, row_count: usize) -> f64 {
        let term_count = row_count.min(BlockSizes::from_backend(Backend::current()).kc);
        (term_count + PACKING_ROUNDING_COUNT) as f64 * T::EPSILON.to_f64() / 2.0
    }
}

/// Computes the entries and their statistics in `f64`, and packs them rounded to `T`, which is `f32`. Returns
/// whether the rounding was lossless.
pub(super) fn pack_rounded<T: Real>(
    panels: &mut PackedPanels<T>,
    source: impl PackSource,
    mut statistics: MatMut<f64>,
) -> bool {
    const BUFFER_COL_COUNT: usize = PackedPanels::<f32>::PANEL_WIDTH;
    #[repr(align(64))]
    struct AlignedBuffer([f64; CONVERTED_ROW_COUNT * BUFFER_COL_COUNT]);
    let (storage, mut buffer, mut is_lossless) = (source.get_storage(), AlignedBuffer([0.0; _]), true);
    for rows in chunk_range(0..storage.rows(), CONVERTED_ROW_COUNT) {
        for cols in chunk_range(0..storage.cols(), PackedPanels::<T>::PANEL_WIDTH) {
            let padded_column_count = cols.len().next_multiple_of(CACHE_LINE_BYTES / size_of::<T>());
            let mut exact_block =
                MatMut::new(&mut buffer.0, rows.len(), padded_column_count, BUFFER_COL_COUNT);
            if padded_column_count > cols.len() {
                exact_block.fill(0.0);
            }
            let statistics = statistics.get_block(0..STATISTIC_COUNT, cols.clone());
            source
                .get_block(rows.clone(), cols.clone())
                .pack_entries(exact_block.reborrow(), Some(statistics));
            let (exact_block, target) =
                (exact_block.view(), &mut panels.get_panel_mut(rows.clone(), cols.start));
            is_lossless &= dispatch_simd!(|s| {
                let (lane_count, mut max_error) = (s.get_lane_count::<T>(), s.splat(0.0));
                for i in 0..exact_block.rows() {
                    for (source, target) in exact_block
                        .row(i)
                        .chunks_exact(lane_count)
                        .zip(target.row(i).chunks_exact_mut(lane_count))
                    {
                        let rounded = s.load_as::<f32, _>(source);
                        let ([low, high], second_half) =
                            (rounded.widen_floats(), &source[s.get_lane_count::<f64>()..]);
                        max_error = max_error
                            .max((low - s.load(source)).abs().max((high - s.load(second_half)).abs()));
                        rounded.convert_lanes::<T>().store(target);
                    }
                }
                max_error.sum_lanes() == 0.0
            });
        }
    }
    is_lossless
}
