//! The fit of a covariance matrix that the caller computed.

use super::driver::fit_without_data;
use super::problem::ScaledProblem;
use crate::blas::{copy_matrix, scal};
use crate::covariance::Moments;
use crate::eigen::{self, validate_symmetric};
use crate::error::{Error, Result, check_length};
use crate::matrix::{AlignedMatrix, DynMatrixView, ElementType, Mat, MatRef};
use crate::pca::{Model, Pca};
use crate::real::Real;

/// The entries are assumed to have this many rounding errors of their type, relative to σᵢ σⱼ.
const ASSUMED_ROUNDING_ERROR_COUNT: f64 = 16.0;

/// The minimum assumed error of an entry, relative to σᵢ σⱼ: the error of long sums in `f64`.
const MIN_ASSUMED_ERROR: f64 = 1e-14;

pub fn fit_covariance_matrix<T: Real>(
    options: &Pca,
    matrix: MatRef<T>,
    mean: Option<&[f64]>,
    row_count: u64,
) -> Result<Model> {
    let p = matrix.cols();
    validate_symmetric(matrix)?;
    options.selection.validate_for_shape(row_count, p)?;
    let mut moments = Moments {
        element_type: ElementType::F64,
        row_count,
        total_weight: row_count as f64,
        ..Moments::create_empty(p, false)?
    };
    if let Some(mean) = mean {
        check_length("mean", p, mean.len())?;
        DynMatrixView::from(MatRef::from_row(mean)).check_finite()?;
        moments.transform.shift.copy_from_slice(mean);
    }
    let bias_factor = moments.compute_divisor(options.preprocessing.ddof)? / moments.total_weight;
    let relative_error = estimate_relative_error(matrix)?;
    let mut lower_triangle = AlignedMatrix::create_zeros(p, p)?;
    copy_matrix(matrix.transpose(), lower_triangle.view_mut());
    for j in 0..p {
        scal(bias_factor, lower_triangle.row_mut(j));
        moments.variances[j] = lower_triangle.row(j)[j];
        moments.error_bounds[j] = relative_error * lower_triangle.row(j)[j];
    }
    moments.lower_triangle = Some(lower_triangle);
    let mut problem = ScaledProblem::new(options, &moments)?;
    // A shrinkage estimate or a modeled matrix has a higher rank than its row count would give.
    problem.max_rank = (0..p).filter(|&j| !problem.is_constant(j)).count();
    fit_without_data(&problem)
}

/// The error of the entries: at least the magnitude of any negative eigenvalue of the correlations.
fn estimate_relative_error<T: Real>(matrix: MatRef<T>) -> Result<f64> {
    let p = matrix.cols();
    let get_deviation =
        |j| Some(matrix[(j, j)].abs().to_f64().sqrt()).filter(|&deviation| deviation > 0.0).unwrap_or(1.0);
    let deviations: Vec<_> = (0..p).map(get_deviation).collect();
    let get_correlation = |i: usize, j: usize| matrix[(i, j)].to_f64() / deviations[i] / deviations[j];
    let spectrum = eigen::values(Mat::from_fn(p, p, |i, j| get_correlation(i.min(j), i.max(j)))?.view())?;
    let min_eigenvalue = spectrum[p - 1];
    if min_eigenvalue < -T::PRECISION.get_relative_tolerance() * spectrum[0].abs() {
        return Err(Error::NotCovariance { variance: min_eigenvalue });
    }
    Ok((ASSUMED_ROUNDING_ERROR_COUNT * T::EPSILON.to_f64()).max(MIN_ASSUMED_ERROR).max(-min_eigenvalue))
}
