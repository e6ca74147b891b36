//! Rotated loadings M L, for the k × p loadings L and a k × k matrix M, and the scores Y M⁻¹ that
//! reconstruct the same rows from the whitened scores Y.

use super::Model;
use super::row_evaluation::OVERFLOW_ERROR;
use super::varimax::compute_varimax_rotation;
use crate::blas::{axpy, compute_max_abs, copy_matrix, dot, scal};
use crate::eigen::normalize_sign;
use crate::error::{Error, Result, check_component_count};
use crate::matrix::{Data, Mat, MatRef, try_collect, try_to_vec};
use crate::operator::matmul;
use crate::real::Precision;

/// The power to which promax raises the varimax loadings, as in R's `promax`.
const PROMAX_POWER: i32 = 4;

/// A column whose loadings are below this fraction of its standard deviation is uncorrelated with all
/// components up to rounding. Kaiser normalization would amplify that rounding, so it omits the column.
const MIN_MULTIPLE_CORRELATION: f64 = 1e-10;

/// The number of scores that are rotated per chunk: 8 MiB in `f64`.
const SCORE_CHUNK_ENTRY_COUNT: usize = 1 << 20;

/// A criterion by which [`Model::rotate_loadings`] simplifies the loadings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rotation {
    /// Varimax with Kaiser normalization. The factors are uncorrelated.
    Varimax,
    /// Promax with power 4, from the varimax solution. The factors may be correlated.
    Promax,
}

/// The k rotated factors of a model.
///
/// They are ordered by the descending sum of squares of the varimax loadings, and the varimax loading of
/// largest magnitude is positive in each.
#[derive(Clone, Debug, PartialEq)]
pub struct RotatedLoadings {
    loadings: Mat<f64>,
    /// M.
    rotation: Mat<f64>,
    inverse_rotation: Mat<f64>,
    correlations: Mat<f64>,
    variances: Vec<f64>,
    variance_ratios: Vec<f64>,
    whitened_model: Model,
}

impl RotatedLoadings {
    /// The rotated loadings: k × p, like [`Model::loadings`]. For promax they are the pattern matrix.
    pub fn loadings(&self) -> MatRef<'_, f64> {
        self.loadings.view()
    }

    /// The k × k matrix T that R calls `rotmat`: factor j has the loadings Σᵢ Tᵢⱼ Lᵢ, where Lᵢ are those
    /// of component i.
    pub fn rotation_matrix(&self) -> MatRef<'_, f64> {
        self.rotation.view().transpose()
    }

    /// The k × k correlation matrix of the factors, (TᵀT)⁻¹. For varimax it is the identity.
    pub fn correlations(&self) -> MatRef<'_, f64> {
        self.correlations.view()
    }

    /// The variance that each factor explains: the diagonal of Φ L Lᵀ, for the factors'
    /// [`correlations`](Self::correlations) Φ and [`loadings`](Self::loadings) L, as in psych. For varimax
    /// it is the sum of a factor's squared loadings. The factors explain the same total variance as the
    /// components.
    pub fn explained_variance(&self) -> &[f64] {
        &self.variances
    }

    /// Each variance as a fraction of [`Model::total_variance`].
    pub fn explained_variance_ratio(&self) -> &[f64] {
        &self.variance_ratios
    }

    /// The correlation of each factor with each column: k × p, like [`Model::correlations`]. For
    /// standardized data it is the structure matrix.
    ///
    /// # Errors
    /// [`Error::Memory`].
    pub fn compute_variable_correlations(&self) -> Result<Mat<f64>> {
        matmul(self.inverse_rotation.view().transpose(), self.whitened_model.correlations().view())
    }

    /// The factor scores of the rows of `x`. Over the fitted data, their covariance is
    /// [`correlations`](Self::correlations).
    ///
    /// # Errors
    /// [`Error::Columns`], [`Error::NotFinite`], [`Error::Range`], [`Error::Length`], [`Error::Unsupported`],
    /// [`Error::Cancelled`] and [`Error::Memory`], as for [`Model::transform`].
    pub fn transform<D: Data>(&self, x: D) -> Result<Mat<D::Element>> {
        let mut scores = self.whitened_model.transform(x)?;
        let chunk_row_count = SCORE_CHUNK_ENTRY_COUNT.div_ceil(scores.cols());
        for (_, chunk) in scores.view_mut().into_row_chunks(chunk_row_count) {
            copy_matrix(matmul(chunk.view(), self.inverse_rotation.view())?.view(), chunk);
        }
        match compute_max_abs(scores.as_slice()).is_nan() {
            true => Err(OVERFLOW_ERROR),
            false => Ok(scores),
        }
    }
}

impl Model {
    /// Rotates the [`loadings`](Self::loadings) towards a simple structure, in which each column loads on
    /// few factors. The factors span the same subspace as the components.
    ///
    /// ```
    /// # use hotelling::{MatRef, Pca, Rotation};
    /// let correlation = [1.0, 0.8, 0.1, 0.8, 1.0, 0.1, 0.1, 0.1, 1.0];
    /// let model = Pca::new().components(2).fit_covariance_matrix(MatRef::from_row_major(&correlation, 3, 3)?, None, 100)?;
    /// let rotated = model.rotate_loadings(Rotation::Varimax)?;
    /// assert!(rotated.loadings()[(0, 0)] > 0.9 && rotated.loadings()[(1, 2)] > 0.9);
    /// assert!((rotated.explained_variance()[0] - 1.8).abs() < 0.01);
    /// assert!(rotated.compute_variable_correlations()?[(1, 2)] > 0.9);
    /// # Ok::<(), hotelling::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Components`] if a component is rounding noise: [`truncate`](Self::truncate) the model to its
    /// [`rank`](Self::rank). [`Error::Unsupported`] if the promax factors are linearly dependent,
    /// [`Error::IterationLimit`], [`Error::Cancelled`] and [`Error::Memory`].
    pub fn rotate_loadings(&self, rotation: Rotation) -> Result<RotatedLoadings> {
        let (k, p) = (self.n_components(), self.n_features());
        check_component_count(k, self.rank().min(p))?;
        let loadings = Mat::from_fn(k, p, |c, j| self.components[(c, j)] * self.variances[c].sqrt())?;
        let varimax_rotation = compute_varimax_rotation(
            self.normalize_loadings(&loadings)?.view(),
            self.progress.get_reporter(),
        )?;
        let varimax_rotation =
            order_factors(&varimax_rotation, &loadings, self.element_type.get_precision())?;
        let (rotation, inverse_rotation, correlations) = match rotation {
            Rotation::Varimax => {
                let inverse = varimax_rotation.view().transpose().try_to_mat()?;
                (varimax_rotation, inverse, Mat::from_fn(k, k, |i, j| f64::from(i == j))?)
            }
            Rotation::Promax => {
                let promax_rotation =
                    self.compute_promax_rotation(matmul(varimax_rotation.view(), loadings.view())?)?;
                let inverse = invert_matrix(promax_rotation.view())?;
                let correlations = matmul(inverse.view().transpose(), inverse.view())?;
                (promax_rotation, inverse, correlations)
            }
        };
        // The components are orthonormal, so Φ (M L)(M L)ᵀ = M⁻ᵀ Λ Mᵀ.
        let distribute_over_factors = |component_values: &[f64]| {
            let compute_term = |j, c| inverse_rotation[(c, j)] * rotation[(j, c)] * component_values[c];
            try_collect((0..k).map(|j| (0..k).map(|c| compute_term(j, c)).sum::<f64>()))
        };
        Ok(RotatedLoadings {
            variances: distribute_over_factors(&self.variances)?,
            variance_ratios: distribute_over_factors(self.explained_variance_ratio())?,
            loadings: matmul(rotation.view(), loadings.view())?,
            rotation,
            inverse_rotation,
            correlations,
            whitened_model: self.copy_leading_components(k)?.with_whitening(true).compute_derived_state()?,
        })
    }

    /// Kaiser normalization: the columns of `loadings`, each scaled to unit length.
    fn normalize_loadings(&self, loadings: &Mat<f64>) -> Result<Mat<f64>> {
        let compute_norm = |j| loadings.view().iter_col(j).fold(0.0, f64::hypot);
        let mut column_norms = try_collect((0..loadings.cols()).map(|j| (j, compute_norm(j))))?;
        column_norms.retain(|&(j, norm)| {
            let deviation = self.column_variances[j].sqrt();
            deviation > 0.0 && norm > MIN_MULTIPLE_CORRELATION * deviation
        });
        Mat::from_fn(loadings.rows(), column_norms.len(), |c, index| {
            let (j, norm) = column_norms[index];
            loadings[(c, j)] / norm
        })
    }

    /// The least-squares solution M of M L = Q, where Q holds the signed powers of `varimax_loadings`, with
    /// its rows scaled so that the factors have variance 1.
    fn compute_promax_rotation(&self, varimax_loadings: Mat<f64>) -> Result<Mat<f64>> {
        let (k, mut target_loadings) = (self.n_components(), varimax_loadings);
        for c in 0..k {
            // The scale of a row does not affect the result. Removing it prevents overflow.
            let max_magnitude = compute_max_abs(target_loadings.row(c));
            target_loadings
                .row_mut(c)
                .iter_mut()
                .for_each(|x| *x = (*x / max_magnitude).powi(PROMAX_POWER).copysign(*x));
        }
        // With L = Λ^(1/2) Γ, M = Q Γᵀ (ΓΓᵀ)⁻¹ Λ^(−1/2).
        let inverse_gram = invert_matrix(matmul(self.components(), self.components().transpose())?.view())?;
        let coordinates = matmul(
            matmul(target_loadings.view(), self.components().transpose())?.view(),
            inverse_gram.view(),
        )?;
        let mut rotation =
            Mat::from_fn(k, k, |i, c| coordinates[(i, c)] * self.derived_state.inverse_deviations[c])?;
        let inverse = invert_matrix(rotation.view())?;
        (0..k).for_each(|c| scal(inverse.view().iter_col(c).fold(0.0, f64::hypot), rotation.row_mut(c)));
        Ok(rotation)
    }
}

/// The rows of `rotation`, in the order and with the signs that [`RotatedLoadings`] documents.
fn order_factors(rotation: &Mat<f64>, loadings: &Mat<f64>, precision: Precision) -> Result<Mat<f64>> {
    let rotated_loadings = matmul(rotation.view(), loadings.view())?;
    let mut factor_squared_norms = try_collect(
        (0..rotated_loadings.rows()).map(|c| (c, dot(rotated_loadings.row(c), rotated_loadings.row(c)))),
    )?;
    factor_squared_norms.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let mut ordered_rotation =
        Mat::from_fn(rotation.rows(), rotation.cols(), |i, j| rotation[(factor_squared_norms[i].0, j)])?;
    for (i, &(c, _)) in factor_squared_norms.iter().enumerate() {
        let mut signed_loadings = try_to_vec(rotated_loadings.row(c))?;
        normalize_sign(&mut signed_loadings, precision);
        if signed_loadings != rotated_loadings.row(c) {
            scal(-1.0, ordered_rotation.row_mut(i));
        }
    }
    Ok(ordered_rotation)
}

/// Gauss–Jordan elimination with partial pivoting.
fn invert_matrix(matrix: MatRef<f64>) -> Result<Mat<f64>> {
    let k = matrix.rows();
    let mut augmented_matrix =
        Mat::from_fn(k, 2 * k, |i, j| if j < k { matrix[(i, j)] } else { f64::from(j - k == i) })?;
    let mut rows = augmented_matrix.view_mut();
    for j in 0..k {
        let pivot_index =
            (j..k).max_by(|&a, &b| rows[(a, j)].abs().total_cmp(&rows[(b, j)].abs())).unwrap_or(j);
        if pivot_index != j {
            let [row, pivot_row] = rows.get_row_pair(j, pivot_index);
            row.swap_with_slice(pivot_row);
        }
        scal(1.0 / rows[(j, j)], rows.row(j));
        for i in (0..k).filter(|&i| i != j) {
            let [pivot_row, row] = rows.get_row_pair(j, i);
            axpy(-row[j], pivot_row, row);
        }
    }
    if compute_max_abs(augmented_matrix.as_slice()).is_nan() {
        return Err(Error::Unsupported {
            reason: "the promax factors are linearly dependent; use fewer components or Rotation::Varimax",
        });
    }
    augmented_matrix.view().col_range(k..2 * k).try_to_mat()
}
