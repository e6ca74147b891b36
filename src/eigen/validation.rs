//! The check that a matrix is square, finite and symmetric.

use std::ops::Range;

use crate::blas::{compute_max_abs, copy_matrix, partition_triangle};
use crate::error::{Error, Result};
use crate::matrix::{AlignedMatrix, DynMatrixView, MatMut, MatRef};
use crate::parallel::{self, chunk_range};
use crate::real::{Precision, Real};
use crate::simd::{MAX_LANE_COUNT, Simd, Vector, dispatch_simd, get_lane_count, unroll_loop};

/// The order of a tile. One tile of `f64` fills the L1 cache.
const TILE_ORDER: usize = 64;

/// Up to this order a scalar loop is faster than allocating and transposing a tile.
const MAX_SCALAR_ORDER: usize = 12;

/// Maxima over a part of the matrix. A NaN marks an entry that is not finite.
#[derive(Clone, Copy, Default)]
struct EntryBounds {
    /// max |aᵢⱼ|.
    max_abs: f64,
    /// An upper bound on max |aᵢⱼ − aⱼᵢ|.
    asymmetry: f64,
}

impl EntryBounds {
    #[inline]
    fn merge_bounds(self, other: Self) -> Self {
        let compute_max_or_nan = |a: f64, b: f64| if b > a || b.is_nan() { b } else { a };
        Self {
            max_abs: compute_max_or_nan(self.max_abs, other.max_abs),
            asymmetry: compute_max_or_nan(self.asymmetry, other.asymmetry),
        }
    }
}

/// The largest accepted |aᵢⱼ − aⱼᵢ| / max |aᵢⱼ|. It is ε^(2/3): far above the rounding error, even that
/// of a computed inverse, and far below the asymmetry of an invalid input.
pub fn get_symmetry_tolerance(precision: Precision) -> f64 {
    precision.select_value(2.4e-5, 3.7e-11)
}

/// Checks that `a` is square, finite and symmetric, and returns max |aᵢⱼ|.
///
/// # Errors
/// [`Error::NotSquare`], [`Error::NotFinite`], [`Error::NotSymmetric`] or [`Error::Memory`].
#[inline(never)]
pub fn validate_symmetric<T: Real>(a: MatRef<T>) -> Result<f64> {
    let order = validate_square(a)?;
    let bounds = if order <= MAX_SCALAR_ORDER { scan_entries(a) } else { scan_tiles_in_parallel(a)? };
    let tolerance = bounds.max_abs * get_symmetry_tolerance(T::PRECISION);
    if bounds.max_abs.is_finite() && bounds.asymmetry <= tolerance {
        return Ok(bounds.max_abs);
    }
    DynMatrixView::from(a).check_finite()?;
    let mut upper_indices = (0..order).flat_map(|i| (i..order).map(move |j| (i, j)));
    match upper_indices.find(|&(i, j)| (a[(i, j)] - a[(j, i)]).abs().to_f64() > tolerance) {
        Some((row, col)) => Err(Error::NotSymmetric { row, col }),
        None => Ok(bounds.max_abs),
    }
}

/// Returns the order of `a`, or [`Error::NotSquare`].
pub fn validate_square<T: Real>(a: MatRef<T>) -> Result<usize> {
    let (rows, cols) = (a.rows(), a.cols());
    if rows == cols { Ok(rows) } else { Err(Error::NotSquare { rows, cols }) }
}

fn scan_entries<T: Real>(a: MatRef<T>) -> EntryBounds {
    let (mut max_abs, mut asymmetry) = (0.0, 0.0);
    for i in 0..a.rows() {
        for j in i..a.rows() {
            let magnitude = a[(i, j)].abs().to_f64();
            max_abs = if magnitude > max_abs { magnitude } else { max_abs };
            // A sum bounds the maximum, and propagates NaN.
            asymmetry += (a[(i, j)] - a[(j, i)]).abs().to_f64();
        }
    }
    EntryBounds { max_abs, asymmetry }
}

fn scan_tiles_in_parallel<T: Real>(a: MatRef<T>) -> Result<EntryBounds> {
    let (order, a) = (a.rows(), if a.has_contiguous_rows() { a } else { a.transpose() });
    let cost = order as f64 * order as f64 * parallel::MEMORY_BOUND_COST_PER_ELEMENT;
    let partition_count = parallel::choose_partition_count(cost, order / TILE_ORDER);
    let find_first_row = |partition_index| partition_triangle(&(0..order), partition_index, partition_count);
    let scan_partitions = |partitions: Range<usize>| {
        scan_tiles(a, find_first_row(partitions.start)..find_first_row(partitions.end))
    };
    parallel::map_reduce(0..partition_count, partition_count, &scan_partitions, &EntryBounds::merge_bounds)
}

/// Compares `rows` of the upper triangle with the corresponding tiles of the lower triangle.
///
/// A lower tile is read by columns, so it is first copied to a buffer whose stride has no cache conflicts.
fn scan_tiles<T: Real>(a: MatRef<T>, rows: Range<usize>) -> Result<EntryBounds> {
    let buffer_order = TILE_ORDER.min(a.rows().next_multiple_of(get_lane_count::<T>()));
    let mut buffers = AlignedMatrix::<T>::create_zeros(2 * buffer_order, buffer_order)?;
    let (mut upper_buffer, mut lower_buffer) = buffers.view_mut().split_rows(buffer_order);
    let mut bounds = EntryBounds::default();
    for rows in chunk_range(rows, TILE_ORDER) {
        for cols in chunk_range(rows.start..a.cols(), TILE_ORDER) {
            let lower_tile = copy_padded_tile(a.get_block(cols.clone(), rows.clone()), &mut lower_buffer);
            let mut upper_tile = a.get_block(rows.clone(), cols);
            if !upper_tile.has_contiguous_rows()
                || (upper_tile.rows(), upper_tile.cols()) != (lower_tile.cols(), lower_tile.rows())
            {
                upper_tile = copy_padded_tile(upper_tile, &mut upper_buffer);
            }
            bounds = bounds.merge_bounds(compare_tiles(upper_tile, lower_tile));
        }
    }
    Ok(bounds)
}

/// Copies `tile` into `buffer`, and pads both its dimensions with zeros to multiples of the SIMD width.
fn copy_padded_tile<'a, T: Real>(tile: MatRef<T>, buffer: &'a mut MatMut<T>) -> MatRef<'a, T> {
    let [row_count, column_count] =
        [tile.rows(), tile.cols()].map(|len| len.next_multiple_of(get_lane_count::<T>()));
    let mut target = buffer.get_block(0..row_count, 0..column_count);
    if (row_count, column_count) != (tile.rows(), tile.cols()) {
        target.fill(T::ZERO);
    }
    copy_matrix(tile, target.row_range(0..tile.rows()));
    buffer.view().get_block(0..row_count, 0..column_count)
}

/// Compares `upper_tile` with the transpose of `lower_tile`, one square block of SIMD vectors at a time.
fn compare_tiles<T: Real>(upper_tile: MatRef<T>, lower_tile: MatRef<T>) -> EntryBounds {
    let lane_maxima = dispatch_simd!(|s| compare_register_blocks(s, upper_tile, lower_tile));
    let [max_abs, asymmetry] = lane_maxima.map(|lanes| compute_max_abs(&lanes));
    EntryBounds { max_abs, asymmetry }
}

#[inline(always)]
fn compare_register_blocks<S: Simd, T: Real>(
    s: S,
    upper_tile: MatRef<T>,
    lower_tile: MatRef<T>,
) -> [[T; MAX_LANE_COUNT]; 2] {
    let (lane_count, zero) = (s.get_lane_count::<T>(), s.splat(T::ZERO));
    let (mut max_abs, mut asymmetry, mut nan_accumulator) = (zero, zero, zero);
    for row in (0..upper_tile.rows()).step_by(lane_count) {
        for col in (0..upper_tile.cols()).step_by(lane_count) {
            let upper_tile = upper_tile.get_block(row..row + lane_count, col..col + lane_count);
            let lower_tile = lower_tile.get_block(col..col + lane_count, row..row + lane_count);
            let mut register_block = [zero; MAX_LANE_COUNT];
            unroll_loop!(|i| S::REGISTER_BYTES / size_of::<T>(), {
                register_block[i] = s.load(lower_tile.row(i))
            });
            let register_block = Vector::transpose_tile(register_block);
            // Local accumulators keep the dependency chains between blocks short.
            let (mut block_max_abs, mut block_asymmetry, mut block_sum) = (zero, zero, zero);
            unroll_loop!(|i| S::REGISTER_BYTES / size_of::<T>(), {
                let entries = s.load(upper_tile.row(i));
                let difference = entries - register_block[i];
                block_max_abs = block_max_abs.max(entries.abs());
                block_asymmetry = block_asymmetry.max(difference.abs());
                block_sum = block_sum + difference;
            });
            (max_abs, asymmetry) = (max_abs.max(block_max_abs), asymmetry.max(block_asymmetry));
            nan_accumulator = block_sum.mul_add(zero, nan_accumulator);
        }
    }
    [max_abs.to_array(), (asymmetry + nan_accumulator).to_array()]
}
