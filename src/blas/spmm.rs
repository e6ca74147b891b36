//! The inner loops of a sparse matrix times a strip of dense vectors.
//!
//! They are inlined into the caller's loop over the sparse vectors, which is dispatched once. The length of
//! the loop body determines the number of outstanding cache misses on the strip.

use crate::matrix::{MatMut, MatRef, SparseVectorView, with_entries};
use crate::simd::{CACHE_LINE_BYTES, Simd, Vector};

/// The number of dense vectors in a strip, one per column: each row of the strip is one cache line.
pub const STRIP_WIDTH: usize = CACHE_LINE_BYTES / size_of::<f64>();

/// The number of tasks per thread, to balance the load of rows with unequal nnz.
pub const SPMM_TASKS_PER_THREAD: usize = 4;

/// A row of a strip, in one or two registers.
#[derive(Clone, Copy)]
pub struct StripRow<S: Simd>(S, [Vector<f64, S>; 2]);

impl<S: Simd> StripRow<S> {
    #[inline(always)]
    pub fn create_zeros(s: S) -> Self {
        Self(s, [s.splat(0.0); 2])
    }

    #[inline(always)]
    pub fn load_row(s: S, row: &[f64]) -> Self {
        const { assert!(2 * S::REGISTER_BYTES >= CACHE_LINE_BYTES) };
        let row = &row[..STRIP_WIDTH];
        let high = if S::REGISTER_BYTES < CACHE_LINE_BYTES {
            s.load(&row[s.get_lane_count::<f64>()..])
        } else {
            s.splat(0.0)
        };
        Self(s, [s.load(row), high])
    }

    #[inline(always)]
    pub fn store_row(self, row: &mut [f64]) {
        let (Self(s, [low, high]), row) = (self, &mut row[..STRIP_WIDTH]);
        low.store(row);
        if S::REGISTER_BYTES < CACHE_LINE_BYTES {
            high.store(&mut row[s.get_lane_count::<f64>()..]);
        }
    }

    /// `self` + a x.
    #[inline(always)]
    pub fn add_scaled_row(self, a: f64, Self(s, x): Self) -> Self {
        Self(s, [s.splat(a).mul_add(x[0], self.1[0]), s.splat(a).mul_add(x[1], self.1[1])])
    }

    /// `sparse_vector`ᵀ X.
    #[inline(always)]
    pub fn gather_rows(s: S, sparse_vector: SparseVectorView, x: MatRef<f64>) -> Self {
        // Two independent sums hide the FMA latency.
        let (x, [mut even_sum, mut odd_sum]) = (x.col_range(0..STRIP_WIDTH), [Self::create_zeros(s); 2]);
        with_entries!(sparse_vector, |entries| {
            let mut entries = entries;
            while let Some((j, value)) = entries.next() {
                even_sum = even_sum.add_scaled_row(value, Self::load_row(s, x.row(j)));
                let Some((j, value)) = entries.next() else { break };
                odd_sum = odd_sum.add_scaled_row(value, Self::load_row(s, x.row(j)));
            }
        });
        even_sum.add_scaled_row(1.0, odd_sum)
    }

    /// Y += `sparse_vector` `self`ᵀ.
    #[inline(always)]
    pub fn scatter_rows(self, sparse_vector: SparseVectorView, y: MatMut<f64>) {
        let mut y = y.col_range(0..STRIP_WIDTH);
        with_entries!(sparse_vector, |entries| for (i, value) in entries {
            let row = y.row(i);
            Self::load_row(self.0, row).add_scaled_row(value, self).store_row(row);
        });
    }
}
