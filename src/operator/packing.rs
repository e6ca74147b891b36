//! Packing: a block of Z is centered, scaled and weighted while it is copied into cache.
//!
//! The same loop can add three statistics for each variable: Σ √w z, Σ z², and a sum of maxima of
//! |z|, which is zero only if every z is.

use std::ops::Range;

use super::CenteredView;
use super::column_transform::TransformSlices;
use crate::blas::{PackSource, STATISTIC_COUNT, copy_matrix, decode_matrix};
use crate::error::Result;
use crate::matrix::{AlignedMatrix, DynMatrixView, MatMut, MatRef};
use crate::parallel::chunk_range;
use crate::real::Real;
use crate::simd::{Simd, Vector, dispatch_simd, prefetch_address, unroll_loop};

/// The number of observations summed in the packed type before the statistics are updated in `f64`, if each
/// observation is a row. Short sums bound the rounding error.
const ROW_CHUNK_SIZE: usize = 64;

/// The number of observations per sum if each observation is a column, where every lane holds a partial sum.
const COLUMN_CHUNK_SIZE: usize = 256;

/// The prefetch distance along each row: the next strips, into the L1 cache.
const PREFETCH_DISTANCE_BYTES: usize = 192;

impl PackSource for CenteredView<'_> {
    #[inline]
    fn get_storage(&self) -> DynMatrixView<'_> {
        self.matrix
    }

    #[inline]
    fn get_block(&self, rows: Range<usize>, cols: Range<usize>) -> Self {
        self.get_block(rows, cols)
    }

    /// The statistics are skipped unless each column is a variable.
    #[inline]
    fn pack_entries<U: Real>(&self, target: MatMut<U>, statistics: Option<MatMut<f64>>) {
        self.write_with_statistics(target, statistics.filter(|_| !self.is_transposed));
    }
}

impl CenteredView<'_> {
    /// Writes the entries into `target`, whose rows may be longer.
    pub fn write_entries<U: Real>(&self, target: MatMut<U>) {
        self.write_with_statistics(target, None);
    }

    /// Writes the entries into `target`, and adds to `statistics`, which has a column for each variable.
    #[inline(never)]
    pub fn write_with_statistics<U: Real>(&self, mut target: MatMut<U>, mut statistics: Option<MatMut<f64>>) {
        // Rows that need no conversion are transformed in one step; others in `target`, once copied.
        let source =
            self.matrix.as_dense::<U>().filter(|x| x.has_contiguous_rows() && self.transform.is_some());
        if source.is_none() {
            self.copy_raw_entries(target.reborrow());
        }
        let Some(transform) = &self.transform else { return };
        let (weights, column_count) = (self.weights, self.cols());
        let (source, target, statistics) = (&source, &mut target, &mut statistics);
        // Each branch is inlined with constant options, which removes their branches from the loops.
        if self.is_transposed {
            return dispatch_simd!(|s| match statistics {
                Some(sums) => center_and_scale_rows(
                    s,
                    *source,
                    target.reborrow(),
                    column_count,
                    *transform,
                    weights,
                    Some(sums)
                ),
                None => center_and_scale_rows(
                    s,
                    *source,
                    target.reborrow(),
                    column_count,
                    *transform,
                    weights,
                    None
                ),
            });
        }
        dispatch_simd!(|s| for rows in chunk_range(0..target.rows(), ROW_CHUNK_SIZE) {
            let source = source.map(|x| x.row_range(rows.clone()));
            let (block, statistics) = (target.get_block(rows.clone(), 0..target.cols()), statistics.as_mut());
            if let Some(weights) = weights {
                let mut root_weights = [U::ZERO; ROW_CHUNK_SIZE];
                for (root_weight, weight) in root_weights.iter_mut().zip(&weights[rows]) {
                    *root_weight = U::from_f64(weight.sqrt());
                }
                center_and_scale_columns(s, source, block, *transform, Some(&root_weights), statistics);
            } else if statistics.is_some() {
                center_and_scale_columns(s, source, block, *transform, None, statistics);
            } else {
                center_and_scale_columns(s, source, block, *transform, None, None);
            }
        });
    }

    /// A buffer for [`pack_block`](Self::pack_block) that holds any block up to `row_count` × `column_count`.
    pub fn allocate_block_buffer<U: Real>(
        &self,
        row_count: usize,
        column_count: usize,
    ) -> Result<AlignedMatrix<U>> {
        if self.matrix.is_row_major() {
            AlignedMatrix::create_zeros(row_count, column_count)
        } else {
            AlignedMatrix::create_zeros(column_count, row_count)
        }
    }

    /// The entries, written to `buffer` in the layout of the stored matrix.
    pub fn pack_block<'b, U: Real>(&self, buffer: &'b mut AlignedMatrix<U>) -> MatRef<'b, U> {
        if self.matrix.is_row_major() {
            return self.pack_row_major(buffer);
        }
        self.transpose().pack_row_major(buffer).transpose()
    }

    /// The entries, written to the rows of `buffer`.
    pub fn pack_row_major<'b, U: Real>(&self, buffer: &'b mut AlignedMatrix<U>) -> MatRef<'b, U> {
        self.write_entries(buffer.as_padded_view_mut().row_range(0..self.rows()));
        buffer.view().get_block(0..self.rows(), 0..self.cols())
    }

    /// Writes the entries as they are stored.
    #[inline]
    pub fn copy_raw_entries<U: Real>(&self, mut target: MatMut<U>) {
        match self.matrix {
            DynMatrixView::Single(x) => copy_matrix(x, target),
            DynMatrixView::Double(x) => copy_matrix(x, target),
            DynMatrixView::Compact(x) => decode_matrix(x, target),
            DynMatrixView::Sparse(x) => {
                target.fill(U::ZERO);
                x.for_each_entry(|i, j, value| target[(i, j)] = U::from_f64(value));
            }
        }
    }
}

/// Each variable is a column. The stored entries are in `source`, or else in `block`.
#[inline(always)]
fn center_and_scale_columns<S: Simd, U: Real>(
    s: S,
    source: Option<MatRef<U>>,
    mut block: MatMut<U>,
    transform: TransformSlices,
    root_weights: Option<&[U; ROW_CHUNK_SIZE]>,
    mut statistics: Option<&mut MatMut<f64>>,
) {
    let (lane_count, column_count, row_count) =
        (s.get_lane_count::<U>(), transform.shift.len(), block.rows());
    // Two vectors at a time have independent sums, which hides the latency of an addition.
    let unmasked_column_count = column_count - column_count % (2 * lane_count);
    macro_rules! transform_strip {
        ($vector_count:literal, $cols:expr, $target_end:expr) => {{
            let (cols, strip) = ($cols, block.get_block(0..row_count, $cols.start..$target_end));
            let source = source.map(|source| source.get_block(0..row_count, cols.clone()));
            let sums = center_and_scale_strip::<S, U, $vector_count>(
                s,
                source,
                strip,
                transform.select_columns(cols.clone()),
                root_weights,
            );
            if let Some(statistics) = &mut statistics {
                unroll_loop!(|index| STATISTIC_COUNT * $vector_count, {
                    let (v, statistic_index) = (index / STATISTIC_COUNT, index % STATISTIC_COUNT);
                    let target = &mut statistics.row(statistic_index)[cols.start + v * lane_count..cols.end];
                    sums[v][statistic_index].store_scaled(1.0, true, target);
                });
            }
        }};
    }
    for start_col in (0..unmasked_column_count).step_by(2 * lane_count) {
        transform_strip!(2, start_col..start_col + 2 * lane_count, start_col + 2 * lane_count);
    }
    let (cols, target_end) =
        (unmasked_column_count..column_count, block.cols().min(column_count.next_multiple_of(lane_count)));
    if cols.len() > lane_count {
        transform_strip!(2, cols.clone(), target_end);
    } else if !cols.is_empty() {
        transform_strip!(1, cols.clone(), target_end);
    }
}

/// Transforms a strip `NV` vectors wide, the last of which may be partial, and returns its statistics.
#[inline(always)]
fn center_and_scale_strip<S: Simd, U: Real, const NV: usize>(
    s: S,
    source: Option<MatRef<U>>,
    mut strip: MatMut<U>,
    transform: TransformSlices,
    root_weights: Option<&[U; ROW_CHUNK_SIZE]>,
) -> [[Vector<U, S>; STATISTIC_COUNT]; NV] {
    let (lane_count, zero) = (s.get_lane_count::<U>(), s.splat(U::ZERO));
    let (mut shift, mut scale, mut bias) = ([zero; NV], [zero; NV], [zero; NV]);
    for v in 0..NV {
        (shift[v], scale[v]) =
            (s.load_as(&transform.shift[v * lane_count..]), s.load_as(&transform.scale[v * lane_count..]));
        bias[v] = zero - s.load_as(&transform.offset[v * lane_count..]) * scale[v];
    }
    let mut sums = [[zero; STATISTIC_COUNT]; NV];
    macro_rules! transform_rows {
        (|$i:ident| $raw_row:expr) => {
            for $i in 0..strip.rows() {
                let (raw_row, mut z): (&[U], _) = ($raw_row, [zero; NV]);
                for v in 0..NV {
                    z[v] = s.load(&raw_row[v * lane_count..]) - shift[v];
                }
                for v in 0..NV {
                    // The weight is applied first, so that a row of weight 0 may hold any finite value.
                    let (z, weighted_z) = if let Some(root_weights) = root_weights {
                        let root_weight = s.splat(root_weights[$i % ROW_CHUNK_SIZE]);
                        let z = (z[v] * root_weight).mul_add(scale[v], bias[v] * root_weight);
                        (z, z * root_weight)
                    } else {
                        let z = z[v].mul_add(scale[v], bias[v]);
                        (z, z)
                    };
                    z.store(&mut strip.row($i)[v * lane_count..]);
                    sums[v] = [sums[v][0] + weighted_z, z.mul_add(z, sums[v][1]), sums[v][2].max(z.abs())];
                }
            }
        };
    }
    match source {
        // The row count exceeds the number of streams that a hardware prefetcher tracks.
        Some(source) => transform_rows!(|i| {
            prefetch_address(source.get_address(i, 0).wrapping_byte_add(PREFETCH_DISTANCE_BYTES));
            source.row(i)
        }),
        None => transform_rows!(|i| strip.row(i)),
    }
    sums
}

/// Each variable is a row. The stored entries are in `source`, or else in the first `column_count` columns
/// of `block`.
#[inline(always)]
fn center_and_scale_rows<S: Simd, U: Real>(
    s: S,
    source: Option<MatRef<U>>,
    mut block: MatMut<U>,
    column_count: usize,
    TransformSlices { shift, offset, scale }: TransformSlices,
    weights: Option<&[f64]>,
    mut statistics: Option<&mut MatMut<f64>>,
) {
    let (lane_count, zero) = (s.get_lane_count::<U>(), s.splat(U::ZERO));
    for cols in chunk_range(0..column_count, COLUMN_CHUNK_SIZE) {
        // The padding has a weight of 0.
        let mut root_weights = [U::ZERO; COLUMN_CHUNK_SIZE];
        root_weights[..cols.len()].fill(U::ONE);
        for (root_weight, weight) in
            root_weights.iter_mut().zip(weights.map_or(&[][..], |w| &w[cols.clone()]))
        {
            *root_weight = U::from_f64(weight.sqrt());
        }
        let end_col = block.cols().min(cols.end.next_multiple_of(lane_count));
        let unmasked_count = cols.len() - cols.len() % lane_count;
        for (i, ((&shift, &offset), &scale)) in shift.iter().zip(offset).zip(scale).enumerate() {
            let (shift, bias) = (s.splat(U::from_f64(shift)), s.splat(U::from_f64(-offset * scale)));
            let (scale, mut sums) = (s.splat(U::from_f64(scale)), [zero; STATISTIC_COUNT]);
            macro_rules! transform_vector {
                ($x:expr, $root_weight:expr, $target:expr) => {{
                    let root_weight = s.load($root_weight);
                    let z = ((s.load($x) - shift) * root_weight).mul_add(scale, bias * root_weight);
                    z.store($target);
                    sums = [z.mul_add(root_weight, sums[0]), z.mul_add(z, sums[1]), sums[2].max(z.abs())];
                }};
            }
            let (targets, last_target) = block.row(i)[cols.start..end_col].split_at_mut(unmasked_count);
            let vectors = targets.chunks_exact_mut(lane_count).zip(root_weights.chunks_exact(lane_count));
            let last_entries = match source {
                Some(source) => {
                    let (entries, last_entries) = source.row(i)[cols.clone()].split_at(unmasked_count);
                    for ((target, root_weight), x) in vectors.zip(entries.chunks_exact(lane_count)) {
                        transform_vector!(x, root_weight, target);
                    }
                    last_entries
                }
                None => {
                    for (target, root_weight) in vectors {
                        transform_vector!(target, root_weight, target);
                    }
                    &*last_target
                }
            };
            if !last_entries.is_empty() {
                transform_vector!(last_entries, &root_weights[unmasked_count..], last_target);
            }
            if let Some(statistics) = &mut statistics {
                unroll_loop!(|statistic_index| STATISTIC_COUNT, {
                    statistics[(statistic_index, i)] += sums[statistic_index].sum_lanes().to_f64()
                });
            }
        }
    }
}
