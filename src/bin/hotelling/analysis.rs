//! The axes that the outputs describe: the principal components, or with `--rotate` the rotated factors.

use anyhow::{Context, Result};
use hotelling::{Mat, Model, Real, RotatedLoadings, Rotation};

use crate::args::RotationMethod;
use crate::data::{Batch, with_matrix};

pub struct Analysis<'a> {
    pub model: &'a Model,
    pub rotation: Option<(RotationMethod, RotatedLoadings)>,
    /// The loadings of the components or factors, k × p.
    pub loadings: Mat<f64>,
}

impl<'a> Analysis<'a> {
    pub fn new(model: &'a Model, method: Option<RotationMethod>) -> Result<Self> {
        let Some(method) = method else {
            return Ok(Self { model, rotation: None, loadings: model.loadings() });
        };
        let criterion = if method == RotationMethod::Varimax { Rotation::Varimax } else { Rotation::Promax };
        let factors = model.rotate_loadings(criterion).with_context(|| {
            format!("--rotate cannot rotate {} components; pass a smaller -k", model.n_components())
        })?;
        Ok(Self { model, loadings: factors.loadings().try_to_mat()?, rotation: Some((method, factors)) })
    }

    pub fn get_component_name(&self, index: usize) -> String {
        format!("{}{}", if self.rotation.is_some() { "RC" } else { "PC" }, index + 1)
    }

    /// The fraction of the total variance that a component or factor explains.
    pub fn get_variance_ratio(&self, index: usize) -> f64 {
        match &self.rotation {
            Some((_, factors)) => factors.explained_variance_ratio()[index],
            None => self.model.explained_variance_ratio()[index],
        }
    }

    /// The standard deviation of a component's scores, or 1 if it is 0 or there is no such component.
    pub fn get_score_standard_deviation(&self, index: usize) -> f64 {
        match self.model.explained_variance().get(index) {
            Some(&variance) if variance > 0.0 && !self.model.is_whitened() && self.rotation.is_none() => {
                variance.sqrt()
            }
            _ => 1.0,
        }
    }

    /// The correlation of each component or factor with each variable, k × p.
    pub fn compute_correlations(&self) -> Result<Mat<f64>> {
        Ok(match &self.rotation {
            Some((_, factors)) => factors.compute_variable_correlations()?,
            None => self.model.correlations(),
        })
    }

    /// The scores of `batch` in row-major order, k per row.
    pub fn compute_scores(&self, batch: Batch) -> Result<Vec<f64>> {
        Ok(with_matrix!(batch.values, |x| convert_to_f64(match &self.rotation {
            Some((_, factors)) => factors.transform(x)?,
            None => self.model.transform(x)?,
        })))
    }
}

pub fn convert_to_f64<T: Real>(matrix: Mat<T>) -> Vec<f64> {
    matrix.into_vec().into_iter().map(Real::to_f64).collect()
}

/// The indices of the `column_count` columns of `matrix` with the largest norms over `row_indices`, in
/// descending order of the norm.
pub fn find_largest_columns(matrix: &Mat<f64>, row_indices: &[usize], column_count: usize) -> Vec<usize> {
    let compute_norm = |j| row_indices.iter().map(|&i| matrix[(i, j)]).fold(0.0, f64::hypot);
    let mut column_norms: Vec<_> = (0..matrix.cols()).map(|j| (j, compute_norm(j))).collect();
    column_norms.sort_by(|a, b| b.1.total_cmp(&a.1));
    column_norms.into_iter().take(column_count).map(|(j, _)| j).collect()
}
