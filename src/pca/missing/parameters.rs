//! A probabilistic PCA model as a vector, in which linear extrapolation is meaningful.
//!
//! The covariance is WᵀW + σ²I with W = Q (Λ − σ²I)^(1/2) V, for the components V and any orthogonal Q.
//! Unlike V, the loadings W vary smoothly when variances cross, provided that Q aligns each W with the
//! previous one. The vector contains W, the change of the means, the logarithm of the change of the scales,
//! and σ, all divided by the initial deviations.

use crate::blas::{dot, rot, scal};
use crate::eigen::{RandomVectorGenerator, argsort_descending, orthonormalize_rows};
use crate::error::Result;
use crate::matrix::{ElementType, Mat, MatRef, allocate_zeros, try_collect, try_to_vec};
use crate::operator::matmul;
use crate::pca::Model;
use crate::pca::model::ModelParts;

/// Jacobi sweeps converge quadratically, so nearly orthogonal rows need about four.
const MAX_SWEEP_COUNT: usize = 30;

/// The cosine below which two rows count as orthogonal: the rounding error of a long inner product.
const ORTHOGONALITY_TOLERANCE: f64 = 1e-14;

/// The map between models and parameter vectors.
pub struct Parameterization<'a> {
    initial_model: &'a Model,
    /// The initial deviation of each column in model units, or 1 for a constant column.
    deviations: Vec<f64>,
    /// The unit of σ: the smallest initial deviation of a component that is not rounding noise.
    noise_unit: f64,
}

impl<'a> Parameterization<'a> {
    /// The rank of `initial_model` must not be 0.
    pub fn new(initial_model: &'a Model) -> Result<Self> {
        let compute_deviation = |&variance: &f64| if variance > 0.0 { variance.sqrt() } else { 1.0 };
        let deviations = try_collect(initial_model.column_variances.iter().map(compute_deviation))?;
        let noise_unit = compute_deviation(&initial_model.explained_variance()[initial_model.rank() - 1]);
        Ok(Self { initial_model, deviations, noise_unit })
    }

    /// The largest rounding error of an imputed entry, relative to its column's deviation.
    pub fn estimate_rounding_error(&self) -> f64 {
        let varying_columns =
            (0..self.deviations.len()).filter(|&j| self.initial_model.column_variances[j] > 0.0);
        f64::EPSILON
            * varying_columns
                .map(|j| self.initial_model.mean()[j].abs() / self.get_mean_unit(j))
                .fold(1.0, f64::max)
    }

    fn get_mean_unit(&self, j: usize) -> f64 {
        self.deviations[j] * self.initial_model.scale()[j]
    }

    /// W in model units.
    fn decode_loadings(&self, parameters: &[f64]) -> Result<Mat<f64>> {
        let p = self.deviations.len();
        Mat::from_fn(self.initial_model.n_components(), p, |c, j| parameters[c * p + j] * self.deviations[j])
    }

    /// The parameters of `model`, with its loadings aligned to the loadings in `previous_parameters`.
    pub fn encode_model(&self, model: &Model, previous_parameters: Option<&[f64]>) -> Result<Vec<f64>> {
        let (v, k, p) = (model.components(), model.n_components(), model.n_features());
        let mut rotation = match previous_parameters {
            Some(previous_parameters) => {
                matmul(v, self.decode_loadings(previous_parameters)?.view().transpose())?
            }
            None => Mat::from_fn(k, k, |i, j| f64::from(i == j))?,
        };
        orthonormalize_rows(rotation.view_mut(), 0, &mut RandomVectorGenerator::new(0))?;
        for (c, variance) in model.explained_variance().iter().enumerate() {
            scal((variance - model.noise_variance()).max(0.0).sqrt(), rotation.row_mut(c));
        }
        let loadings = matmul(rotation.view().transpose(), v)?;
        try_collect((0..(k + 2) * p + 1).map(|index| match (index / p, index % p) {
            (c, j) if c < k => loadings[(c, j)] / self.deviations[j],
            (c, j) if c == k => (model.mean()[j] - self.initial_model.mean()[j]) / self.get_mean_unit(j),
            (c, j) if c == k + 1 => (model.scale()[j] / self.initial_model.scale()[j]).ln(),
            _ => model.noise_variance().sqrt() / self.noise_unit,
        }))
    }

    /// The model with these parameters.
    pub fn decode_model(&self, parameters: &[f64]) -> Result<Model> {
        let (initial_model, k, p) =
            (self.initial_model, self.initial_model.n_components(), self.deviations.len());
        let (components, excess_variances) = decompose_loadings(self.decode_loadings(parameters)?)?;
        let column_parameters = MatRef::from_row_major(&parameters[k * p..][..2 * p], 2, p)?;
        let noise_variance = (parameters[(k + 2) * p] * self.noise_unit).powi(2);
        let variances = try_collect(excess_variances.iter().map(|excess| excess + noise_variance))?;
        let compute_mean =
            |j: usize| initial_model.mean()[j] + column_parameters[(0, j)] * self.get_mean_unit(j);
        let mean = try_collect((0..p).map(compute_mean))?;
        let scale = try_collect((0..p).map(|j| initial_model.scale()[j] * column_parameters[(1, j)].exp()))?;
        let residual_variance = noise_variance * (p - k) as f64;
        ModelEstimate { mean, scale, components, variances, residual_variance }.into_model(initial_model)
    }
}

/// The parts of a model that imputation depends on.
pub struct ModelEstimate {
    pub mean: Vec<f64>,
    pub scale: Vec<f64>,
    pub components: Mat<f64>,
    pub variances: Vec<f64>,
    pub residual_variance: f64,
}

impl ModelEstimate {
    /// A model that is valid for imputation only, with its other parts from `template`.
    pub fn into_model(self, template: &Model) -> Result<Model> {
        let Self { mean, scale, components, variances, residual_variance } = self;
        Model::from_parts(ModelParts {
            sample_count: template.n_samples(),
            divisor: template.divisor,
            mean_correction: allocate_zeros(mean.len())?,
            mean,
            scale,
            column_variances: try_to_vec(&template.column_variances)?,
            total_variance: template.total_variance(),
            residual_variance,
            error_bounds: allocate_zeros(variances.len())?,
            is_signal: try_collect(variances.iter().map(|&variance| variance > 0.0))?,
            variances,
            components,
            element_type: ElementType::F64,
            is_centered: template.is_centered(),
            is_whitened: false,
            solver: template.solver(),
        })
    }
}

/// The right singular vectors of `loadings` as rows, and its squared singular values, descending. One-sided
/// Jacobi rotations keep the small ones accurate, which forming WWᵀ would not.
pub fn decompose_loadings(mut loadings: Mat<f64>) -> Result<(Mat<f64>, Vec<f64>)> {
    let (k, p) = (loadings.rows(), loadings.cols());
    for _ in 0..MAX_SWEEP_COUNT {
        let pairs = (0..k).flat_map(|i| (i + 1..k).map(move |j| (i, j)));
        if pairs.filter(|&(i, j)| orthogonalize_pair(loadings.view_mut().get_row_pair(i, j))).count() == 0 {
            break;
        }
    }
    let squared_norms = try_collect((0..k).map(|c| dot(loadings.row(c), loadings.row(c))))?;
    let permutation = argsort_descending(&squared_norms);
    let mut vectors = Mat::from_fn(k, p, |c, j| loadings[(permutation[c], j)])?;
    orthonormalize_rows(vectors.view_mut(), 0, &mut RandomVectorGenerator::new(0))?;
    Ok((vectors, try_collect(permutation.iter().map(|&c| squared_norms[c]))?))
}

/// Rotates two rows so that they are orthogonal. Returns false if they already are.
fn orthogonalize_pair([x, y]: [&mut [f64]; 2]) -> bool {
    let (xx, yy, xy) = (dot(x, x), dot(y, y), dot(x, y));
    if xy.abs() <= ORTHOGONALITY_TOLERANCE * xx.sqrt() * yy.sqrt() {
        return false;
    }
    let (sine, cosine) = (0.5 * (2.0 * xy / (xx - yy)).atan()).sin_cos();
    rot(cosine, sine, x, y);
    true
}
