//! The thresholds of Horn's parallel analysis: percentiles of the spectrum of independent normal columns
//! that have the sample variances of the data.
//!
//! No rows are simulated. By Bartlett's decomposition, the cross products of p such columns with ν degrees of
//! freedom are distributed as LLᵀ, for a lower trapezoidal L of size p × min(p, ν) with standard normal
//! entries below its diagonal and χ(ν − i) variates on it. Row i of L is scaled to the standard deviation of
//! column i.
//!
//! Large correlation matrices are approximated by the tridiagonal model of a Wishart matrix (Dumitriu and
//! Edelman, 2002), in O(m²) operations for m = min(p, ν). It raises the thresholds by a fraction of about
//! 1/m.

use super::variates::VariateGenerator;
use crate::blas::{axpy, copy_lower_to_upper, dot, scal};
use crate::eigen;
use crate::error::Result;
use crate::matrix::{Mat, allocate_zeros, try_collect};
use crate::operator::{Arithmetic, compute_cross_product};
use crate::parallel::{self, chunk_range};
use crate::pca::Pca;
use crate::progress::{ProgressReporter, Stage};

/// The percentile of the simulated variances that a component must exceed.
const THRESHOLD_PERCENTILE: usize = 95;

/// The number of simulations for a large and for a small problem. The probability of exceeding a threshold
/// then has a standard error of 0.022 and 0.007.
const REPLICATE_COUNT_RANGE: [usize; 2] = [100, 1000];

/// The total cost in multiply-adds, about 0.1 s, that determines the replicate count within
/// `REPLICATE_COUNT_RANGE`.
const COST_BUDGET: f64 = 4e9;

/// The cost of one normal variate, and of the eigenvalues for each entry of a matrix, in multiply-adds.
const VARIATE_COST: f64 = 400.0;
const EIGENVALUE_COST_PER_ENTRY: f64 = 1500.0;

/// From this order on, the bias of the tridiagonal model is below the sampling error of a threshold.
const MIN_TRIDIAGONAL_ORDER: usize = 512;

/// The number of rows of L that are stored at once, which amortizes adding their cross product.
const BLOCK_ROW_COUNT: usize = 1024;

/// The threshold for each nonzero variance of uncorrelated data with `dof` degrees of freedom, descending.
pub fn compute_thresholds(options: &Pca, column_variances: &[f64], dof: f64) -> Result<Vec<f64>> {
    let total_variance: f64 = column_variances.iter().sum();
    let mut deviations =
        try_collect(column_variances.iter().map(|variance| (variance / total_variance).sqrt()))?;
    deviations.retain(|&deviation| deviation > 0.0);
    let order = deviations.len().min(dof as usize);
    if order == 0 {
        return Ok(Vec::new());
    }
    let (m, p) = (order as f64, deviations.len() as f64);
    let is_tridiagonal =
        order >= MIN_TRIDIAGONAL_ORDER && deviations.iter().all(|&deviation| deviation == deviations[0]);
    let dense_cost = if is_tridiagonal { 0.0 } else { m * (p * (VARIATE_COST + m) + 2.0 * m * m) };
    let replicate_cost = dense_cost + m * m * EIGENVALUE_COST_PER_ENTRY;
    let [min_count, max_count] = REPLICATE_COUNT_RANGE;
    let replicate_count = ((COST_BUDGET / replicate_cost) as usize).clamp(min_count, max_count);
    let mut spectra = Mat::create_zeros(replicate_count, order)?;
    let progress_counter = options.get_reporter().create_counter(Stage::Decomposing, replicate_count);
    let is_parallel = parallel::should_parallelize(replicate_cost * replicate_count as f64);
    parallel::for_each(
        is_parallel,
        spectra.as_mut_slice().chunks_exact_mut(order).zip(0..),
        |(spectrum, replicate_index)| {
            let mut generator = VariateGenerator::new(options.seed, replicate_index);
            spectrum.copy_from_slice(&match is_tridiagonal {
                true => simulate_wishart_spectrum(p.max(dof), order, &mut generator)?,
                false => simulate_spectrum(&deviations, dof, order, &mut generator)?,
            });
            progress_counter.add_progress(1)
        },
    )?;

    // A new replicate exceeds the replicate of rank r among N with probability 1 − r / (N + 1).
    let percentile_rank = (THRESHOLD_PERCENTILE * (replicate_count + 1)).div_ceil(100);
    let mut samples = allocate_zeros::<f64>(replicate_count)?;
    try_collect((0..order).map(|i| {
        samples.iter_mut().zip(spectra.view().iter_col(i)).for_each(|(sample, value)| *sample = value);
        samples.select_nth_unstable_by(percentile_rank - 1, f64::total_cmp).1.clamp(0.0, 1.0) * total_variance
    }))
}

/// The eigenvalues of LᵀL, which are the nonzero ones of LLᵀ.
fn simulate_spectrum(
    deviations: &[f64],
    dof: f64,
    order: usize,
    generator: &mut VariateGenerator,
) -> Result<Vec<f64>> {
    let mut cross_product = Mat::create_zeros(order, order)?;
    for rows in chunk_range(0..deviations.len(), BLOCK_ROW_COUNT) {
        let mut factor = Mat::create_zeros(rows.len(), order)?;
        for (row, i) in factor.as_mut_slice().chunks_exact_mut(order).zip(rows) {
            row[..i.min(order)].fill_with(|| generator.sample_normal());
            if let Some(diagonal) = row.get_mut(i) {
                *diagonal = generator.sample_chi(dof - i as f64);
            }
            scal(deviations[i] / dot(row, row).sqrt(), row);
        }
        let sums =
            compute_cross_product(factor.view().into(), Arithmetic::Double, ProgressReporter::default())?;
        (0..order).for_each(|i| axpy(1.0, &sums.matrix.row(i)[..=i], &mut cross_product.row_mut(i)[..=i]));
    }
    copy_lower_to_upper(cross_product.view_mut());
    eigen::values(cross_product.view())
}

/// The eigenvalues of BBᵀ over its trace, for a lower bidiagonal B with χ(`dof` − i) variates on its
/// diagonal and χ(`order` − 1 − i) variates below it.
fn simulate_wishart_spectrum(dof: f64, order: usize, generator: &mut VariateGenerator) -> Result<Vec<f64>> {
    let (mut diagonal, mut off_diagonal) = (allocate_zeros::<f64>(order)?, allocate_zeros(order - 1)?);
    let normalization = 1.0 / dof.sqrt();
    for i in 0..order {
        let diagonal_entry = generator.sample_chi(dof - i as f64) * normalization;
        diagonal[i] += diagonal_entry * diagonal_entry;
        if i + 1 < order {
            let subdiagonal_entry = generator.sample_chi((order - 1 - i) as f64) * normalization;
            (off_diagonal[i], diagonal[i + 1]) =
                (diagonal_entry * subdiagonal_entry, subdiagonal_entry * subdiagonal_entry);
        }
    }
    let mut spectrum = eigen::compute_tridiagonal_eigenvalues(&diagonal, &off_diagonal)?;
    scal(1.0 / diagonal.iter().sum::<f64>(), &mut spectrum);
    Ok(spectrum)
}
