//! Views of NumPy arrays and SciPy sparse matrices, with no copy.

use half::f16;
use hotelling::{Error, MatRef, Real, SparseIndex, SparseRef};
use numpy::prelude::*;
use numpy::{Element, PyArray2, PyReadonlyArray1, PyUntypedArray};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::error::{convert_data_error, convert_error};
use crate::runtime::{JobContext, JobOptions, run_job};

/// The cost of reading one entry from memory, in multiply-adds.
pub const ENTRY_READ_COST: f64 = 16.0;

/// A view of any supported element type and storage.
#[derive(Clone, Copy)]
pub enum MatrixView<'a> {
    F64(MatRef<'a, f64>),
    F32(MatRef<'a, f32>),
    F16(MatRef<'a, f16>),
    U8(MatRef<'a, u8>),
    I8(MatRef<'a, i8>),
    U16(MatRef<'a, u16>),
    I16(MatRef<'a, i16>),
    SparseF64I32(SparseRef<'a, f64, i32>),
    SparseF64I64(SparseRef<'a, f64, i64>),
    SparseF32I32(SparseRef<'a, f32, i32>),
    SparseF32I64(SparseRef<'a, f32, i64>),
}

/// Evaluates `$body` with `$x` bound to the typed view in a [`MatrixView`], weighted by `$weights` if given.
macro_rules! dispatch_matrix {
    ($matrix:expr, |$x:ident| $body:expr) => {{
        use $crate::matrix::MatrixView;
        match $matrix {
            MatrixView::F64($x) => $body,
            MatrixView::F32($x) => $body,
            MatrixView::F16($x) => $body,
            MatrixView::U8($x) => $body,
            MatrixView::I8($x) => $body,
            MatrixView::U16($x) => $body,
            MatrixView::I16($x) => $body,
            MatrixView::SparseF64I32($x) => $body,
            MatrixView::SparseF64I64($x) => $body,
            MatrixView::SparseF32I32($x) => $body,
            MatrixView::SparseF32I64($x) => $body,
        }
    }};
    ($matrix:expr, $weights:expr, |$x:ident| $body:expr) => {
        dispatch_matrix!($matrix, |$x| match $weights {
            Some(weights) => {
                let $x = hotelling::Weighted::new($x, weights);
                $body
            }
            None => $body,
        })
    };
}
pub(crate) use dispatch_matrix;

impl MatrixView<'_> {
    pub fn get_shape(self) -> (usize, usize) {
        dispatch_matrix!(self, |x| (x.rows(), x.cols()))
    }

    /// The multiply-adds of a product of the stored entries with a matrix of `output_column_count` columns.
    pub fn estimate_product_cost(self, output_column_count: usize) -> f64 {
        let entry_count = match self {
            Self::SparseF64I32(x) => x.nnz() as f64,
            Self::SparseF64I64(x) => x.nnz() as f64,
            Self::SparseF32I32(x) => x.nnz() as f64,
            Self::SparseF32I64(x) => x.nnz() as f64,
            _ => dispatch_matrix!(self, |x| x.rows() as f64 * x.cols() as f64),
        };
        entry_count * (ENTRY_READ_COST + output_column_count as f64)
    }
}

/// The Python matrix `x` that a job reads, and the job's thread limit.
pub struct MatrixInput<'a, 'py> {
    pub x: &'a Bound<'py, PyAny>,
    pub n_jobs: Option<isize>,
}

impl MatrixInput<'_, '_> {
    /// Runs `job` on a view of the matrix. `estimate_cost` maps the row and column counts to the
    /// multiply-adds per entry.
    pub fn run_job<R: Send>(
        &self,
        estimate_cost: impl Fn(usize, usize) -> usize,
        job: impl Fn(MatrixView<'_>, &JobContext) -> hotelling::Result<R> + Sync,
    ) -> PyResult<R> {
        map_matrix(self.x, |matrix| {
            let (row_count, column_count) = matrix.get_shape();
            let cost = row_count as f64
                * column_count as f64
                * (ENTRY_READ_COST + estimate_cost(row_count, column_count) as f64);
            let job_options = JobOptions { n_jobs: self.n_jobs, cost };
            let result = run_job(self.x.py(), job_options, |context| job(matrix, context))?;
            result.map_err(|error| convert_data_error(error, self.x))
        })
    }
}

/// The Python type and the dtype of `x`, for an error message.
pub fn describe_type(x: &Bound<'_, PyAny>) -> String {
    let dtype = x.getattr("dtype").map_or_else(|_| String::from("unknown"), |dtype| dtype.to_string());
    format!("{} with dtype {dtype}", x.get_type())
}

type MatrixVisitor<'a> = dyn FnMut(MatrixView<'_>) -> PyResult<()> + 'a;

/// Returns the result of `operation` on a view of `x`, or a `TypeError` if the type of `x` is unsupported.
pub fn map_matrix<R>(
    x: &Bound<'_, PyAny>,
    mut operation: impl FnMut(MatrixView<'_>) -> PyResult<R>,
) -> PyResult<R> {
    let mut output = None;
    visit_matrix(x, &mut |matrix| operation(matrix).map(|result| output = Some(result)))?;
    output.ok_or_else(|| {
        PyTypeError::new_err(format!(
            "X is {}, expected a 2-D array, or a CSR or CSC matrix, of a native dtype",
            describe_type(x)
        ))
    })
}

/// Calls `visitor` with a view of `x`, unless the type of `x` is unsupported.
fn visit_matrix(x: &Bound<'_, PyAny>, visitor: &mut MatrixVisitor<'_>) -> PyResult<()> {
    let Ok(array) = x.cast::<PyUntypedArray>() else { return visit_sparse(x, visitor, true) };
    // NumPy flags an empty array as aligned regardless of its address.
    let x = if array.is_aligned() && !array.is_empty() { x } else { &x.call_method0("copy")? };
    macro_rules! visit_dense_variants {
        ($($variant:ident: $element:ty),*) => {$(
            if let Ok(array) = x.cast::<PyArray2<$element>>() {
                return visitor(MatrixView::$variant(array.try_readonly()?.as_array().into()));
            }
        )*};
    }
    visit_dense_variants!(F64: f64, F32: f32, F16: f16, U8: u8, I8: i8, U16: u16, I16: i16);
    Ok(())
}

/// With `can_canonicalize`, a matrix with unsorted or duplicate indices gets canonical copies of its
/// arrays, which later calls on `x` reuse.
fn visit_sparse(
    x: &Bound<'_, PyAny>,
    visitor: &mut MatrixVisitor<'_>,
    can_canonicalize: bool,
) -> PyResult<()> {
    let is_csr = x.getattr("format")?.eq("csr")?;
    let shape = x.getattr("shape")?.extract()?;
    let [offsets, indices, values] = ["indptr", "indices", "data"].map(|name| x.getattr(name));
    let (offsets, indices, values) = (offsets?, indices?, values?);
    let mut error = None;
    macro_rules! visit_sparse_variants {
        ($($variant:ident),*) => {$(
            if let (Ok(offsets), Ok(indices), Ok(values)) =
                (offsets.extract(), indices.extract(), values.extract())
                && let Some(view) = build_sparse_view(is_csr, shape, &offsets, &indices, &values)
            {
                match view {
                    Ok(view) => return visitor(MatrixView::$variant(view)),
                    Err(view_error) => error = Some(view_error),
                }
            }
        )*};
    }
    visit_sparse_variants!(SparseF64I32, SparseF32I32, SparseF64I64, SparseF32I64);
    if can_canonicalize {
        x.py().import("hotelling_pca._validation")?.call_method1("canonicalize_sparse", (x,))?;
        return visit_sparse(x, visitor, false);
    }
    error.map_or(Ok(()), |error| Err(convert_error(error)))
}

/// `None` if an array is not contiguous and aligned.
fn build_sparse_view<'a, T: Real + Element, I: SparseIndex + Element + Sync>(
    is_csr: bool,
    (row_count, column_count): (usize, usize),
    offsets: &'a PyReadonlyArray1<'_, I>,
    indices: &'a PyReadonlyArray1<'_, I>,
    values: &'a PyReadonlyArray1<'_, T>,
) -> Option<Result<SparseRef<'a, T, I>, Error>> {
    let py = values.py();
    let (offsets, indices, values) =
        (offsets.as_slice().ok()?, indices.as_slice().ok()?, values.as_slice().ok()?);
    let constructor = if is_csr { SparseRef::from_csr } else { SparseRef::from_csc };
    Some(py.detach(|| constructor(row_count, column_count, offsets, indices, values)))
}

/// The weights as a slice.
pub fn get_weights<'a>(weights: &'a Option<PyReadonlyArray1<'_, f64>>) -> PyResult<Option<&'a [f64]>> {
    let slice = weights.as_ref().map(|weights| weights.as_slice()).transpose();
    slice.map_err(|error| PyValueError::new_err(format!("sample_weight: {error}")))
}
