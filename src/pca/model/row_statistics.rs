//! The statistics of rows. For a row z in model units, the scores are y = Γ z and the residual is
//! z − Γᵀy. Whitening changes none of these statistics.

use super::Model;
use super::row_evaluation::{QuadraticForm, RowStatistic};
use crate::blas::scal;
use crate::covariance::compute_total_weight;
use crate::error::{Error, Result};
use crate::matrix::{Data, Mat};
use crate::real::Real;

impl Model {
    /// Hotelling's T² of each row: Σ yⱼ²/λⱼ over the components that are not rounding noise.
    ///
    /// ```
    /// # use hotelling::{MatRef, Pca};
    /// let x = MatRef::from_row_major(&[2.0, 0.0, -2.0, 0.0, 0.0, 1.0, 0.0, -1.0], 4, 2)?;
    /// let model = Pca::new().components(1).ddof(0).fit(x)?;
    /// let row = MatRef::from_row_major(&[4.0, 3.0], 1, 2)?;
    /// assert!((model.t_squared(row)?[0] - 8.0).abs() < 1e-12);
    /// assert!((model.reconstruction_error(row)?[0] - 9.0).abs() < 1e-12);
    /// # Ok::<(), hotelling::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`transform`](Self::transform): `Columns`, `NotFinite`, `Range`, `Length`, `Unsupported`,
    /// `Cancelled` or `Memory`.
    pub fn t_squared(&self, x: impl Data) -> Result<Vec<f64>> {
        Ok(self.compute_row_statistic(&x, RowStatistic::Quadratic(QuadraticForm::T_SQUARED))?.into_vec())
    }

    /// The contribution of each column to the T² of each row: rows × p. A row holds the squares of
    /// Γᵀ Λ^(−1/2) y, so its entries are nonnegative and sum to its T².
    ///
    /// # Errors
    /// As [`transform`](Self::transform): `Columns`, `NotFinite`, `Range`, `Length`, `Unsupported`,
    /// `Cancelled` or `Memory`.
    pub fn compute_t_squared_contributions<D: Data>(&self, x: D) -> Result<Mat<D::Element>> {
        self.compute_row_statistic(&x, RowStatistic::TSquaredContributions)
    }

    /// The squared distance of each row from its reconstruction, in model units: the Q statistic, or
    /// squared prediction error.
    ///
    /// # Errors
    /// As [`transform`](Self::transform): `Columns`, `NotFinite`, `Range`, `Length`, `Unsupported`,
    /// `Cancelled` or `Memory`.
    pub fn reconstruction_error(&self, x: impl Data) -> Result<Vec<f64>> {
        Ok(self
            .compute_row_statistic(&x, RowStatistic::Quadratic(QuadraticForm::SQUARED_RESIDUAL))?
            .into_vec())
    }

    /// Each row minus its reconstruction, in model units: rows × p. The squared entries are the
    /// contributions of the columns to the Q statistic.
    ///
    /// # Errors
    /// As [`transform`](Self::transform): `Columns`, `NotFinite`, `Range`, `Length`, `Unsupported`,
    /// `Cancelled` or `Memory`.
    pub fn residuals<D: Data>(&self, x: D) -> Result<Mat<D::Element>> {
        self.compute_row_statistic(&x, RowStatistic::Residuals)
    }

    /// The log-density of each row, in the original units, under probabilistic PCA: a normal distribution
    /// with variance λⱼ along each component and [`noise_variance`](Self::noise_variance) in every
    /// orthogonal direction.
    ///
    /// # Errors
    /// [`Error::Singular`] if one of those variances is rounding noise, or k exceeds p.
    /// As [`transform`](Self::transform): `Columns`, `NotFinite`, `Range`, `Length`, `Unsupported`,
    /// `Cancelled` or `Memory`.
    pub fn log_likelihood(&self, x: impl Data) -> Result<Vec<f64>> {
        let (p, k, noise_variance) = (self.n_features(), self.n_components(), self.noise_variance());
        if self.rank().min(p) < k || (k < p && noise_variance == 0.0) {
            return Err(Error::Singular);
        }
        let sum_logs = |values: &[f64]| values.iter().filter(|&&x| x != 1.0).map(|x| x.ln()).sum::<f64>();
        let (noise_log_determinant, residual_weight) =
            if k < p { ((p - k) as f64 * noise_variance.ln(), -0.5 / noise_variance) } else { (0.0, 0.0) };
        let log_normalizer =
            p as f64 * std::f64::consts::TAU.ln() + sum_logs(&self.variances) + noise_log_determinant;
        let constant = -0.5 * log_normalizer - sum_logs(&self.scale);
        let form = QuadraticForm { constant, t_squared_weight: -0.5, residual_weight };
        Ok(self.compute_row_statistic(&x, RowStatistic::Quadratic(form))?.into_vec())
    }

    /// The fraction of each row's squared distance from the mean that lies along each component: rows × k.
    ///
    /// # Errors
    /// As [`transform`](Self::transform): `Columns`, `NotFinite`, `Range`, `Length`, `Unsupported`,
    /// `Cancelled` or `Memory`.
    pub fn row_cos2<D: Data>(&self, x: D) -> Result<Mat<D::Element>> {
        self.compute_row_statistic(&x, RowStatistic::Cos2)
    }

    /// Each row's contribution to each component's variance, in percent: rows × k. Over the fitted data,
    /// with its weights, each column sums to 100.
    ///
    /// # Errors
    /// [`Error::Weight`] for a negative or non-finite weight.
    /// As [`transform`](Self::transform): `Columns`, `NotFinite`, `Range`, `Length`, `Unsupported`,
    /// `Cancelled` or `Memory`.
    pub fn row_contributions<D: Data>(&self, x: D) -> Result<Mat<D::Element>> {
        let mut contributions = self.compute_row_statistic(&x, RowStatistic::VarianceContributions)?;
        let batch = x.as_batch()?;
        compute_total_weight(batch)?;
        for (i, &weight) in batch.weights.unwrap_or_default().iter().enumerate() {
            scal(Real::from_f64(weight), contributions.row_mut(i));
        }
        Ok(contributions)
    }
}
