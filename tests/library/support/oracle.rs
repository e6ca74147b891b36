//! The reference PCA of the stored values: Jacobi's method on the covariance or the Gram matrix,
//! whichever is smaller, all in double-double. Variances are accurate to about 1e-30 of the largest.

use super::double_double::DoubleDouble;
use super::{build_matrix, compute_distance_from_span, compute_dot_product, get_epsilon};
use hotelling::{Mat, Model, Pca, Real};

/// The options that define the analyzed matrix.
#[derive(Clone, Copy, Debug)]
pub struct Problem<'a> {
    /// Whether the mean is removed.
    pub center: bool,
    /// Whether columns are scaled to variance 1.
    pub standardize: bool,
    /// Delta degrees of freedom: the divisor is the total weight minus `ddof`.
    pub ddof: usize,
    /// One weight for each row.
    pub weights: Option<&'a [f64]>,
}

/// The library's defaults.
pub const DEFAULT_PROBLEM: Problem = Problem { center: true, standardize: false, ddof: 1, weights: None };
/// The analysis of the correlation matrix.
pub const STANDARDIZED_PROBLEM: Problem = Problem { standardize: true, ..DEFAULT_PROBLEM };

/// The reference solution of a [`Problem`].
pub struct ExactSolution {
    /// The column means; zero if `center` is false.
    pub mean: Vec<f64>,
    /// Each column's standard deviation about `mean`.
    pub standard_deviations: Vec<f64>,
    /// The divisor of each column.
    pub scale: Vec<f64>,
    /// All min(rows, cols) principal variances, descending.
    pub variances: Vec<f64>,
    /// The axes of the variances above 1e-22 of the largest, with arbitrary signs.
    pub axes: Vec<Vec<f64>>,
}

type DoubleDoubleVectors = Vec<Vec<DoubleDouble>>;

impl Problem<'_> {
    /// The library's options for this problem.
    pub fn build_pca(&self) -> Pca {
        Pca::new().center(self.center).standardize(self.standardize).ddof(self.ddof)
    }

    /// Solves the problem for `x`.
    pub fn solve_exactly<T: Real>(&self, x: &Mat<T>) -> ExactSolution {
        let (mut mean, mut standard_deviations, mut scale, mut columns) = (vec![], vec![], vec![], vec![]);
        let bias_factor = (1.0 - self.ddof as f64 / self.compute_total_weight(x.rows()).high).sqrt();
        for (column_mean, column) in self.compute_centered_columns(x) {
            let column_deviation = compute_extended_norm(&column);
            // Standardizing treats a column that varies by at most its rounding error as constant.
            let is_constant = self.standardize
                && column_deviation.high * bias_factor <= get_epsilon::<T>() * column_mean.abs();
            let divisor =
                if self.standardize && !is_constant { column_deviation } else { DoubleDouble::new(1.0) };
            mean.push(column_mean);
            standard_deviations.push(column_deviation.high);
            scale.push(divisor.high);
            let mask_factor = DoubleDouble::new(f64::from(!is_constant));
            columns.push(column.iter().map(|&z| z * mask_factor / divisor).collect());
        }
        let (variances, axes) = compute_principal_axes(columns);
        ExactSolution { mean, standard_deviations, scale, variances, axes }
    }

    /// The covariance matrix of `x`, correctly rounded and never standardized.
    pub fn compute_covariance<T: Real>(&self, x: &Mat<T>) -> Mat<f64> {
        let z = self.compute_centered_columns(x);
        build_matrix(x.cols(), x.cols(), |i, j| compute_extended_dot(&z[i].1, &z[j].1).high)
    }

    /// For each axis v of `model` with variance λ: vᵀCv, and ‖Cv − λv‖/λ with the preceding axes
    /// projected out. Centering is in double-double, and the cost is linear in the entry count of `x`.
    pub fn measure_eigenpairs(&self, x: &Mat<f64>, model: &Model) -> Vec<(f64, f64)> {
        let (axes, zero) = (model.components(), DoubleDouble::new(0.0));
        let columns: Vec<Vec<f64>> = self
            .compute_centered_columns(x)
            .into_iter()
            .map(|(_, column)| {
                let column: Vec<f64> = column.iter().map(|z| z.high).collect();
                let norm = if self.standardize { compute_dot_product(&column, &column).sqrt() } else { 1.0 };
                column.iter().map(|z| if norm > 0.0 { z / norm } else { 0.0 }).collect()
            })
            .collect();
        let axes = axes.to_mat();
        let measure_eigenpair = |(index, &variance): (usize, &f64)| {
            let (axis, mut scores) = (axes.row(index), vec![0.0; x.rows()]);
            for (column, v) in columns.iter().zip(axis) {
                scores.iter_mut().zip(column).for_each(|(score, z)| *score += v * z);
            }
            let rayleigh_quotient =
                scores.iter().fold(zero, |sum, score| sum + DoubleDouble::new(score * score));
            let residual: Vec<f64> = columns
                .iter()
                .zip(axis)
                .map(|(column, v)| compute_dot_product(column, &scores) / variance - v)
                .collect();
            (rayleigh_quotient.high, compute_distance_from_span(&residual, (0..index).map(|i| axes.row(i))))
        };
        model.explained_variance().iter().enumerate().map(measure_eigenpair).collect()
    }

    fn get_weight(&self, row_index: usize) -> DoubleDouble {
        DoubleDouble::new(self.weights.map_or(1.0, |weights| weights[row_index]))
    }

    fn compute_total_weight(&self, row_count: usize) -> DoubleDouble {
        (0..row_count).map(|i| self.get_weight(i)).sum()
    }

    /// The mean and the entries of each column of Z, where ZᵀZ is the covariance.
    fn compute_centered_columns<T: Real>(&self, x: &Mat<T>) -> Vec<(f64, Vec<DoubleDouble>)> {
        let (get_weight, total_weight) = (|i| self.get_weight(i), self.compute_total_weight(x.rows()));
        let divisor = total_weight - DoubleDouble::new(self.ddof as f64);
        let row_factors: Vec<DoubleDouble> =
            (0..x.rows()).map(|i| (get_weight(i) / divisor).sqrt()).collect();
        // Shifting by a row of nonzero weight makes a constant column exactly zero.
        let shift_row_index = row_factors.iter().position(|factor| factor.high > 0.0).unwrap();
        let center_column = |j| {
            let get_entry = |i| DoubleDouble::new(x[(i, j)].to_f64());
            let (mut shift, mut shifted_mean) = (DoubleDouble::new(0.0), DoubleDouble::new(0.0));
            if self.center {
                shift = get_entry(shift_row_index);
                shifted_mean =
                    (0..x.rows()).map(|i| get_weight(i) * (get_entry(i) - shift)).sum::<DoubleDouble>()
                        / total_weight;
            }
            let entries = (0..x.rows()).map(|i| (get_entry(i) - shift - shifted_mean) * row_factors[i]);
            ((shift + shifted_mean).high, entries.collect())
        };
        (0..x.cols()).map(center_column).collect()
    }
}

fn compute_extended_dot(x: &[DoubleDouble], y: &[DoubleDouble]) -> DoubleDouble {
    super::sum_products(x, y, DoubleDouble::new(0.0))
}

/// A power of two near the largest entry. Dividing by it is exact and keeps squares in range.
fn compute_power_of_two_scale<'a>(entries: impl Iterator<Item = &'a DoubleDouble>) -> DoubleDouble {
    let max_magnitude = entries.fold(f64::MIN_POSITIVE, |max, z| z.high.abs().max(max));
    DoubleDouble::new(max_magnitude.log2().floor().exp2())
}

fn compute_extended_norm(x: &[DoubleDouble]) -> DoubleDouble {
    let scale_factor = compute_power_of_two_scale(x.iter());
    x.iter().map(|&x| (x / scale_factor) * (x / scale_factor)).sum::<DoubleDouble>().sqrt() * scale_factor
}

/// The squared singular values and right singular vectors of the matrix with the given `columns`.
fn compute_principal_axes(mut columns: DoubleDoubleVectors) -> (Vec<f64>, Vec<Vec<f64>>) {
    let scale_factor = compute_power_of_two_scale(columns.iter().flatten());
    columns.iter_mut().flatten().for_each(|z| *z = *z / scale_factor);
    let is_wide = columns[0].len() < columns.len();
    let get_row = |i: usize| columns.iter().map(|column| column[i]).collect();
    let factor_rows: DoubleDoubleVectors =
        if is_wide { (0..columns[0].len()).map(get_row).collect() } else { columns.clone() };
    let n = factor_rows.len();
    let lower_triangle: DoubleDoubleVectors = (0..n)
        .map(|i| factor_rows[..=i].iter().map(|y| compute_extended_dot(&factor_rows[i], y)).collect())
        .collect();
    let eigenpairs =
        solve_jacobi((0..n).map(|i| (0..n).map(|j| lower_triangle[i.max(j)][i.min(j)]).collect()).collect());

    let compute_axis = |(value, vector): &(DoubleDouble, Vec<DoubleDouble>)| -> Vec<f64> {
        if is_wide {
            columns.iter().map(|column| (compute_extended_dot(column, vector) / value.sqrt()).high).collect()
        } else {
            vector.iter().map(|entry| entry.high).collect()
        }
    };
    let resolved_eigenpairs = eigenpairs.iter().take_while(|pair| pair.0.high > 1e-22 * eigenpairs[0].0.high);
    let variances =
        eigenpairs.iter().map(|pair| pair.0.high.max(0.0) * scale_factor.high * scale_factor.high);
    (variances.collect(), resolved_eigenpairs.map(compute_axis).collect())
}

/// The eigenpairs of a positive semidefinite matrix, descending, by cyclic Jacobi rotations.
fn solve_jacobi(mut a: DoubleDoubleVectors) -> Vec<(DoubleDouble, Vec<DoubleDouble>)> {
    let (n, one) = (a.len(), DoubleDouble::new(1.0));
    let build_unit_vector = |i| (0..n).map(|j| DoubleDouble::new(f64::from(i == j))).collect();
    let mut vectors: DoubleDoubleVectors = (0..n).map(build_unit_vector).collect();
    let off_diagonal_threshold = 1e-32 * (0..n).map(|i| a[i][i].high).sum::<f64>();
    let mut has_rotated = true;
    while std::mem::take(&mut has_rotated) {
        for (p, q) in (0..n).flat_map(|p| (p + 1..n).map(move |q| (p, q))) {
            let (app, apq, aqq) = (a[p][p], a[p][q], a[q][q]);
            if apq.high.abs() <= off_diagonal_threshold {
                continue;
            }
            has_rotated = true;
            let cotangent = (aqq - app) / (apq + apq);
            let sign = DoubleDouble::new(cotangent.high.signum());
            let tangent = sign / (sign * cotangent + (one + cotangent * cotangent).sqrt());
            let cos = one / (one + tangent * tangent).sqrt();
            let sin = tangent * cos;
            for matrix in [&mut a, &mut vectors] {
                let [upper_row, lower_row] = matrix.get_disjoint_mut([p, q]).unwrap();
                for (x, y) in upper_row.iter_mut().zip(lower_row) {
                    (*x, *y) = (cos * *x - sin * *y, sin * *x + cos * *y);
                }
            }
            (a[p][p], a[q][q]) = (app - tangent * apq, aqq + tangent * apq);
            (a[p][q], a[q][p]) = (DoubleDouble::new(0.0), DoubleDouble::new(0.0));
            (0..n).for_each(|k| (a[k][p], a[k][q]) = (a[p][k], a[q][k]));
        }
    }
    let mut eigenpairs: Vec<_> = (0..n).map(|i| a[i][i]).zip(vectors).collect();
    eigenpairs.sort_by(|x, y| y.0.high.total_cmp(&x.0.high));
    eigenpairs
}
