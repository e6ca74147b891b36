//! Small eigenvalues to high relative accuracy.
//!
//! An eigenvalue of C = ZᵀZ has an absolute error near ε λ₁, from the eigensolver and from the
//! rounding of C. So the large pairs A are accepted, and the problem is solved again, at its own
//! smaller scale, in their orthogonal complement B. If only the eigensolver's error is too large,
//! B C Bᵀ is computed from C. Otherwise it is the covariance of the scores Z Bᵀ.
//!
//! B is not exactly orthogonal to the invariant subspace of A, which adds spurious variance. The
//! coupling K = B C Aᵀ measures that, and the Schur complement B C Bᵀ − K Λ⁻¹ Kᵀ is free of it.

use super::data_operator::DataOperator;
use super::error_bounds::{BoundedEigenpairs, bound_quadratic_form_error};
use super::layout::Side;
use crate::blas::{axpy, compute_max_abs, copy_lower_to_upper, copy_matrix, dot};
use crate::eigen::{RandomVectorGenerator, compute_all_eigenpairs, orthonormalize_rows};
use crate::error::{Error, Result};
use crate::matrix::{Mat, MatRef};
use crate::operator::{SubspaceProjection, matmul};
use crate::real::Precision;

/// The pass limit for eigenvalues too small for the accuracy guarantee. Each pass reduces the error by
/// a factor of about 1e14.
const MAX_OPTIONAL_PASS_COUNT: usize = 3;

/// The pass count after which the fit fails if an eigenvalue that the guarantee covers exceeds the tolerance.
const MAX_PASS_COUNT: usize = 6;

/// Below this value, ε times an eigenvalue is no longer a normal number.
const MIN_REFINED_EIGENVALUE: f64 = 1e-290;

/// An eigenvalue within this factor of its coupling is itself a rounding error.
const MIN_VALUE_TO_COUPLING_RATIO: f64 = 100.0;

/// The loss of orthogonality, of second order in the rotation, that needs no correction.
const MAX_ORTHOGONALITY_DEFECT: f64 = 1e-14;

/// Refines the eigenpairs of a small matrix, which is the second argument.
type InnerRefinement = fn(&mut BoundedEigenpairs, MatRef<f64>) -> Result<()>;

impl BoundedEigenpairs {
    /// Reads the data until each requested eigenvalue meets the tolerance, or is shown to be
    /// rounding error. `compute_noise_floor` gives the variance of the rounding in the scores along a vector.
    pub fn refine_from_data(
        &mut self,
        operator: &mut DataOperator,
        side: Side,
        compute_noise_floor: &dyn Fn(&[f64]) -> f64,
    ) -> Result<()> {
        let (problem, pair_count) = (operator.problem, self.len());
        // Each pair is a combination of the vectors of the last pass, and inherits their noise floors.
        let mut inherited_floors = vec![0.0; pair_count];
        for pass_count in 0.. {
            let (values, error_bounds) = (&self.values, &self.error_bounds);
            let noise_floors: Vec<_> =
                (0..pair_count).map(|i| compute_noise_floor(self.vectors.row(i))).collect();
            let min_guaranteed_value = problem.moments.get_precision().get_min_guaranteed_ratio() * values[0];
            let unresolved_index = self
                .find_unresolved_pair(
                    problem.count_requested_pairs(values),
                    &noise_floors,
                    problem.get_tolerance(),
                )
                .filter(|&i| {
                    pass_count < MAX_OPTIONAL_PASS_COUNT
                        || values[i] + error_bounds[i] >= min_guaranteed_value
                });
            let Some(first_index) = unresolved_index else {
                (0..pair_count)
                    .for_each(|i| self.add_score_error(i, noise_floors[i].max(inherited_floors[i])));
                break;
            };
            if pass_count == MAX_PASS_COUNT {
                let residuals = vec![error_bounds[first_index] * problem.scaling.variance_scale];
                return Err(Error::NoConvergence { residuals });
            }
            // A pair is accepted only if `max_bound` is within the `f64` tolerance of its eigenvalue.
            let max_bound = compute_max_abs(&error_bounds[first_index..]);
            let split_index = values[..first_index]
                .partition_point(|value| value * Precision::Double.get_relative_tolerance() >= max_bound);
            let projection = operator
                .project_onto_subspace(side, self.vectors.view().row_range(split_index..pair_count))?;
            let rotation =
                self.solve_schur_complement(split_index, projection, &[], Self::refine_from_matrix)?;
            for (i, inherited_floor) in inherited_floors[split_index..].iter_mut().enumerate() {
                *inherited_floor = rotation
                    .row(i)
                    .iter()
                    .zip(&noise_floors[split_index..])
                    .map(|(r, floor)| r * r * floor)
                    .sum();
            }
            drop(rotation);
            self.sort_descending_by(|value| value)?;
        }
        Ok(())
    }

    /// The index of the first requested pair that needs another pass. Bounds up to `noise_floors` are final.
    ///
    /// The bound bⱼ of a smaller pair is included, even if it is not requested: its exact eigenvalue may
    /// exceed that of pair i, and it rotates vector i by up to √(bᵢ bⱼ) / λᵢ.
    fn find_unresolved_pair(
        &self,
        requested_count: usize,
        noise_floors: &[f64],
        tolerance: f64,
    ) -> Option<usize> {
        let (mut max_trailing_bound, mut first_index) = (0.0_f64, None);
        for (i, (&value, &bound)) in self.values.iter().zip(&self.error_bounds).enumerate().rev() {
            let may_be_preceded = max_trailing_bound > value.max(bound);
            let is_reducible = bound > noise_floors[i];
            if is_reducible {
                max_trailing_bound = max_trailing_bound.max(bound);
            }
            let is_inaccurate = is_reducible && bound.sqrt() * max_trailing_bound.sqrt() > tolerance * value;
            if i < requested_count && (may_be_preceded || is_inaccurate) {
                first_index = Some(i);
            }
        }
        first_index
    }

    /// Makes the eigensolver's error relative to each eigenvalue, given all pairs of `c`.
    pub fn refine_from_matrix(&mut self, c: MatRef<f64>) -> Result<()> {
        self.sort_descending_by(f64::abs)?;
        let (pair_count, mut split_index) = (self.len(), 0);
        let entry_errors: Vec<_> =
            (0..c.rows()).map(|i| (f64::EPSILON * c[(i, i)].max(0.0)).sqrt()).collect();
        loop {
            let min_resolved_value =
                Precision::Double.get_min_resolvable_ratio() * self.values[split_index].abs();
            split_index +=
                self.values[split_index..].partition_point(|value| value.abs() >= min_resolved_value);
            let is_rounding_error = |i: usize| {
                self.values[i].abs() + self.error_bounds[i]
                    <= bound_quadratic_form_error(self.vectors.row(i), &entry_errors)
            };
            if min_resolved_value < MIN_REFINED_EIGENVALUE || (split_index..pair_count).all(is_rounding_error)
            {
                return self.sort_descending_by(|value| value);
            }
            // Each level starts again from `c`, since the previous level rounded at a larger scale.
            let trailing_vectors = self.vectors.view().row_range(split_index..pair_count).transpose();
            let operator_products = matmul(c, trailing_vectors)?;
            let projected_matrix = matmul(operator_products.view().transpose(), trailing_vectors)?;
            let projection = SubspaceProjection {
                projected_matrix,
                operator_products,
                relative_error: 0.0,
                score_sums: Vec::new(),
            };
            self.solve_schur_complement(split_index, projection, &entry_errors, |pairs, _| {
                pairs.sort_descending_by(f64::abs)
            })?;
        }
    }

    /// Replaces the pairs from `split_index` on by those of the Schur complement. Returns the rotation
    /// that was applied to their vectors.
    fn solve_schur_complement(
        &mut self,
        split_index: usize,
        projection: SubspaceProjection,
        entry_errors: &[f64],
        refine_inner_pairs: InnerRefinement,
    ) -> Result<Mat<f64>> {
        let SubspaceProjection {
            projected_matrix: mut schur_matrix, operator_products, relative_error, ..
        } = projection;
        // A projection of a formed matrix rounds along the current vectors, which may mix columns of any
        // scale.
        let bound_error = |i: usize| {
            relative_error * schur_matrix[(i, i)].abs()
                + bound_quadratic_form_error(self.vectors.row(split_index + i), entry_errors)
        };
        let mut squared_errors: Vec<_> = (0..schur_matrix.rows()).map(bound_error).collect();
        let orthogonality_defect =
            self.decouple_subspaces(split_index, operator_products, &mut schur_matrix, &mut squared_errors)?;
        copy_lower_to_upper(schur_matrix.view_mut());
        let eigenpairs =
            compute_all_eigenpairs(schur_matrix.view(), compute_max_abs(schur_matrix.as_slice()))?;
        let mut inner_pairs = Self::from_eigenpairs(eigenpairs);
        refine_inner_pairs(&mut inner_pairs, schur_matrix.view())?;
        drop(schur_matrix);
        inner_pairs.add_entry_errors(&squared_errors.iter().map(|square| square.sqrt()).collect::<Vec<_>>());
        let trailing_vectors = self.vectors.view_mut().split_rows(split_index).1;
        copy_matrix(matmul(inner_pairs.vectors.view(), trailing_vectors.view())?.view(), trailing_vectors);
        self.values[split_index..].copy_from_slice(&inner_pairs.values);
        self.error_bounds[split_index..].copy_from_slice(&inner_pairs.error_bounds);
        if orthogonality_defect > MAX_ORTHOGONALITY_DEFECT {
            // In reverse order, since only the vectors of small eigenvalues are sensitive to a change.
            self.vectors.as_mut_slice().reverse();
            orthonormalize_rows(self.vectors.view_mut(), 0, &mut RandomVectorGenerator::new(0))?;
            self.vectors.as_mut_slice().reverse();
        }
        Ok(inner_pairs.vectors)
    }

    /// Subtracts K Λ⁻¹ Kᵀ from `schur_matrix`, and rotates A and B by the small angles Λ⁻¹ Kᵀ. Returns the
    /// squared norm of those angles, by which the vectors cease to be orthonormal.
    fn decouple_subspaces(
        &mut self,
        split_index: usize,
        operator_products: Mat<f64>,
        schur_matrix: &mut Mat<f64>,
        squared_errors: &mut [f64],
    ) -> Result<f64> {
        if split_index == 0 {
            return Ok(0.0);
        }
        let (mut accepted_vectors, mut trailing_vectors) = self.vectors.view_mut().split_rows(split_index);
        let coupling = matmul(accepted_vectors.view(), operator_products.view())?;
        drop(operator_products);
        let mut angles = Mat::from_fn(split_index, trailing_vectors.rows(), |a, i| coupling[(a, i)])?;
        for (a, (&value, &bound)) in self.values[..split_index].iter().zip(&self.error_bounds).enumerate() {
            for (angle, squared_error) in angles.row_mut(a).iter_mut().zip(&mut *squared_errors) {
                let is_resolved = value.abs() > bound.max(MIN_VALUE_TO_COUPLING_RATIO * angle.abs());
                *angle = if is_resolved { *angle / value } else { 0.0 };
                *squared_error += *angle * *angle * bound;
            }
        }
        axpy(
            -1.0,
            matmul(coupling.view().transpose(), angles.view())?.as_slice(),
            schur_matrix.as_mut_slice(),
        );
        let trailing_update = matmul(angles.view().transpose(), accepted_vectors.view())?;
        let accepted_update = matmul(angles.view(), trailing_vectors.view())?;
        (0..trailing_vectors.rows())
            .for_each(|i| axpy(-1.0, trailing_update.row(i), trailing_vectors.row(i)));
        (0..split_index).for_each(|a| axpy(1.0, accepted_update.row(a), accepted_vectors.row(a)));
        Ok(dot(angles.as_slice(), angles.as_slice()))
    }
}
