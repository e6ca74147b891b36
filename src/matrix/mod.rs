//! Matrices: element types, borrowed dense and sparse views, and owned storage.

#![allow(unsafe_code)]

mod allocation;
mod compact;
mod compressed;
mod data;
mod dyn_view;
mod element;
#[cfg(feature = "faer")]
mod faer;
#[cfg(feature = "nalgebra")]
mod nalgebra;
#[cfg(feature = "ndarray")]
mod ndarray;
mod owned;
mod sparse;
mod storage;
mod view;
mod view_mut;

pub use allocation::{allocate_zeros, probe_allocation, try_collect, try_to_vec};
pub(crate) use compact::with_compact_view;
pub use compact::{CompactSlice, CompactView};
pub(crate) use compressed::with_entries;
pub use compressed::{CompressedView, IndexSlice, SparseVectorView, ValueSlice};
pub use data::Batch;
pub use dyn_view::DynMatrixView;
pub use public::*;
pub use storage::AlignedMatrix;
pub use view_mut::MatMut;

/// The items that the crate root exports.
pub mod public {
    pub use super::data::{Data, Weighted};
    pub use super::element::{Element, ElementType};
    pub use super::owned::Mat;
    pub use super::sparse::{SparseIndex, SparseRef};
    pub use super::view::MatRef;
}
