//! PCA and eigenproblems with faer. A fit forms one triangle of the smaller cross-product matrix,
//! centers it afterwards so that the input is not copied, and calls the dense eigensolver.

use faer::{
    Accum, Col, Mat, MatMut, MatRef, Par, Side, get_global_parallelism,
    linalg::matmul::{
        matmul,
        triangular::{self, BlockStructure},
    },
    traits::{
        RealField,
        math_utils::{from_f64, one, sqrt},
    },
};
use protocol::{Operation, Result, RunOutput, RunRequest, RunResponse};

use crate::input::{Float, InputElements};

pub trait FaerFloat: RealField + Float {}
impl FaerFloat for f32 {}
impl FaerFloat for f64 {}

/// Descending eigenvalues, and their eigenvectors as columns.
type Eigenpairs<T> = (Vec<T>, Mat<T>);

pub fn run_benchmark<T: FaerFloat>(request: &RunRequest) -> Result<RunResponse> {
    if request.implementation == "faer 1 thread" {
        faer::set_global_parallelism(Par::Seq);
    }
    let input = InputElements::<T>::read_elements(request)?;
    match request.operation {
        Operation::Fit | Operation::FitTransform => measure_fit(request, &input),
        Operation::Transform | Operation::TransformInto | Operation::InverseTransform => {
            measure_transform(request, &input)
        }
        _ => measure_eigensolver(request, view_matrix(request, &input.convert_elements())),
    }
}

fn view_matrix<'a, T>(request: &RunRequest, elements: &'a [T]) -> MatRef<'a, T> {
    let ((row_count, column_count), (row_stride, column_stride)) = (request.shape, request.strides);
    let (last_index, element_count) =
        ((row_count - 1) * row_stride + (column_count - 1) * column_stride, elements.len());
    assert!(
        last_index < element_count,
        "`elements` has length {element_count}, expected more than {last_index}"
    );
    // SAFETY: by the assertion every entry is inside `elements`, which is borrowed immutably for `'a`.
    unsafe {
        MatRef::from_raw_parts(
            elements.as_ptr(),
            row_count,
            column_count,
            row_stride as isize,
            column_stride as isize,
        )
    }
}

fn measure_eigensolver<T: FaerFloat>(request: &RunRequest, a: MatRef<T>) -> Result<RunResponse> {
    // The matrix is symmetric, and faer is faster on column-major input.
    let a = if a.col_stride() == 1 { a.transpose() } else { a };
    if request.operation == Operation::Values {
        let (seconds, eigenvalues) = request.measure_time(|| a.self_adjoint_eigenvalues(Side::Lower));
        let eigenvalues: Vec<T> = eigenvalues.map_err(format_error)?.into_iter().rev().collect();
        return request.write_output(seconds, RunOutput::from_eigenpairs(&eigenvalues, &[]));
    }
    let (seconds, eigenpairs) = request.measure_time(|| a.self_adjoint_eigen(Side::Lower));
    let eigenpairs = eigenpairs.map_err(format_error)?;
    let first_index = if request.operation == Operation::Smallest { 0 } else { request.cols - request.k };
    let eigenvalues: Vec<T> =
        eigenpairs.S().column_vector().subrows(first_index, request.k).iter().rev().copied().collect();
    let eigenvectors = flatten_columns(eigenpairs.U().subcols(first_index, request.k).reverse_cols());
    request.write_output(seconds, RunOutput::from_eigenpairs(&eigenvalues, &eigenvectors))
}

fn measure_fit<T: FaerFloat>(request: &RunRequest, input: &InputElements<T>) -> Result<RunResponse> {
    let use_covariance = request.shape.0 >= request.cols || request.interface == "accumulator";
    let (seconds, fit_result) = request.measure_time(|| -> Result<_> {
        let elements = input.convert_elements();
        let x = view_matrix(request, &elements);
        let (eigenvalues, eigenvectors) =
            if use_covariance { fit_covariance(request, x) } else { fit_gram(request, x) }?;
        let scores = (request.operation == Operation::FitTransform).then(|| {
            // The scores of centered data have mean 0.
            let mut scores = x * &eigenvectors;
            for column in scores.col_iter_mut() {
                let mean = column.as_ref().sum() * from_f64::<T>(1.0 / x.nrows() as f64);
                column.iter_mut().for_each(|score| *score -= mean);
            }
            scores
        });
        Ok((eigenvalues, eigenvectors, scores))
    });
    let (eigenvalues, eigenvectors, scores) = fit_result?;
    let mut output = RunOutput::from_eigenpairs(&eigenvalues, &flatten_columns(eigenvectors.as_ref()));
    if let Some(scores) = scores {
        output.result_rows = request.select_checked_rows(scores.ncols(), |i, j| scores[(i, j)]).result_rows;
    }
    request.write_output(seconds, output)
}

fn format_error(error: impl std::fmt::Debug) -> String {
    format!("{error:?}")
}

fn flatten_columns<T: Copy>(matrix: MatRef<T>) -> Vec<T> {
    matrix.col_iter().flat_map(|column| column.iter().copied()).collect()
}

/// Adds the lower triangle of XᵀX to `c`.
fn accumulate_syrk<T: FaerFloat>(c: MatMut<T>, x: MatRef<T>) {
    let (lower_structure, full_structure) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    let parallelism = get_global_parallelism();
    triangular::matmul(
        c,
        lower_structure,
        Accum::Add,
        x.transpose(),
        full_structure,
        x,
        full_structure,
        one::<T>(),
        parallelism,
    );
}

/// The largest eigenpairs of the matrix whose lower triangle is in `a`, selected by `k` or `fraction`.
fn compute_largest_eigenpairs<T: FaerFloat>(request: &RunRequest, a: MatRef<T>) -> Result<Eigenpairs<T>> {
    let eigenpairs = a.self_adjoint_eigen(Side::Lower).map_err(format_error)?;
    let mut eigenvalues: Vec<T> = eigenpairs.S().column_vector().iter().rev().copied().collect();
    let k = request.fraction.map_or(request.k, |fraction| {
        let mut remaining_variance = fraction * eigenvalues.iter().map(|&value| value.into()).sum::<f64>();
        let last_index = eigenvalues.iter().position(|&value| {
            remaining_variance -= value.into();
            remaining_variance <= 0.0
        });
        last_index.map_or(eigenvalues.len(), |index| index + 1)
    });
    eigenvalues.truncate(k);
    Ok((eigenvalues, eigenpairs.U().reverse_cols().subcols(0, k).to_owned()))
}

/// Decomposes C = (XᵀX − s sᵀ/n) / (n − 1), where s is the vector of column sums.
fn fit_covariance<T: FaerFloat>(request: &RunRequest, x: MatRef<T>) -> Result<Eigenpairs<T>> {
    let (n, p) = x.shape();
    let batch_row_count = request.batch.unwrap_or(n).min(n);
    let (mut c, mut column_sums) = (Mat::<T>::zeros(p, p), Col::<T>::zeros(p));
    let ones = Col::<T>::ones(batch_row_count);
    for start_index in (0..n).step_by(batch_row_count) {
        let batch = x.subrows(start_index, batch_row_count.min(n - start_index));
        accumulate_syrk(c.as_mut(), batch);
        if !request.uncentered {
            let ones = ones.subrows(0, batch.nrows());
            matmul(
                &mut column_sums,
                Accum::Add,
                batch.transpose(),
                ones,
                one::<T>(),
                get_global_parallelism(),
            );
        }
    }
    let (inverse_row_count, inverse_divisor) =
        (from_f64::<T>(1.0 / n as f64), from_f64::<T>(1.0 / (n - 1) as f64));
    let compute_scatter =
        |c: &Mat<T>, i: usize, j: usize| c[(i, j)] - column_sums[i] * column_sums[j] * inverse_row_count;
    let compute_scale =
        |j| sqrt(&if request.standardize { one::<T>() / compute_scatter(&c, j, j) } else { inverse_divisor });
    let column_scales: Vec<T> = (0..p).map(compute_scale).collect();
    for j in 0..p {
        for i in j..p {
            c[(i, j)] = compute_scatter(&c, i, j) * column_scales[i] * column_scales[j];
        }
    }
    compute_largest_eigenpairs(request, c.as_ref())
}

/// Each eigenvector u of the double-centered XXᵀ gives the component Xᵀu / ‖Xᵀu‖.
fn fit_gram<T: FaerFloat>(request: &RunRequest, x: MatRef<T>) -> Result<Eigenpairs<T>> {
    let (n, p) = x.shape();
    let mut gram_matrix = Mat::<T>::zeros(n, n);
    let batch_column_count = request.batch.unwrap_or(p);
    for start_index in (0..p).step_by(batch_column_count) {
        accumulate_syrk(
            gram_matrix.as_mut(),
            x.subcols(start_index, batch_column_count.min(p - start_index)).transpose(),
        );
    }
    let inverse_row_count = from_f64::<T>(if request.uncentered { 0.0 } else { 1.0 / n as f64 });
    let sum_row = |i| gram_matrix.row(i).subcols(0, i).sum() + gram_matrix.col(i).subrows(i, n - i).sum();
    let row_means = Col::from_fn(n, |i| sum_row(i) * inverse_row_count);
    let (grand_mean, inverse_divisor) =
        (row_means.sum() * inverse_row_count, from_f64::<T>(1.0 / (n - 1) as f64));
    for j in 0..n {
        for i in j..n {
            gram_matrix[(i, j)] =
                (gram_matrix[(i, j)] - row_means[i] - row_means[j] + grand_mean) * inverse_divisor;
        }
    }
    let (eigenvalues, left_vectors) = compute_largest_eigenpairs(request, gram_matrix.as_ref())?;
    let mut components = x.transpose() * left_vectors;
    for mut component in components.col_iter_mut() {
        component *= faer::Scale(one::<T>() / component.norm_l2());
    }
    Ok((eigenvalues, components))
}

/// Measures Y = X M + 1 bᵀ, the form of both the transform and its inverse. faer computes Yᵀ, so that
/// Y is row-major like hotelling's.
fn measure_transform<T: FaerFloat>(request: &RunRequest, input: &InputElements<T>) -> Result<RunResponse> {
    let (basis, mean) = (request.read_reference::<T>("basis")?, request.read_reference::<T>("mean")?);
    let basis = MatRef::from_row_major_slice(&basis, request.k, request.cols);
    let mean = faer::ColRef::from_slice(&mean);
    let (linear_map, offset) = match request.operation {
        Operation::InverseTransform => (basis.transpose().to_owned(), mean.to_owned()),
        _ => (basis.to_owned(), -(basis * mean)),
    };
    let offset: Vec<T> = offset.iter().copied().collect();
    let (n, output_column_count) = (request.shape.0, offset.len());
    let add_product = |y: &mut [T]| {
        let (elements, y) =
            (input.convert_elements(), MatMut::from_column_major_slice_mut(y, output_column_count, n));
        matmul(
            y,
            Accum::Add,
            &linear_map,
            view_matrix(request, &elements).transpose(),
            one::<T>(),
            get_global_parallelism(),
        );
    };
    let (seconds, y) = if request.operation == Operation::TransformInto {
        let mut y = offset.repeat(n);
        let (seconds, ()) = request.measure_time(|| {
            y.chunks_exact_mut(output_column_count).for_each(|row| row.copy_from_slice(&offset));
            add_product(&mut y);
        });
        (seconds, y)
    } else {
        request.measure_time(|| {
            let mut y = offset.repeat(n);
            add_product(&mut y);
            y
        })
    };
    request.write_output(
        seconds,
        request.select_checked_rows(output_column_count, |i, j| y[i * output_column_count + j]),
    )
}
