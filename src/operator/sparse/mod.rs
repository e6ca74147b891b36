//! Products with centered sparse data, at a cost proportional to its nnz.
//!
//! The few columns that have a shift are densified, one sparse vector at a time, so that their large
//! means cancel exactly. All offsets are applied after the product, as a term of rank one: with M the
//! shifted matrix, Z = diag(a) (M − r cᵀ) diag(b).

mod cross_product;
mod products;
mod vector_reader;

pub use cross_product::{compute_column_statistics, compute_cross_product, estimate_sparse_syrk_cost};
pub use products::{apply_normal_equations, multiply_centered};

/// The minimum nnz per column that amortizes a partition's separate output.
const MIN_PARTITION_ENTRIES_PER_COLUMN: usize = 32;
