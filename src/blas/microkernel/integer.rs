//! The 16-bit integer microkernel: products of `i16` pairs, summed exactly in `i32`.
//!
//! Two consecutive rows share each 32-bit lane, so one step performs two multiply-adds in every lane.
//! Each lane is stored as the bits of an `f32`. A last step holds the factor that converts each column's
//! integers back into its entries.
//!
//! By Cauchy–Schwarz no partial sum overflows if every column of a block has a norm below 2^15.5.

use std::ops::Range;

use super::float::pack_rounded;
use super::{Microkernel, OperandVector, SyrkKernel, Tile};
use crate::blas::{BLOCK_DEPTH, BlockSizes, PackSource, PackedPanels};
use crate::matrix::MatMut;
use crate::parallel::chunk_range;
use crate::real::{Precision, Real};
use crate::simd::{Simd, Vector, dispatch_simd};

/// The norm limit: below 2^15.5 = 46341 by more than the rounding error of a block's entries and of its norm.
const MAX_COLUMN_NORM: f32 = 46_250.0;

/// The entry limit: below 2^15 by more than the rounding error of a scale factor.
const MAX_ABS_ENTRY: f32 = 32_760.0;

/// The smallest quantization step. Its reciprocal is finite, and it is far below the safe range of `f32`.
const MIN_QUANTUM: f32 = 1e-30;

/// Adding and subtracting 1.5 · 2²³ rounds an `f32` below 2²² to an integer.
const ROUNDING_CONSTANT: f32 = 12_582_912.0;

#[derive(Clone, Copy)]
pub struct IntegerKernel {
    /// If `Some`, this power of two must divide every entry, and products are exact. Otherwise each
    /// column of a block is rounded to multiples of the smallest quantum that cannot overflow.
    pub quantum: Option<f64>,
    /// The precision in which entries are computed, before they are converted.
    pub source_precision: Precision,
}

impl Microkernel for IntegerKernel {
    type Operand = f32;
    const IS_INTEGER: bool = true;

    /// A block is one microkernel call, since its scale factors are its last step.
    #[inline(always)]
    fn get_kc(_: BlockSizes) -> usize {
        u32::MAX as usize
    }

    #[inline(always)]
    fn multiply_add<S: Simd>(
        a: OperandVector<Self, S>,
        b: OperandVector<Self, S>,
        sum: OperandVector<Self, S>,
    ) -> OperandVector<Self, S> {
        a.multiply_add_pairs(b, sum)
    }

    #[inline(always)]
    fn update_output<S: Simd, O: Real>(
        s: S,
        sum: OperandVector<Self, S>,
        tile: &mut Tile<Self, O>,
        row_index: usize,
        columns: Range<usize>,
    ) {
        let last_step_index = tile.a.cols() - 1;
        let row_factor = tile.alpha * O::from_f64(tile.a[(row_index, last_step_index)].into());
        let column_factors = s.load(&tile.b.row(last_step_index)[columns.start..]).widen_floats();
        let target = &mut tile.c.row(row_index)[columns];
        let (low, high) = target.split_at_mut(target.len().min(s.get_lane_count::<f64>()));
        let sums = sum.widen_integers();
        (sums[0] * column_factors[0]).store_scaled(row_factor, tile.accumulate, low);
        (sums[1] * column_factors[1]).store_scaled(row_factor, tile.accumulate, high);
    }
}

impl SyrkKernel for IntegerKernel {
    type Microkernel = Self;
    /// Two rows per step, so a block has as many steps as a floating-point block.
    const BLOCK_ROW_COUNT: usize = 2 * BLOCK_DEPTH;

    fn count_steps(row_count: usize) -> usize {
        row_count.div_ceil(2) + 1
    }

    fn pack_block(
        self,
        panels: &mut PackedPanels<f32>,
        source: impl PackSource,
        statistics: MatMut<f64>,
    ) -> bool {
        let (row_count, column_count) = (source.get_storage().rows(), source.get_storage().cols());
        let mut is_lossless = true;
        match self.source_precision {
            Precision::Single => panels.pack_source(source, Some(statistics)),
            Precision::Double => is_lossless = pack_rounded(panels, source, statistics),
        }
        let quantum = self.quantum.map(|quantum| quantum as f32);
        (is_lossless || quantum.is_none())
            && chunk_range(0..column_count, PackedPanels::<f32>::PANEL_WIDTH).all(|cols| {
                let (panel, panel_width) =
                    (&mut panels.get_panel_mut(0..row_count + 1, cols.start), cols.len());
                dispatch_simd!(|s| match quantum {
                    Some(quantum) => quantize_panel(s, panel, panel_width, Some(quantum)),
                    None => quantize_panel(s, panel, panel_width, None),
                })
            })
    }

    fn bound_block_error(self, row_count: usize) -> f64 {
        if self.quantum.is_some() {
            return 2.0 * f64::EPSILON;
        }
        // Each of the two columns changes by at most half a quantization step in every row.
        (row_count.min(Self::BLOCK_ROW_COUNT) as f64).sqrt() / f64::from(MAX_ABS_ENTRY)
            + 8.0 * f64::from(f32::EPSILON)
    }
}

/// Converts all but the last row of `panel`, in place, to pairs of integers followed by their scale
/// factors. Returns false if a given `quantum` does not divide an entry, or a sum might overflow.
#[inline(always)]
fn quantize_panel<S: Simd>(s: S, panel: &mut MatMut<f32>, column_count: usize, quantum: Option<f32>) -> bool {
    let (lane_count, row_count, zero) = (s.get_lane_count::<f32>(), panel.rows() - 1, s.splat(0.0_f32));
    let pair_count = row_count.div_ceil(2);
    panel.row(row_count).fill(0.0);
    for cols in chunk_range(0..column_count, lane_count) {
        let mut strip = panel.get_block(0..row_count + 1, cols.start..cols.start + lane_count);
        let (mut square_sums, mut maxima) = ([zero; 2], [zero; 2]);
        let inverse_quantum = s.splat(1.0 / quantum.unwrap_or(1.0));
        for pair_index in 0..pair_count {
            for i in 0..2 {
                let x = s.load(strip.row(2 * pair_index + i));
                let x = if quantum.is_some() { x * inverse_quantum } else { x };
                (square_sums[i], maxima[i]) = (x.mul_add(x, square_sums[i]), maxima[i].max(x.abs()));
            }
        }
        let norm_quanta = (square_sums[0] + square_sums[1]).sqrt() / s.splat(MAX_COLUMN_NORM);
        let min_quanta = norm_quanta.max(maxima[0].max(maxima[1]) / s.splat(MAX_ABS_ENTRY));
        let column_quanta = match quantum {
            Some(quantum) => s.splat(quantum),
            None => min_quanta.max(s.splat(MIN_QUANTUM)),
        };
        let (inverse_quanta, mut max_fraction) = (s.splat(1.0) / column_quanta, zero);
        for pair_index in 0..pair_count {
            let (even, odd) = (
                s.load(strip.row(2 * pair_index)) * inverse_quanta,
                s.load(strip.row(2 * pair_index + 1)) * inverse_quanta,
            );
            if quantum.is_some() {
                max_fraction = max_fraction.max(compute_fraction(s, even).max(compute_fraction(s, odd)));
            }
            even.round_to_pairs(odd).store(strip.row(pair_index));
        }
        column_quanta.store(strip.row(pair_count));
        if quantum.is_some() {
            // A NaN or an infinity propagates to `square_sums`, and fails the comparison.
            let (fractions, min_quanta) =
                ((max_fraction + (square_sums[0] + square_sums[1]) * zero).to_array(), min_quanta.to_array());
            if !(0..cols.len()).all(|j| fractions[j] == 0.0 && min_quanta[j] <= 1.0) {
                return false;
            }
        }
    }
    true
}

/// The distance from the nearest integer.
#[inline(always)]
fn compute_fraction<S: Simd>(s: S, x: Vector<f32, S>) -> Vector<f32, S> {
    (((x + s.splat(ROUNDING_CONSTANT)) - s.splat(ROUNDING_CONSTANT)) - x).abs()
}
