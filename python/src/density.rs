//! The normal distribution of probabilistic PCA, with scikit-learn's conventions.
//!
//! With components V, noise variance σ² and column scales S, the covariance is
//! S (Vᵀ diag(d − σ²) V + σ² I) S, where dⱼ = max(λⱼ, σ²). For a whitened model scikit-learn
//! multiplies each dⱼ − σ² by λⱼ, and this module does the same.

use hotelling::{Error, Mat};
use numpy::IntoPyArray;
use numpy::ndarray::{Array2, ArrayView1, ArrayView2, Axis};
use pyo3::prelude::*;

use crate::attributes::build_linear_map;
use crate::error::convert_error;
use crate::matrix::{MatrixInput, dispatch_matrix};
use crate::model::Model;
use crate::output::{OutputMatrix, OutputVector};
use crate::runtime::{JobOptions, run_job};

#[pyclass(frozen, module = "hotelling_pca._core")]
pub struct Density {
    /// Its variances are the dⱼ.
    model: Model,
    noise_variance: f64,
}

impl Density {
    pub fn new(model: &hotelling::Model, noise_variance: f64) -> hotelling::Result<Self> {
        let compute_variance = |(&variance, &is_signal): (&f64, &bool)| {
            let excess_variance = if is_signal { (variance - noise_variance).max(0.0) } else { 0.0 };
            noise_variance + excess_variance * if model.is_whitened() { variance } else { 1.0 }
        };
        let variances: Vec<_> =
            model.explained_variance().iter().zip(model.is_signal()).map(compute_variance).collect();
        let (mean, scale, sample_count) = (model.mean(), model.scale(), model.n_samples());
        let distribution = hotelling::Model::from_components(
            model.components(),
            mean,
            scale,
            &variances,
            noise_variance,
            sample_count,
        )?;
        Ok(Self { model: distribution.with_missing_policy(model.missing_policy()).into(), noise_variance })
    }

    /// The covariance matrix raised to `exponent`, which is 1 or −1.
    fn compute_covariance_power(&self, exponent: i32) -> hotelling::Result<Mat<f64>> {
        let model = &self.model.inner;
        let (k, p) = (model.n_components(), model.n_features());
        let diagonal_term = if self.noise_variance > 0.0 { self.noise_variance.powi(exponent) } else { 0.0 };
        if exponent < 0 && (model.rank() < k || (k < p && diagonal_term == 0.0)) {
            return Err(Error::Singular);
        }
        let weights = ArrayView1::from(model.explained_variance()).mapv(|d| d.powi(exponent) - diagonal_term);
        let weighted_components = &ArrayView2::from(model.components()).t() * &weights;
        let product = build_linear_map(model)?.inverse_transform(weighted_components.view().into())?;
        let mut matrix = Array2::from(product);
        matrix.diag_mut().mapv_inplace(|entry| entry + diagonal_term);
        let scale = ArrayView1::from(model.scale()).mapv(|scale| scale.powi(exponent));
        matrix *= &scale;
        matrix *= &scale.insert_axis(Axis(1));
        Mat::from_vec(matrix.into_raw_vec_and_offset().0, p, p)
    }

    fn run_covariance_power_job(
        &self,
        py: Python<'_>,
        exponent: i32,
        n_jobs: Option<isize>,
    ) -> PyResult<OutputMatrix> {
        let model = &self.model.inner;
        let cost = model.n_components() as f64 * (model.n_features() as f64).powi(2);
        let matrix = run_job(py, JobOptions { n_jobs, cost }, |_| self.compute_covariance_power(exponent))?;
        matrix.map(OutputMatrix::from).map_err(convert_error)
    }
}

#[pymethods]
impl Density {
    fn compute_covariance(&self, py: Python<'_>, n_jobs: Option<isize>) -> PyResult<OutputMatrix> {
        self.run_covariance_power_job(py, 1, n_jobs)
    }

    fn compute_precision(&self, py: Python<'_>, n_jobs: Option<isize>) -> PyResult<OutputMatrix> {
        self.run_covariance_power_job(py, -1, n_jobs)
    }

    fn compute_log_likelihood<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<OutputVector<'py>> {
        let log_likelihoods = self.model.run_row_job(MatrixInput { x, n_jobs }, |model, matrix| {
            dispatch_matrix!(matrix, |x| match model.log_likelihood(x) {
                // A singular distribution has no density. T² still validates the rows.
                Err(Error::Singular) => Ok(vec![f64::NEG_INFINITY; model.t_squared(x)?.len()]),
                result => result,
            })
        })?;
        Ok(log_likelihoods.into_pyarray(x.py()))
    }
}
