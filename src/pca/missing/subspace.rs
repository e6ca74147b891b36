//! An approximate refit in one pass and O(npk) operations, for data whose exact fit costs far more.
//!
//! The pass computes the column moments of the imputed data, and Y = XC for its covariance C and an
//! orthonormal basis X: the current components and some guard vectors. The next components are the
//! eigenvectors of the Nyström approximation C ≈ Yᵀ(XYᵀ)⁻¹Y. They equal the current components only if those
//! are eigenvectors of C, so the fixed point is that of the exact refit.

use super::Input;
use super::blocks::{BlockCompleter, Imputation, for_each_block};
use super::parameters::{ModelEstimate, decompose_loadings};
use crate::blas::{axpy, compute_max_abs, copy_lower_to_upper, copy_matrix, scal};
use crate::covariance::Moments;
use crate::eigen::{Eigenpairs, RandomVectorGenerator, compute_all_eigenpairs, orthonormalize_rows};
use crate::error::Result;
use crate::matrix::{Batch, Mat, allocate_zeros, try_collect, try_to_vec};
use crate::operator::{CenteredView, ColumnTransform, apply_normal_equations, matmul};
use crate::pca::fit::{ColumnScaling, Side, count_guarded_vectors};
use crate::pca::{Model, Pca};
use crate::real::Precision;

/// From this ratio of min(rows, cols) to the basis size, the cheaper steps compensate for the higher step
/// count.
const MIN_ORDER_PER_VECTOR: usize = 32;

/// A Ritz value below this fraction of the largest is rounding error, and is not inverted.
const MIN_RITZ_RATIO: f64 = 1e-14;

/// The basis that one step passes to the next.
pub struct SubspaceIteration {
    basis: Mat<f64>,
    shape: (usize, usize),
}

impl SubspaceIteration {
    /// Returns `None` if exact refits of `k` components cost less.
    pub fn new(shape: (usize, usize), k: usize) -> Result<Option<Self>> {
        let vector_count = count_guarded_vectors(k);
        if shape.0.min(shape.1) / MIN_ORDER_PER_VECTOR < vector_count {
            return Ok(None);
        }
        Ok(Some(Self { basis: Mat::create_zeros(vector_count, shape.1)?, shape }))
    }

    /// The next estimate from `input`, imputed by `model`.
    pub fn update_model(&mut self, options: &Pca, input: &mut Input, model: &Model) -> Result<Model> {
        let (k, p) = (model.n_components(), model.n_features());
        copy_matrix(model.components(), self.basis.view_mut().row_range(0..k));
        orthonormalize_rows(self.basis.view_mut(), k, &mut RandomVectorGenerator::new(options.seed))?;
        let (moments, products) = self.run_pass(options, input, model)?;
        let (vectors, mut variances) = decompose_loadings(self.compute_nystrom_factor(&products)?)?;
        variances.truncate(k);
        scal(model.total_variance(), &mut variances);
        self.basis = vectors;

        // The products are in the units of `model`, which become those of `moments` at the fixed point.
        let (scaling, scale) = ColumnScaling::new(&moments, options.preprocessing)?;
        let get_variance = |j: usize| scaling.variances[j] * (scale[j] / model.scale()[j]).powi(2);
        let total_variance = (0..p).map(get_variance).sum::<f64>() * scaling.variance_scale;
        let residual_variance = (total_variance - variances.iter().sum::<f64>()).max(0.0);
        let (mean, components) = (scaling.transform.shift, self.basis.view().row_range(0..k).try_to_mat()?);
        ModelEstimate { mean, scale, components, variances, residual_variance }.into_model(model)
    }

    /// The moments of the imputed data, and XC divided by the total variance.
    fn run_pass(&self, options: &Pca, input: &mut Input, model: &Model) -> Result<(Moments, Mat<f64>)> {
        let (p, progress) = (model.n_features(), options.get_reporter());
        let norm = model.divisor.sqrt() * model.total_variance().sqrt();
        let get_scale =
            |j: usize| if model.column_variances[j] > 0.0 { 1.0 / norm / model.scale()[j] } else { 0.0 };
        let transform = ColumnTransform {
            shift: try_to_vec(model.mean())?,
            offset: allocate_zeros(p)?,
            scale: try_collect((0..p).map(get_scale))?,
        };
        let get_variance = |j: usize| model.column_variances[j] / model.total_variance() / model.divisor;
        let mut completer = BlockCompleter::new(Imputation::ConditionalMeans(model), progress)?;
        let (mut moments, mut products) =
            (Moments::create_empty(p, false)?, Mat::create_zeros(self.basis.rows(), p)?);
        let mut block_products = Mat::create_zeros(self.basis.rows(), p)?;
        for_each_block(input, Side::Covariance, self.shape, 0, &mut |block, _| {
            completer.complete_block(block.matrix, Side::Covariance, 0, &mut |matrix| {
                let batch = Batch { matrix, ..block };
                moments.merge_moments(&Moments::from_batch(batch, None, progress)?)?;
                let transform = transform.split_mean(matrix, Precision::Double, get_variance)?;
                let z = CenteredView::new(batch, &transform);
                apply_normal_equations(z, Precision::Double, self.basis.view(), block_products.view_mut())?;
                axpy(1.0, block_products.as_slice(), products.as_mut_slice());
                Ok(())
            })
        })?;
        Ok((moments, products))
    }

    /// F = Θ^(−1/2) U Y for XYᵀ = UᵀΘU, so that the approximation is FᵀF.
    fn compute_nystrom_factor(&self, products: &Mat<f64>) -> Result<Mat<f64>> {
        let mut projection = matmul(self.basis.view(), products.view().transpose())?;
        copy_lower_to_upper(projection.view_mut());
        let max_entry = compute_max_abs(projection.as_slice());
        let Eigenpairs { values, mut vectors } = compute_all_eigenpairs(projection.view(), max_entry)?;
        for (i, &value) in values.iter().enumerate() {
            scal(
                if value > MIN_RITZ_RATIO * max_entry { 1.0 / value.sqrt() } else { 0.0 },
                vectors.row_mut(i),
            );
        }
        matmul(vectors.view(), products.view())
    }
}
