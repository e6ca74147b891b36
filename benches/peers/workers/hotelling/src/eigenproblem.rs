//! Benchmarks of the symmetric eigensolvers.

use hotelling::eigen::{Eigen, Method, Options, Selection};
use hotelling::{MatRef, Real, SparseRef};
use protocol::{Operation, Result, RunOutput, RunRequest, RunResponse};

use crate::measure_call;

/// Measures an eigensolver on the dense symmetric matrix `a`.
pub fn measure_dense_eigensolver<T: Real + Into<f64>>(
    request: &RunRequest,
    a: MatRef<T>,
) -> Result<RunResponse> {
    let mut options = Options::new().method(match request.solver.as_str() {
        "ql" => Method::Ql,
        "divide-and-conquer" => Method::DivideAndConquer,
        "lanczos" => Method::Lanczos,
        _ => Method::Auto,
    });
    if let Some(leaf_order) = request.leaf_order {
        options = options.leaf_order(leaf_order);
    }
    match request.operation {
        Operation::Decompose => measure_call(request, || options.decompose(a), convert_eigenpairs),
        Operation::Top => measure_call(request, || options.top(a, request.k), convert_eigenpairs),
        Operation::Smallest => measure_call(
            request,
            || options.compute_selected(a, Selection::Smallest(request.k)),
            convert_eigenpairs,
        ),
        Operation::Values => measure_call(
            request,
            || options.values(a),
            |eigenvalues| RunOutput::from_eigenpairs(&eigenvalues, &[]),
        ),
        Operation::Tridiagonal => {
            let copy_diagonal =
                |offset: usize| (offset..a.rows()).map(|i| a[(i, i - offset)]).collect::<Vec<T>>();
            let (diagonal, off_diagonal) = (copy_diagonal(0), copy_diagonal(1));
            measure_call(request, || options.tridiagonal(&diagonal, &off_diagonal), convert_eigenpairs)
        }
        operation => Err(format!("`operation` is {operation:?}, expected an eigenproblem").into()),
    }
}

/// Measures the iterative eigensolver on the sparse symmetric matrix `a`.
pub fn measure_sparse_eigensolver<T: Real + Into<f64>>(
    request: &RunRequest,
    a: SparseRef<T, i32>,
) -> Result<RunResponse> {
    let create_selection =
        if request.operation == Operation::Smallest { Selection::Smallest } else { Selection::Largest };
    measure_call(
        request,
        || Options::new().compute_selected_of(&a, create_selection(request.k)),
        convert_eigenpairs,
    )
}

fn convert_eigenpairs<T: Real + Into<f64>>(eigenpairs: Eigen<T>) -> RunOutput {
    let eigenvectors = eigenpairs.vectors().transpose().to_mat();
    RunOutput::from_eigenpairs(eigenpairs.values(), eigenvectors.as_slice())
}
