//! Copies between layouts, and between `f32` and `f64`.

use crate::matrix::{Element, MatMut, MatRef};
use crate::parallel::chunk_range;
use crate::real::Real;
use crate::simd::{MAX_LANE_COUNT, Simd, Vector, dispatch_simd, unroll_loop};

/// Shorter rows do not amortize the setup of a scalar loop, so they are read by columns.
const MIN_SCALAR_ROW_LENGTH: usize = 8;

/// The number of strided entries that are converted and stored as one vector.
const GATHER_GROUP_LENGTH: usize = 4;

/// The number of rows that are read by columns at once. They stay in the L1 cache.
const COLUMN_BLOCK_ROW_COUNT: usize = 128;

/// Copies `source`, in any layout, into `target`. Longer rows of `target` may be padded with zeros.
#[inline(never)]
pub fn copy_matrix<T: Real, U: Real>(source: MatRef<T>, mut target: MatMut<U>) {
    assert!(source.rows() == target.rows() && source.cols() <= target.cols());
    if source.rows() > 1 && source.cols() == 1 && target.view().get_strides().0 == 1 {
        return copy_matrix(source.transpose(), MatMut::from_row(target.into_slice()));
    }
    let (source, target) = (&source, &mut target);
    if source.has_contiguous_rows() {
        dispatch_simd!(|s| {
            // Four rows at a time increase memory-level parallelism, and amortize the loop overhead.
            let unrolled_row_count = source.rows() - source.rows() % 4;
            for i in (0..unrolled_row_count).step_by(4) {
                let source_block = [source.row(i), source.row(i + 1), source.row(i + 2), source.row(i + 3)];
                convert_rows(s, source_block, target.get_block(i..i + 4, 0..target.cols()).into_four_rows());
            }
            for i in unrolled_row_count..source.rows() {
                convert_rows(s, [source.row(i)], [target.row(i)]);
            }
        });
    } else if source.transpose().has_contiguous_rows() && source.rows() > 1 {
        dispatch_simd!(|s| copy_transposed(s, source.transpose(), target.reborrow()));
    } else {
        map_entries(*source, target.reborrow(), |entry| U::from_f64(entry.to_f64()));
    }
}

/// Copies `source`, in any layout, into `target`, which has the same shape and element type.
#[inline(never)]
pub fn copy_entries<T: Element>(source: MatRef<T>, mut target: MatMut<T>) {
    match source.as_slice() {
        Some(entries @ [_, ..]) if target.view().get_strides().0 == source.cols() as isize => {
            target.into_slice().copy_from_slice(entries);
        }
        _ if source.has_contiguous_rows() && source.cols() >= MIN_SCALAR_ROW_LENGTH => {
            (0..source.rows()).for_each(|i| target.row(i).copy_from_slice(source.row(i)));
        }
        _ => map_entries(source, target, |entry| entry),
    }
}

/// The scalar loop, for any strides.
#[inline(always)]
pub(super) fn map_entries<T: Element, U: Element>(
    source: MatRef<T>,
    target: MatMut<U>,
    convert_entry: impl Fn(T) -> U,
) {
    let is_column_major = !source.is_row_major();
    for (rows, mut target) in target.col_range(0..source.cols()).into_row_chunks(COLUMN_BLOCK_ROW_COUNT) {
        let source = source.row_range(rows);
        if source.rows() > 1 && (is_column_major || source.cols() < MIN_SCALAR_ROW_LENGTH) {
            for j in 0..source.cols() {
                (0..source.rows()).for_each(|i| target[(i, j)] = convert_entry(source[(i, j)]));
            }
        } else {
            for i in 0..source.rows() {
                let (groups, remainder) = target.row(i).as_chunks_mut::<GATHER_GROUP_LENGTH>();
                let mut row = source.row_range(i..i + 1);
                for group in groups {
                    let entries = row.col_range(0..GATHER_GROUP_LENGTH);
                    *group = std::array::from_fn(|j| convert_entry(entries[(0, j)]));
                    row = row.col_range(GATHER_GROUP_LENGTH..row.cols());
                }
                remainder.iter_mut().zip(row.iter_row(0)).for_each(|(x, entry)| *x = convert_entry(entry));
            }
        }
    }
}

#[inline(always)]
fn convert_rows<S: Simd, T: Real, U: Real, const N: usize>(s: S, source: [&[T]; N], target: [&mut [U]; N]) {
    let (lane_count, column_count, mut offset) = (s.get_lane_count::<U>(), source[0].len(), 0);
    assert!(target[0].len() >= column_count);
    while offset + lane_count <= column_count {
        for i in 0..N {
            s.load_as(&source[i][offset..offset + lane_count])
                .store(&mut target[i][offset..offset + lane_count]);
        }
        offset += lane_count;
    }
    if offset < column_count {
        for i in 0..N {
            s.load_as(&source[i][offset..]).store(&mut target[i][offset..]);
        }
    }
}

#[inline(always)]
fn copy_transposed<S: Simd, T: Real, U: Real>(s: S, source: MatRef<T>, mut target: MatMut<U>) {
    let lane_count = s.get_lane_count::<U>();
    for rows in chunk_range(0..source.rows(), lane_count) {
        let source = source.row_range(rows.clone());
        let mut target =
            target.get_block(0..source.cols(), rows.start..target.cols().min(rows.start + lane_count));
        let mut start_col = 0;
        // Full tiles have a constant shape, which removes every branch.
        while source.rows() == lane_count && start_col + lane_count <= source.cols() {
            let source_tile = source.get_block(0..lane_count, start_col..start_col + lane_count);
            transpose_tile(
                s,
                source_tile,
                target.get_block(start_col..start_col + lane_count, 0..lane_count),
            );
            start_col += lane_count;
        }
        for cols in chunk_range(start_col..source.cols(), lane_count) {
            transpose_tile(s, source.col_range(cols.clone()), target.get_block(cols, 0..target.cols()));
        }
    }
}

#[inline(always)]
fn transpose_tile<S: Simd, T: Real, U: Real>(s: S, source: MatRef<T>, mut target: MatMut<U>) {
    let mut tile = [s.splat(U::ZERO); MAX_LANE_COUNT];
    unroll_loop!(|i| S::REGISTER_BYTES / size_of::<U>(), {
        if i < source.rows() {
            tile[i] = s.load_as(source.row(i));
        }
    });
    let tile = Vector::transpose_tile(tile);
    unroll_loop!(|j| S::REGISTER_BYTES / size_of::<U>(), {
        if j < target.rows() {
            tile[j].store(target.row(j));
        }
    });
}

/// Copies the lower triangle of a square matrix onto the upper.
pub fn copy_lower_to_upper(mut a: MatMut<f64>) {
    /// The number of columns transposed at once: one tile of the widest vectors.
    const PANEL_WIDTH: usize = 16;
    while a.rows() > 0 {
        let panel_width = PANEL_WIDTH.min(a.rows());
        let (top_rows, bottom_rows) = a.split_rows(panel_width);
        let ((mut diagonal_block, upper_panel), (lower_panel, trailing_block)) =
            (top_rows.split_cols(panel_width), bottom_rows.split_cols(panel_width));
        for i in 1..panel_width {
            (0..i).for_each(|j| diagonal_block[(j, i)] = diagonal_block[(i, j)]);
        }
        if lower_panel.rows() > 0 {
            copy_matrix(lower_panel.view().transpose(), upper_panel);
        }
        a = trailing_block;
    }
}
