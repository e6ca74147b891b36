//! The extension module `hotelling_pca._core`: the crate `hotelling` on NumPy arrays and SciPy
//! sparse matrices. `hotelling_pca/_core.pyi` documents what it exports.

mod accumulator;
mod attributes;
mod density;
mod eigen;
mod error;
mod fit;
mod matrix;
mod model;
mod observed_means;
mod output;
mod partitions;
mod rotation;
mod runtime;

#[pyo3::pymodule]
mod _core {
    #[pymodule_export]
    use crate::{
        accumulator::Accumulator,
        density::Density,
        eigen::compute_eigenpairs,
        fit::{FitOptions, compute_column_variances},
        model::Model,
        observed_means::{compute_observed_means, merge_observed_means},
        partitions::{fit_partitions, merge_results, process_chunk, verify_chunks},
        rotation::Rotation,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
