//! Runs one request through the public interface of hotelling. `hotelling-worker peak [BACKEND]` instead
//! prints the back end and its peak FMA rates in flop/s.

mod eigenproblem;
mod memory;
mod pca;

use half::{bf16, f16};
use hotelling::{Backend, Element, MatRef, Real, SparseRef, bench::measure_fma_peak};
use ndarray::{ArrayView2, ShapeBuilder};
use protocol::{Operation, Pod, Result, RunOutput, RunRequest, RunResponse};

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    if arguments.next().as_deref() == Some("peak") {
        return call_with_backend(arguments.next().as_deref(), || {
            println!("{:?} {} {}", Backend::current(), measure_fma_peak::<f32>(), measure_fma_peak::<f64>());
            Ok(())
        });
    }
    protocol::serve_request(|request| {
        call_with_backend(request.backend.as_deref(), || match request.dtype.as_str() {
            "f32" => run_float_benchmark::<f32>(request),
            "f64" => run_float_benchmark::<f64>(request),
            "f16" => measure_dense_pca::<f16>(request, &request.read_input("x")?),
            "bf16" => measure_dense_pca::<bf16>(request, &request.read_input("x")?),
            "u8" => measure_dense_pca::<u8>(request, &request.read_input("x")?),
            "i8" => measure_dense_pca::<i8>(request, &request.read_input("x")?),
            "u16" => measure_dense_pca::<u16>(request, &request.read_input("x")?),
            "i16" => measure_dense_pca::<i16>(request, &request.read_input("x")?),
            dtype => {
                Err(format!("`dtype` is {dtype}, expected f64, f32, f16, bf16, u8, i8, u16 or i16").into())
            }
        })
    })
}

/// Runs `call` on the back end `backend_name`, or if it is `None` on the main thread and the global pool.
fn call_with_backend<R: Send>(
    backend_name: Option<&str>,
    call: impl FnOnce() -> Result<R> + Send,
) -> Result<R> {
    let Some(name) = backend_name else { return call() };
    let backend =
        Backend::available().into_iter().find(|backend| format!("{backend:?}").eq_ignore_ascii_case(name));
    let format_error =
        || format!("`backend` is {name}, expected one of {:?} on this CPU", Backend::available());
    backend.ok_or_else(format_error)?.install(0, call)?
}

/// Runs the requests that require f32 or f64, and passes the others to [`measure_dense_pca`].
fn run_float_benchmark<T: Real + Pod + Into<f64>>(request: &RunRequest) -> Result<RunResponse> {
    let elements = request.read_input::<T>("x")?;
    if let "csr" | "csc" = request.layout.as_str() {
        let (offsets, indices) =
            (request.read_input::<i32>("offsets")?, request.read_input::<i32>("indices")?);
        let (row_count, column_count) = request.shape;
        let x = match request.layout.as_str() {
            "csr" => SparseRef::from_csr(row_count, column_count, &offsets, &indices, &elements)?,
            _ => SparseRef::from_csc(row_count, column_count, &offsets, &indices, &elements)?,
        };
        return match request.operation {
            Operation::Top | Operation::Smallest => eigenproblem::measure_sparse_eigensolver(request, x),
            _ => pca::measure_unbatched_pca(request, x),
        };
    }
    let (row_stride, column_stride) = request.strides;
    match request.operation {
        Operation::Decompose
        | Operation::Values
        | Operation::Top
        | Operation::Smallest
        | Operation::Tridiagonal => {
            eigenproblem::measure_dense_eigensolver(request, view_matrix(request, &elements)?)
        }
        Operation::InverseTransform => {
            pca::measure_inverse_transform(request, view_matrix(request, &elements)?)
        }
        _ if request.batch == Some(1) && column_stride == 1 && request.interface == "accumulator" => {
            pca::measure_row_updates(request, elements.chunks(row_stride).map(|row| &row[..request.cols]))
        }
        _ => measure_dense_pca(request, &elements),
    }
}

fn measure_dense_pca<T: Element>(request: &RunRequest, elements: &[T]) -> Result<RunResponse> {
    if request.interface == "ndarray" {
        return pca::measure_unbatched_pca(
            request,
            ArrayView2::from_shape(request.shape.strides(request.strides), elements)?,
        );
    }
    match request.batch {
        Some(batch_size) => pca::measure_batched_fit(request, view_matrix(request, elements)?, batch_size),
        None => pca::measure_unbatched_pca(request, view_matrix(request, elements)?),
    }
}

fn view_matrix<'a, T: Element>(request: &RunRequest, elements: &'a [T]) -> hotelling::Result<MatRef<'a, T>> {
    let ((row_count, column_count), (row_stride, column_stride)) = (request.shape, request.strides);
    MatRef::from_strided(elements, row_count, column_count, row_stride as isize, column_stride as isize)
}

/// Times `call`, measures the memory of one more call, and writes the output that `convert_result` returns.
fn measure_call<R>(
    request: &RunRequest,
    mut call: impl FnMut() -> hotelling::Result<R>,
    convert_result: impl FnOnce(R) -> RunOutput,
) -> Result<RunResponse> {
    let (seconds, result) = request.measure_time(&mut call);
    let memory_bytes = (request.sampling_seconds > 0.0).then(|| memory::measure_working_bytes(call));
    let mut response =
        request.write_output(seconds, convert_result(result.map_err(|error| error.to_string())?))?;
    response.memory_bytes = memory_bytes;
    Ok(response)
}
