//! The implicit QL iteration with Wilkinson's shift, on a tridiagonal matrix (LAPACK's `steqr`).
//!
//! A sweep chases a bulge from the bottom of an unreduced block to its top with Givens rotations,
//! and the top off-diagonal entry converges cubically to zero (Golub and Van Loan, §8.3.5, with the
//! index order reversed). The eigenvectors are the columns of the product of all rotations.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::real::{Real, compute_power_of_two_scale};

/// The iteration limit, as in LAPACK. Fewer than two sweeps per eigenvalue are typical.
const MAX_SWEEPS_PER_EIGENVALUE: usize = 30;

/// A sum of squares below this may have lost digits to underflow: 1e28 times the smallest normal `f64`.
const MIN_SAFE_SQUARE: f64 = 1e-280;

/// √[`MIN_SAFE_SQUARE`]. An off-diagonal entry e with e² below it is negligible even between zero
/// diagonal entries, so the bulge, a product of two such entries, has a safe square.
const NEGLIGIBLE_SQUARE: f64 = 1e-140;

/// Overwrites the diagonal `d` by the unsorted eigenvalues, and uses the off-diagonal `e` as workspace.
///
/// Off-diagonal entries at the rounding level of `T` are treated as zero.
#[inline(always)]
pub fn diagonalize_tridiagonal<T: Real>(
    d: &mut [f64],
    e: &mut [f64],
    sink: &mut impl RotationSink,
) -> Result<()> {
    let (order, mut first_row) = (d.len(), 0);
    let mut remaining_sweep_count = MAX_SWEEPS_PER_EIGENVALUE * order;
    while first_row + 1 < order {
        let last_row = (first_row..order - 1).find(|&i| e[i] == 0.0).unwrap_or(order - 1);
        let (d, e) = (&mut d[first_row..=last_row], &mut e[first_row..last_row]);
        let scale = scale_block(d, e);
        // QL preserves the small eigenvalues of a graded matrix if its large entries are at the bottom.
        if d[0].abs() > d[e.len()].abs() {
            d.reverse();
            e.reverse();
            sink.reverse_block(first_row..last_row + 1);
        }
        for top_row in 0..e.len() {
            while let Some(bottom_row) = split_unreduced_block::<T>(d, e, top_row) {
                let create_error = || Error::NoConvergence { residuals: vec![e[top_row].abs() / scale] };
                remaining_sweep_count = remaining_sweep_count.checked_sub(1).ok_or_else(create_error)?;
                sink.begin_sweep(first_row + top_row..first_row + bottom_row)?;
                chase_bulge(
                    &mut d[top_row..=bottom_row],
                    &mut e[top_row..bottom_row],
                    first_row + top_row,
                    sink,
                );
            }
        }
        d.iter_mut().for_each(|x| *x /= scale);
        first_row = last_row + 1;
    }
    Ok(())
}

/// Scales the largest entry into [1, 2), so that no square overflows and any that underflows is
/// negligible. Returns the scale.
#[inline(always)]
fn scale_block(d: &mut [f64], e: &mut [f64]) -> f64 {
    let max_abs = d.iter().chain(&*e).fold(0.0, |max_abs, x| x.abs().max(max_abs));
    let scale = compute_power_of_two_scale::<f64>(max_abs);
    d.iter_mut().chain(e).for_each(|x| *x *= scale);
    scale
}

/// Returns the last row of the unreduced block that starts at `top_row`, and zeroes the negligible entry
/// that ends it. Returns `None` if `d[top_row]` has converged.
#[inline(always)]
fn split_unreduced_block<T: Real>(d: &[f64], e: &mut [f64], top_row: usize) -> Option<usize> {
    let unit_roundoff = T::EPSILON.to_f64() / 2.0;
    let is_negligible =
        |i: usize| e[i] * e[i] <= unit_roundoff.powi(2) * (d[i] * d[i + 1]).abs() + NEGLIGIBLE_SQUARE;
    let bottom_row = (top_row..e.len()).find(|&i| is_negligible(i)).unwrap_or(e.len());
    if bottom_row == top_row {
        return None;
    }
    if let Some(entry) = e.get_mut(bottom_row) {
        *entry = 0.0;
    }
    Some(bottom_row)
}

/// The eigenvalue of the top 2 × 2 block that is nearer to `d[0]`.
#[inline(always)]
fn compute_wilkinson_shift(d: &[f64], e: &[f64]) -> f64 {
    let half_gap = (d[1] - d[0]) / 2.0;
    let radius = (half_gap * half_gap + e[0] * e[0]).sqrt();
    d[0] - e[0] * e[0] / (half_gap + radius.copysign(half_gap))
}

/// One sweep over an unreduced block, which starts at row `first_row` of the whole matrix.
///
/// Each rotation maps (g, f), where f is the bulge, to (r, 0). p is the pending diagonal correction.
#[inline(always)]
fn chase_bulge(d: &mut [f64], e: &mut [f64], first_row: usize, sink: &mut impl RotationSink) {
    let last_row = e.len();
    let mut g = d[last_row] - compute_wilkinson_shift(d, e);
    let (mut cos, mut sin, mut sin_square, mut p) = (1.0, 1.0, 1.0, 0.0);
    for i in (0..last_row).rev() {
        let (mut f, b, next_diagonal) = (sin * e[i], cos * e[i], d[i + 1] - p);
        let (mut r_square, mut r_scale) = (sin_square * (e[i] * e[i]) + g * g, 1.0);
        if r_square < MIN_SAFE_SQUARE {
            // The rotation depends on f / g only, and is arbitrary if both are zero.
            r_scale = 1.0 / compute_power_of_two_scale::<f64>(f.abs().max(g.abs()));
            (f, g) = if f == 0.0 && g == 0.0 { (0.0, 1.0) } else { (f / r_scale, g / r_scale) };
            r_square = f * f + g * g;
        }
        // The division and the square root are independent, so their latencies overlap.
        let (inverse_r_square, r) = (1.0 / r_square, r_square.sqrt());
        let t = (d[i] - next_diagonal) * f + 2.0 * g * b;
        let (sin_over_r, cos_over_r) = (f * inverse_r_square, g * inverse_r_square);
        (cos, sin, sin_square) = (cos_over_r * r, sin_over_r * r, f * f * inverse_r_square);
        (p, g) = (sin_over_r * t, cos_over_r * t - b);
        d[i + 1] = next_diagonal + p;
        if i + 1 < last_row {
            e[i + 1] = r * r_scale;
        }
        sink.push_rotation(first_row + i, cos, sin);
    }
    d[0] -= p;
    e[0] = g;
}

/// Receives the transformations, whose product is the matrix of eigenvectors.
pub trait RotationSink {
    /// Reverses the index order of `block`. This precedes all sweeps over the block.
    fn reverse_block(&mut self, _block: Range<usize>) {}
    /// Begins a sweep of one rotation for each index in `rows`, in descending order.
    fn begin_sweep(&mut self, _rows: Range<usize>) -> Result<()> {
        Ok(())
    }
    /// Replaces columns (x, y) = (`col_index`, `col_index` + 1) of the product by (c x − s y, s x + c y).
    fn push_rotation(&mut self, _col_index: usize, _cos: f64, _sin: f64) {}
}

/// Discards the transformations, for eigenvalues only.
impl RotationSink for () {}
