//! The inner loop of an operator that is bound by memory bandwidth (BLIS's `dotxaxpyf`): one sweep over
//! the columns computes the inner products of a few matrix rows with four vectors, and adds a linear
//! combination of a few rows to each of four results.

use std::ops::Range;

use super::BlockSizes;
use super::gemm_skinny::get_row_slices;
use crate::error::Result;
use crate::matrix::{AlignedMatrix, MatMut, MatRef};
use crate::parallel::chunk_range;
use crate::real::Real;
use crate::simd::{Simd, dispatch_simd, prefetch_address, unroll_loop};

/// The number of vectors per sweep. Multiplying four takes about as long as loading the rows from main
/// memory.
pub const FUSED_VECTOR_COUNT: usize = 4;

/// The maximum number of terms per lane of an inner product in `T`, which bounds its rounding error.
const MAX_TERMS_PER_LANE: usize = 1024;

/// The number of sweeps summed in `f32` and in `f64` between flushes to `total_sum`, which bounds the
/// rounding error.
const F32_FLUSH_INTERVAL: usize = 64;
const F64_FLUSH_INTERVAL: usize = 256;

/// Rows up to this length are prefetched one sweep ahead. Longer rows would be evicted before their use.
const MAX_SHORT_ROW_BYTES: usize = 12 << 10;

/// The prefetch distance within longer rows, which hides the latency of main memory.
const PREFETCH_DISTANCE_BYTES: usize = 1024;

/// The accumulators of one task for the result Y.
pub struct FusedDotAxpy<'a, T> {
    x: MatRef<'a, T>,
    /// The sum since the last flush.
    partial_sum: AlignedMatrix<T>,
    total_sum: Option<AlignedMatrix<f64>>,
    sweep_count: usize,
}

impl<'a, T: Real> FusedDotAxpy<'a, T> {
    /// `x` has [`FUSED_VECTOR_COUNT`] rows.
    pub fn new(x: &'a AlignedMatrix<T>) -> Result<Self> {
        let partial_sum = AlignedMatrix::create_zeros(FUSED_VECTOR_COUNT, x.cols())?;
        Ok(Self { x: x.as_padded_view(), partial_sum, total_sum: None, sweep_count: 0 })
    }

    /// Returns A Xᵀ, and adds Cᵀ B to Y. If A or B has fewer than `R` rows, its last row is repeated.
    #[inline]
    pub fn run_dot_axpy<const R: usize>(
        &mut self,
        [a, b]: [MatRef<T>; 2],
        c: &[[T; FUSED_VECTOR_COUNT]; R],
    ) -> Result<[[f64; FUSED_VECTOR_COUNT]; R]> {
        self.run_sweep::<R, false>(a, b, c, 0)
    }

    /// Returns A Xᵀ and adds Cᵀ A to Y, for four rows A of a symmetric matrix. The first SIMD vector of
    /// columns, at `diagonal_col_index`, is the diagonal block, which contributes to A Xᵀ only.
    #[inline]
    pub fn run_symmetric_sweep(
        &mut self,
        a: MatRef<T>,
        c: &[[T; FUSED_VECTOR_COUNT]; 4],
        diagonal_col_index: usize,
    ) -> Result<[[f64; FUSED_VECTOR_COUNT]; 4]> {
        self.run_sweep::<4, true>(a, a, c, diagonal_col_index)
    }

    #[inline]
    fn run_sweep<const R: usize, const IS_SYMMETRIC: bool>(
        &mut self,
        a: MatRef<T>,
        b: MatRef<T>,
        c: &[[T; FUSED_VECTOR_COUNT]; R],
        first_col_index: usize,
    ) -> Result<[[f64; FUSED_VECTOR_COUNT]; R]> {
        let mut inner_products = [[0.0; FUSED_VECTOR_COUNT]; R];
        let (x, y) = (self.x, self.partial_sum.as_padded_view_mut());
        let sweep = &mut SweepOperands::<T, R, IS_SYMMETRIC> {
            x,
            y,
            a,
            b,
            c,
            inner_products: &mut inner_products,
            first_col_index,
        };
        dispatch_simd!(|s| sweep.process_all_rows(s));
        self.sweep_count += 1;
        if self.sweep_count.is_multiple_of(T::PRECISION.select_value(F32_FLUSH_INTERVAL, F64_FLUSH_INTERVAL))
        {
            self.total_sum = Some(self.take_total_sum()?);
        }
        Ok(inner_products)
    }

    /// Returns Y, and resets it to zero.
    pub fn take_total_sum(&mut self) -> Result<AlignedMatrix<f64>> {
        let mut total_sum = match self.total_sum.take() {
            Some(total_sum) => total_sum,
            None => AlignedMatrix::create_zeros(FUSED_VECTOR_COUNT, self.partial_sum.cols())?,
        };
        let (partial_sum, sums) = (&mut self.partial_sum, &mut total_sum);
        dispatch_simd!(|_s| for v in 0..FUSED_VECTOR_COUNT {
            for (sum, term) in sums.row_mut(v).iter_mut().zip(partial_sum.row_mut(v)) {
                *sum += std::mem::replace(term, T::ZERO).to_f64();
            }
        });
        Ok(total_sum)
    }
}

/// The operands of one sweep.
struct SweepOperands<'a, T, const R: usize, const IS_SYMMETRIC: bool> {
    x: MatRef<'a, T>,
    y: MatMut<'a, T>,
    a: MatRef<'a, T>,
    b: MatRef<'a, T>,
    c: &'a [[T; FUSED_VECTOR_COUNT]; R],
    inner_products: &'a mut [[f64; FUSED_VECTOR_COUNT]; R],
    first_col_index: usize,
}

impl<T: Real, const R: usize, const IS_SYMMETRIC: bool> SweepOperands<'_, T, R, IS_SYMMETRIC> {
    #[inline(always)]
    fn process_all_rows<S: Simd>(&mut self, s: S) {
        for cols in
            chunk_range(self.first_col_index..self.a.cols(), MAX_TERMS_PER_LANE * s.get_lane_count::<T>())
        {
            if const { BlockSizes::from_simd::<S>().register_count >= 32 } {
                self.process_rows::<S, R>(s, 0, cols);
            } else {
                for first_row_index in (0..R).step_by(2) {
                    self.process_rows::<S, 2>(s, first_row_index, cols.clone());
                }
            }
        }
    }

    /// Processes `N` rows from `first_row_index`, whose inner products fit in the registers.
    #[inline(always)]
    fn process_rows<S: Simd, const N: usize>(&mut self, s: S, first_row_index: usize, cols: Range<usize>) {
        let (lane_count, column_count, zero) = (s.get_lane_count::<T>(), cols.len(), s.splat(T::ZERO));
        let padded_cols = cols.start..cols.start + column_count.next_multiple_of(lane_count);
        let a: [_; N] = get_row_slices(
            self.a.get_block(first_row_index.min(self.a.rows() - 1)..self.a.rows(), cols.clone()),
            column_count,
        );
        let b = if IS_SYMMETRIC {
            a
        } else {
            get_row_slices(
                self.b.get_block(first_row_index.min(self.b.rows() - 1)..self.b.rows(), cols.clone()),
                column_count,
            )
        };
        let x: [_; FUSED_VECTOR_COUNT] =
            get_row_slices(self.x.col_range(padded_cols.clone()), padded_cols.len());
        let y = self.y.get_block(0..FUSED_VECTOR_COUNT, padded_cols).into_four_rows();
        let (c, mut sums) = (&self.c[first_row_index..first_row_index + N], [[zero; FUSED_VECTOR_COUNT]; N]);
        let prefetch_offset = if column_count * size_of::<T>() > MAX_SHORT_ROW_BYTES {
            (PREFETCH_DISTANCE_BYTES / size_of::<T>()) as isize
        } else {
            R as isize * self.a.get_strides().0
        };
        macro_rules! process_columns {
            ($start:expr, $end:expr, $updates_y:expr) => {{
                let mut vectors = [zero; FUSED_VECTOR_COUNT];
                for v in 0..FUSED_VECTOR_COUNT {
                    vectors[v] = s.load(&x[v][$start..$start + lane_count]);
                }
                unroll_loop!(|i| N, {
                    prefetch_address(a[i].as_ptr().wrapping_add($start).wrapping_offset(prefetch_offset));
                    let entries = s.load(&a[i][$start..$end]);
                    for v in 0..FUSED_VECTOR_COUNT {
                        sums[i][v] = vectors[v].mul_add(entries, sums[i][v]);
                    }
                });
                if $updates_y {
                    for v in 0..FUSED_VECTOR_COUNT {
                        vectors[v] = s.load(&y[v][$start..$start + lane_count]);
                    }
                    unroll_loop!(|i| N, {
                        let entries = s.load(&b[i][$start..$end]);
                        for v in 0..FUSED_VECTOR_COUNT {
                            vectors[v] = s.splat(c[i][v]).mul_add(entries, vectors[v]);
                        }
                    });
                    for v in 0..FUSED_VECTOR_COUNT {
                        vectors[v].store(&mut y[v][$start..$start + lane_count]);
                    }
                }
            }};
        }
        let mut col_offset = 0;
        if IS_SYMMETRIC && cols.start == self.first_col_index {
            process_columns!(0, column_count.min(lane_count), false);
            col_offset = lane_count;
        }
        while col_offset + lane_count <= column_count {
            process_columns!(col_offset, col_offset + lane_count, true);
            col_offset += lane_count;
        }
        if col_offset < column_count {
            process_columns!(col_offset, column_count, true);
        }
        unroll_loop!(|i| N, {
            unroll_loop!(|v| FUSED_VECTOR_COUNT, {
                self.inner_products[first_row_index + i][v] += sums[i][v].sum_lanes().to_f64()
            });
        });
    }
}
