//! Eigenpairs with a bound on the absolute error of each eigenvalue.

use crate::blas::{compute_max_abs, copy_matrix};
use crate::eigen::{Eigenpairs, argsort_descending};
use crate::error::Result;
use crate::matrix::{Mat, MatRef};

pub struct BoundedEigenpairs {
    pub values: Vec<f64>,
    /// One eigenvector per row.
    pub vectors: Mat<f64>,
    pub error_bounds: Vec<f64>,
    /// A measured bound on the error of the trace minus all `values`, or infinity.
    pub residual_error_bound: f64,
}

impl BoundedEigenpairs {
    pub fn new(values: Vec<f64>, vectors: Mat<f64>, error_bounds: Vec<f64>) -> Self {
        Self { values, vectors, error_bounds, residual_error_bound: f64::INFINITY }
    }

    pub fn create_empty(order: usize) -> Result<Self> {
        Ok(Self::new(Vec::new(), Mat::create_zeros(0, order)?, Vec::new()))
    }

    /// Bounds the eigensolver's own error by (4 + √order) ε ‖A‖.
    pub fn from_eigenpairs(Eigenpairs { values, vectors }: Eigenpairs<f64>) -> Self {
        let bound = (4.0 + (vectors.cols() as f64).sqrt()) * f64::EPSILON * compute_max_abs(&values);
        let error_bounds = vec![bound; values.len()];
        Self::new(values, vectors, error_bounds)
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Adds the effect of errors of up to eᵢ eⱼ in the entries of the matrix, where e is `entry_errors`.
    pub fn add_entry_errors(&mut self, entry_errors: &[f64]) {
        for (i, bound) in self.error_bounds.iter_mut().enumerate() {
            *bound += bound_quadratic_form_error(self.vectors.row(i), entry_errors);
        }
    }

    pub fn add_relative_error(&mut self, relative_error: f64) {
        self.error_bounds
            .iter_mut()
            .zip(&self.values)
            .for_each(|(bound, value)| *bound += relative_error * value.abs());
    }

    /// Adds the effect of an error of variance `error_variance` in the scores of pair i.
    pub fn add_score_error(&mut self, i: usize, error_variance: f64) {
        self.error_bounds[i] += error_variance + 2.0 * (error_variance * self.values[i].abs()).sqrt();
    }

    pub fn sort_descending_by(&mut self, get_key: fn(f64) -> f64) -> Result<()> {
        let keys: Vec<_> = self.values.iter().map(|&value| get_key(value)).collect();
        if !keys.is_sorted_by(|a, b| a >= b) {
            let (permutation, mut vectors) =
                (argsort_descending(&keys), Mat::create_zeros(keys.len(), self.vectors.cols())?);
            for (target, &source) in permutation.iter().enumerate() {
                vectors.row_mut(target).copy_from_slice(self.vectors.row(source));
            }
            let [values, error_bounds] = [&self.values, &self.error_bounds]
                .map(|entries| permutation.iter().map(|&i| entries[i]).collect());
            *self = Self { values, vectors, error_bounds, ..*self };
        }
        Ok(())
    }

    pub fn append_vectors(&mut self, vectors: MatRef<f64>) -> Result<()> {
        let (previous_count, order) = (self.vectors.rows(), self.vectors.cols());
        let previous_vectors = std::mem::replace(&mut self.vectors, Mat::create_zeros(0, order)?);
        self.vectors = previous_vectors.resize_rows(previous_count + vectors.rows())?;
        copy_matrix(vectors, self.vectors.view_mut().split_rows(previous_count).1);
        Ok(())
    }

    pub fn truncate_pairs(mut self, pair_count: usize) -> Result<Self> {
        let pair_count = pair_count.min(self.len());
        self.values.truncate(pair_count);
        self.residual_error_bound += self.error_bounds.drain(pair_count..).sum::<f64>();
        Ok(Self { vectors: self.vectors.resize_rows(pair_count)?, ..self })
    }
}

/// (Σ |vᵢ| eᵢ)², the largest |vᵀE v| if each |Eᵢⱼ| ≤ eᵢ eⱼ.
pub fn bound_quadratic_form_error(v: &[f64], e: &[f64]) -> f64 {
    v.iter().zip(e).map(|(v, e)| v.abs() * e).sum::<f64>().powi(2)
}

/// The variance that rounding adds to the scores along `v`, given the column standard `deviations`.
pub fn bound_score_error_variance(v: &[f64], deviations: &[f64]) -> f64 {
    (2.0 + v.len() as f64 / 8.0) * f64::EPSILON * f64::EPSILON * bound_quadratic_form_error(v, deviations)
}
