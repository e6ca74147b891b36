//! The statistics of variables. All four matrices are k × p, like the components.

use super::Model;
use crate::matrix::Mat;

impl Model {
    /// Maps each entry of the components, given the standard deviations of its component and its column.
    fn map_components(&self, map_entry: impl Fn(f64, f64, f64) -> f64) -> Mat<f64> {
        let mut mapped_components = self.components.clone();
        for (i, variance) in self.variances.iter().enumerate() {
            for (entry, column_variance) in
                mapped_components.row_mut(i).iter_mut().zip(&self.column_variances)
            {
                *entry = map_entry(*entry, variance.sqrt(), column_variance.sqrt());
            }
        }
        mapped_components
    }

    /// The components scaled by √λ: factor loadings, and FactoMineR's coordinates of the variables.
    /// The loadings of R's `princomp` are the unit [`components`](Self::components).
    pub fn loadings(&self) -> Mat<f64> {
        self.map_components(|entry, deviation, _| entry * deviation)
    }

    /// The correlation of each component's scores with each column; 0 for a constant column.
    pub fn correlations(&self) -> Mat<f64> {
        self.map_components(compute_correlation)
    }

    /// The squared [`correlations`](Self::correlations): the fraction of a column's variance that a
    /// component explains.
    pub fn variable_cos2(&self) -> Mat<f64> {
        self.map_components(|entry, deviation, column_deviation| {
            compute_correlation(entry, deviation, column_deviation).powi(2)
        })
    }

    /// Each column's contribution to each component, in percent. A row sums to 100.
    pub fn variable_contributions(&self) -> Mat<f64> {
        self.map_components(|entry, _, _| 100.0 * entry * entry)
    }
}

fn compute_correlation(entry: f64, deviation: f64, column_deviation: f64) -> f64 {
    if column_deviation > 0.0 { (entry * deviation / column_deviation).clamp(-1.0, 1.0) } else { 0.0 }
}
