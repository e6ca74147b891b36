//! Eigenpairs of C to full accuracy from those of C̃, which was formed in a reduced precision.
//!
//! One pass in `f64` gives W = V C for the leading eigenvectors V of C̃, and so their true residuals r.
//! Each vector is corrected by Δ = (θ − C̃)⁻¹ r in the complement of V, and W by Δ C̃. The remaining error is
//! the residual (C − C̃) Δ, a product of two small factors. Another pass follows while its bound
//! exceeds `RESIDUAL_TOLERANCE` θ or ‖Δ‖ exceeds `MAX_FINAL_CORRECTION_NORM`, up to `MAX_PASS_COUNT` passes.

use super::data_operator::DataOperator;
use super::error_bounds::BoundedEigenpairs;
use super::layout::Side;
use crate::blas::{BLOCK_DEPTH, axpy, compute_max_abs, copy_lower_to_upper, dot, scal};
use crate::eigen::{
    Eigenpairs, RandomVectorGenerator, compute_all_eigenpairs, orthonormalize_rows, subtract_projection,
};
use crate::error::Result;
use crate::matrix::{Mat, MatRef};
use crate::operator::{Arithmetic, matmul};
use crate::progress::Stage;
use crate::real::Precision;

/// Above this pass count, the correction costs more than forming the matrix in `f64`.
const MAX_PASS_COUNT: usize = 3;

/// The tolerance on a residual norm, relative to its eigenvalue: a twentieth of the accuracy guarantee.
const RESIDUAL_TOLERANCE: f64 = 5e-10;

/// With a smaller relative gap below the requested eigenvalues, conjugate gradients converges too slowly.
const MIN_RELATIVE_GAP: f64 = 2e-4;

/// The iteration limit of conjugate gradients, and the smallest target ratio of the final to the initial
/// residual norm.
const MAX_CG_ITERATION_COUNT: usize = 200;
const MIN_RESIDUAL_RATIO: f64 = 1e-4;

/// The safety factor on the estimate of ‖C − C̃‖.
const ERROR_SAFETY_FACTOR: f64 = 4.0;

/// The largest ‖Δ‖ whose effect on orthogonality one first-order step removes to rounding.
const MAX_FINAL_CORRECTION_NORM: f64 = 1e-4;

/// Corrects the first `k` of `pairs` of `c`, which is C̃; the others are guard vectors. Returns false, with
/// `pairs` unspecified, if the tolerance cannot be met.
pub fn correct_pairs(
    pairs: &mut BoundedEigenpairs,
    k: usize,
    c: MatRef<f64>,
    entry_errors: &[f64],
    operator: &mut DataOperator,
    side: Side,
) -> Result<bool> {
    let (values, options) = (&pairs.values, operator.problem.options);
    let (eigenvalue_gap, order) = (values[k - 1] - values[values.len() - 1], c.rows());
    if eigenvalue_gap < MIN_RELATIVE_GAP * values[k - 1]
        || values[k - 1] < Precision::Double.get_min_resolvable_ratio() * values[0]
    {
        return Ok(false);
    }
    let mut basis = RitzBasis {
        vectors: std::mem::replace(&mut pairs.vectors, Mat::create_zeros(0, 0)?),
        products: Mat::create_zeros(0, 0)?,
    };
    for pass_index in 0..MAX_PASS_COUNT {
        options.get_reporter().report_progress(Stage::Refining, pass_index as f64 / MAX_PASS_COUNT as f64)?;
        basis.products = operator.multiply_vectors(side, Arithmetic::Double, basis.vectors.view())?;
        // The largest error along V, extrapolated to all directions, or else the worst case.
        let mut product_errors = multiply_rows(basis.vectors.view(), c)?;
        axpy(-1.0, basis.products.as_slice(), product_errors.as_mut_slice());
        let measured_error = compute_max_abs(&compute_row_norms(&product_errors)) * (order as f64).sqrt();
        let matrix_error = (ERROR_SAFETY_FACTOR * measured_error).min(dot(entry_errors, entry_errors));
        // By Weyl's inequality, no eigenvalue outside V can then be among the first k.
        if measured_error.min(matrix_error) >= eigenvalue_gap {
            return Ok(false);
        }
        let (values, residuals) = basis.apply_rayleigh_ritz(k)?;
        let corrections = solve_correction_equations(c, basis.vectors.view(), &values, residuals)?;
        let correction_norms = compute_row_norms(&corrections);
        basis.add_corrections(&corrections, c)?;
        let (values, residuals) = basis.apply_rayleigh_ritz(k)?;
        // Rayleigh–Ritz may mix vectors of close eigenvalues, and their corrections with them.
        let compute_cluster_norm = |i: usize| {
            let neighbors = (0..k).filter(|&j| (values[j] - values[i]).abs() <= matrix_error || j == i);
            neighbors.map(|j| correction_norms[j].powi(2)).sum::<f64>().sqrt()
        };
        let product_error = BLOCK_DEPTH as f64 * f64::EPSILON * values[0];
        let error_bounds: Vec<_> = compute_row_norms(&residuals)
            .iter()
            .enumerate()
            .map(|(i, norm)| norm + matrix_error * compute_cluster_norm(i))
            .collect();
        let meets_tolerance = |i: usize| {
            error_bounds[i] <= RESIDUAL_TOLERANCE * values[i]
                && correction_norms[i] <= MAX_FINAL_CORRECTION_NORM
        };
        if (0..k).all(meets_tolerance) {
            let error_bounds = error_bounds.iter().map(|bound| bound + product_error).collect();
            *pairs =
                BoundedEigenpairs::new(values[..k].to_vec(), basis.vectors.resize_rows(k)?, error_bounds);
            return Ok(true);
        }
        orthonormalize_rows(basis.vectors.view_mut(), 0, &mut RandomVectorGenerator::new(options.seed))?;
    }
    Ok(false)
}

/// Orthonormal rows V, and W = V C.
struct RitzBasis {
    vectors: Mat<f64>,
    products: Mat<f64>,
}

impl RitzBasis {
    /// Rotates to the Ritz vectors. Returns all Ritz values, and the residuals of the first `k`.
    fn apply_rayleigh_ritz(&mut self, k: usize) -> Result<(Vec<f64>, Mat<f64>)> {
        let mut projected_matrix = matmul(self.products.view(), self.vectors.view().transpose())?;
        copy_lower_to_upper(projected_matrix.view_mut());
        let Eigenpairs { values, vectors: rotation } =
            compute_all_eigenpairs(projected_matrix.view(), compute_max_abs(projected_matrix.as_slice()))?;
        (self.vectors, self.products) =
            (matmul(rotation.view(), self.vectors.view())?, matmul(rotation.view(), self.products.view())?);
        let mut residuals = self.products.view().row_range(0..k).try_to_mat()?;
        (0..k).for_each(|i| axpy(-values[i], self.vectors.row(i), residuals.row_mut(i)));
        Ok((values, residuals))
    }

    /// V += Δ and W += Δ C̃ in the first rows. The Gram matrix of V becomes I + Δ Δᵀ, which the
    /// factor I − Δ Δᵀ / 2 then cancels.
    fn add_corrections(&mut self, corrections: &Mat<f64>, c: MatRef<f64>) -> Result<()> {
        let (k, entry_count) = (corrections.rows(), corrections.as_slice().len());
        let overlaps = matmul(corrections.view(), corrections.view().transpose())?;
        let products = multiply_rows(corrections.view(), c)?;
        for (target, update) in [(&mut self.vectors, corrections), (&mut self.products, &products)] {
            axpy(1.0, update.as_slice(), &mut target.as_mut_slice()[..entry_count]);
            let overlap_term = matmul(overlaps.view(), target.view().row_range(0..k))?;
            axpy(-0.5, overlap_term.as_slice(), &mut target.as_mut_slice()[..entry_count]);
        }
        Ok(())
    }
}

/// Solves (θᵢ − C̃) Δᵢ = rᵢ in the complement of `basis`, where it is positive definite, by conjugate
/// gradients on all rows at once. Rows of larger θ converge sooner, and are then excluded from the products.
fn solve_correction_equations(
    c: MatRef<f64>,
    basis: MatRef<f64>,
    ritz_values: &[f64],
    mut residuals: Mat<f64>,
) -> Result<Mat<f64>> {
    let (k, order) = (residuals.rows(), residuals.cols());
    subtract_projection(residuals.view_mut(), basis)?;
    let (mut corrections, mut directions) = (Mat::create_zeros(k, order)?, residuals.view().try_to_mat()?);
    let mut residual_norms = compute_row_norms(&residuals);
    let target_norms: Vec<_> = (0..k)
        .map(|i| (RESIDUAL_TOLERANCE / 4.0 * ritz_values[i]).max(MIN_RESIDUAL_RATIO * residual_norms[i]))
        .collect();
    for _ in 0..MAX_CG_ITERATION_COUNT {
        let Some(first_unconverged_row) = (0..k).find(|&i| residual_norms[i] > target_norms[i]) else {
            break;
        };
        let mut products = multiply_rows(directions.view().row_range(first_unconverged_row..k), c)?;
        subtract_projection(products.view_mut(), basis)?;
        for i in first_unconverged_row..k {
            let product = products.row_mut(i - first_unconverged_row);
            scal(-1.0, product);
            axpy(ritz_values[i], directions.row(i), product);
            let curvature = dot(directions.row(i), product);
            if residual_norms[i] <= target_norms[i] || curvature <= 0.0 {
                residual_norms[i] = 0.0;
                continue;
            }
            let step_length = residual_norms[i].powi(2) / curvature;
            axpy(step_length, directions.row(i), corrections.row_mut(i));
            axpy(-step_length, product, residuals.row_mut(i));
            let previous_norm =
                std::mem::replace(&mut residual_norms[i], dot(residuals.row(i), residuals.row(i)).sqrt());
            scal((residual_norms[i] / previous_norm).powi(2), directions.row_mut(i));
            axpy(1.0, residuals.row(i), directions.row_mut(i));
        }
    }
    Ok(corrections)
}

/// X C for a symmetric C, which is read in place as the left operand.
pub fn multiply_rows(x: MatRef<f64>, c: MatRef<f64>) -> Result<Mat<f64>> {
    matmul(c, x.transpose())?.view().transpose().try_to_mat()
}

fn compute_row_norms(x: &Mat<f64>) -> Vec<f64> {
    (0..x.rows()).map(|i| dot(x.row(i), x.row(i)).sqrt()).collect()
}
