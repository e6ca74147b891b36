//! Anderson acceleration of a fixed-point iteration x ← g(x).
//!
//! With f = g(x) − x, and ΔF and ΔG the differences of recent values of f and g, the next iterate is
//! g − ΔG γ for the γ that minimizes ‖f − ΔF γ‖.

use std::collections::VecDeque;

use crate::blas::{axpy, dot, scal};
use crate::error::Result;
use crate::matrix::try_to_vec;

/// The history length for long and for short vectors. Older differences approximate a different Jacobian.
const HISTORY_LENGTH_RANGE: [usize; 2] = [3, 8];

/// Within `HISTORY_LENGTH_RANGE`, the differences of f have at most this many entries: 4 MiB.
const MAX_HISTORY_ENTRY_COUNT: usize = 1 << 19;

/// A difference is skipped if less than this fraction of its norm is orthogonal to the newer differences.
const MIN_INDEPENDENT_FRACTION: f64 = 1e-4;

/// A value of g and of f, or a difference of two such pairs.
pub struct Evaluation {
    pub image: Vec<f64>,
    pub residual: Vec<f64>,
}

impl Evaluation {
    fn try_clone(&self) -> Result<Self> {
        Ok(Self { image: try_to_vec(&self.image)?, residual: try_to_vec(&self.residual)? })
    }

    pub fn compute_residual_norm(&self) -> f64 {
        dot(&self.residual, &self.residual).sqrt()
    }

    fn add_multiple(&mut self, factor: f64, other: &Self) {
        axpy(factor, &other.image, &mut self.image);
        axpy(factor, &other.residual, &mut self.residual);
    }

    /// Makes the residual orthogonal to the residuals of `basis`, which are orthonormal.
    fn subtract_projection(&mut self, basis: &[Self]) {
        basis.iter().for_each(|vector| self.add_multiple(-dot(&self.residual, &vector.residual), vector));
    }
}

/// The recent evaluations, newest first.
#[derive(Default)]
pub struct AndersonHistory(VecDeque<Evaluation>);

impl AndersonHistory {
    pub fn get_newest_evaluation(&self) -> Option<&Evaluation> {
        self.0.front()
    }

    /// Discards all evaluations but the newest, so that the next iterate is its image.
    pub fn discard_older_evaluations(&mut self) {
        self.0.truncate(1);
    }

    pub fn push_evaluation(&mut self, evaluation: Evaluation) {
        let [min_length, max_length] = HISTORY_LENGTH_RANGE;
        self.0.truncate((MAX_HISTORY_ENTRY_COUNT / evaluation.residual.len()).clamp(min_length, max_length));
        self.0.push_front(evaluation);
    }

    pub fn is_extrapolating(&self) -> bool {
        self.0.len() > 1
    }

    /// The next iterate, by modified Gram–Schmidt on ΔF. The history must not be empty.
    pub fn compute_next_iterate(&self) -> Result<Vec<f64>> {
        let mut basis = Vec::new();
        for (newer, older) in self.0.iter().zip(self.0.iter().skip(1)) {
            let mut difference = newer.try_clone()?;
            difference.add_multiple(-1.0, older);
            let initial_norm = difference.compute_residual_norm();
            difference.subtract_projection(&basis);
            let norm = difference.compute_residual_norm();
            if norm > MIN_INDEPENDENT_FRACTION * initial_norm {
                scal(1.0 / norm, &mut difference.image);
                scal(1.0 / norm, &mut difference.residual);
                basis.push(difference);
            }
        }
        let mut extrapolated = self.0[0].try_clone()?;
        extrapolated.subtract_projection(&basis);
        Ok(extrapolated.image)
    }
}
