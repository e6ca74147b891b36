//! The symmetric eigenproblem, with the subsets and the ascending order of `scipy.linalg.eigh`.

use hotelling::eigen::{BorrowedOptions, Options, Selection};
use hotelling::{Error, Mat, MatRef, Real};
use pyo3::prelude::*;

use crate::fit::EIGENPROBLEM_COST_FACTOR;
use crate::matrix::{MatrixInput, MatrixView};
use crate::output::OutputMatrix;

/// The eigenvalues as one row, and the eigenvectors as rows.
type Eigenpairs = (OutputMatrix, Option<OutputMatrix>);

/// `index_range` is inclusive, and index 0 is the smallest eigenvalue. `value_interval` is (low, high].
#[pyfunction]
pub fn compute_eigenpairs(
    a: &Bound<'_, PyAny>,
    compute_vectors: bool,
    index_range: Option<(usize, usize)>,
    value_interval: Option<(f64, f64)>,
    n_jobs: Option<isize>,
) -> PyResult<Eigenpairs> {
    let matrix_order = a.len()?;
    let selection = match (index_range, value_interval) {
        (Some((low, high)), _) => {
            Selection::Indices(matrix_order.saturating_sub(high + 1)..matrix_order.saturating_sub(low))
        }
        (_, Some((low, high))) => Selection::Values(low.next_up()..high.next_up()),
        _ => Selection::Indices(0..matrix_order),
    };
    MatrixInput { x: a, n_jobs }.run_job(
        |row_count, _| EIGENPROBLEM_COST_FACTOR * row_count,
        |matrix, context| {
            let callback = context.build_callback();
            let options = match &callback {
                Some(callback) => Options::new().with_progress(callback),
                None => Options::new(),
            };
            match matrix {
                MatrixView::F64(a) => {
                    compute_ascending_eigenpairs(&options, a, selection.clone(), compute_vectors)
                }
                MatrixView::F32(a) => {
                    compute_ascending_eigenpairs(&options, a, selection.clone(), compute_vectors)
                }
                _ => Err(Error::Unsupported { reason: "`a` must be a float32 or float64 array" }),
            }
        },
    )
}

fn compute_ascending_eigenpairs<T: Real>(
    options: &Options<BorrowedOptions<'_>>,
    a: MatRef<'_, T>,
    selection: Selection,
    compute_vectors: bool,
) -> hotelling::Result<Eigenpairs>
where
    OutputMatrix: From<Mat<T>>,
{
    let (mut eigenvalues, eigenvectors) = if compute_vectors {
        let (eigenvalues, mut eigenvectors) = options.compute_selected(a, selection)?.into_parts();
        let mut rows = eigenvectors.as_mut_slice().chunks_exact_mut(a.cols().max(1));
        while let (Some(first_row), Some(last_row)) = (rows.next(), rows.next_back()) {
            first_row.swap_with_slice(last_row);
        }
        (eigenvalues, Some(eigenvectors.into()))
    } else {
        (options.compute_selected_values(a, selection)?, None)
    };
    eigenvalues.reverse();
    let eigenvalue_count = eigenvalues.len();
    Ok((Mat::from_vec(eigenvalues, 1, eigenvalue_count)?.into(), eigenvectors))
}
