//! ZᵀZ and the column statistics of sparse data.
//!
//! With B = diag(a) M diag(b), u = Bᵀ(a∘r) and d = b∘c: ZᵀZ = BᵀB − u dᵀ − d uᵀ + ‖a∘r‖² d dᵀ.

use std::ops::Range;

use super::MIN_PARTITION_ENTRIES_PER_COLUMN;
use super::vector_reader::SparseVectorReader;
use crate::blas::{
    SPARSE_UPDATE_COST, STATISTIC_COUNT, SparseEntry, add_matrices, allocate_syrk_output, axpy, sparse_syrk,
};
use crate::error::{Error, Result};
use crate::matrix::{AlignedMatrix, MatMut, try_collect};
use crate::operator::{CenteredView, CrossProductSums};
use crate::parallel::{self, chunk_range};
use crate::progress::{ProgressReporter, Stage};
use crate::real::Precision;

/// The entry count of a block that is sorted at once: about 11 MiB with its copies, within the L3 cache.
const BLOCK_ENTRY_COUNT: usize = 1 << 18;

/// The maximum row count of a block, which bounds the length of a sum in the kernel.
const MAX_BLOCK_ROW_COUNT: usize = 2048;

/// The cost of sorting one stored entry, or of adding it to the statistics, in multiply-adds.
const ENTRY_COST: f64 = 100.0;

/// Partitions sort their blocks in parallel, but each allocates a separate output.
const MAX_PARTITION_COUNT: usize = 16;

/// The number of roundings of an entry outside the kernel's sums.
const EXTRA_ROUNDING_COUNT: usize = 16;

/// The cost of [`compute_cross_product`] for rows of equal nnz.
pub fn estimate_sparse_syrk_cost(row_count: usize, order: usize, nnz: usize) -> f64 {
    let (nnz, block_count) = (nnz as f64, row_count.div_ceil(choose_block_row_count(row_count, nnz)) as f64);
    // Each block also adds its buffers to the rows of the result that it updates.
    let buffer_cost = 2.0 * order as f64 * nnz.min(block_count * order as f64);
    nnz * (ENTRY_COST + SPARSE_UPDATE_COST * nnz / row_count as f64 / 2.0) + buffer_cost
}

fn choose_block_row_count(row_count: usize, nnz: usize) -> usize {
    (BLOCK_ENTRY_COUNT / (nnz / row_count.max(1) + 1)).clamp(1, MAX_BLOCK_ROW_COUNT)
}

/// ZᵀZ. The statistics are unspecified if there are offsets.
pub fn compute_cross_product(z: CenteredView, progress: ProgressReporter) -> Result<CrossProductSums> {
    let (n, p, nnz) = (z.rows(), z.cols(), z.matrix.as_sparse().map_or(0, |matrix| matrix.nnz()));
    let (block_row_count, progress_counter) =
        (choose_block_row_count(n, nnz), progress.create_counter(Stage::Accumulating, n));
    let sum_partition = |rows: Range<usize>| {
        let (mut output, mut entries) = (allocate_syrk_output(p)?, Vec::new());
        for rows in chunk_range(rows, block_row_count) {
            let (block, (products, statistics)) = (z.row_range(rows), output.view_mut().split_rows(p));
            let (mut reader, mut is_allocated) = (SparseVectorReader::new(block)?, true);
            entries.clear();
            let outer_indices = 0..reader.matrix.count_lines();
            add_statistics(block, &mut reader, outer_indices, statistics, |entry| {
                is_allocated &= entries.try_reserve(1).is_ok();
                entries.extend(is_allocated.then_some(entry));
            })?;
            if !is_allocated {
                return Err(Error::Memory { bytes: 2 * size_of_val(&entries[..]) });
            }
            sparse_syrk(products, &entries, block.rows())?;
            progress_counter.add_progress(block.rows())?;
        }
        Ok(output)
    };
    let max_partition_count = (n / block_row_count).min(MAX_PARTITION_COUNT).min(1 + nnz / p / p);
    let partition_count =
        parallel::choose_partition_count(estimate_sparse_syrk_cost(n, p, nnz), max_partition_count);
    let mut matrix = parallel::map_reduce(0..n, partition_count, &sum_partition, &add_matrices)?;

    let d = try_collect(z.iter_scaled_offsets())?;
    let (mut products, statistics) = matrix.view_mut().split_rows(p);
    if d.iter().any(|&offset| offset != 0.0) {
        // The correction is −v dᵀ − d vᵀ with v = u − ‖a∘r‖² d / 2.
        let (v, half_squared_norm) = (statistics.into_row(0), z.compute_squared_row_factor_norm() / 2.0);
        axpy(-half_squared_norm, &d, v);
        for i in 0..p {
            axpy(-v[i], &d, &mut products.row(i)[..=i]);
            axpy(-d[i], v, &mut products.row(i)[..=i]);
        }
    }
    // u is an unblocked sum, but it is multiplied only by the offsets.
    let rounding_count = n.min(block_row_count) + n / block_row_count + EXTRA_ROUNDING_COUNT;
    let relative_error = rounding_count as f64 * f64::EPSILON / 2.0;
    Ok(CrossProductSums { matrix, relative_error, precision: Precision::Double })
}

/// The column statistics of a matrix whose offsets are zero.
pub fn compute_column_statistics(z: CenteredView) -> Result<AlignedMatrix<f64>> {
    let matrix = z.matrix.as_sparse().expect("`z.matrix` is dense, expected sparse");
    let sum_partition = |outer_indices| {
        let mut statistics = AlignedMatrix::create_zeros(STATISTIC_COUNT, z.cols())?;
        add_statistics(z, &mut SparseVectorReader::new(z)?, outer_indices, statistics.view_mut(), |_| {})?;
        Ok(statistics)
    };
    let max_partition_count =
        (matrix.nnz() / z.cols() / MIN_PARTITION_ENTRIES_PER_COLUMN).max(2).min(matrix.count_lines());
    let partition_count =
        parallel::choose_partition_count(matrix.nnz() as f64 * ENTRY_COST, max_partition_count);
    parallel::map_reduce(0..matrix.count_lines(), partition_count, &sum_partition, &add_matrices)
}

/// Adds the entries of B in `outer_indices` to `statistics`, and passes each to `visit_entry`.
#[inline]
fn add_statistics(
    z: CenteredView,
    reader: &mut SparseVectorReader,
    outer_indices: Range<usize>,
    mut statistics: MatMut<f64>,
    mut visit_entry: impl FnMut(SparseEntry),
) -> Result<()> {
    // The statistics and the scale of a column share a cache line.
    let mut column_records =
        try_collect((0..z.cols()).map(|j| [0.0, 0.0, 0.0, z.transpose().get_row_factors(j).0]))?;
    let (records, is_csr) = (&mut column_records[..], reader.matrix.is_csr);
    let mut add_entry = |i: usize, j: usize, (a, r): (f64, f64), stored_value: f64| {
        let [sum, square_sum, abs_sum, scale] = &mut records[j];
        let value = stored_value * a * *scale;
        (*sum, *square_sum, *abs_sum) =
            (*sum + a * r * value, *square_sum + value * value, *abs_sum + value.abs());
        visit_entry(SparseEntry { row_index: i as u32, col_index: j as u32, value });
    };
    for outer_index in outer_indices {
        let entries = reader.read_vector(outer_index);
        if is_csr {
            let row_factors = z.get_row_factors(outer_index);
            entries.for_each_entry(|j, value| add_entry(outer_index, j, row_factors, value));
        } else {
            entries.for_each_entry(|i, value| add_entry(i, outer_index, z.get_row_factors(i), value));
        }
    }
    for i in 0..STATISTIC_COUNT {
        statistics.row(i).iter_mut().zip(&column_records).for_each(|(total, record)| *total += record[i]);
    }
    Ok(())
}
