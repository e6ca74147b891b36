//! The lower triangle of AᵀA for a sparse block A, by Gustavson's row-by-row algorithm.
//!
//! Row j of the result is Σᵢ aᵢⱼ times the entries of row i up to column j. It is summed in a dense
//! buffer that stays in the L1 cache.

use super::axpy;
use crate::error::Result;
use crate::matrix::{MatMut, allocate_zeros, try_collect, try_to_vec};
use crate::parallel;
use crate::simd::{CACHE_LINE_BYTES, prefetch_address};

/// The cost of one scalar update, in multiply-adds at the vector peak.
pub const SPARSE_UPDATE_COST: f64 = 20.0;

/// The number of result rows per task.
const TASK_ROW_COUNT: usize = 32;

/// The prefetch distance, in rows of A.
const PREFETCH_DISTANCE_ROWS: usize = 3;

/// The number of cache lines prefetched from a row's indices, and from its values.
const PREFETCHED_LINE_COUNT: usize = 4;

#[derive(Clone, Copy, Default)]
pub struct SparseEntry {
    pub row_index: u32,
    pub col_index: u32,
    pub value: f64,
}

/// C += AᵀA, on and below the diagonal. `entries` are sorted by row and column, or by column and row.
pub fn sparse_syrk(c: MatMut<f64>, entries: &[SparseEntry], row_count: usize) -> Result<()> {
    let order = c.rows();
    let row_offsets = compute_offsets(entries.iter().map(|entry| entry.row_index), row_count)?;
    let col_offsets = compute_offsets(entries.iter().map(|entry| entry.col_index), order)?;
    // `indices` and `values` are in row order. `prefixes`, in column order, holds each entry's range of
    // positions from the start of its row to the entry itself.
    let (mut indices, mut values) =
        (try_collect(entries.iter().map(|_| 0_u32))?, allocate_zeros::<f64>(entries.len())?);
    let mut prefixes = try_collect(entries.iter().map(|_| 0..0_usize))?;
    let (mut row_cursors, mut col_cursors) = (try_to_vec(&row_offsets)?, try_to_vec(&col_offsets)?);
    for &SparseEntry { row_index: i, col_index: j, value } in entries {
        let (position, col_position) = (&mut row_cursors[i as usize], &mut col_cursors[j as usize]);
        (indices[*position], values[*position]) = (j, value);
        prefixes[*col_position] = row_offsets[i as usize]..*position + 1;
        (*position, *col_position) = (*position + 1, *col_position + 1);
    }
    let cost = SPARSE_UPDATE_COST * (entries.len() as f64).powi(2) / (2 * row_count) as f64;
    let allocate_buffer = || allocate_zeros::<f64>(order.next_power_of_two());
    let tasks = c.into_row_chunks(TASK_ROW_COUNT);
    parallel::for_each_with(
        parallel::should_parallelize(cost),
        tasks,
        allocate_buffer,
        |buffer, (rows, mut c)| {
            let (indices, values) = (&indices[..], &values[..]);
            for (local_row_index, j) in rows.enumerate().filter(|&(_, j)| col_offsets[j] < col_offsets[j + 1])
            {
                for position in col_offsets[j]..col_offsets[j + 1] {
                    if let Some(next_prefix) = prefixes.get(position + PREFETCH_DISTANCE_ROWS) {
                        // The last value is aᵢⱼ. Hardware prefetching continues from the first cache lines.
                        prefetch_address(values.as_ptr().wrapping_add(next_prefix.end - 1));
                        for line_index in 0..PREFETCHED_LINE_COUNT {
                            prefetch_address(
                                indices
                                    .as_ptr()
                                    .wrapping_add(next_prefix.start)
                                    .wrapping_byte_add(line_index * CACHE_LINE_BYTES),
                            );
                            prefetch_address(
                                values
                                    .as_ptr()
                                    .wrapping_add(next_prefix.start)
                                    .wrapping_byte_add(line_index * CACHE_LINE_BYTES),
                            );
                        }
                    }
                    let prefix = prefixes[position].clone();
                    add_sparse_vector(
                        values[prefix.end - 1],
                        &indices[prefix.clone()],
                        &values[prefix],
                        buffer,
                    );
                }
                axpy(1.0, buffer, &mut c.row(local_row_index)[..=j]);
                buffer[..=j].fill(0.0);
            }
            Ok(())
        },
    )
}

/// y += a x, for x with distinct indices. The length of `y` is a power of two, so that a mask replaces the
/// bounds check.
#[inline(always)]
fn add_sparse_vector(a: f64, indices: &[u32], values: &[f64], y: &mut [f64]) {
    let Some(mask) = y.len().checked_sub(1) else { return };
    let ((index_pairs, last_index), (value_pairs, last_value)) = (indices.as_chunks(), values.as_chunks());
    for (&[i, j], &[u, v]) in index_pairs.iter().zip(value_pairs) {
        let (i, j) = (i as usize & mask, j as usize & mask);
        (y[i], y[j]) = (y[i] + a * u, y[j] + a * v);
    }
    if let ([i], [u]) = (last_index, last_value) {
        y[*i as usize & mask] += a * u;
    }
}

/// The start offset of each of `key_count` keys in sorted order, followed by the total count.
fn compute_offsets(keys: impl Iterator<Item = u32>, key_count: usize) -> Result<Vec<usize>> {
    let mut offsets = try_collect((0..key_count + 1).map(|_| 0))?;
    keys.for_each(|key| offsets[key as usize + 1] += 1);
    (0..key_count).for_each(|key| offsets[key + 1] += offsets[key]);
    Ok(offsets)
}
