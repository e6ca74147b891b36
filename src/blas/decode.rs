//! The conversion of the 8-bit and 16-bit element types to `f32` or `f64`.
//!
//! These types have no masked load and no transposition, so only contiguous rows of at least one vector are
//! converted directly. Any other block is gathered into a contiguous tile, converted to `f32` as one row,
//! and then copied to the target.

use super::copy::map_entries;
use super::{copy_entries, copy_matrix};
use crate::matrix::{CompactView, Element, MatMut, MatRef, with_compact_view};
use crate::parallel::chunk_range;
use crate::real::Real;
use crate::simd::{MAX_LANE_COUNT, Simd, dispatch_simd};

/// The entry count of a tile: 4 KiB of `f32`, which amortizes the calls and is cheap to initialize.
const TILE_ENTRY_COUNT: usize = 1024;

/// Converts the 8-bit or 16-bit entries of `source` into `target`, with the contract of [`copy_matrix`].
#[inline(never)]
pub fn decode_matrix<U: Real>(source: CompactView, target: MatMut<U>) {
    with_compact_view!(source, |source| {
        let can_decode_rows =
            source.has_contiguous_rows() && (source.cols() >= MAX_LANE_COUNT || source.rows() == 1);
        if can_decode_rows { decode_rows(source, target) } else { decode_tiles(source, target) }
    });
}

#[inline(never)]
fn decode_tiles<T: Element, U: Real>(source: MatRef<T>, mut target: MatMut<U>) {
    let has_unit_stride = source.has_contiguous_rows() || source.transpose().has_contiguous_rows();
    // An integer is converted in one instruction, so a gather needs no tile.
    if const { T::TYPE.is_integer() }
        && !has_unit_stride
        && source.is_row_major()
        && source.cols() >= MAX_LANE_COUNT
    {
        return map_entries(source, target, |entry| U::from_f32(entry.decode_element() as f32));
    }
    let (mut gathered_tile, mut decoded_entries) =
        ([T::ZERO_ELEMENT; TILE_ENTRY_COUNT], [0.0_f32; TILE_ENTRY_COUNT]);
    let is_column_major = !source.is_row_major();
    // A tile that is transposed consists of full square blocks of vectors.
    let tile_column_count =
        source.cols().clamp(1, if is_column_major { MAX_LANE_COUNT } else { TILE_ENTRY_COUNT });
    let tile_row_count = 1 << (TILE_ENTRY_COUNT / tile_column_count).ilog2();
    for cols in chunk_range(0..source.cols(), tile_column_count) {
        for rows in chunk_range(0..source.rows(), tile_row_count) {
            let tile = source.get_block(rows.clone(), cols.clone());
            let row_major_tile = if is_column_major { tile.transpose() } else { tile };
            let (row_count, column_count) = (row_major_tile.rows(), row_major_tile.cols());
            let entries = row_major_tile.as_slice().unwrap_or_else(|| {
                copy_entries(
                    row_major_tile,
                    MatMut::new(&mut gathered_tile, row_count, column_count, column_count),
                );
                &gathered_tile[..row_count * column_count]
            });
            decode_rows(MatRef::from_row(entries), MatMut::from_row(&mut decoded_entries));
            let row_major_tile = MatMut::new(&mut decoded_entries, row_count, column_count, column_count);
            let tile =
                if is_column_major { row_major_tile.view().transpose() } else { row_major_tile.view() };
            copy_matrix(tile, target.get_block(rows, cols.start..target.cols()));
        }
    }
}

#[inline(never)]
fn decode_rows<T: Element, U: Real>(source: MatRef<T>, mut target: MatMut<U>) {
    let (source, target, column_count) = (&source, &mut target, source.cols());
    dispatch_simd!(|s| for i in 0..source.rows() {
        let (lane_count, source, target) =
            (s.get_lane_count::<f32>(), source.row(i), &mut target.row(i)[..column_count]);
        if column_count < lane_count {
            target.iter_mut().zip(source).for_each(|(x, entry)| *x = U::from_f64(entry.decode_element()));
            continue;
        }
        for (source, target) in source.chunks_exact(lane_count).zip(target.chunks_exact_mut(lane_count)) {
            decode_vector(s, source, target);
        }
        if column_count % lane_count > 0 {
            // The last vector overlaps the previous one.
            decode_vector(s, &source[column_count - lane_count..], &mut target[column_count - lane_count..]);
        }
    });
}

/// Converts as many entries as a vector has `f32` lanes.
#[inline(always)]
fn decode_vector<S: Simd, T: Element, U: Real>(s: S, source: &[T], target: &mut [U]) {
    let (lane_count, mut decoded_entries) = (s.get_lane_count::<f32>(), [0.0_f32; MAX_LANE_COUNT]);
    let (source, target) = (&source[..lane_count], &mut target[..lane_count]);
    // At opt-level 3, a loop of constant length compiles to vector conversions on registers.
    for j in 0..lane_count {
        decoded_entries[j] = source[j].decode_element() as f32;
    }
    let vector = s.load(&decoded_entries);
    if U::IS_F64 {
        let ([low, high], (low_target, high_target)) =
            (vector.widen_floats(), target.split_at_mut(lane_count / 2));
        low.convert_lanes().store(low_target);
        high.convert_lanes().store(high_target);
    } else {
        vector.convert_lanes().store(target);
    }
}
