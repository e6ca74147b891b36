//! The projection of ZᵀZ onto a subspace, computed from the scores.
//!
//! Rounding errors of (Z Bᵀ)ᵀ (Z Bᵀ) are relative to the variances of the scores, even if those are small.

use super::{Arithmetic, CenteredView, compute_cross_product, matmul};
use crate::blas::axpy;
use crate::error::Result;
use crate::matrix::{Mat, MatRef};
use crate::parallel::chunk_range;
use crate::progress::ProgressReporter;

/// The number of scores buffered at once: 4 MiB, unless that is fewer than `MIN_BLOCK_ROW_COUNT` rows.
const BLOCK_ENTRY_COUNT: usize = 1 << 19;
const MIN_BLOCK_ROW_COUNT: usize = 1024;

/// Sums over the rows of Z, for vectors B.
pub struct SubspaceProjection {
    /// The lower triangle of (Z Bᵀ)ᵀ (Z Bᵀ), and the relative error of its entries.
    pub projected_matrix: Mat<f64>,
    pub relative_error: f64,
    /// Zᵀ (Z Bᵀ).
    pub operator_products: Mat<f64>,
    /// The weighted sums of the scores.
    pub score_sums: Vec<f64>,
}

impl SubspaceProjection {
    pub fn new(vectors: MatRef<f64>) -> Result<Self> {
        let vector_count = vectors.rows();
        Ok(Self {
            projected_matrix: Mat::create_zeros(vector_count, vector_count)?,
            relative_error: 0.0,
            operator_products: Mat::create_zeros(vectors.cols(), vector_count)?,
            score_sums: vec![0.0; vector_count],
        })
    }

    /// Accumulates the projection of `z` onto `vectors`. Calls `report_rows` with each block's row count.
    pub fn add_rows(
        &mut self,
        z: CenteredView,
        vectors: MatRef<f64>,
        report_rows: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let vector_count = vectors.rows();
        for rows in chunk_range(
            0..z.rows(),
            (BLOCK_ENTRY_COUNT / vector_count.next_multiple_of(8)).max(MIN_BLOCK_ROW_COUNT),
        ) {
            let z = z.row_range(rows);
            let scores = matmul(z, vectors.transpose())?;
            let sums =
                compute_cross_product(scores.view().into(), Arithmetic::Double, ProgressReporter::default())?;
            (0..vector_count)
                .for_each(|i| axpy(1.0, sums.matrix.row(i), &mut self.projected_matrix.row_mut(i)[..=i]));
            axpy(
                1.0,
                matmul(z.transpose(), scores.view())?.as_slice(),
                self.operator_products.as_mut_slice(),
            );
            (0..z.rows()).for_each(|i| axpy(z.get_row_factors(i).0, scores.row(i), &mut self.score_sums));
            self.relative_error = self.relative_error.max(sums.relative_error) + f64::EPSILON / 2.0;
            report_rows(z.rows())?;
        }
        Ok(())
    }
}
