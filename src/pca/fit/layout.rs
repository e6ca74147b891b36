//! The properties of the data that the cost of a fit depends on.

use crate::matrix::{Batch, ElementType};

/// Which of the two symmetric products of Z a solver decomposes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Side {
    /// ZᵀZ, of order p: a sum over rows.
    Covariance,
    /// ZZᵀ, of order n: a sum over columns.
    Gram,
}

#[derive(Clone, Copy, Debug)]
pub struct DataLayout {
    pub row_count: usize,
    pub column_count: usize,
    /// The number of stored entries of sparse data.
    pub nnz: Option<usize>,
    pub element_type: ElementType,
    pub is_row_major: bool,
    pub has_unit_stride: bool,
    pub is_weighted: bool,
    /// For data in partitions, the one side that is a sum over them.
    pub partitioned_side: Option<Side>,
}

impl DataLayout {
    pub fn from_batch(Batch { matrix, weights }: Batch) -> Self {
        Self {
            row_count: matrix.rows(),
            column_count: matrix.cols(),
            nnz: matrix.as_sparse().map(|sparse| sparse.nnz()),
            element_type: matrix.get_element_type(),
            is_row_major: matrix.is_row_major(),
            has_unit_stride: matrix.has_unit_stride(),
            is_weighted: weights.is_some(),
            partitioned_side: None,
        }
    }

    pub fn get_order(&self, side: Side) -> usize {
        if side == Side::Gram { self.row_count } else { self.column_count }
    }

    /// The length of the inner products that form the matrix of `side`.
    pub fn get_depth(&self, side: Side) -> usize {
        if side == Side::Gram { self.column_count } else { self.row_count }
    }

    pub fn count_entries(&self) -> f64 {
        self.nnz.map_or(self.row_count as f64 * self.column_count as f64, |nnz| nnz as f64)
    }
}
