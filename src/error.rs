//! The error type, and checks of arguments that return it.

use std::fmt;
use std::sync::Arc;

/// Any error from a caller's source of batches.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The cause and location of a failure. Row and column indices start at 0.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// An entry is NaN or infinite.
    NotFinite {
        /// The entry's row.
        row: usize,
        /// The entry's column.
        col: usize,
    },
    /// A matrix that must be square is not.
    NotSquare {
        /// The row count.
        rows: usize,
        /// The column count.
        cols: usize,
    },
    /// Entries (`row`, `col`) and (`col`, `row`) differ by more than rounding error.
    NotSymmetric {
        /// The entry's row.
        row: usize,
        /// The entry's column.
        col: usize,
    },
    /// The length of a slice differs from the expected length.
    Length {
        /// The name of the parameter.
        what: &'static str,
        /// The expected length.
        expected: usize,
        /// The actual length.
        found: usize,
    },
    /// The column count of the data differs from that of the model or the accumulator.
    Columns {
        /// The expected column count.
        expected: usize,
        /// The actual column count.
        found: usize,
    },
    /// The data has no rows.
    NoRows,
    /// The data has no columns.
    NoColumns,
    /// The divisor `weight - ddof` is not positive, or is within the rounding error of the weights.
    TooFewRows {
        /// The number of rows, or their total weight.
        weight: f64,
        /// The delta degrees of freedom.
        ddof: usize,
    },
    /// The component count is 0 or exceeds its limit.
    Components {
        /// The requested component count.
        requested: usize,
        /// The maximum component count.
        limit: usize,
    },
    /// A numeric parameter is out of range.
    Parameter {
        /// The name of the parameter.
        name: &'static str,
        /// The value of the parameter.
        value: f64,
        /// A description of its valid range.
        expected: &'static str,
    },
    /// A weight is negative, NaN or infinite.
    Weight {
        /// The weight's row.
        row: usize,
        /// The weight.
        value: f64,
    },
    /// A strided view extends past the end of its slice.
    Strides {
        /// The number of elements that the view spans, or `usize::MAX` if that overflows.
        span: usize,
        /// The slice's length.
        len: usize,
    },
    /// The arrays of a sparse matrix are inconsistent.
    Sparse {
        /// The row of a CSR matrix, or the column of a CSC matrix, that is invalid.
        line: usize,
        /// The violated condition.
        problem: &'static str,
    },
    /// A result is too large or too small for its floating-point type.
    Range {
        /// A description of the result.
        what: &'static str,
        /// The row or column index that completes `what`, if there is one.
        index: Option<usize>,
    },
    /// An allocation failed.
    Memory {
        /// The size of the allocation, or `usize::MAX` if that overflows.
        bytes: usize,
    },
    /// An eigensolver reached its iteration limit.
    NoConvergence {
        /// The residual norms at the last iteration.
        residuals: Vec<f64>,
    },
    /// An iteration other than an eigensolver did not converge.
    IterationLimit {
        /// The name of the algorithm.
        algorithm: &'static str,
        /// The number of iterations that ran.
        iteration_count: usize,
        /// The relative change in the last iteration.
        change: f64,
    },
    /// Every entry of a column is missing, or has weight 0.
    NoObservedValues {
        /// The column.
        col: usize,
    },
    /// A matrix given as a covariance has a negative variance along some direction.
    NotCovariance {
        /// The negative variance, with each column scaled to variance 1.
        variance: f64,
    },
    /// The covariance of the model is singular, so it has no density.
    Singular,
    /// The progress callback returned `Break`.
    Cancelled,
    /// A source of batches produced different rows in two passes.
    SourceChanged,
    /// A source of batches failed. Its error is returned by [`source`](std::error::Error::source).
    Source(Arc<dyn std::error::Error + Send + Sync>),
    /// The operator of an eigenproblem failed. Its error is returned by
    /// [`source`](std::error::Error::source).
    Operator(Arc<dyn std::error::Error + Send + Sync>),
    /// The combination of arguments and options is not supported.
    Unsupported {
        /// The reason.
        reason: &'static str,
    },
}

impl Error {
    /// The error of a batch of columns, with its index relative to the whole data.
    pub(crate) fn offset_column_index(self, column_offset: usize) -> Self {
        match self {
            Self::NotFinite { row, col } => Self::NotFinite { row, col: col.saturating_add(column_offset) },
            Self::Range { what, index } => {
                Self::Range { what, index: index.map(|col| col.saturating_add(column_offset)) }
            }
            error => error,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFinite { row, col } => {
                write!(f, "the value at row {row}, column {col} is NaN or infinite")
            }
            Self::NotSquare { rows, cols } => {
                write!(f, "the matrix is {rows} × {cols}, expected a square matrix")
            }
            Self::NotSymmetric { row, col } => {
                write!(f, "the matrix is not symmetric: entry ({row}, {col}) differs from ({col}, {row})")
            }
            Self::Length { what, expected, found } => {
                write!(f, "{what} has length {found}, expected {expected}")
            }
            Self::Columns { expected, found } => {
                write!(f, "the data has {found} columns, expected {expected}")
            }
            Self::NoRows => f.write_str("the data has no rows"),
            Self::NoColumns => f.write_str("the data has no columns"),
            Self::TooFewRows { weight, ddof: 0 } => {
                write!(f, "the rows have a total weight of {weight}, which must be positive")
            }
            Self::TooFewRows { weight, ddof } => {
                let rounding_clause =
                    if *weight > *ddof as f64 { " plus the rounding error of the weights" } else { "" };
                write!(
                    f,
                    "too few rows: the row count or total weight is {}, expected more than \
                     ddof = {ddof}{rounding_clause}; use ddof(0) to divide by the total weight",
                    format_number(*weight)
                )
            }
            Self::Components { requested, limit } => {
                write!(f, "the component count is {requested}, but must be from 1 to {limit}")
            }
            Self::Parameter { name, value, expected } => {
                write!(f, "{name} is {}, but must be {expected}", format_number(*value))
            }
            Self::Weight { row, value } => {
                let value = format_number(*value);
                write!(f, "the weight of row {row} is {value}, but must be finite and not negative")
            }
            Self::Strides { span, len } => {
                write!(f, "the strides span {span} elements, but data has length {len}")
            }
            Self::Sparse { line, problem } => {
                write!(f, "line {line} of the sparse matrix (a row of CSR, a column of CSC): {problem}")
            }
            Self::Range { what, index } => {
                let index = index.map_or(String::new(), |index| format!(" {index}"));
                write!(f, "{what}{index} overflows or underflows its type; rescale the data")
            }
            Self::Memory { bytes: usize::MAX } => f.write_str("the size of the working memory overflows"),
            Self::Memory { bytes } => write!(f, "cannot allocate {bytes} bytes of working memory"),
            Self::NoConvergence { residuals } => {
                let max_residual = residuals.iter().copied().fold(0.0, f64::max);
                write!(f, "the eigensolver did not converge: the largest residual norm is {max_residual:e}")
            }
            Self::IterationLimit { algorithm, iteration_count, change } => write!(
                f,
                "{algorithm} did not converge in {iteration_count} iterations: the last relative change \
                 is {change:e}"
            ),
            Self::NoObservedValues { col } => {
                write!(f, "column {col} has no observed value; remove it from the data")
            }
            Self::NotCovariance { variance } => write!(
                f,
                "the matrix is not a covariance: its correlation matrix has the eigenvalue {variance:e}, \
                 expected at least 0"
            ),
            Self::Singular => f.write_str(
                "the model is singular and has no likelihood: use a component count below the data's rank",
            ),
            Self::Cancelled => f.write_str("the operation was cancelled by the progress callback"),
            Self::SourceChanged => f.write_str(
                "the batch source changed between passes; it must produce the same rows in each pass",
            ),
            Self::Source(_) => f.write_str("the batch source failed"),
            Self::Operator(_) => f.write_str("the operator of the eigenproblem failed"),
            Self::Unsupported { reason } => f.write_str(reason),
        }
    }
}

/// Formats a count without a decimal point, and an extreme magnitude in scientific notation.
fn format_number(value: f64) -> String {
    let text = format!("{value:?}");
    text.strip_suffix(".0").unwrap_or(&text).to_owned()
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Source(error) | Self::Operator(error) => Some(error.as_ref()),
            _ => None,
        }
    }
}

pub fn check_length(parameter_name: &'static str, expected: usize, actual: usize) -> Result<()> {
    if expected == actual {
        Ok(())
    } else {
        Err(Error::Length { what: parameter_name, expected, found: actual })
    }
}

pub fn check_column_count(expected: usize, actual: usize) -> Result<()> {
    if expected == actual { Ok(()) } else { Err(Error::Columns { expected, found: actual }) }
}

pub fn check_component_count(requested: usize, max_count: usize) -> Result<()> {
    if (1..=max_count).contains(&requested) {
        Ok(())
    } else {
        Err(Error::Components { requested, limit: max_count })
    }
}
