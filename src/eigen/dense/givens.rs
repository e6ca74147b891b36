//! The recorded Givens rotations of QL. Applied in reverse order to k unit vectors, they give k
//! eigenvectors in O(n²k) operations.

use std::ops::Range;

use super::ql::{self, RotationSink};
use crate::blas::apply_givens_sequence;
use crate::error::{Error, Result};
use crate::matrix::MatMut;
use crate::real::Real;
use crate::simd::dispatch_simd;

/// The number of sweeps applied together, as one wavefront, so that each row is loaded once for all of them.
const WAVEFRONT_SWEEP_COUNT: usize = 32;

/// The number of rows by which a wavefront advances at once. These and the lag of [`WAVEFRONT_SWEEP_COUNT`]
/// rows, 96 rows of a panel in total, fit in the L1 cache.
const WINDOW_ROW_COUNT: usize = 64;

/// Up to this order the expected number of rotations, about n², is preallocated (1 MiB at most).
const MAX_PREALLOCATED_ORDER: usize = 256;

/// The rotations of all sweeps, in order, and the blocks that were reversed before their sweeps.
pub struct GivensSequence<T> {
    /// The cosine and the sine of each rotation.
    rotations: Vec<[T; 2]>,
    /// For each sweep, the upper rows of its rotations, and its end index in `rotations`.
    sweeps: Vec<(Range<usize>, usize)>,
    reversed_blocks: Vec<Range<usize>>,
}

impl<T: Real> GivensSequence<T> {
    /// Runs [`ql::diagonalize_tridiagonal`] on (`d`, `e`), and records its rotations.
    #[inline(never)]
    pub fn from_ql(d: &mut [f64], e: &mut [f64]) -> Result<Self> {
        let preallocated_order = d.len().min(MAX_PREALLOCATED_ORDER);
        let mut sequence = Self {
            rotations: Vec::with_capacity(preallocated_order * (preallocated_order + 8)),
            sweeps: Vec::with_capacity(3 * preallocated_order),
            reversed_blocks: Vec::new(),
        };
        let sink = &mut sequence;
        dispatch_simd!(|_s| ql::diagonalize_tridiagonal::<T>(d, e, sink))?;
        Ok(sequence)
    }

    /// Multiplies the columns of `panel` by the matrix of eigenvectors.
    ///
    /// A sweep may lag one row behind its predecessor, so several traverse the panel as a wavefront.
    pub fn apply_rotations(&self, mut panel: MatMut<T>) {
        let (order, column_count) = (panel.rows(), panel.cols());
        let window_limit = order + WAVEFRONT_SWEEP_COUNT;
        let window_row_count =
            if order <= WINDOW_ROW_COUNT + WAVEFRONT_SWEEP_COUNT { window_limit } else { WINDOW_ROW_COUNT };
        for wavefront in self.sweeps.rchunks(WAVEFRONT_SWEEP_COUNT) {
            for window_start in (0..window_limit).step_by(window_row_count) {
                for (lag, (rows, sweep_end)) in wavefront.iter().rev().enumerate() {
                    let start_row = window_start.saturating_sub(lag).max(rows.start);
                    let end_row = (window_start + window_row_count).saturating_sub(lag).min(rows.end);
                    if start_row < end_row {
                        let indices =
                            sweep_end - (end_row - rows.start)..sweep_end - (start_row - rows.start);
                        apply_givens_sequence(
                            panel.get_block(start_row..end_row + 1, 0..column_count),
                            &self.rotations[indices],
                        );
                    }
                }
            }
        }
        for block in &self.reversed_blocks {
            for (i, j) in block.clone().zip(block.clone().rev()).take(block.len() / 2) {
                let [upper_row, lower_row] = panel.get_row_pair(i, j);
                upper_row.swap_with_slice(lower_row);
            }
        }
    }
}

impl<T: Real> RotationSink for GivensSequence<T> {
    fn reverse_block(&mut self, block: Range<usize>) {
        self.reversed_blocks.push(block);
    }

    #[inline]
    fn begin_sweep(&mut self, rows: Range<usize>) -> Result<()> {
        let sweep_end = self.rotations.len() + rows.len();
        if sweep_end > self.rotations.capacity() {
            // Growth by an eighth, since doubling could waste as much memory as the matrix occupies.
            let reservation = self.rotations.try_reserve_exact(rows.len() + sweep_end / 8);
            reservation.map_err(|_| Error::Memory { bytes: sweep_end * size_of::<[T; 2]>() })?;
        }
        self.sweeps.push((rows, sweep_end));
        Ok(())
    }

    #[inline]
    fn push_rotation(&mut self, _: usize, cos: f64, sin: f64) {
        self.rotations.push([T::from_f64(cos), T::from_f64(sin)]);
    }
}
