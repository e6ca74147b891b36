//! The conditional mean of a row's missing entries under probabilistic PCA.
//!
//! The covariance is Γᵀ(Λ − σ²I)Γ + σ²I, whose inverse is (I − AAᵀ)/σ² with A = Γᵀ(I − σ²Λ⁻¹)^(1/2). Let z₀
//! be the row with its m missing entries set to 0, b = Aᵀz₀, and Aₘ the rows of A for those entries. Then
//!
//! zₘ = (I − AₘAₘᵀ)⁻¹ Aₘ b = Aₘ (I − AₘᵀAₘ)⁻¹ b,
//!
//! and the smaller of the two systems is solved. If cancellation leaves a pivot below `min_pivot`,
//! zₘ = Wₘt instead, where W = AΛ^(1/2) and t minimizes ‖zₒ − Wₒt‖² + σ²‖t‖² over the observed entries.

use super::Model;
use crate::blas::{UpdateMode, dot, gemm, gemm_nt_skinny, rot};
use crate::error::Result;
use crate::matrix::{AlignedMatrix, MatMut, MatRef, allocate_zeros, try_collect};
use crate::simd::{Simd, dispatch_simd};

/// The lower limit of σ², relative to the smallest variance. It makes the solution unique if σ² = 0, and
/// changes a well-determined one by about this fraction.
const MIN_NOISE_FRACTION: f64 = 1e-10;

/// The smallest acceptable pivot of a system, whose entries have absolute errors of about ε.
const MIN_PIVOT: f64 = 1e-5;

pub struct ConditionalMean {
    /// A: p × r, for the r components whose variance exceeds σ².
    factors: AlignedMatrix<f64>,
    /// √λ of those components.
    deviations: Vec<f64>,
    /// σ.
    noise_deviation: f64,
    /// `MIN_PIVOT`, or more if the components are not orthonormal to working precision.
    min_pivot: f64,
}

pub struct SolverWorkspace {
    /// b for each row of a block.
    projections: AlignedMatrix<f64>,
    /// Aₘ.
    missing_factors: AlignedMatrix<f64>,
    /// The Gram matrix AₘAₘᵀ or AₘᵀAₘ, or the factor R of the least-squares problem.
    system_matrix: AlignedMatrix<f64>,
    solution: Vec<f64>,
}

impl ConditionalMean {
    /// Returns `None` if the model's covariance is a multiple of I, so that every conditional mean is 0.
    pub fn new(model: &Model) -> Result<Option<Self>> {
        let mut component_indices = try_collect(0..model.n_components())?;
        component_indices.retain(|&c| model.is_signal[c]);
        let min_variance =
            component_indices.iter().map(|&c| model.variances[c]).fold(f64::INFINITY, f64::min);
        // If the components span all nonconstant columns, the last variance can serve as σ²:
        // the covariance is the same, and the systems are well conditioned.
        let nonconstant_column_count =
            model.column_variances.iter().filter(|&&variance| variance > 0.0).count();
        let noise_variance =
            match component_indices.len() >= nonconstant_column_count && model.noise_variance() == 0.0 {
                true if !model.is_assigned => min_variance,
                _ => model.noise_variance().max(MIN_NOISE_FRACTION * min_variance),
            };
        component_indices.retain(|&c| model.variances[c] > noise_variance);
        if component_indices.is_empty() {
            return Ok(None);
        }
        let mut factors = AlignedMatrix::create_zeros(model.n_features(), component_indices.len())?;
        for (index, &c) in component_indices.iter().enumerate() {
            let shrinkage = (1.0 - noise_variance / model.variances[c]).sqrt();
            model
                .components
                .row(c)
                .iter()
                .enumerate()
                .for_each(|(j, v)| factors.row_mut(j)[index] = shrinkage * v);
        }
        let deviations = try_collect(component_indices.iter().map(|&c| model.variances[c].sqrt()))?;
        let min_pivot = MIN_PIVOT.max(model.estimate_min_cancellation_ratio()?);
        Ok(Some(Self { factors, deviations, noise_deviation: noise_variance.sqrt(), min_pivot }))
    }

    /// A workspace for blocks of up to `max_row_count` rows.
    pub fn create_workspace(&self, max_row_count: usize) -> Result<SolverWorkspace> {
        let (p, r) = (self.factors.rows(), self.factors.cols());
        Ok(SolverWorkspace {
            projections: AlignedMatrix::create_zeros(max_row_count, r)?,
            missing_factors: AlignedMatrix::create_zeros(p, r)?,
            system_matrix: AlignedMatrix::create_zeros(r, r)?,
            solution: allocate_zeros(r)?,
        })
    }

    /// Replaces the zeros of row i in the columns
    /// `missing_col_indices[row_offsets[i]..row_offsets[i + 1]]`, which ascend, by their conditional means.
    pub fn impute_rows(
        &self,
        mut rows: MatMut<f64>,
        row_offsets: &[usize],
        missing_col_indices: &[usize],
        workspace: &mut SolverWorkspace,
    ) -> Result<()> {
        let projections = workspace.projections.as_padded_view_mut().row_range(0..rows.rows());
        gemm(projections, UpdateMode::Set, rows.view(), self.factors.as_padded_view());
        for i in 0..rows.rows() {
            let (row, missing_col_indices) =
                (rows.row(i), &missing_col_indices[row_offsets[i]..row_offsets[i + 1]]);
            if (1..row.len()).contains(&missing_col_indices.len())
                && !self.solve_normal_equations(i, row, missing_col_indices, workspace)
            {
                self.solve_least_squares(row, missing_col_indices, workspace)?;
            }
        }
        Ok(())
    }

    /// Returns false, with `row` unchanged, if a pivot is below `min_pivot`. Costs O(m r · min(m, r)).
    fn solve_normal_equations(
        &self,
        row_index: usize,
        row: &mut [f64],
        missing_col_indices: &[usize],
        workspace: &mut SolverWorkspace,
    ) -> bool {
        let SolverWorkspace { projections, missing_factors, system_matrix, solution } = workspace;
        let (m, r, b) = (missing_col_indices.len(), self.factors.cols(), projections.row(row_index));
        for (index, &j) in missing_col_indices.iter().enumerate() {
            missing_factors.row_mut(index).copy_from_slice(self.factors.row(j));
        }
        let (a, order) = (missing_factors.view().row_range(0..m), m.min(r));
        let (mut gram, solution) =
            (system_matrix.as_padded_view_mut().row_range(0..order), &mut solution[..order]);
        if m < r {
            gram.fill(0.0);
            gemm_nt_skinny(gram.get_block(0..m, 0..m), a, a);
            solution.fill(0.0);
            gemm_nt_skinny(MatMut::from_row(solution), MatRef::from_row(b), a);
        } else {
            gemm(
                gram.reborrow(),
                UpdateMode::Set,
                a.transpose(),
                missing_factors.as_padded_view().row_range(0..m),
            );
            solution.copy_from_slice(b);
        }
        let is_solved = solve_identity_minus_gram(gram, solution, self.min_pivot);
        for (index, &j) in missing_col_indices.iter().enumerate().filter(|_| is_solved) {
            row[j] = if m < r { solution[index] } else { dot(a.row(index), solution) };
        }
        is_solved
    }

    /// Updates the QR factorization of σI by one row of W for each observed entry. Costs O(p r²).
    fn solve_least_squares(
        &self,
        row: &mut [f64],
        missing_col_indices: &[usize],
        workspace: &mut SolverWorkspace,
    ) -> Result<()> {
        let (r, t) = (self.factors.cols(), &mut workspace.solution[..]);
        let mut upper_triangle = workspace.system_matrix.view_mut();
        upper_triangle.fill(0.0);
        (0..r).for_each(|c| upper_triangle[(c, c)] = self.noise_deviation);
        t.fill(0.0);
        let mut w = allocate_zeros::<f64>(r)?;
        let copy_loadings = |j: usize, w: &mut [f64]| {
            w.iter_mut()
                .zip(self.factors.row(j))
                .zip(&self.deviations)
                .for_each(|((w, a), deviation)| *w = a * deviation);
        };
        for j in (0..row.len()).filter(|j| missing_col_indices.binary_search(j).is_err()) {
            copy_loadings(j, &mut w);
            let mut observed_value = [row[j]];
            for c in 0..r {
                let norm = upper_triangle[(c, c)].hypot(w[c]);
                let (cosine, sine) = (upper_triangle[(c, c)] / norm, w[c] / norm);
                rot(cosine, sine, &mut upper_triangle.row(c)[c..], &mut w[c..]);
                rot(cosine, sine, &mut t[c..=c], &mut observed_value);
            }
        }
        solve_upper_triangular(upper_triangle.view(), t);
        for &j in missing_col_indices {
            copy_loadings(j, &mut w);
            row[j] = dot(&w, t);
        }
        Ok(())
    }
}

/// Overwrites `rhs` with (I − G)⁻¹ `rhs`, by symmetric Gaussian elimination on the padded rows of `gram`.
/// Returns false if a pivot is below `min_pivot`.
fn solve_identity_minus_gram(mut gram: MatMut<f64>, rhs: &mut [f64], min_pivot: f64) -> bool {
    // The system solved is (G − I) x = −rhs, which needs no negation of G.
    for (i, rhs) in rhs.iter_mut().enumerate() {
        (gram[(i, i)], *rhs) = (gram[(i, i)] - 1.0, -*rhs);
    }
    dispatch_simd!(|s| {
        let (order, lane_count) = (rhs.len(), s.get_lane_count::<f64>());
        for i in 0..order {
            if gram[(i, i)].is_nan() || gram[(i, i)] > -min_pivot {
                return false;
            }
            let negated_inverse_pivot = -1.0 / gram[(i, i)];
            for j in i + 1..order {
                let [pivot_row, row] = gram.get_row_pair(i, j);
                let multiplier = pivot_row[j] * negated_inverse_pivot;
                let cols = j / lane_count * lane_count..order.next_multiple_of(lane_count);
                for (x, y) in pivot_row[cols.clone()]
                    .chunks_exact(lane_count)
                    .zip(row[cols].chunks_exact_mut(lane_count))
                {
                    s.splat(multiplier).mul_add(s.load(x), s.load(y)).store(y);
                }
                rhs[j] += multiplier * rhs[i];
            }
        }
        solve_upper_triangular(gram.view(), rhs);
        true
    })
}

/// Back substitution with the leading block of `upper_triangle`.
#[inline(always)]
fn solve_upper_triangular(upper_triangle: MatRef<f64>, rhs: &mut [f64]) {
    for i in (0..rhs.len()).rev() {
        let row = upper_triangle.row(i);
        let off_diagonal_sum: f64 = row[i + 1..].iter().zip(&rhs[i + 1..]).rev().map(|(a, x)| a * x).sum();
        rhs[i] = (rhs[i] - off_diagonal_sum) / row[i];
    }
}
