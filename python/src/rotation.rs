//! Varimax and promax rotations of a model's loadings.

use hotelling::RotatedLoadings;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::convert_error;
use crate::matrix::MatrixInput;
use crate::model::Model;
use crate::output::{OutputMatrix, map_rows};
use crate::runtime::{JobOptions, run_job};

/// A typical number of iterations, each of about k²p multiply-adds.
const ESTIMATED_ITERATION_COUNT: f64 = 100.0;

#[pyclass(frozen, module = "hotelling_pca._core")]
pub struct Rotation(RotatedLoadings);

#[pymethods]
impl Rotation {
    #[new]
    fn new(py: Python<'_>, model: &Model, method: &str, n_jobs: Option<isize>) -> PyResult<Self> {
        let rotation = match method {
            "varimax" => hotelling::Rotation::Varimax,
            "promax" => hotelling::Rotation::Promax,
            _ => {
                return Err(PyValueError::new_err(format!(
                    "method is {method:?}, expected 'varimax' or 'promax'"
                )));
            }
        };
        let model = &model.inner;
        let cost =
            ESTIMATED_ITERATION_COUNT * (model.n_components() as f64).powi(2) * model.n_features() as f64;
        run_job(py, JobOptions { n_jobs, cost }, |_| model.rotate_loadings(rotation))?
            .map(Self)
            .map_err(convert_error)
    }

    /// The loadings (p × k), the rotation matrix and the correlations of the factors.
    fn get_matrices(&self) -> [OutputMatrix; 3] {
        [self.0.loadings().transpose(), self.0.rotation_matrix(), self.0.correlations()]
            .map(|matrix| matrix.to_mat().into())
    }

    fn transform_rows(
        &self,
        x: &Bound<'_, PyAny>,
        allow_float32: bool,
        n_jobs: Option<isize>,
    ) -> PyResult<OutputMatrix> {
        let factor_count = self.0.loadings().rows();
        MatrixInput { x, n_jobs }.run_job(
            |_, _| factor_count,
            |matrix, _| map_rows!(matrix, allow_float32, factor_count, |x| self.0.transform(x)),
        )
    }
}
