//! The streaming covariance accumulator.

use hotelling::Covariance;
use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use std::sync::{Mutex, PoisonError};

use crate::error::{convert_error, convert_serialization_error};
use crate::matrix::{MatrixInput, dispatch_matrix};
use crate::output::OutputVector;
use crate::runtime::{JobOptions, run_decode_job, run_job};

#[pyclass(module = "hotelling_pca._core")]
pub struct Accumulator(pub Covariance);

impl Accumulator {
    /// The options of a job that merges any buffered rows into the covariance matrix and reads it.
    fn get_job_options(&self, n_jobs: Option<isize>) -> JobOptions {
        const ESTIMATED_BUFFERED_ROW_COUNT: f64 = 256.0;
        JobOptions { n_jobs, cost: ESTIMATED_BUFFERED_ROW_COUNT * (self.0.cols() as f64).powi(2) }
    }
}

#[pymethods]
impl Accumulator {
    #[new]
    fn new(column_count: usize) -> PyResult<Self> {
        Covariance::new(column_count).map(Self).map_err(convert_error)
    }

    fn add_rows(&mut self, x: &Bound<'_, PyAny>, n_jobs: Option<isize>) -> PyResult<()> {
        let covariance = Mutex::new(&mut self.0);
        MatrixInput { x, n_jobs }.run_job(
            |_, column_count| column_count,
            |matrix, _| {
                let mut covariance = covariance.lock().unwrap_or_else(PoisonError::into_inner);
                dispatch_matrix!(matrix, |x| covariance.update(x))
            },
        )
    }

    #[getter]
    fn get_row_count(&self) -> u64 {
        self.0.count()
    }

    fn merge_accumulator(&mut self, py: Python<'_>, other: &Self) -> PyResult<()> {
        run_job(py, self.get_job_options(Some(1)), |_| self.0.merge(&other.0))?.map_err(convert_error)
    }

    fn __copy__(&self, py: Python<'_>) -> Self {
        Self(py.detach(|| self.0.clone()))
    }

    fn compute_variances<'py>(&self, py: Python<'py>, n_jobs: Option<isize>) -> PyResult<OutputVector<'py>> {
        let variances = run_job(py, self.get_job_options(n_jobs), |_| self.0.variances(0))?;
        Ok(variances.map_err(convert_error)?.into_pyarray(py))
    }

    #[staticmethod]
    fn decode_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        run_decode_job(py, bytes, postcard::from_bytes_exact).map(Self)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let bytes = run_job(py, self.get_job_options(None), |_| postcard::to_vec(&self.0))?;
        let bytes = PyBytes::new(py, &bytes.map_err(convert_serialization_error)?);
        (py.get_type::<Self>().getattr("decode_bytes")?, (bytes,)).into_pyobject(py)
    }
}
