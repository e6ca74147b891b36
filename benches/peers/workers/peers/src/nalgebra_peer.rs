//! PCA and eigenproblems with nalgebra. Copying the input into a `DMatrix` is not timed.

use nalgebra::{DMatrix, DVector, Dyn, RealField, SymmetricEigen, convert};
use protocol::{Operation, Result, RunOutput, RunRequest, RunResponse};

use crate::input::Float;

/// Up to this column count `tr_mul`, a loop of dot products, is faster than the blocked `*`.
const MAX_DOT_PRODUCT_COLUMN_COUNT: usize = 12;

pub fn run_benchmark<T: RealField + Float>(request: &RunRequest) -> Result<RunResponse> {
    let elements = request.read_input::<T>("x")?;
    let ((row_count, column_count), (row_stride, column_stride)) = (request.shape, request.strides);
    let x = DMatrix::from_fn(row_count, column_count, |i, j| elements[i * row_stride + j * column_stride]);
    match request.operation {
        Operation::Fit => {
            write_eigenpairs(request, request.measure_time(|| compute_covariance(&x).symmetric_eigen()))
        }
        Operation::Decompose | Operation::Top | Operation::Smallest => {
            write_eigenpairs(request, request.measure_time(|| x.clone().symmetric_eigen()))
        }
        Operation::Values => {
            let (seconds, eigenvalues) = request.measure_time(|| x.symmetric_eigenvalues());
            let sorted_eigenvalues = eigenvalues.select_rows(&argsort_descending(&eigenvalues));
            request.write_output(seconds, RunOutput::from_eigenpairs(sorted_eigenvalues.as_slice(), &[]))
        }
        Operation::TransformInto if row_count == 1 => measure_row_transform(request, &x.row(0).transpose()),
        operation => Err(format!(
            "`operation` is {operation:?}, expected Fit, an eigenproblem, or TransformInto of 1 row"
        )
        .into()),
    }
}

fn compute_covariance<T: RealField + Copy>(x: &DMatrix<T>) -> DMatrix<T> {
    let mut centered_x = x.clone();
    for mut column in centered_x.column_iter_mut() {
        column.add_scalar_mut(-column.mean());
    }
    let use_tr_mul = x.ncols() <= MAX_DOT_PRODUCT_COLUMN_COUNT;
    let scatter =
        if use_tr_mul { centered_x.tr_mul(&centered_x) } else { centered_x.transpose() * &centered_x };
    scatter / convert::<f64, T>(x.nrows() as f64 - 1.0)
}

/// Measures W x − W μ into a preallocated buffer, with W column-major or row-major.
fn measure_row_transform<T: RealField + Float>(request: &RunRequest, x: &DVector<T>) -> Result<RunResponse> {
    let transposed_basis = DMatrix::from_vec(request.cols, request.k, request.read_reference::<T>("basis")?);
    let basis = transposed_basis.transpose();
    let offset = &basis * DVector::from_vec(request.read_reference::<T>("mean")?);
    let mut scores = offset.clone();
    let is_row_major = request.implementation == "nalgebra row-major";
    let (seconds, ()) = request.measure_time(|| {
        scores.copy_from(&offset);
        if is_row_major {
            scores.gemv_tr(T::one(), &transposed_basis, x, -T::one());
        } else {
            scores.gemv(T::one(), &basis, x, -T::one());
        }
    });
    request.write_output(seconds, request.select_checked_rows(request.k, |_, j| scores[j]))
}

fn argsort_descending<T: Float>(eigenvalues: &DVector<T>) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..eigenvalues.len()).collect();
    indices.sort_by(|&i, &j| eigenvalues[j].into().total_cmp(&eigenvalues[i].into()));
    indices
}

fn write_eigenpairs<T: RealField + Float>(
    request: &RunRequest,
    (seconds, eigenpairs): (f64, SymmetricEigen<T, Dyn>),
) -> Result<RunResponse> {
    let first_index = if request.operation == Operation::Smallest { request.cols - request.k } else { 0 };
    let selected_indices = &argsort_descending(&eigenpairs.eigenvalues)[first_index..][..request.k];
    let eigenvalues = eigenpairs.eigenvalues.select_rows(selected_indices);
    let eigenvectors = eigenpairs.eigenvectors.select_columns(selected_indices);
    request.write_output(seconds, RunOutput::from_eigenpairs(eigenvalues.as_slice(), eigenvectors.as_slice()))
}
