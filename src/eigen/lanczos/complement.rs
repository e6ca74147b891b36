//! The test that a converged run has missed no eigenvalue above a threshold τ.
//!
//! In the basis (Q, complement), A − τ has the blocks H − τ and B − τ, coupled through the residual
//! block R. By Haynsworth's inertia formula, A has more eigenvalues above τ than H exactly if the Schur
//! complement S = B + Rᵀ C (τ − H)⁻¹ Cᵀ R has one. Q contains the leading eigenvectors well beyond the
//! requested ones, so the remaining spectrum of S is far below τ, and the test requires few steps.
//!
//! Lanczos on S from a random unit vector v gives the orthonormal polynomials pⱼ of v's spectral
//! measure. If some pⱼ(τ) ≤ 0, S has an eigenvalue above τ (Sturm). Otherwise the squared component of v
//! along any such eigenvector is at most 1 / Σ pⱼ(τ)² (the Christoffel function). A random v has a
//! component below δ/√n with a probability under δ, so the test passes when the sum reaches n/δ².

use super::state::{LanczosState, PairRequest};
use crate::blas::{UpdateMode, axpy, dot, gemm};
use crate::eigen::orthonormal::{
    compute_inner_products, normalize_vector, subtract_combination, subtract_projection,
};
use crate::error::Result;
use crate::matrix::{AlignedMatrix, Mat};

/// A bound on the probability that the test passes although an eigenvalue was missed. Each further
/// factor of 1000 costs about four products.
const MISS_PROBABILITY: f64 = 1e-6;

/// τ exceeds the smallest requested value by this many of its tolerances, plus this many ε‖A‖, so that
/// a further copy of that value, which is not requested, is below τ.
const MARGIN_IN_TOLERANCES: f64 = 4.0;
const MARGIN_IN_ROUNDING_ERRORS: f64 = 16.0;

/// The margin is also the error of a variance if an eigenvalue within it is missed, so it is limited to this
/// many tolerances where the tolerance is relative to the value.
const MAX_MARGIN_IN_TOLERANCES: f64 = 6.0;

/// The maximum number of independent random vectors of a block run. Their miss probabilities multiply,
/// which saves steps.
const MAX_PROBE_COUNT: usize = 4;

/// The three-term recurrence of one random vector, evaluated at τ.
#[derive(Clone, Copy)]
struct ProbeRecurrence {
    /// The last off-diagonal entry of its tridiagonal matrix.
    beta: f64,
    /// pⱼ(τ) and pⱼ₋₁(τ).
    value: f64,
    previous_value: f64,
    /// Σ pⱼ(τ)².
    sum_of_squares: f64,
}

impl LanczosState<'_, '_> {
    /// Returns `false` if an eigenvalue above the requested ones was missed, or the budget is exhausted.
    pub fn verify_complement(&mut self, request: &PairRequest) -> Result<bool> {
        let (order, probe_count) = (self.settings.order, self.basis.block_size.min(MAX_PROBE_COUNT));
        let rounding_error = self.settings.precision.get_epsilon() * self.estimate_norm();
        let tolerance = self.get_tolerance(request.cutoff);
        let margin = MARGIN_IN_TOLERANCES * tolerance + MARGIN_IN_ROUNDING_ERRORS * rounding_error;
        let is_relative = 2.0 * self.settings.relative_tolerance * request.cutoff.abs() >= tolerance;
        let margin = if is_relative { margin.min(MAX_MARGIN_IN_TOLERANCES * tolerance) } else { margin };
        let threshold = request.cutoff + margin;
        let correction = self.compute_schur_correction(request.active_count, threshold)?;
        let required_sum = order as f64 * MISS_PROBABILITY.powf(-2.0 / probe_count as f64);
        let basis_size = self.basis.first_active_row + self.basis.active_row_count;

        let allocate_block = || AlignedMatrix::create_zeros(probe_count, order);
        let (mut previous_block, mut current_block, mut next_block) =
            (allocate_block()?, allocate_block()?, allocate_block()?);
        (0..probe_count).for_each(|i| self.basis.generator.fill_vector(current_block.row_mut(i)));
        for _ in 0..2 {
            subtract_projection(
                current_block.view_mut(),
                self.basis.vectors.view().row_range(0..basis_size),
            )?;
            (0..probe_count).for_each(|i| _ = normalize_vector(current_block.row_mut(i)));
        }
        let initial_probe =
            ProbeRecurrence { beta: 0.0, value: 1.0, previous_value: 0.0, sum_of_squares: 1.0 };
        let mut probes = vec![initial_probe; probe_count];
        while probes.iter().any(|probe| probe.sum_of_squares < required_sum) {
            if self.exceeds_budget(0.0) {
                return Ok(false);
            }
            self.begin_iterations(1, probe_count as f64 * self.settings.estimate_vector_cost(basis_size))?;
            self.multiply_schur_complement(&correction, &current_block, &mut next_block)?;
            let mut alphas = [0.0; MAX_PROBE_COUNT];
            for (i, probe) in probes.iter().enumerate() {
                alphas[i] = dot(current_block.row(i), next_block.row(i));
                axpy(-alphas[i], current_block.row(i), next_block.row_mut(i));
                axpy(-probe.beta, previous_block.row(i), next_block.row_mut(i));
            }
            subtract_projection(next_block.view_mut(), self.basis.vectors.view().row_range(0..basis_size))?;
            for (i, probe) in probes.iter_mut().enumerate() {
                let beta = normalize_vector(next_block.row_mut(i));
                if probe.sum_of_squares >= required_sum {
                    continue;
                }
                let numerator = (threshold - alphas[i]) * probe.value - probe.beta * probe.previous_value;
                if numerator <= 0.0 || numerator.is_nan() {
                    return Ok(false);
                }
                // If β is zero, v lies in an invariant subspace below τ, and the sum is infinite.
                let value = numerator / beta;
                let sum_of_squares = probe.sum_of_squares + value * value;
                *probe = ProbeRecurrence { beta, value, previous_value: probe.value, sum_of_squares };
            }
            (previous_block, current_block, next_block) = (current_block, next_block, previous_block);
        }
        Ok(true)
    }

    /// Returns C (H − τ)⁻¹ Cᵀ. The couplings of the first `converged_count` Ritz pairs are negligible.
    fn compute_schur_correction(&self, converged_count: usize, threshold: f64) -> Result<Mat<f64>> {
        let count_all_pairs = |values: &[f64]| values.len();
        let ritz_pairs = self.basis.compute_ritz_pairs(&count_all_pairs)?;
        let mut correction = Mat::create_zeros(ritz_pairs.couplings.cols(), ritz_pairs.couplings.cols())?;
        for (pair_index, value) in ritz_pairs.values.iter().enumerate().skip(converged_count) {
            let coupling = ritz_pairs.couplings.row(pair_index);
            for (i, entry) in coupling.iter().enumerate() {
                axpy(entry / (value - threshold), coupling, correction.row_mut(i));
            }
        }
        Ok(correction)
    }

    /// Y = X S, except for the projection of Y onto the complement.
    fn multiply_schur_complement(
        &mut self,
        correction: &Mat<f64>,
        x: &AlignedMatrix<f64>,
        y: &mut AlignedMatrix<f64>,
    ) -> Result<()> {
        self.operator.multiply_block(x.view(), y.view_mut())?;
        let residual_block = self.basis.get_residual_block();
        let coordinates = compute_inner_products(x.view(), residual_block)?;
        let mut coefficients = Mat::create_zeros(x.rows(), residual_block.rows())?;
        gemm(coefficients.view_mut(), UpdateMode::Set, coordinates.view(), correction.view());
        subtract_combination(y.view_mut(), coefficients.view(), residual_block)
    }
}
