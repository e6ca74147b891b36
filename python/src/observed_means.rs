//! The means of the observed entries of each column, as arrays that merge across chunks.
//! A fit of partitions requires data without NaN, so the Dask estimator imputes these means first.

use hotelling::{Mat, ObservedMeans};
use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::error::convert_error;
use crate::matrix::{MatrixInput, MatrixView, dispatch_matrix, get_weights};
use crate::output::OutputMatrix;

/// A 2 × p matrix: the means, and the total weight of the observed entries of each column.
#[pyfunction]
pub fn compute_observed_means(
    x: &Bound<'_, PyAny>,
    weights: Option<PyReadonlyArray1<'_, f64>>,
) -> PyResult<OutputMatrix> {
    let weights = get_weights(&weights)?;
    let compute_summary = |matrix: MatrixView<'_>, _: &_| {
        let mut observed_means = ObservedMeans::new(matrix.get_shape().1)?;
        dispatch_matrix!(matrix, weights, |x| observed_means.add_rows(x))?;
        build_summary(&observed_means)
    };
    MatrixInput { x, n_jobs: Some(1) }.run_job(|_, _| 0, compute_summary)
}

/// Merges results of `compute_observed_means` for disjoint rows, from left to right. Each is aligned
/// and row-major.
#[pyfunction]
pub fn merge_observed_means(summaries: Vec<PyReadonlyArray2<'_, f64>>) -> PyResult<OutputMatrix> {
    let column_count = summaries.first().map_or(0, |summary| summary.shape()[1]);
    let mut observed_means = ObservedMeans::new(column_count).map_err(convert_error)?;
    for summary in &summaries {
        let (means, weights) = summary.as_slice()?.split_at(summary.len() / 2);
        observed_means.merge_means(means, weights).map_err(convert_error)?;
    }
    build_summary(&observed_means).map_err(convert_error)
}

fn build_summary(observed_means: &ObservedMeans) -> hotelling::Result<OutputMatrix> {
    let entries = observed_means.iter_means().chain(observed_means.iter_weights()).collect();
    Mat::from_vec(entries, 2, observed_means.iter_means().len()).map(OutputMatrix::from)
}
