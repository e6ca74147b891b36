//! The operations that a pass applies to one batch of data.

use std::borrow::Cow;

use super::integer_gram::{form_integer_gram_matrix, has_integer_gram_matrix};
use super::layout::Side;
use super::problem::ColumnScaling;
use crate::blas::{axpy, copy_matrix, scal};
use crate::error::{Result, check_length};
use crate::matrix::{Batch, Mat, MatRef, try_collect};
use crate::operator::{
    Arithmetic, CenteredView, SubspaceProjection, apply_normal_equations, compute_cross_product,
    premultiply_data, sum_squared_residuals,
};
use crate::progress::{ProgressReporter, Stage};
use crate::real::Precision;

/// The quantity to compute. A is Z on the covariance side and Zᵀ on the Gram side; the rows of V are the
/// vectors.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum OperationKind {
    /// AᵀA.
    CrossProduct,
    /// V AᵀA.
    Product { defers_centering: bool },
    /// The [`SubspaceProjection`] of AᵀA on V.
    Projection,
    /// ‖A − A VᵀV‖².
    Residual,
    /// V Z. Batches of columns give its column blocks; every other result is a sum over batches.
    BackProjection,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Operation {
    pub kind: OperationKind,
    pub side: Side,
    pub arithmetic: Arithmetic,
}

/// The results of an [`Operation`]. The fields that it does not compute are empty.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct OperationSums {
    /// The lower triangle of AᵀA, or of its projection.
    #[cfg_attr(feature = "serde", serde(with = "crate::messages::matrix"))]
    pub lower_triangle: Mat<f64>,
    #[cfg_attr(feature = "serde", serde(with = "crate::messages::matrix"))]
    pub products: Mat<f64>,
    /// The weighted sums of the scores, or the squared residual.
    pub scalar_sums: Vec<f64>,
    /// For each column of A, the squared norm of the offset that was subtracted only after the cross product.
    pub squared_offset_norms: Vec<f64>,
    /// The error of an entry of `lower_triangle` or `products`, relative to the norms of its two factors.
    pub relative_error: f64,
    /// For `CrossProduct`, the least precise arithmetic among the batches.
    pub precision: Precision,
}

impl OperationSums {
    pub fn create_empty() -> Result<Self> {
        let (lower_triangle, products) = (Mat::create_zeros(0, 0)?, Mat::create_zeros(0, 0)?);
        let (scalar_sums, squared_offset_norms) = (Vec::new(), Vec::new());
        Ok(Self {
            lower_triangle,
            products,
            scalar_sums,
            squared_offset_norms,
            relative_error: 0.0,
            precision: Precision::Double,
        })
    }

    /// Checks the dimensions of all arrays against `expected`, in the order of
    /// [`Operation::get_result_shape`].
    pub fn check_shape(&self, expected: [usize; 6]) -> Result<()> {
        let array_names = [
            "a column of `lower_triangle` in the `PassResult`",
            "a row of `lower_triangle` in the `PassResult`",
            "a column of `products` in the `PassResult`",
            "a row of `products` in the `PassResult`",
            "`scalar_sums` in the `PassResult`",
            "`squared_offset_norms` in the `PassResult`",
        ];
        let actual = self.get_shape();
        (0..array_names.len()).try_for_each(|i| check_length(array_names[i], expected[i], actual[i]))
    }

    fn get_shape(&self) -> [usize; 6] {
        let Self { lower_triangle, products, scalar_sums, squared_offset_norms, .. } = self;
        [
            lower_triangle.rows(),
            lower_triangle.cols(),
            products.rows(),
            products.cols(),
            scalar_sums.len(),
            squared_offset_norms.len(),
        ]
    }

    pub fn add_sums(&mut self, other: &Self) -> Result<()> {
        other.check_shape(self.get_shape())?;
        axpy(1.0, other.lower_triangle.as_slice(), self.lower_triangle.as_mut_slice());
        axpy(1.0, other.products.as_slice(), self.products.as_mut_slice());
        axpy(1.0, &other.scalar_sums, &mut self.scalar_sums);
        axpy(1.0, &other.squared_offset_norms, &mut self.squared_offset_norms);
        self.relative_error = self.relative_error.max(other.relative_error) + f64::EPSILON / 2.0;
        self.precision = self.precision.min(other.precision);
        Ok(())
    }

    /// Multiplies a cross product by `factor`.
    pub fn scale_cross_product(&mut self, factor: f64) {
        scal(factor, self.lower_triangle.as_mut_slice());
        scal(factor, &mut self.squared_offset_norms);
    }
}

impl Operation {
    pub fn get_stage(self) -> Stage {
        match self.kind {
            OperationKind::CrossProduct | OperationKind::BackProjection => Stage::Accumulating,
            OperationKind::Product { .. } => Stage::Iterating,
            OperationKind::Projection | OperationKind::Residual => Stage::Refining,
        }
    }

    /// The dimensions of the result, for AᵀA of the given `order` and `vector_count` vectors. They
    /// are 0 for `BackProjection`, whose result depends on the partition.
    pub fn get_result_shape(self, order: usize, vector_count: usize) -> [usize; 6] {
        match self.kind {
            OperationKind::CrossProduct => [order, order, 0, 0, 0, order],
            OperationKind::Product { .. } => [0, 0, vector_count, order, 0, 0],
            OperationKind::Projection => [vector_count, vector_count, order, vector_count, vector_count, 0],
            OperationKind::Residual => [0, 0, 0, 0, 1, 0],
            OperationKind::BackProjection => [0; 6],
        }
    }

    pub fn process_batch(
        self,
        batch: Batch,
        scaling: &ColumnScaling,
        vectors: MatRef<f64>,
        progress: ProgressReporter,
    ) -> Result<OperationSums> {
        let precision = self.arithmetic.get_precision();
        let transform = match self.kind {
            OperationKind::CrossProduct
                if self.side == Side::Gram && has_integer_gram_matrix(batch, scaling) =>
            {
                return form_integer_gram_matrix(batch, &scaling.transform, self.arithmetic, progress);
            }
            OperationKind::Product { defers_centering: true } => {
                Cow::Owned(scaling.transform.with_deferred_centering()?)
            }
            _ => scaling.get_matrix_transform(batch.matrix, precision)?,
        };
        let z = CenteredView::new(batch, &transform);
        let a = if self.side == Side::Gram { z.transpose() } else { z };
        let mut sums = OperationSums::create_empty()?;
        match self.kind {
            OperationKind::CrossProduct => sums = form_cross_product(a, self.arithmetic, progress)?,
            OperationKind::Product { .. } => {
                sums.products = Mat::create_zeros(vectors.rows(), a.cols())?;
                sums.relative_error =
                    apply_normal_equations(a, precision, vectors, sums.products.view_mut())?;
            }
            OperationKind::Projection => {
                let (mut projection, progress_counter) =
                    (SubspaceProjection::new(vectors)?, progress.create_counter(Stage::Refining, a.rows()));
                projection.add_rows(a, vectors, &mut |row_count| progress_counter.add_progress(row_count))?;
                (sums.lower_triangle, sums.products) =
                    (projection.projected_matrix, projection.operator_products);
                (sums.scalar_sums, sums.relative_error) = (projection.score_sums, projection.relative_error);
            }
            OperationKind::Residual => sums.scalar_sums = vec![sum_squared_residuals(a, vectors, progress)?],
            OperationKind::BackProjection => {
                sums.products = Mat::create_zeros_in_parallel(vectors.rows(), z.cols())?;
                match precision {
                    Precision::Single => premultiply_data::<f32>(sums.products.view_mut(), vectors, z)?,
                    Precision::Double => premultiply_data::<f64>(sums.products.view_mut(), vectors, z)?,
                }
            }
        }
        Ok(sums)
    }
}

pub fn form_cross_product(
    a: CenteredView,
    arithmetic: Arithmetic,
    progress: ProgressReporter,
) -> Result<OperationSums> {
    let (order, output) = (a.cols(), compute_cross_product(a, arithmetic, progress)?);
    let mut lower_triangle = Mat::create_zeros(order, order)?;
    copy_matrix(output.matrix.view().row_range(0..order), lower_triangle.view_mut());
    // Deferred centering leaves an error proportional to the mean, even for a centered column of small norm.
    let squared_row_factor_norm =
        if a.matrix.as_sparse().is_some() { a.compute_squared_row_factor_norm() } else { 0.0 };
    let offsets = a.iter_scaled_offsets();
    Ok(OperationSums {
        lower_triangle,
        products: Mat::create_zeros(0, 0)?,
        scalar_sums: Vec::new(),
        squared_offset_norms: try_collect(offsets.map(|offset| offset * offset * squared_row_factor_norm))?,
        relative_error: output.relative_error,
        precision: output.precision,
    })
}
