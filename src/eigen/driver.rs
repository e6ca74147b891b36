//! The choice between the Lanczos iteration and the dense solver, for each kind of input.

use super::dense::DenseSolver;
use super::lanczos::{ApplyFn, LanczosSolution, MIN_SINGLE_EIGENVALUE_RATIO, limit_pair_count};
use super::operator::{BufferedOperator, TryApplyFn};
use super::selection::{ComputeEigenvectors, cast_eigenvalues};
use super::sparse::SymmetricSparseMatrix;
use super::{
    Eigen, EigenpairCountFn, Eigenpairs, LanczosOutcome, LanczosSolver, MAX_DENSE_FALLBACK_ORDER, Method,
    Selection, Statistics, estimate_dense_cost, normalize_sign, validate_symmetric,
};
use crate::blas::{FUSED_VECTOR_COUNT, copy_matrix, symm};
use crate::error::{Error, Result};
use crate::matrix::{Mat, MatMut, MatRef};
use crate::operator::matmul;
use crate::parallel;
use crate::progress::{ProgressReporter, Stage};
use crate::real::{Precision, Real};

/// The largest triangle size for which a single vector is faster than a block of four. From the L3 cache, a
/// pass with one vector takes about a quarter of the time; from memory, both take nearly the same.
const MAX_SINGLE_VECTOR_BYTES: usize = 26 << 20;

/// Up to this order the dense solver is always cheaper, and the cost comparison would be a significant
/// fraction of its run time.
const MAX_ALWAYS_DENSE_ORDER: usize = 32;

/// The cost of `symm` per byte of the full matrix and per vector, in multiply-adds at the processor's
/// peak: for one vector, 20 bytes of the triangle per cycle; for a block, 40% of the peak rate.
const SINGLE_VECTOR_COST_PER_BYTE: f64 = 0.2;
const BLOCK_VECTOR_COST_PER_BYTE: f64 = 0.3;

/// The cost of the allocations and the thread synchronization of one product with a stored matrix.
const PRODUCT_OVERHEAD_COST: f64 = 1e5;

/// The cost of one Lanczos step per matrix element, which determines whether to enter the thread pool.
const STEP_COST_PER_ELEMENT: f64 = 16.0;

/// The assumed cost of a caller's operator per vector element. The true cost is unknown, so this is several
/// times that of a stencil: the Chebyshev filter, which requires more operator products than Lanczos, is
/// used only if convergence is slow.
const OPERATOR_COST_PER_ELEMENT: f64 = 200.0;

/// The cost of the dense solver in `f32` relative to `f64`: only its vectorized parts are twice as fast.
const F32_DENSE_COST_RATIO: f64 = 0.6;

/// The number of largest eigenpairs to compute, for each solver that may be chosen.
#[derive(Clone, Copy)]
pub struct EigenpairCounts<'a> {
    pub count_lanczos_pairs: EigenpairCountFn<'a>,
    pub count_dense_pairs: EigenpairCountFn<'a>,
}

/// Computes all eigenpairs of the symmetric matrix `a`, without validating it. `max_abs` is about max |aᵢⱼ|.
pub fn compute_all_eigenpairs(a: MatRef<f64>, max_abs: f64) -> Result<Eigenpairs<f64>> {
    DenseSolver::default().solve_matrix(a, max_abs, ComputeEigenvectors::All)
}

/// Computes all eigenvalues of a symmetric tridiagonal matrix, without validating it.
pub fn compute_tridiagonal_eigenvalues(diagonal: &[f64], off_diagonal: &[f64]) -> Result<Vec<f64>> {
    Ok(DenseSolver::default().solve_tridiagonal(diagonal, off_diagonal, ComputeEigenvectors::No)?.values)
}

/// Computes the largest eigenpairs of `a` by the dense solver, whose residuals are at the rounding level.
/// `count_pairs` receives all eigenvalues.
pub fn compute_largest_by_dense_solver<T: Real>(
    a: MatRef<T>,
    max_abs: f64,
    count_pairs: EigenpairCountFn,
    progress: ProgressReporter,
) -> Result<Eigenpairs<T>> {
    let solver = DenseSolver { leaf_order: None, progress };
    solver.solve_matrix(a, max_abs, ComputeEigenvectors::Largest(count_pairs))
}

/// Computes the largest eigenpairs of `a`, whose rows or columns must be contiguous, by Lanczos if that
/// is cheaper than the dense solver. Residuals are within twice the residual tolerance of `precision`.
pub fn compute_largest_by_cheapest_solver(
    a: MatRef<f64>,
    max_abs: f64,
    pair_counts: EigenpairCounts,
    precision: Precision,
    seed: u64,
    progress: ProgressReporter,
) -> Result<Eigenpairs<f64>> {
    let run_dense_solver =
        || compute_largest_by_dense_solver(a, max_abs, pair_counts.count_dense_pairs, progress);
    if a.rows() <= MAX_ALWAYS_DENSE_ORDER {
        return run_dense_solver();
    }
    let dense_solver = DenseSolver { leaf_order: None, progress };
    let driver = EigenDriver { seed, dense_solver, ..EigenDriver::default() };
    let (order, count_pairs) = (a.rows(), pair_counts.count_lanczos_pairs);
    if precision == Precision::Double || !precision.is_in_safe_range(max_abs) {
        let eigen = driver.iterate_on_matrix(a, max_abs, count_pairs)?;
        return eigen.map_or_else(run_dense_solver, |eigen| Ok(eigen.pairs));
    }
    let mut lanczos = driver.configure_dense_lanczos::<f32>(order);
    if !driver.should_iterate::<f64>(&mut lanczos, order, count_pairs(&[])) {
        return run_dense_solver();
    }
    lanczos.trace = compute_trace(a);
    // The products read half the bytes, and the basis stays in `f64`.
    let mut rounded_matrix = Mat::<f32>::create_zeros(order, order)?;
    copy_matrix(a, rounded_matrix.view_mut());
    let count_resolvable_pairs = |values: &[f64]| {
        let (pair_count, limit) =
            (count_pairs(values), limit_pair_count(values, MIN_SINGLE_EIGENVALUE_RATIO));
        // A few small Ritz values appear long before the larger eigenvalues are all found.
        let is_limit_reliable = pair_count <= values.len() || limit <= values.len() - values.len() / 4;
        if is_limit_reliable { pair_count.min(limit) } else { pair_count }
    };
    let outcome =
        lanczos.compute_eigenpairs(&mut |x, y| symm(rounded_matrix.view(), x, y), &count_resolvable_pairs)?;
    drop(rounded_matrix);
    let LanczosOutcome::Converged(LanczosSolution { pairs, .. }) = outcome else { return run_dense_solver() };
    if pairs.values.len() >= count_pairs(&pairs.values) && has_single_accuracy(a, &pairs)? {
        return Ok(pairs);
    }
    let mut double_lanczos = driver.configure_dense_lanczos::<f64>(order);
    (double_lanczos.relative_tolerance, double_lanczos.cost_budget, double_lanczos.trace) =
        (lanczos.relative_tolerance, lanczos.cost_budget, lanczos.trace);
    match double_lanczos.compute_eigenpairs(&mut |x, y| symm(a, x, y), count_pairs)? {
        LanczosOutcome::Converged(solution) => Ok(solution.pairs),
        LanczosOutcome::Abandoned => run_dense_solver(),
    }
}

/// Whether `pairs` of the rounded matrix have residuals in `a` within twice the `f32` residual tolerance. They
/// are measured only if the rounding could exceed it.
fn has_single_accuracy(a: MatRef<f64>, Eigenpairs { values, vectors }: &Eigenpairs<f64>) -> Result<bool> {
    let first_index =
        values.partition_point(|&value| value >= Precision::Single.get_min_resolvable_ratio() * values[0]);
    let small_vectors = vectors.view().row_range(first_index..values.len());
    let products = matmul(a, small_vectors.transpose())?;
    Ok(values[first_index..].iter().enumerate().all(|(i, value)| {
        let residuals = products.view().iter_col(i).zip(small_vectors.row(i)).map(|(y, x)| y - value * x);
        residuals.map(|r| r * r).sum::<f64>().sqrt()
            <= 2.0 * Precision::Single.get_residual_tolerance() * value
    }))
}

/// The trace, unless the smallest diagonal entry is repeated and negative: a fit marks constant columns so, and
/// their isolated eigenvalue would make any spectrum appear flat.
fn compute_trace<T: Real>(a: MatRef<T>) -> Option<f64> {
    let diagonal = (0..a.rows()).map(|i| a[(i, i)].to_f64());
    let min_entry = diagonal.clone().fold(0.0, f64::min);
    (min_entry == 0.0 || diagonal.clone().filter(|&entry| entry == min_entry).count() == 1)
        .then(|| diagonal.sum())
}

/// The expected cost of [`compute_largest_by_cheapest_solver`] for `pair_count` pairs.
pub fn estimate_largest_eigenpairs_cost(order: usize, pair_count: usize, precision: Precision) -> f64 {
    let lanczos = match precision {
        Precision::Single => EigenDriver::default().configure_dense_lanczos::<f32>(order),
        Precision::Double => EigenDriver::default().configure_dense_lanczos::<f64>(order),
    };
    lanczos.estimate_cost(pair_count).min(estimate_dense_cost(order, pair_count))
}

/// The validated options of both solvers.
#[derive(Clone, Copy, Default)]
pub struct EigenDriver<'a> {
    pub method: Method,
    pub seed: u64,
    pub dense_solver: DenseSolver<'a>,
    pub tolerance: Option<f64>,
    pub max_iterations: Option<usize>,
    /// One vector per row.
    pub initial_vectors: Option<MatRef<'a, f64>>,
    /// Whether an iteration computes the smallest pairs instead of the largest.
    pub selects_smallest: bool,
}

impl<'a> EigenDriver<'a> {
    /// Runs Lanczos on `a`, whose rows or columns must be contiguous. Returns `None` if the dense solver
    /// is to be used instead.
    pub fn iterate_on_matrix<T: Real>(
        self,
        a: MatRef<T>,
        max_abs: f64,
        count_pairs: EigenpairCountFn,
    ) -> Result<Option<Eigen<T>>> {
        let (order, a) = (a.rows(), if a.has_contiguous_rows() { a } else { a.transpose() });
        let mut lanczos = self.configure_dense_lanczos::<T>(order);
        if !T::PRECISION.is_in_safe_range(max_abs)
            || !self.should_iterate::<T>(&mut lanczos, order, count_pairs(&[]))
        {
            return Ok(None);
        }
        lanczos.trace = compute_trace(a);
        let is_parallel = parallel::should_parallelize(STEP_COST_PER_ELEMENT * (order * order) as f64);
        let outcome = parallel::run_in_pool(is_parallel, || {
            lanczos.compute_eigenpairs(&mut |x, y| symm(a, x, y), count_pairs)
        });
        self.convert_outcome(outcome, true)
    }

    /// Computes the `pair_count` extreme eigenpairs of a sparse matrix.
    pub fn solve_sparse_matrix<T: Real>(
        self,
        matrix: SymmetricSparseMatrix,
        pair_count: usize,
    ) -> Result<Eigen<T>> {
        let order = matrix.get_order();
        let mut strips = matrix.allocate_strips()?;
        let mut apply_operator = |x: MatRef<f64>, y: MatMut<f64>| matrix.multiply_block(x, y, &mut strips);
        let run_recurrence = |recurrence, current_block: MatMut<f64>, previous_block: MatMut<f64>| {
            matrix.run_recurrence(recurrence, current_block, previous_block)
        };
        // The kernels compute in `f64` for either element type.
        let mut lanczos =
            self.configure_lanczos::<T>(order, Precision::Double, matrix.estimate_product_cost());
        lanczos.fused_recurrence = Some(&run_recurrence);
        let can_form_matrix = order <= MAX_DENSE_FALLBACK_ORDER;
        let should_iterate = if can_form_matrix && self.max_iterations.is_none() {
            self.should_iterate::<T>(&mut lanczos, order, pair_count)
        } else {
            self.allows_iteration()
        };
        if should_iterate
            && let outcome = parallel::run_in_pool(matrix.should_parallelize(), || {
                lanczos.compute_eigenpairs(&mut apply_operator, &|_| pair_count)
            })
            && let Some(eigen) = self.convert_outcome(outcome, can_form_matrix)?
        {
            return Ok(eigen);
        }
        self.form_and_solve_matrix(order, &mut apply_operator, pair_count)
    }

    /// Computes the `pair_count` extreme eigenpairs of a caller's operator.
    pub fn solve_operator<T: Real>(
        self,
        order: usize,
        try_apply_operator: TryApplyFn<T>,
        pair_count: usize,
    ) -> Result<Eigen<T>> {
        let mut lanczos =
            self.configure_lanczos::<T>(order, T::PRECISION, OPERATOR_COST_PER_ELEMENT * order as f64);
        (lanczos.starts_with_single_vector, lanczos.validates_symmetry) = (true, true);
        let mut operator = BufferedOperator::new(try_apply_operator, lanczos.block_size, order)?;
        let mut apply_operator = |x: MatRef<f64>, y: MatMut<f64>| operator.multiply_block(x, y);
        if self.allows_iteration()
            && let outcome = lanczos.compute_eigenpairs(&mut apply_operator, &|_| pair_count)
            && let Some(eigen) = self.convert_outcome(outcome, order <= MAX_DENSE_FALLBACK_ORDER)?
        {
            return Ok(eigen);
        }
        self.form_and_solve_matrix(order, &mut apply_operator, pair_count)
    }

    /// Forms the matrix of an operator from its products with unit vectors, and calls the dense solver.
    fn form_and_solve_matrix<T: Real>(
        self,
        order: usize,
        apply_operator: &mut ApplyFn,
        pair_count: usize,
    ) -> Result<Eigen<T>> {
        let mut a = Mat::<T>::create_zeros(order, order)?;
        for (rows, target) in a.view_mut().into_row_chunks(FUSED_VECTOR_COUNT) {
            self.dense_solver
                .progress
                .report_progress(Stage::Accumulating, rows.start as f64 / order as f64)?;
            let unit_vectors = Mat::from_fn(rows.len(), order, |i, j| f64::from(rows.start + i == j))?;
            let mut products = Mat::create_zeros(rows.len(), order)?;
            apply_operator(unit_vectors.view(), products.view_mut())?;
            copy_matrix(products.view(), target);
        }
        let selection = if self.selects_smallest {
            Selection::Smallest(pair_count)
        } else {
            Selection::Largest(pair_count)
        };
        let mut eigen =
            self.dense_solver.solve_selected_pairs(a.view(), validate_symmetric(a.view())?, &selection)?;
        eigen.statistics.product_count = order;
        Ok(eigen)
    }

    /// The Lanczos settings for results of type `T`, from products in `product_precision`.
    fn configure_lanczos<T: Real>(
        self,
        order: usize,
        product_precision: Precision,
        product_cost: f64,
    ) -> LanczosSolver<'a> {
        let (default_tolerance, epsilon) =
            (T::PRECISION.get_residual_tolerance(), T::PRECISION.get_epsilon());
        let mut lanczos = LanczosSolver::new(order, product_precision, product_cost);
        (lanczos.seed, lanczos.progress) = (self.seed, self.dense_solver.progress);
        lanczos.negates_operator = self.selects_smallest;
        lanczos.relative_tolerance = self.tolerance.unwrap_or(default_tolerance).max(epsilon);
        lanczos.norm_tolerance = epsilon * (lanczos.relative_tolerance / default_tolerance).max(1.0);
        lanczos.max_iterations = self.max_iterations.unwrap_or(lanczos.max_iterations);
        (lanczos.initial_vectors, lanczos.validates_initial_vectors) = (self.initial_vectors, true);
        lanczos
    }

    fn configure_dense_lanczos<T: Real>(self, order: usize) -> LanczosSolver<'a> {
        let matrix_bytes = order as f64 * order as f64 * size_of::<T>() as f64;
        let fits_in_cache = matrix_bytes / 2.0 <= MAX_SINGLE_VECTOR_BYTES as f64;
        let cost_per_byte =
            if fits_in_cache { SINGLE_VECTOR_COST_PER_BYTE } else { BLOCK_VECTOR_COST_PER_BYTE };
        let product_cost = cost_per_byte * matrix_bytes + PRODUCT_OVERHEAD_COST;
        let mut lanczos = self.configure_lanczos::<T>(order, T::PRECISION, product_cost);
        lanczos.starts_with_single_vector = fits_in_cache;
        lanczos
    }

    fn allows_iteration(self) -> bool {
        matches!(self.method, Method::Auto | Method::Lanczos)
    }

    /// Whether to try `lanczos` before the dense solver. Under `Auto`, sets `cost_budget` to the dense cost.
    fn should_iterate<T: Real>(self, lanczos: &mut LanczosSolver, order: usize, pair_count: usize) -> bool {
        let dense_cost =
            estimate_dense_cost(order, pair_count) * T::PRECISION.select_value(F32_DENSE_COST_RATIO, 1.0);
        lanczos.cost_budget = (self.method == Method::Auto).then_some(dense_cost);
        self.allows_iteration()
            && lanczos.cost_budget.is_none_or(|budget| lanczos.estimate_cost(pair_count) < budget)
    }

    /// Returns `None` if the dense solver is to be used. Reaching the caller's `max_iterations` is an error.
    fn convert_outcome<T: Real>(
        self,
        outcome: Result<LanczosOutcome>,
        has_fallback: bool,
    ) -> Result<Option<Eigen<T>>> {
        match outcome {
            Ok(LanczosOutcome::Converged(solution)) => self.convert_solution(solution).map(Some),
            Ok(LanczosOutcome::Abandoned) => Ok(None),
            Err(Error::NoConvergence { .. }) if has_fallback && self.max_iterations.is_none() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Converts to `T`, undoes the negation of the operator, and normalizes the signs.
    fn convert_solution<T: Real>(self, solution: LanczosSolution) -> Result<Eigen<T>> {
        let LanczosSolution { pairs, residual_norms, iteration_count, product_count } = solution;
        let pair_count = pairs.values.len();
        let indices = (0..pair_count).map(|i| if self.selects_smallest { pair_count - 1 - i } else { i });
        let mut vectors = Mat::create_zeros(pair_count, pairs.vectors.cols())?;
        for (row, i) in indices.clone().enumerate() {
            copy_matrix(pairs.vectors.view().row_range(i..i + 1), vectors.view_mut().row_range(row..row + 1));
            normalize_sign(vectors.row_mut(row), T::PRECISION);
        }
        let sign = if self.selects_smallest { -1.0 } else { 1.0 };
        let values = cast_eigenvalues(indices.clone().map(|i| sign * pairs.values[i]))?;
        let residual_norms = indices.map(|i| residual_norms[i]).collect();
        let statistics = Statistics { iteration_count, product_count, residual_norms };
        Ok(Eigen { pairs: Eigenpairs { values, vectors }, statistics })
    }
}
