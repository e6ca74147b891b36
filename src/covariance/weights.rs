//! The validation and summation of row weights.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::matrix::Batch;
use crate::parallel;
use crate::real::add_with_error;

/// The number of independent sums in a chunk, which the compiler vectorizes.
const LANE_COUNT: usize = 8;

/// The number of weights summed without compensation.
const CHUNK_LENGTH: usize = 256;

/// A bound on the relative error of [`compute_total_weight`].
pub const TOTAL_WEIGHT_ERROR: f64 = (CHUNK_LENGTH / LANE_COUNT + 2 * LANE_COUNT) as f64 * f64::EPSILON / 2.0;

/// Validates the weights and sums them.
pub fn compute_total_weight(batch: Batch) -> Result<f64> {
    let Some(weights) = batch.weights else { return Ok(batch.matrix.rows() as f64) };
    // A negative weight makes the sum NaN.
    let sum_partition = |row_range: Range<usize>| {
        let (mut total_weight, mut compensation, mut min_weights) = (0.0, 0.0, [0.0_f64; LANE_COUNT]);
        for chunk in weights[row_range].chunks(CHUNK_LENGTH) {
            let (mut sums, (groups, remainder)) = ([0.0; LANE_COUNT], chunk.as_chunks::<LANE_COUNT>());
            let mut add_weight = |lane: usize, w: f64| {
                sums[lane] += w;
                min_weights[lane] = if w < min_weights[lane] { w } else { min_weights[lane] };
            };
            groups.iter().for_each(|group| (0..LANE_COUNT).for_each(|lane| add_weight(lane, group[lane])));
            remainder.iter().enumerate().for_each(|(lane, &w)| add_weight(lane, w));
            let (sum, error) = add_with_error(total_weight, sums.iter().sum());
            (total_weight, compensation) = (sum, compensation + error);
        }
        Ok(if min_weights == [0.0; LANE_COUNT] { total_weight + compensation } else { f64::NAN })
    };
    let cost = weights.len() as f64 * parallel::MEMORY_BOUND_COST_PER_ELEMENT / 2.0;
    let partition_count = parallel::choose_partition_count(cost, weights.len() / CHUNK_LENGTH);
    let total_weight: f64 =
        parallel::map_reduce(0..weights.len(), partition_count, &sum_partition, &|a, b| a + b)?;
    if total_weight == 0.0 || total_weight.is_normal() {
        return Ok(total_weight);
    }
    Err(match weights.iter().position(|w| !(w.is_finite() && *w >= 0.0)) {
        Some(row) => Error::Weight { row, value: weights[row] },
        None => Error::Range { what: "the total weight", index: None },
    })
}
