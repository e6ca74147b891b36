//! The matrix product C ± AB, as a loop over the tiles of the microkernel.
//!
//! Operands are strided views, so the same loop reads packed panels and matrices in place.

use super::microkernel::{FloatKernel, Microkernel, Tile};
use super::{BlockSizes, PrefetchCursor};
use crate::matrix::{MatMut, MatRef};
use crate::parallel::chunk_range;
use crate::real::Real;
use crate::simd::{Simd, dispatch_simd};

/// How a product updates C.
#[derive(Clone, Copy, PartialEq)]
pub enum UpdateMode {
    Set,
    Add,
    Subtract,
    /// Adds, but may skip entries above the diagonal.
    AddLower,
}

/// C = AB, C += AB or C −= AB. `O` is `T` or `f64`.
///
/// B's rows must be contiguous. They may be longer than C's, which avoids masking their last vector.
#[inline]
pub fn gemm<T: Real, O: Real>(c: MatMut<O>, mode: UpdateMode, a: MatRef<T>, b: MatRef<T>) {
    gemm_with_prefetch(c, mode, a, b, &mut PrefetchCursor::default());
}

/// Updates C with AB according to `mode`, while advancing `cursor`. See [`gemm`] for the operands.
#[inline]
pub fn gemm_with_prefetch<T: Real, O: Real>(
    c: MatMut<O>,
    mode: UpdateMode,
    a: MatRef<T>,
    b: MatRef<T>,
    cursor: &mut PrefetchCursor,
) {
    gemm_with_kernel::<FloatKernel<T>, O>(c, mode, a, b, cursor);
}

/// Updates C with AB according to `mode` in the arithmetic of `K`, while advancing `cursor`.
#[inline(never)]
pub(super) fn gemm_with_kernel<K: Microkernel, O: Real>(
    mut c: MatMut<O>,
    mode: UpdateMode,
    a: MatRef<K::Operand>,
    b: MatRef<K::Operand>,
    cursor: &mut PrefetchCursor,
) {
    assert!(a.rows() == c.rows() && a.cols() == b.rows() && b.cols() >= c.cols() && b.has_contiguous_rows());
    if a.cols() == 0 && mode == UpdateMode::Set {
        return c.fill(O::ZERO);
    }
    // Captured by value, the arguments would be copied again and stall on the previous call's stores.
    let (c, a, b) = (&mut c, &a, &b);
    if const { K::IS_INTEGER } {
        dispatch_simd!(with_vnni, |s| run_macrokernel::<_, K, O>(s, c.reborrow(), mode, *a, *b, cursor));
    } else {
        dispatch_simd!(|s| run_macrokernel::<_, K, O>(s, c.reborrow(), mode, *a, *b, cursor));
    }
}

#[inline(always)]
fn run_macrokernel<S: Simd, K: Microkernel, O: Real>(
    s: S,
    mut c: MatMut<O>,
    mode: UpdateMode,
    a: MatRef<K::Operand>,
    b: MatRef<K::Operand>,
    cursor: &mut PrefetchCursor,
) {
    let (lane_count, block_sizes) =
        (s.get_lane_count::<K::Operand>(), const { BlockSizes::from_simd::<S>() });
    let alpha = if mode == UpdateMode::Subtract { -O::ONE } else { O::ONE };
    // A short last block would cost a full update of C. The error bound of SYRK (the Add modes) relies on KC.
    let kc = K::get_kc(block_sizes);
    let kc =
        if mode == UpdateMode::Set && a.cols() < kc.saturating_add(kc / 2) { a.cols().max(1) } else { kc };
    for steps in chunk_range(0..a.cols(), kc) {
        let accumulate = mode != UpdateMode::Set || steps.start > 0;
        for rows in chunk_range(0..c.rows(), block_sizes.mr) {
            let a = a.get_block(rows.clone(), steps.clone());
            let column_count = match mode {
                UpdateMode::AddLower => c.cols().min(rows.end.next_multiple_of(lane_count)),
                _ => c.cols(),
            };
            let unmasked_column_count =
                (b.cols() - b.cols() % lane_count).min(column_count.next_multiple_of(lane_count));
            let mut start_col = 0;
            while start_col < column_count {
                // Four vectors split 2 + 2, since a tile of one vector is bound by loads.
                let vector_count = match unmasked_column_count.saturating_sub(start_col) / lane_count {
                    4 => 2,
                    remaining_count => remaining_count.min(block_sizes.nr_vectors),
                };
                let end_col = start_col + vector_count.max(1) * lane_count;
                let b = b.get_block(steps.clone(), start_col..end_col.min(b.cols()));
                let c = c.get_block(rows.clone(), start_col..end_col.min(column_count));
                let tile = Tile::<K, O> { c, a, b, alpha, accumulate };
                let is_full_height = rows.len() > block_sizes.edge_mr;
                // Constant conditions prevent the instantiation of the other back ends' tile heights.
                if const { BlockSizes::from_simd::<S>().mr == 2 } {
                    tile.run_for_vector_count::<S, 2>(s, vector_count, cursor);
                } else if !is_full_height || const { BlockSizes::from_simd::<S>().mr == 4 } {
                    tile.run_for_vector_count::<S, 4>(s, vector_count, cursor);
                } else if const { BlockSizes::from_simd::<S>().mr == 6 } {
                    tile.run_for_vector_count::<S, 6>(s, vector_count, cursor);
                } else {
                    tile.run_for_vector_count::<S, 8>(s, vector_count, cursor);
                }
                start_col = end_col;
            }
        }
    }
}
