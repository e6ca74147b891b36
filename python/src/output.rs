//! Results as NumPy arrays, in the dtype that scikit-learn returns.

use hotelling::{Element, Error, Mat, MatRef};
use numpy::ndarray::{Array2, ArrayView2};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use rayon::prelude::*;

/// Entries (512 KiB, within L2) that one thread converts to `f64` at a time.
const CONVERSION_BLOCK_LENGTH: usize = 1 << 16;

/// The minimum row count of a block, to amortize reading the components.
const MIN_CONVERSION_BLOCK_ROWS: usize = 32;

pub type OutputVector<'py> = Bound<'py, PyArray1<f64>>;

/// A matrix of either floating-point type. It becomes a NumPy array with no copy.
pub enum OutputMatrix {
    F64(Mat<f64>),
    F32(Mat<f32>),
}

impl From<Mat<f64>> for OutputMatrix {
    fn from(matrix: Mat<f64>) -> Self {
        Self::F64(matrix)
    }
}

impl From<Mat<f32>> for OutputMatrix {
    fn from(matrix: Mat<f32>) -> Self {
        Self::F32(matrix)
    }
}

impl<'py> IntoPyObject<'py> for OutputMatrix {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = std::convert::Infallible;

    fn into_pyobject(self, py: Python<'py>) -> Result<Self::Output, Self::Error> {
        Ok(match self {
            Self::F64(matrix) => Array2::from(matrix).into_pyarray(py).into_any(),
            Self::F32(matrix) => Array2::from(matrix).into_pyarray(py).into_any(),
        })
    }
}

/// Evaluates `$body`, which maps each row of `$x` to `$output_column_count` values. The crate returns
/// `f32` for every element type except `f64`; this macro returns `f32` for dense data only if the data is
/// `f32` and `$allow_f32` is true.
macro_rules! map_rows {
    ($matrix:expr, $allow_f32:expr, $output_column_count:expr, |$x:ident| $body:expr) => {{
        use $crate::matrix::MatrixView;
        use $crate::output::{OutputMatrix, map_rows_in_f64};
        let map_block = |$x: hotelling::MatRef<'_, f64>| $body;
        match $matrix {
            MatrixView::F32(x) if !$allow_f32 => map_rows_in_f64(x, $output_column_count, &map_block),
            MatrixView::F16(x) => map_rows_in_f64(x, $output_column_count, &map_block),
            MatrixView::U8(x) => map_rows_in_f64(x, $output_column_count, &map_block),
            MatrixView::I8(x) => map_rows_in_f64(x, $output_column_count, &map_block),
            MatrixView::U16(x) => map_rows_in_f64(x, $output_column_count, &map_block),
            MatrixView::I16(x) => map_rows_in_f64(x, $output_column_count, &map_block),
            matrix => $crate::matrix::dispatch_matrix!(matrix, |$x| $body.map(OutputMatrix::from)),
        }
    }};
}
pub(crate) use map_rows;

/// Applies `map_block` to blocks of rows converted to `f64`, so that `x` is never copied in full.
pub fn map_rows_in_f64<T: Element + Into<f64>>(
    x: MatRef<'_, T>,
    output_column_count: usize,
    map_block: &(dyn Fn(MatRef<'_, f64>) -> hotelling::Result<Mat<f64>> + Sync),
) -> hotelling::Result<OutputMatrix> {
    let entry_count = x.rows().saturating_mul(output_column_count);
    let mut output = bytemuck::try_zeroed_vec(entry_count)
        .map_err(|()| Error::Memory { bytes: entry_count.saturating_mul(size_of::<f64>()) })?;
    let block_row_count =
        (CONVERSION_BLOCK_LENGTH / x.cols().max(1)).next_multiple_of(MIN_CONVERSION_BLOCK_ROWS);
    let block_row_count = block_row_count.max(MIN_CONVERSION_BLOCK_ROWS);
    let process_block = |(block_index, output): (usize, &mut [f64])| {
        let first_row = block_index * block_row_count;
        let block = ArrayView2::from(x.row_range(first_row..first_row + output.len() / output_column_count))
            .mapv(T::into);
        match map_block(block.view().into()) {
            Ok(mapped_block) => output.copy_from_slice(mapped_block.as_slice()),
            Err(Error::NotFinite { row, col }) => {
                return Some(Error::NotFinite { row: first_row + row, col });
            }
            Err(error) => return Some(error),
        }
        None
    };
    match output
        .par_chunks_mut(block_row_count * output_column_count)
        .enumerate()
        .find_map_first(process_block)
    {
        Some(error) => Err(error),
        None => Mat::from_vec(output, x.rows(), output_column_count).map(OutputMatrix::from),
    }
}
