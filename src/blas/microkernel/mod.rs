//! The microkernel: one tile of a matrix product, MR rows by NV vectors, summed in registers.
//!
//! Each step along the inner dimension loads NV vectors of B, broadcasts MR elements of A and
//! issues MR · NV multiply-adds. [`Tile::run_microkernel`] is the only loop body. A [`Microkernel`]
//! supplies its arithmetic, and a [`SyrkKernel`] adds the corresponding packing and error bound.

mod float;
mod integer;

pub use float::FloatKernel;
pub use integer::IntegerKernel;

use super::{BLOCK_DEPTH, BlockSizes, PackSource, PackedPanels, PrefetchCursor};
use crate::matrix::{MatMut, MatRef};
use crate::parallel::chunk_range;
use crate::real::Real;
use crate::simd::{CACHE_LINE_BYTES, Simd, Vector, prefetch_address, unroll_loop};

/// The number of steps between two advances of the prefetch cursor.
const PREFETCH_INTERVAL: usize = 32;

/// The distance, in steps, at which the operands are prefetched from the L2 cache.
const PREFETCH_DISTANCE_STEPS: isize = 8;

/// The arithmetic of a tile. MR and NR come from the back end's [`BlockSizes`].
pub trait Microkernel: Sized {
    /// The type that holds one lane of an operand.
    type Operand: Real;

    /// Whether lanes hold pairs of integers, and the last step of each operand their scale factors.
    const IS_INTEGER: bool = false;

    /// KC: the maximum number of steps in one call of the microkernel.
    fn get_kc(block_sizes: BlockSizes) -> usize;

    /// `sum + a · b`.
    fn multiply_add<S: Simd>(
        a: OperandVector<Self, S>,
        b: OperandVector<Self, S>,
        sum: OperandVector<Self, S>,
    ) -> OperandVector<Self, S>;

    /// Applies `sum` to the vector of `tile.c` at `row_index` and `columns`.
    fn update_output<S: Simd, O: Real>(
        s: S,
        sum: OperandVector<Self, S>,
        tile: &mut Tile<Self, O>,
        row_index: usize,
        columns: std::ops::Range<usize>,
    );
}

pub type OperandVector<K, S> = Vector<<K as Microkernel>::Operand, S>;

/// A microkernel with the packing and the error bound that SYRK requires.
pub trait SyrkKernel: Copy + Sync {
    type Microkernel: Microkernel;

    /// The number of rows packed and multiplied at once.
    const BLOCK_ROW_COUNT: usize = BLOCK_DEPTH;

    /// The number of steps for `row_count` packed rows. Packing may use one row more than `row_count`.
    fn count_steps(row_count: usize) -> usize {
        row_count
    }

    /// Packs `source`, and adds its column statistics to `statistics`. Returns false if an entry
    /// has no representation in this kernel.
    fn pack_block(
        self,
        panels: &mut KernelPanels<Self>,
        source: impl PackSource,
        statistics: MatMut<f64>,
    ) -> bool;

    /// A bound on the error of one block's inner products, relative to the two columns' norms.
    fn bound_block_error(self, row_count: usize) -> f64;
}

pub type KernelPanels<K> = PackedPanels<<<K as SyrkKernel>::Microkernel as Microkernel>::Operand>;

/// C = `alpha` · AB, plus the previous C if `accumulate`.
pub struct Tile<'a, K: Microkernel, O> {
    pub c: MatMut<'a, O>,
    pub a: MatRef<'a, K::Operand>,
    pub b: MatRef<'a, K::Operand>,
    pub alpha: O,
    pub accumulate: bool,
}

impl<K: Microkernel, O: Real> Tile<'_, K, O> {
    /// Runs the instantiation for `vector_count` vectors; 0 means one partial vector.
    #[inline(always)]
    pub fn run_for_vector_count<S: Simd, const MR: usize>(
        self,
        s: S,
        vector_count: usize,
        cursor: &mut PrefetchCursor,
    ) {
        let (lane_count, partial_lane_count) = (s.get_lane_count::<K::Operand>(), self.b.cols());
        match vector_count {
            3 if const { BlockSizes::from_simd::<S>().nr_vectors == 3 } => {
                self.run_microkernel::<S, MR, 3>(s, lane_count, cursor)
            }
            2 => self.run_microkernel::<S, MR, 2>(s, lane_count, cursor),
            1 => self.run_microkernel::<S, MR, 1>(s, lane_count, cursor),
            _ => self.run_microkernel::<S, MR, 1>(s, partial_lane_count, cursor),
        }
    }

    /// Each vector of B has `active_lane_count` elements.
    #[inline(always)]
    fn run_microkernel<S: Simd, const MR: usize, const NV: usize>(
        mut self,
        s: S,
        active_lane_count: usize,
        cursor: &mut PrefetchCursor,
    ) {
        let (a, b, lane_count) = (self.a, self.b, s.get_lane_count::<K::Operand>());
        assert!(a.rows() > 0 && a.cols() == b.rows());
        assert!((NV - 1) * lane_count + active_lane_count <= b.cols() && b.has_contiguous_rows());
        let step_count = a.cols().saturating_sub(usize::from(K::IS_INTEGER));
        // At the bottom edge the last row of A is repeated to fill MR rows.
        let mut a_rows = [a.get_address(0, 0); MR];
        for (i, a_row) in a_rows.iter_mut().enumerate() {
            *a_row = a.get_address(i.min(a.rows() - 1), 0);
            if step_count > 2 * PREFETCH_INTERVAL {
                for line_index in 0..(NV * lane_count * size_of::<O>()).div_ceil(CACHE_LINE_BYTES) {
                    prefetch_address(
                        self.c.view().get_address(i, line_index * CACHE_LINE_BYTES / size_of::<O>()),
                    );
                }
            }
        }
        let (mut a_offset, mut b_row) = (0, b.get_address(0, 0));
        let (a_stride, b_stride) = (a.get_strides().1, b.get_strides().0);
        let cache_line_count = cursor.count_cache_lines(PREFETCH_INTERVAL * MR * NV * lane_count);
        let zero = s.splat(<K::Operand as Real>::ZERO);
        let mut sums = [[zero; NV]; MR];
        for steps in chunk_range(0..step_count, PREFETCH_INTERVAL) {
            cursor.prefetch_cache_lines(cache_line_count);
            for _ in steps {
                // A tile of one vector is bound by loads, and has no free issue slot for prefetches.
                if NV > 1 {
                    let a_prefetch_offset =
                        a_stride.wrapping_mul(PREFETCH_DISTANCE_STEPS).wrapping_add(a_offset);
                    let b_prefetch_address =
                        b_row.wrapping_offset(b_stride.wrapping_mul(PREFETCH_DISTANCE_STEPS));
                    prefetch_address(a_rows[0].wrapping_offset(a_prefetch_offset));
                    for line_index in 0..(NV * S::REGISTER_BYTES).div_ceil(CACHE_LINE_BYTES) {
                        prefetch_address(b_prefetch_address.wrapping_byte_add(CACHE_LINE_BYTES * line_index));
                    }
                }
                let mut b_vectors = [zero; NV];
                for (v, vector) in b_vectors.iter_mut().enumerate() {
                    // SAFETY: `b_row` starts one of B's rows, a slice whose length was asserted.
                    *vector = s.load(unsafe {
                        std::slice::from_raw_parts(b_row.add(v * lane_count), active_lane_count)
                    });
                }
                for i in 0..MR {
                    let (sums, a_row) = (&mut sums[i], a_rows[i]);
                    // SAFETY: this is the element of a row of A at a step below `step_count`.
                    let element = s.splat(unsafe { *a_row.offset(a_offset) });
                    for v in 0..NV {
                        sums[v] = K::multiply_add(element, b_vectors[v], sums[v]);
                    }
                }
                (a_offset, b_row) = (a_offset.wrapping_add(a_stride), b_row.wrapping_offset(b_stride));
            }
        }
        let column_count = self.c.cols();
        assert!((NV - 1) * lane_count <= column_count);
        unroll_loop!(|i| MR, {
            if i < self.c.rows() {
                for (v, &sum) in sums[i][..NV - 1].iter().enumerate() {
                    K::update_output(s, sum, &mut self, i, v * lane_count..(v + 1) * lane_count);
                }
                K::update_output(s, sums[i][NV - 1], &mut self, i, (NV - 1) * lane_count..column_count);
            }
        });
    }
}
