//! The Python exception for each error of the crate.

use hotelling::Error;
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;

// A subclass of `ValueError`, which NumPy, SciPy and scikit-learn raise for the same conditions.
pyo3::import_exception!(numpy.linalg, LinAlgError);

pub fn convert_error(error: Error) -> PyErr {
    match error {
        Error::Memory { .. } => PyMemoryError::new_err(error.to_string()),
        Error::NoConvergence { .. } | Error::Singular => LinAlgError::new_err(error.to_string()),
        _ => PyValueError::new_err(error.to_string().replace("ddof(0)", "ddof=0")),
    }
}

/// Converts `Error::NotFinite` to scikit-learn's error for that entry of `x`, and any other error with
/// [`convert_error`].
pub fn convert_data_error(error: Error, x: &Bound<'_, PyAny>) -> PyErr {
    let Error::NotFinite { row, col } = error else { return convert_error(error) };
    let module = x.py().import("hotelling_pca._validation");
    let exception = module.and_then(|module| module.call_method1("build_not_finite_error", (x, row, col)));
    exception.map_or_else(|error| error, PyErr::from_value)
}

/// Converts a serialization or deserialization error to `ValueError`.
pub fn convert_serialization_error(error: impl std::fmt::Display) -> PyErr {
    PyValueError::new_err(format!("invalid serialized data: {error}"))
}
