//! A fitted model, and its operations on rows.

use std::sync::OnceLock;

use hotelling::{ElementType, MissingPolicy};
use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};

use crate::accumulator::Accumulator;
use crate::error::{convert_error, convert_serialization_error};
use crate::matrix::{MatrixInput, MatrixView, describe_type, dispatch_matrix, get_weights};
use crate::output::{OutputMatrix, OutputVector, map_rows};
use crate::runtime::{JobOptions, run_decode_job, run_job};
use crate::{attributes, density};

/// Multiply-adds (about 0.2 s of one core) at or above which a row job is cancellable by Ctrl-C. It
/// then runs on a copy of the model that has a progress callback.
const MIN_CANCELLABLE_COST: f64 = 1e10;

/// The cost of zeroing and writing one entry of a result, in multiply-adds.
const WRITE_COST: usize = 24;

const MISSING_POLICIES: [(&str, MissingPolicy); 3] =
    [("error", MissingPolicy::Error), ("mean", MissingPolicy::Mean), ("iterative", MissingPolicy::Iterative)];

#[pyclass(frozen, module = "hotelling_pca._core")]
pub struct Model {
    pub inner: hotelling::Model,
    /// The components rounded to `f32`, to detect changes with one `memcmp`.
    pub components_f32: OnceLock<Vec<f32>>,
    /// The first density that was requested, and its noise variance.
    cached_density: OnceLock<(f64, Py<density::Density>)>,
}

impl From<hotelling::Model> for Model {
    fn from(inner: hotelling::Model) -> Self {
        Self { inner, components_f32: OnceLock::new(), cached_density: OnceLock::new() }
    }
}

impl Model {
    /// Runs a job that multiplies the rows of `input` by the components.
    pub fn run_row_job<R: Send>(
        &self,
        input: MatrixInput<'_, '_>,
        job: impl Fn(&hotelling::Model, MatrixView<'_>) -> hotelling::Result<R> + Sync,
    ) -> PyResult<R> {
        let (model, component_count) = (&self.inner, self.inner.n_components());
        input.run_job(
            |_, _| component_count,
            |matrix, context| match context.build_callback() {
                Some(callback) if matrix.estimate_product_cost(component_count) >= MIN_CANCELLABLE_COST => {
                    job(&model.clone().with_progress(callback), matrix)
                }
                _ => job(model, matrix),
            },
        )
    }

    /// Runs a job that makes a few passes over the components.
    pub fn run_component_job<R: Send>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&hotelling::Model) -> R + Send,
    ) -> PyResult<R> {
        let cost = self.inner.n_components() as f64 * self.inner.n_features() as f64;
        run_job(py, JobOptions { n_jobs: None, cost }, |_| job(&self.inner))
    }
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn build_from_attributes(
        components: PyReadonlyArray2<'_, f64>,
        mean: PyReadonlyArray1<'_, f64>,
        scale: PyReadonlyArray1<'_, f64>,
        variances: PyReadonlyArray1<'_, f64>,
        noise_variance: f64,
        sample_count: u64,
    ) -> PyResult<Self> {
        let py = components.py();
        let (mean, scale, variances) = (mean.as_slice()?, scale.as_slice()?, variances.as_slice()?);
        let cost = components.as_array().len() as f64;
        let components = components.as_array().into();
        let model = run_job(py, JobOptions { n_jobs: None, cost }, |_| {
            hotelling::Model::from_components(
                components,
                mean,
                scale,
                variances,
                noise_variance,
                sample_count,
            )
        })?;
        model.map(Self::from).map_err(convert_error)
    }

    fn get_attributes<'py>(
        &self,
        py: Python<'py>,
        is_float32: bool,
        n_jobs: Option<isize>,
    ) -> PyResult<Bound<'py, PyDict>> {
        match is_float32 {
            true => attributes::build_attributes::<f32>(py, &self.inner, n_jobs),
            false => attributes::build_attributes::<f64>(py, &self.inner, n_jobs),
        }
    }

    fn get_parameters<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        attributes::build_parameters(py, &self.inner)
    }

    fn list_rounding_noise_variances(&self) -> Vec<f64> {
        let pairs = self.inner.explained_variance().iter().zip(self.inner.is_signal());
        pairs.filter_map(|(&variance, &is_signal)| (!is_signal).then_some(variance)).collect()
    }

    #[pyo3(signature = (components, mean=None, scale=None, variances=None))]
    fn matches_attributes(
        &self,
        components: &Bound<'_, PyAny>,
        mean: Option<&Bound<'_, PyAny>>,
        scale: Option<&Bound<'_, PyAny>>,
        variances: Option<&Bound<'_, PyAny>>,
    ) -> bool {
        let model = &self.inner;
        let vectors = [(mean, model.mean()), (scale, model.scale()), (variances, model.explained_variance())];
        vectors
            .iter()
            .all(|(array, expected)| array.is_none_or(|array| attributes::matches_vector(array, expected)))
            && attributes::matches_components(components, self)
    }

    fn apply_options<'py>(
        bound_model: Bound<'py, Self>,
        whiten: bool,
        missing: &str,
    ) -> PyResult<Bound<'py, Self>> {
        let (model, policy) = (bound_model.get(), parse_missing_policy(missing)?);
        if model.inner.is_whitened() == whiten && model.inner.missing_policy() == policy {
            return Ok(bound_model);
        }
        let copy_with_options =
            |model: &hotelling::Model| model.clone().with_whitening(whiten).with_missing_policy(policy);
        Bound::new(
            bound_model.py(),
            Self::from(model.run_component_job(bound_model.py(), copy_with_options)?),
        )
    }

    #[getter]
    fn get_noise_variance(&self) -> f64 {
        self.inner.noise_variance()
    }

    #[getter]
    fn get_feature_names(&self) -> Option<Vec<String>> {
        self.inner.names().map(<[String]>::to_vec)
    }

    #[getter]
    fn get_is_float32(&self) -> bool {
        self.inner.element_type() == ElementType::F32
    }

    #[getter]
    fn get_sample_count(&self) -> u64 {
        self.inner.n_samples()
    }

    #[getter]
    fn get_total_variance(&self) -> f64 {
        self.inner.total_variance()
    }

    /// Whether the error bounds prove the accuracy that a fit of data in memory guarantees.
    fn meets_accuracy_guarantee(&self, is_float32: bool) -> bool {
        let relative_tolerance = if is_float32 { 1e-3 } else { 1e-8 };
        let mut pairs = self.inner.variance_error_bounds().iter().zip(self.inner.explained_variance());
        pairs.all(|(bound, variance)| *bound <= relative_tolerance * variance)
    }

    fn compute_loadings(&self, py: Python<'_>) -> PyResult<OutputMatrix> {
        self.run_component_job(py, |model| model.loadings().into())
    }

    fn transform_rows(
        &self,
        x: &Bound<'_, PyAny>,
        allow_float32: bool,
        n_jobs: Option<isize>,
    ) -> PyResult<OutputMatrix> {
        self.run_row_job(MatrixInput { x, n_jobs }, |model, matrix| {
            map_rows!(matrix, allow_float32, model.n_components(), |x| model.transform(x))
        })
    }

    fn impute_missing(&self, x: &Bound<'_, PyAny>, n_jobs: Option<isize>) -> PyResult<OutputMatrix> {
        self.run_row_job(MatrixInput { x, n_jobs }, |model, matrix| {
            map_rows!(matrix, true, model.n_features(), |x| model.impute_missing(x))
        })
    }

    /// The limits of T² and Q.
    fn compute_control_limits(
        &self,
        py: Python<'_>,
        reference: &Accumulator,
        confidence: f64,
        n_jobs: Option<isize>,
    ) -> PyResult<(f64, f64)> {
        let job_options = JobOptions { n_jobs, cost: (self.inner.n_features() as f64).powi(3) };
        let limits =
            run_job(py, job_options, |_| self.inner.compute_control_limits(&reference.0, confidence))?;
        limits.map(|limits| (limits.t_squared, limits.q)).map_err(convert_error)
    }

    fn reconstruct_rows(&self, scores: &Bound<'_, PyAny>, n_jobs: Option<isize>) -> PyResult<OutputMatrix> {
        let input = MatrixInput { x: scores, n_jobs };
        let rows = input.run_job(
            |_, k| self.inner.n_features() * (k + WRITE_COST) / k.max(1),
            |matrix, _| match matrix {
                MatrixView::F64(scores) => self.inner.inverse_transform(scores).map(|rows| Some(rows.into())),
                MatrixView::F32(scores) => self.inner.inverse_transform(scores).map(|rows| Some(rows.into())),
                _ => Ok(None),
            },
        )?;
        rows.ok_or_else(|| {
            let actual_type = describe_type(scores);
            PyTypeError::new_err(format!("scores is {actual_type}, expected a float32 or float64 array"))
        })
    }

    fn compute_t_squared<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<OutputVector<'py>> {
        let input = MatrixInput { x, n_jobs };
        let t_squared =
            self.run_row_job(input, |model, matrix| dispatch_matrix!(matrix, |x| model.t_squared(x)))?;
        Ok(t_squared.into_pyarray(x.py()))
    }

    fn compute_reconstruction_error<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<OutputVector<'py>> {
        let input = MatrixInput { x, n_jobs };
        let squared_errors = self.run_row_job(input, |model, matrix| {
            dispatch_matrix!(matrix, |x| model.reconstruction_error(x))
        })?;
        Ok(squared_errors.into_pyarray(x.py()))
    }

    fn get_density(&self, py: Python<'_>, noise_variance: f64) -> PyResult<Py<density::Density>> {
        if let Some((_, density)) = self.cached_density.get().filter(|cached| cached.0 == noise_variance) {
            return Ok(density.clone_ref(py));
        }
        let density = self.run_component_job(py, |model| density::Density::new(model, noise_variance))?;
        let density = Py::new(py, density.map_err(convert_error)?)?;
        _ = self.cached_density.set((noise_variance, density.clone_ref(py)));
        Ok(density)
    }

    fn is_orthonormal(&self, py: Python<'_>) -> PyResult<bool> {
        self.run_component_job(py, attributes::is_orthonormal)?.map_err(convert_error)
    }

    /// The checks as (name, error, tolerance), the residuals, and the report as text.
    fn verify_fit<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        weights: Option<PyReadonlyArray1<'_, f64>>,
        n_jobs: Option<isize>,
    ) -> PyResult<Bound<'py, PyTuple>> {
        let weights = get_weights(&weights)?;
        let verify_matrix = |model: &hotelling::Model, matrix: MatrixView<'_>| {
            dispatch_matrix!(matrix, weights, |x| model.verify(x))
        };
        convert_verification(x.py(), &self.run_row_job(MatrixInput { x, n_jobs }, verify_matrix)?)
    }

    fn encode_json(&self, py: Python<'_>, feature_names: Option<Vec<String>>) -> PyResult<String> {
        let encode_model = |model: &hotelling::Model| match feature_names {
            Some(names) => model.clone().with_names(names).map(|model| serde_json::to_string(&model)),
            None => Ok(serde_json::to_string(model)),
        };
        self.run_component_job(py, encode_model)?.map_err(convert_error)?.map_err(convert_serialization_error)
    }

    #[staticmethod]
    fn decode_json(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        run_decode_job(py, bytes, serde_json::from_slice::<hotelling::Model>).map(Self::from)
    }

    #[staticmethod]
    fn decode_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        run_decode_job(py, bytes, postcard::from_bytes_exact::<hotelling::Model>).map(Self::from)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let bytes = self.run_component_job(py, postcard::to_vec)?.map_err(convert_serialization_error)?;
        (py.get_type::<Self>().getattr("decode_bytes")?, (PyBytes::new(py, &bytes),)).into_pyobject(py)
    }
}

pub fn convert_verification<'py>(
    py: Python<'py>,
    verification: &hotelling::Verification,
) -> PyResult<Bound<'py, PyTuple>> {
    let checks = verification.checks().iter().map(|check| (check.name, check.error, check.tolerance));
    let residuals = verification.residuals().to_vec().into_pyarray(py);
    (verification.holds(), checks.collect::<Vec<_>>(), residuals, verification.to_string()).into_pyobject(py)
}

pub fn parse_missing_policy(name: &str) -> PyResult<MissingPolicy> {
    let entry = MISSING_POLICIES.iter().find(|entry| entry.0 == name);
    entry.map(|entry| entry.1).ok_or_else(|| {
        PyValueError::new_err(format!("missing is {name:?}, expected 'error', 'mean' or 'iterative'"))
    })
}

pub fn get_missing_policy_name(policy: MissingPolicy) -> Option<&'static str> {
    MISSING_POLICIES.iter().find(|entry| entry.1 == policy).map(|entry| entry.0)
}
