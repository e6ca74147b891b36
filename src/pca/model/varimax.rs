//! The varimax rotation: the orthogonal M that maximizes the summed variances of the squared entries in
//! the rows of M N, for Kaiser-normalized loadings N with one row per factor.
//!
//! The criterion has local maxima. The simultaneous iteration of R's `varimax` runs first, so that the same
//! maximum is reached. Kaiser's plane rotations then converge to it, and also escape a saddle point, at which
//! that iteration stops.

use crate::blas::{dot, rot, scal};
use crate::eigen::{self, RandomVectorGenerator, orthonormalize_rows};
use crate::error::{Error, Result};
use crate::matrix::{Mat, MatRef};
use crate::operator::matmul;
use crate::progress::{ProgressReporter, Stage};

/// The iteration limit of R's `varimax`.
const MAX_SIMULTANEOUS_ITERATION_COUNT: usize = 1000;

/// The relative increase of the objective at which the plane rotations start. By then the basin of
/// attraction is determined.
const SIMULTANEOUS_TOLERANCE: f64 = 1e-9;

/// The polar factor comes from BBᵀ, and is accurate to ε divided by this ratio of its extreme eigenvalues.
const MIN_EIGENVALUE_RATIO: f64 = 1e-10;

/// The derivative of the criterion at which a plane has converged, relative to the fourth moment of its
/// loadings. It is about a thousand times the rounding error.
const GRADIENT_TOLERANCE: f64 = 1e-12;

/// Convergence is linear. Unstructured loadings, the slowest, require a few hundred sweeps.
const MAX_SWEEP_COUNT: usize = 20_000;

/// Returns M for the k × p matrix `normalized_loadings`.
pub fn compute_varimax_rotation(
    normalized_loadings: MatRef<f64>,
    progress: ProgressReporter,
) -> Result<Mat<f64>> {
    let k = normalized_loadings.rows();
    let mut rotation = run_simultaneous_iteration(normalized_loadings, progress)?;
    orthonormalize_rows(rotation.view_mut(), 0, &mut RandomVectorGenerator::new(0))?;
    let mut rotated_loadings = matmul(rotation.view(), normalized_loadings)?;
    let mut max_angle = 0.0;
    for _ in 0..MAX_SWEEP_COUNT {
        max_angle = 0.0_f64;
        for i in 0..k {
            progress.report_progress(Stage::Iterating, 0.0)?;
            for j in i + 1..k {
                let Some(angle) = find_plane_angle(rotated_loadings.row(i), rotated_loadings.row(j)) else {
                    continue;
                };
                let (sine, cosine) = angle.sin_cos();
                for mut matrix in [rotated_loadings.view_mut(), rotation.view_mut()] {
                    let [row_i, row_j] = matrix.get_row_pair(i, j);
                    rot(cosine, sine, row_i, row_j);
                }
                max_angle = max_angle.max(angle.abs());
            }
        }
        if max_angle == 0.0 {
            return Ok(rotation);
        }
    }
    Err(Error::IterationLimit {
        algorithm: "the varimax rotation",
        iteration_count: MAX_SWEEP_COUNT,
        change: max_angle,
    })
}

/// Repeats M ← (BBᵀ)^(−1/2) B, the polar factor of the criterion's gradient B.
fn run_simultaneous_iteration(loadings: MatRef<f64>, progress: ProgressReporter) -> Result<Mat<f64>> {
    let (k, p) = (loadings.rows(), loadings.cols());
    let mut rotation = Mat::from_fn(k, k, |i, j| f64::from(i == j))?;
    let mut previous_objective = 0.0;
    for _ in 0..MAX_SIMULTANEOUS_ITERATION_COUNT {
        progress.report_progress(Stage::Iterating, 0.0)?;
        let mut derivatives = matmul(rotation.view(), loadings)?;
        for i in 0..k {
            let mean_square = dot(derivatives.row(i), derivatives.row(i)) / p as f64;
            derivatives.row_mut(i).iter_mut().for_each(|z| *z *= *z * *z - mean_square);
        }
        let gradient = matmul(derivatives.view(), loadings.transpose())?;
        let eigenpairs = eigen::decompose(matmul(gradient.view(), gradient.view().transpose())?.view())?;
        let (eigenvalues, eigenvectors) = (eigenpairs.values(), eigenpairs.vectors());
        if eigenvalues[k - 1] <= MIN_EIGENVALUE_RATIO * eigenvalues[0] {
            break;
        }
        let mut right_vectors = matmul(eigenvectors.transpose(), gradient.view())?;
        (0..k).for_each(|i| scal(1.0 / eigenvalues[i].sqrt(), right_vectors.row_mut(i)));
        rotation = matmul(eigenvectors, right_vectors.view())?;
        let objective: f64 = eigenvalues.iter().map(|eigenvalue| eigenvalue.sqrt()).sum();
        if objective < previous_objective * (1.0 + SIMULTANEOUS_TOLERANCE) {
            break;
        }
        previous_objective = objective;
    }
    Ok(rotation)
}

/// The angle that maximizes the criterion in the plane of two factors, or `None` if they are at the maximum.
/// With w = (x + iy)², it is a quarter of the argument of Σ w² − (Σ w)²/p.
fn find_plane_angle(x_loadings: &[f64], y_loadings: &[f64]) -> Option<f64> {
    let [mut sum_u, mut sum_v, mut sum_uu, mut sum_vv, mut sum_uv] = [0.0; 5];
    for (x, y) in x_loadings.iter().zip(y_loadings) {
        let (u, v) = (x * x - y * y, 2.0 * x * y);
        (sum_u, sum_v) = (sum_u + u, sum_v + v);
        (sum_uu, sum_vv, sum_uv) = (sum_uu + u * u, sum_vv + v * v, sum_uv + u * v);
    }
    let p = x_loadings.len() as f64;
    let imaginary_part = 2.0 * (sum_uv - sum_u * sum_v / p);
    let real_part = (sum_uu - sum_vv) - (sum_u * sum_u - sum_v * sum_v) / p;
    let tolerance = GRADIENT_TOLERANCE * (sum_uu + sum_vv);
    (imaginary_part.abs() > tolerance || real_part < -tolerance)
        .then(|| imaginary_part.atan2(real_part) / 4.0)
}
