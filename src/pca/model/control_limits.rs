//! Control limits of the T² and Q statistics for new rows from a normal distribution.

use super::Model;
use super::quantiles::{compute_chi_squared_quantile, compute_f_quantile, compute_normal_quantile};
use crate::blas::{dot, scal};
use crate::covariance::Covariance;
use crate::error::{Error, Result, check_column_count};
use crate::matrix::{Mat, try_collect};
use crate::operator::matmul;

/// The rounding error of a row's Q is below this multiple of p ε² times the total variance, with a margin
/// for rows several standard deviations from the mean.
const RESIDUAL_ROUNDING_FACTOR: f64 = 100.0;

/// The values that T² and Q of a new in-control row each exceed with probability 1 − `confidence`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ControlLimits {
    /// The limit for [`Model::t_squared`].
    pub t_squared: f64,
    /// The limit for [`Model::reconstruction_error`].
    pub q: f64,
}

impl Model {
    /// The control limits at `confidence`, from the accumulator of the reference period: normally the
    /// one that this model was fitted to.
    ///
    /// The T² limit follows from the F distribution, with the effective sample size (Σw)²/Σw². The Q limit is
    /// that of Jackson and Mudholkar, or a three-moment chi-squared approximation where their exponent is not
    /// positive. The cost is O(p³).
    ///
    /// ```
    /// # use hotelling::{Covariance, Pca};
    /// let mut reference = Covariance::new(3)?;
    /// for t in (0..500).map(f64::from) {
    ///     reference.update_row(&[t.sin(), t.sin() + 0.1 * (2.0 * t).cos(), 0.1 * (3.0 * t).sin()])?;
    /// }
    /// let model = Pca::new().components(1).fit_covariance(&reference)?;
    /// let limits = model.compute_control_limits(&reference, 0.99)?;
    /// let faulty_row = hotelling::MatRef::from_row_major(&[1.0, -1.0, 0.0], 1, 3)?;
    /// assert!(model.reconstruction_error(faulty_row)?[0] > limits.q);
    /// # Ok::<(), hotelling::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Parameter`] if `confidence` is not strictly between 0 and 1, or the effective sample size does
    /// not exceed the model's rank. [`Error::Columns`] if the column counts differ, [`Error::NoRows`] or
    /// [`Error::TooFewRows`] if the total weight of `reference` is 0, [`Error::Range`] if a limit overflows,
    /// and [`Error::Memory`].
    pub fn compute_control_limits(&self, reference: &Covariance, confidence: f64) -> Result<ControlLimits> {
        if !(confidence > 0.0 && confidence < 1.0) {
            return Err(Error::Parameter {
                name: "confidence",
                value: confidence,
                expected: "above 0 and below 1",
            });
        }
        check_column_count(self.n_features(), reference.cols())?;
        let moments = reference.compute_total_moments()?;
        moments.compute_divisor(0)?;
        let n = 1.0 / moments.squared_weight_ratio;
        // Equal weights give an integer only up to rounding.
        if (n as f32) <= self.rank().max(1) as f32 {
            let (name, expected) =
                ("the effective sample size of reference", "greater than 1 and than the model's rank");
            return Err(Error::Parameter { name, value: n, expected });
        }

        // The unbiased covariance in model units, plus the outer product of the difference of the means.
        let scale = &self.transform.scale;
        let mut second_moments = moments.compute_scaled_matrix(moments.get_lower_triangle(), scale)?;
        let mean_difference =
            try_collect((0..scale.len()).map(|j| moments.center_mean(&self.transform, j) * scale[j]))?;
        for (i, &difference) in mean_difference.iter().enumerate() {
            for (entry, other_difference) in second_moments.row_mut(i).iter_mut().zip(&mean_difference) {
                *entry = *entry * (n / (n - 1.0)) + difference * other_difference;
            }
        }
        let entry_errors = try_collect((0..scale.len()).map(|j| {
            let product_error = scale.len() as f64 * f64::EPSILON * second_moments[(j, j)];
            moments.error_bounds[j].sqrt() * scale[j] + product_error.sqrt()
        }))?;
        let t_squared = self.compute_t_squared_limit(&second_moments, &entry_errors, n, confidence)?;
        let q = self.compute_q_limit(&second_moments, confidence)?;
        match t_squared.is_finite() && q.is_finite() {
            true => Ok(ControlLimits { t_squared, q }),
            false => Err(Error::Range { what: "a control limit", index: None }),
        }
    }

    /// k (n² − 1)/(n (n − k)) · F(k, n − k), with the leading k generalized to Σ vᵢᵀSvᵢ/λᵢ. The two are equal
    /// if the model's variances are the unbiased ones; otherwise the sum corrects for their divisor.
    ///
    /// With `entry_errors` as e, the error of Sᵢⱼ is at most eᵢ eⱼ. A fit resolves smaller variances than S
    /// does, so a term is 1 if its numerator and its denominator agree within that error.
    fn compute_t_squared_limit(
        &self,
        second_moments: &Mat<f64>,
        entry_errors: &[f64],
        n: f64,
        confidence: f64,
    ) -> Result<f64> {
        if self.rank() == 0 {
            return Ok(0.0);
        }
        let products = matmul(self.components(), second_moments.view())?;
        let compute_variance_ratio = |c: usize| {
            let (component, model_variance) = (self.components.row(c), self.variances[c]);
            let variance = dot(products.row(c), component).clamp(0.0, f64::INFINITY);
            let error: f64 = component.iter().zip(entry_errors).map(|(v, error)| v.abs() * error).sum();
            if (variance - model_variance).abs() < error * error { 1.0 } else { variance / model_variance }
        };
        let signal_indices =
            (0..self.n_components()).filter(|&c| self.derived_state.inverse_deviations[c] > 0.0);
        let variance_ratio_sum: f64 = signal_indices.map(compute_variance_ratio).sum();
        let k = self.rank() as f64;
        Ok(variance_ratio_sum * (n + 1.0) / n * (n - 1.0) / (n - k)
            * compute_f_quantile(confidence, k, n - k))
    }

    /// Q is distributed as Σ λⱼ χ²₁ over the eigenvalues of the residual covariance E = P S P, with
    /// P = I − ΓᵀΓ. Its cumulants need only θᵢ = tr Eⁱ, so no eigenproblem is solved.
    fn compute_q_limit(&self, second_moments: &Mat<f64>, confidence: f64) -> Result<f64> {
        let p = self.n_features();
        // Forming P first cancels a dominant column before the product with S, which preserves the small variances.
        let mut projector = matmul(self.components().transpose(), self.components())?;
        scal(-1.0, projector.as_mut_slice());
        (0..p).for_each(|j| projector[(j, j)] += 1.0);
        let mut residual_covariance =
            matmul(matmul(projector.view(), second_moments.view())?.view(), projector.view())?;
        let compute_trace = |matrix: &Mat<f64>| (0..p).map(|j| matrix[(j, j)]).sum::<f64>();
        let theta_1 = compute_trace(&residual_covariance);

        // If θ₁ is within its rounding error, Q is at most a single χ²₁ term of that magnitude.
        let deviations = try_collect((0..p).map(|j| second_moments[(j, j)].sqrt()))?;
        let bound_deviation = |j| {
            let terms = projector.row(j).iter().zip(&deviations);
            terms.map(|(entry, deviation)| entry.abs() * deviation).sum::<f64>()
        };
        let squared_deviation_sum = (0..p).map(|j| bound_deviation(j).powi(2)).sum::<f64>();
        let row_rounding_error =
            RESIDUAL_ROUNDING_FACTOR * p as f64 * f64::EPSILON * compute_trace(second_moments);
        let rounding_error = f64::EPSILON * (p as f64 * squared_deviation_sum + row_rounding_error);
        if theta_1 <= rounding_error {
            return Ok(rounding_error * compute_chi_squared_quantile(confidence, 1.0));
        }

        // In units of θ₁, so that no power overflows.
        residual_covariance.as_mut_slice().iter_mut().for_each(|entry| *entry /= theta_1);
        let squared_covariance = matmul(residual_covariance.view(), residual_covariance.view())?;
        let (theta_2, theta_3) = (
            compute_trace(&squared_covariance),
            dot(squared_covariance.as_slice(), residual_covariance.as_slice()),
        );
        Ok(theta_1 * approximate_chi_squared_sum_quantile(theta_2, theta_3, confidence))
    }
}

/// The quantile of Σ λⱼ χ²₁, given Σ λⱼ = 1, `theta_2` = Σ λⱼ² and `theta_3` = Σ λⱼ³.
fn approximate_chi_squared_sum_quantile(theta_2: f64, theta_3: f64, probability: f64) -> f64 {
    // θ₃ ≥ θ₂² by the Cauchy–Schwarz inequality, unless rounding made an eigenvalue negative.
    let theta_3 = theta_3.max(theta_2 * theta_2);
    let h_0 = 1.0 - 2.0 * theta_3 / (3.0 * theta_2 * theta_2);
    if h_0 > 0.0 {
        // Jackson and Mudholkar: Q^h₀ is approximately normal.
        let deviate = compute_normal_quantile(probability) * (2.0 * theta_2).sqrt() + theta_2 * (h_0 - 1.0);
        return ((h_0 * deviate).max(-1.0).ln_1p() / h_0).exp();
    }
    // Hall, Buckley and Eagleson: a shifted and scaled χ² with the same first three cumulants.
    let dof = theta_2.powi(3) / theta_3.powi(2);
    (1.0 + theta_3 / theta_2 * (compute_chi_squared_quantile(probability, dof) - dof)).max(0.0)
}
