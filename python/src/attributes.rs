//! A model as scikit-learn's fitted attributes, and the detection of changes to them.

use hotelling::{Model, Real};
use numpy::ndarray::ArrayView2;
use numpy::prelude::*;
use numpy::{Element, PyArray1, PyArray2};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;
use rayon::prelude::*;

use crate::matrix::ENTRY_READ_COST;
use crate::model::get_missing_policy_name;
use crate::runtime::{JobOptions, run_job};

/// Entries (2 MiB of `f64`, one huge page) of the components that one thread copies at a time.
const COPY_BLOCK_LENGTH: usize = 1 << 18;

/// The maximum absolute entry of VVᵀ − I for assigned components V, which may be rounded to `f32`.
const ORTHONORMALITY_TOLERANCE: f64 = 1e-4;

pub fn build_attributes<'py, T: Real + Element>(
    py: Python<'py>,
    model: &Model,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'py, PyDict>> {
    let convert_vector =
        |values: &[f64]| PyArray1::from_iter(py, values.iter().map(|&value| T::from_f64(value)));
    let (k, p) = (model.n_components(), model.n_features());
    // scikit-learn averages the residual variance over min(n, p) − k directions, the crate over p − k.
    let direction_count = (model.n_samples().min(p as u64) as usize).saturating_sub(k);
    let noise_variance = match direction_count {
        0 => 0.0,
        _ => model.noise_variance() * ((p - k) as f64 / direction_count as f64),
    };
    let attributes = PyDict::new(py);
    attributes.set_item(intern!(py, "components_"), copy_components::<T>(py, model, n_jobs)?)?;
    attributes.set_item(intern!(py, "explained_variance_"), convert_vector(model.explained_variance()))?;
    attributes.set_item(
        intern!(py, "explained_variance_ratio_"),
        convert_vector(model.explained_variance_ratio()),
    )?;
    attributes.set_item(intern!(py, "singular_values_"), convert_vector(&model.singular_values()))?;
    attributes.set_item(intern!(py, "mean_"), convert_vector(model.mean()))?;
    attributes.set_item(intern!(py, "scale_"), convert_vector(model.scale()))?;
    attributes.set_item(intern!(py, "noise_variance_"), convert_vector(&[noise_variance]).get_item(0)?)?;
    attributes.set_item(intern!(py, "n_components_"), k)?;
    attributes.set_item(intern!(py, "rank_"), model.rank())?;
    Ok(attributes)
}

/// For wide data the components are nearly as large as the data, so they are copied in parallel.
fn copy_components<'py, T: Real + Element>(
    py: Python<'py>,
    model: &Model,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'py, PyArray2<T>>> {
    // Unlike the constructors of `PyArray2`, `numpy.empty` raises `MemoryError` and does not panic.
    static NUMPY_EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let arguments = ((model.n_components(), model.n_features()), T::get_dtype(py));
    let array = NUMPY_EMPTY.import(py, "numpy", "empty")?.call1(arguments)?.cast_into::<PyArray2<T>>()?;
    let source = model.components().as_slice().expect("a model's components are row-major and contiguous");
    let mut writable_array = array.try_readwrite()?;
    let target = writable_array.as_slice_mut()?;
    run_job(py, JobOptions { n_jobs, cost: ENTRY_READ_COST * source.len() as f64 }, |_| {
        let blocks = target.par_chunks_mut(COPY_BLOCK_LENGTH).zip(source.par_chunks(COPY_BLOCK_LENGTH));
        blocks.for_each(|(target, source)| {
            target.iter_mut().zip(source).for_each(|(target, &value)| *target = T::from_f64(value));
        });
    })?;
    Ok(array)
}

/// The parameters of the estimator whose fit produces `model`. A model does not store `ddof`, so it
/// is inferred as 0 if the divisor equals the sample count, and otherwise as 1.
pub fn build_parameters<'py>(py: Python<'py>, model: &Model) -> PyResult<Bound<'py, PyDict>> {
    let parameters = PyDict::new(py);
    parameters.set_item("n_components", model.n_components())?;
    parameters.set_item("whiten", model.is_whitened())?;
    parameters.set_item("standardize", model.scale().iter().any(|&scale| scale != 1.0))?;
    parameters.set_item("ddof", usize::from(model.get_divisor() != model.n_samples() as f64))?;
    parameters.set_item("missing", get_missing_policy_name(model.missing_policy()))?;
    Ok(parameters)
}

/// Whether `array` equals `expected` rounded to the dtype of `array`.
pub fn matches_vector(array: &Bound<'_, PyAny>, expected: &[f64]) -> bool {
    fn compare_as_type<T: Real + Element>(array: &Bound<'_, PyAny>, expected: &[f64]) -> Option<bool> {
        let array = array.cast::<PyArray1<T>>().ok()?.try_readonly().ok()?;
        let actual = array.as_slice().ok()?;
        let compare_entry =
            |is_equal, (actual, expected): (&T, &f64)| is_equal & (*actual == T::from_f64(*expected));
        Some(actual.len() == expected.len() && actual.iter().zip(expected).fold(true, compare_entry))
    }
    compare_as_type::<f64>(array, expected)
        .or_else(|| compare_as_type::<f32>(array, expected))
        .unwrap_or(false)
}

/// Whether `array` equals the components of `model` rounded to the dtype of `array`.
pub fn matches_components(array: &Bound<'_, PyAny>, model: &crate::model::Model) -> bool {
    fn compare_as_type<'a, T: Element + bytemuck::Pod>(
        array: &Bound<'_, PyAny>,
        shape: &[usize],
        get_expected: impl FnOnce() -> Option<&'a [T]>,
    ) -> Option<bool> {
        let array = array.cast::<PyArray2<T>>().ok()?.try_readonly().ok()?;
        let actual: &[u8] = bytemuck::cast_slice(array.as_slice().ok()?);
        let expected: &[u8] = bytemuck::cast_slice(get_expected()?);
        Some(array.is_c_contiguous() && array.shape() == shape && actual == expected)
    }
    let components = ArrayView2::from(model.inner.components());
    let round_components = || components.iter().map(|&value| value as f32).collect();
    compare_as_type::<f64>(array, components.shape(), || components.to_slice())
        .or_else(|| {
            compare_as_type(array, components.shape(), || {
                Some(&model.components_f32.get_or_init(round_components)[..])
            })
        })
        .unwrap_or(false)
}

/// Whether the components are orthonormal, as the row statistics assume.
pub fn is_orthonormal(model: &Model) -> hotelling::Result<bool> {
    let products = build_linear_map(model)?.transform(model.components())?;
    let mut entries = ArrayView2::from(products.view()).into_indexed_iter();
    Ok(entries.all(|((i, j), product)| (product - f64::from(i == j)).abs() <= ORTHONORMALITY_TOLERANCE))
}

/// The model whose `transform` is x ↦ xVᵀ and whose `inverse_transform` is y ↦ yV.
pub fn build_linear_map(model: &Model) -> hotelling::Result<Model> {
    let (k, p) = (model.n_components(), model.n_features());
    Model::from_components(
        model.components(),
        &vec![0.0; p],
        &vec![1.0; p],
        &vec![1.0; k],
        0.0,
        model.n_samples(),
    )
}
