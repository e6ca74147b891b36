//! The options of a fit, and the fits of data in memory.

use hotelling::{ComponentCriterion, Pca};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::accumulator::Accumulator;
use crate::error::convert_error;
use crate::matrix::{MatrixInput, MatrixView, dispatch_matrix, get_weights};
use crate::model::{Model, parse_missing_policy};
use crate::output::OutputVector;
use crate::runtime::{JobOptions, run_job};

/// scikit-learn adds components until their variance ratios sum to more than `n_components`. The crate
/// accepts a sum up to 8ε below its `variance_fraction`, so that is increased by this larger margin.
const VARIANCE_FRACTION_MARGIN: f64 = 32.0 * f64::EPSILON;

/// The multiply-adds of a dense eigenproblem, divided by the cube of its order.
pub const EIGENPROBLEM_COST_FACTOR: usize = 8;

/// scikit-learn's `n_components`.
#[derive(FromPyObject)]
enum ComponentSelection {
    Count(usize),
    Fraction(f64),
    Criterion(String),
}

#[pyclass(frozen, module = "hotelling_pca._core")]
pub struct FitOptions {
    pub pca: Pca,
    pub n_jobs: Option<isize>,
}

#[pymethods]
impl FitOptions {
    #[new]
    #[pyo3(signature = (n_components, *, center=true, standardize=false, whiten=false, ddof=1, missing="error", n_jobs=None))]
    fn new(
        n_components: Option<ComponentSelection>,
        center: bool,
        standardize: bool,
        whiten: bool,
        ddof: usize,
        missing: &str,
        n_jobs: Option<isize>,
    ) -> PyResult<Self> {
        let pca = Pca::new().center(center).standardize(standardize).whiten(whiten).ddof(ddof);
        let pca = pca.with_missing_policy(parse_missing_policy(missing)?);
        let pca = match n_components {
            None => pca,
            Some(ComponentSelection::Count(component_count)) => pca.components(component_count),
            Some(ComponentSelection::Fraction(fraction)) => {
                pca.variance_fraction((fraction + VARIANCE_FRACTION_MARGIN).min(1.0))
            }
            Some(ComponentSelection::Criterion(name)) => pca.select_components(match name.as_str() {
                "mle" => ComponentCriterion::Minka,
                "parallel" => ComponentCriterion::ParallelAnalysis,
                _ => {
                    return Err(PyValueError::new_err(format!(
                        "n_components is {name:?}, expected 'mle' or 'parallel'"
                    )));
                }
            }),
        };
        Ok(Self { pca, n_jobs })
    }

    #[pyo3(signature = (x, weights=None))]
    fn fit_matrix(
        &self,
        x: &Bound<'_, PyAny>,
        weights: Option<PyReadonlyArray1<'_, f64>>,
    ) -> PyResult<Model> {
        let weights = get_weights(&weights)?;
        let estimate_cost = |row_count: usize, column_count: usize| {
            let matrix_order = row_count.min(column_count) as f64;
            let max_dimension = row_count.max(column_count) as f64;
            (matrix_order * (1.0 + EIGENPROBLEM_COST_FACTOR as f64 * matrix_order / max_dimension)) as usize
        };
        MatrixInput { x, n_jobs: self.n_jobs }.run_job(estimate_cost, |matrix, context| {
            let pca = context.attach_callback(self.pca.clone());
            dispatch_matrix!(matrix, weights, |x| pca.fit(x)).map(Model::from)
        })
    }

    fn fit_accumulator(&self, py: Python<'_>, accumulator: &Accumulator) -> PyResult<Model> {
        let covariance = &accumulator.0;
        let cost = EIGENPROBLEM_COST_FACTOR as f64 * (covariance.cols() as f64).powi(3);
        let model = run_job(py, JobOptions { n_jobs: self.n_jobs, cost }, |context| {
            context.attach_callback(self.pca.clone()).fit_covariance(covariance)
        })?;
        model.map(Model::from).map_err(convert_error)
    }
}

#[pyfunction]
pub fn compute_column_variances<'py>(
    x: &Bound<'py, PyAny>,
    n_jobs: Option<isize>,
) -> PyResult<OutputVector<'py>> {
    let compute_variances = |matrix: MatrixView<'_>, _: &_| {
        dispatch_matrix!(matrix, |x| hotelling::compute_column_variances(x, 0))
    };
    Ok(MatrixInput { x, n_jobs }.run_job(|_, _| 0, compute_variances)?.into_pyarray(x.py()))
}
