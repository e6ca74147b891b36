//! Exact principal component analysis, with no BLAS or LAPACK.
//!
//! ```
//! use hotelling::{MatRef, Pca};
//!
//! // Five observations of three variables, one observation per row.
//! let values = [2.5, 2.4, 0.5, 0.5, 0.7, 1.9, 2.2, 2.9, 0.4, 1.9, 2.2, 1.0, 3.1, 3.0, 0.1];
//! let x = MatRef::from_row_major(&values, 5, 3)?;
//! let model = Pca::new().components(2).fit(x)?;
//! assert!(model.explained_variance_ratio()[0] > 0.95);
//! let scores = model.transform(x)?;
//! assert_eq!((scores.rows(), scores.cols()), (5, 2));
//! # Ok::<(), hotelling::Error>(())
//! ```
//!
//! - [`Pca`] holds the options and fits a [`Model`] to [`Data`]: dense ([`MatRef`]), sparse
//!   ([`SparseRef`]), [`Weighted`], or in batches.
//! - [`Covariance`] accumulates a stream or a shard, and merges with other accumulators.
//! - [`eigen`] is the standalone symmetric eigensolver.
//!
//! Work runs in the caller's rayon pool, and results are bit-identical for any thread count. The widest
//! vector instructions are selected at run time ([`Backend`]), so no compiler flag is needed.

mod blas;
mod covariance;
pub mod eigen;
mod error;
mod matrix;
#[cfg(feature = "serde")]
mod messages;
mod operator;
mod parallel;
mod pca;
mod progress;
mod real;
#[cfg(feature = "serde")]
mod serialization;
mod simd;

pub use covariance::{Covariance, ObservedMeans, compute_column_variances};
pub use error::{BoxError, Error, Result};
pub use matrix::public::*;
pub use pca::*;
pub use progress::{Progress, Stage};
pub use real::Real;
pub use simd::Backend;

/// For this crate's own benchmarks. It may change in any release.
#[doc(hidden)]
pub mod bench {
    pub use crate::blas::measure_fma_peak;
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
