//! A fit whose data passes run on an external engine. Passes and their results are exchanged with
//! Python as bytes, so that any engine can transmit and measure them, and retry a task.

use std::sync::mpsc::{self, Sender};

use hotelling::{BoxError, Error, Pass, PassResult};
use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyTuple;

use crate::error::{convert_error, convert_serialization_error};
use crate::fit::FitOptions;
use crate::matrix::{MatrixInput, dispatch_matrix, get_weights, map_matrix};
use crate::model::{Model, convert_verification};
use crate::runtime::{JobContext, JobOptions, run_job, run_with_requests};

/// An encoded pass, and the channel for its encoded result.
type PassRequest = (Vec<u8>, Sender<PyBackedBytes>);

/// The driver runs in a pool. It calls `run_pass` on the calling thread, which has the engine's
/// thread-local state and receives Ctrl-C.
#[pyfunction]
pub fn fit_partitions(
    py: Python<'_>,
    options: &FitOptions,
    run_pass: Py<PyAny>,
    is_column_partitioned: bool,
) -> PyResult<Model> {
    let run_driver = |context: &JobContext, request_sender: &Sender<PassRequest>| {
        let request_pass = |pass: &Pass| -> Result<PassResult, BoxError> {
            let (sender, receiver) = mpsc::channel();
            request_sender.send((postcard::to_vec(pass)?, sender))?;
            Ok(postcard::from_bytes_exact(&receiver.recv()?)?)
        };
        let pca = context.attach_callback(options.pca.clone());
        if is_column_partitioned {
            pca.fit_column_partitions(request_pass)
        } else {
            pca.fit_partitions(request_pass)
        }
    };
    let model = run_with_requests(py, options.n_jobs, run_driver, |py, pass| {
        Ok(run_pass.bind(py).call1((pass,))?.extract()?)
    })?;
    model.map(Model::from).map_err(convert_error)
}

/// The result of a pass over the row chunk `x`, or over the column chunk `x` if `first_column` is set.
#[pyfunction]
pub fn process_chunk(
    encoded_pass: &[u8],
    x: &Bound<'_, PyAny>,
    weights: Option<PyReadonlyArray1<'_, f64>>,
    first_column: Option<usize>,
    n_jobs: Option<isize>,
) -> PyResult<Vec<u8>> {
    let weights = get_weights(&weights)?;
    MatrixInput { x, n_jobs }.run_job(usize::min, |matrix, _| {
        let pass: Pass = match postcard::from_bytes_exact(encoded_pass) {
            Ok(pass) => pass,
            Err(error) => return Ok(Err(convert_serialization_error(error))),
        };
        let pass_result = dispatch_matrix!(matrix, weights, |x| match first_column {
            // `MatrixInput` expects an index relative to `x`.
            Some(first_column) => pass.process_column_batch(x, first_column).map_err(|error| match error {
                Error::NotFinite { row, col } => Error::NotFinite { row, col: col - first_column },
                error => error,
            }),
            None => pass.process_batch(x),
        })?;
        Ok(postcard::to_vec(&pass_result).map_err(convert_serialization_error))
    })?
}

/// Merges the results from left to right.
#[pyfunction]
pub fn merge_results(
    py: Python<'_>,
    first_result: &[u8],
    other_results: Vec<PyBackedBytes>,
) -> PyResult<Vec<u8>> {
    let job_options = JobOptions { n_jobs: Some(1), cost: (first_result.len() * other_results.len()) as f64 };
    let decode_result =
        |bytes: &[u8]| postcard::from_bytes_exact::<PassResult>(bytes).map_err(convert_serialization_error);
    run_job(py, job_options, |_| {
        let mut merged_result = decode_result(first_result)?;
        for other_result in &other_results {
            merged_result.merge_result(decode_result(other_result)?).map_err(convert_error)?;
        }
        postcard::to_vec(&merged_result).map_err(convert_serialization_error)
    })?
}

/// Verifies `model` on the (rows, weights) that `load_chunk` returns for each index in `0..chunk_count`.
#[pyfunction]
pub fn verify_chunks<'py>(
    py: Python<'py>,
    model: &Model,
    chunk_count: usize,
    load_chunk: Py<PyAny>,
    thread_count: isize,
) -> PyResult<Bound<'py, PyTuple>> {
    type Chunk = (Py<PyAny>, Option<Py<PyArray1<f64>>>);
    let mut chunk_error = None;
    let run_verification = |_: &JobContext, request_sender: &Sender<(usize, Sender<Chunk>)>| {
        model.inner.verify_batches(|sink| {
            for index in 0..chunk_count {
                let (sender, receiver) = mpsc::channel();
                request_sender.send((index, sender))?;
                let (x, weights) = receiver.recv()?;
                // `sink` cannot be captured by `detach`, so the GIL is held for one chunk at a time.
                // The pool is not shared, so none of its threads waits for the GIL.
                chunk_error = Python::attach(|py| {
                    let weights =
                        weights.as_ref().map(|weights| weights.bind(py).try_readonly()).transpose()?;
                    let weights = get_weights(&weights)?;
                    map_matrix(x.bind(py), |matrix| {
                        dispatch_matrix!(matrix, weights, |x| sink.push(x)).map_err(convert_error)
                    })
                })
                .err();
                if chunk_error.is_some() {
                    return Err(Error::Cancelled.into());
                }
            }
            Ok(())
        })
    };
    let verification = run_with_requests(py, Some(thread_count), run_verification, |py, index| {
        load_chunk.bind(py).call1((index,))?.extract()
    })?;
    convert_verification(
        py,
        &verification.map_err(|error| chunk_error.unwrap_or_else(|| convert_error(error)))?,
    )
}
