//! The choice of solver and arithmetic. Every decision that precedes a solve is here; a solution
//! whose error exceeds the tolerance specifies the next plan.
//!
//! Costs are in `f64` multiply-adds at the processor's peak rate. They depend on the data's shape,
//! type and layout, never on the machine or its threads, so that the choice is reproducible.

use super::layout::{DataLayout, Side};
use super::problem::ScaledProblem;
use crate::blas::{FUSED_VECTOR_COUNT, STRIP_WIDTH};
use crate::eigen::{LanczosSolver, MAX_DENSE_FALLBACK_ORDER, estimate_largest_eigenpairs_cost};
use crate::operator::{Arithmetic, estimate_cross_product_cost};
use crate::parallel::{MEMORY_BOUND_COST_PER_ELEMENT, should_parallelize};
use crate::pca::{ComponentSelection, Pca};
use crate::real::Precision;

/// An algorithm that computes the components.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Solver {
    /// The cheapest for the shape and the number of components. An iteration that converges slowly
    /// is replaced by `Covariance` or `Gram`.
    #[default]
    Auto,
    /// Decomposes the cols × cols covariance matrix. Best for tall data.
    Covariance,
    /// Decomposes the rows × rows Gram matrix. Best for wide data.
    Gram,
    /// Iterates on the data itself, and forms neither matrix. Best for few components of large or sparse
    /// data.
    MatrixFree,
}

/// The largest order of a matrix that `Auto` forms while it can iterate instead: 3 GB.
const MAX_DIRECT_ORDER: usize = 20_000;

/// The largest order of a matrix that `Auto` forms over partitions. Every `PassResult` stores it: 50 MB.
const MAX_PARTITIONED_DIRECT_ORDER: usize = 2500;

/// If k exceeds the order divided by this value, a Lanczos basis saves little memory.
const MIN_ORDER_PER_ITERATED_PAIR: usize = 8;

/// Up to this order the direct solvers always cost less than an iteration.
const MAX_ALWAYS_DIRECT_ORDER: usize = 64;

/// Up to this order, forming a matrix again in `f64` costs less than measuring its error.
pub const MAX_UNPROBED_ORDER: usize = 40;

/// Up to this order, a matrix in `f64` costs less than one in `f32` with the measurement of its error.
const MAX_DOUBLE_FIRST_ORDER: usize = 80;

/// Up to this order, the verification pass of a reduced precision costs more than it saves.
const MAX_UNREDUCED_ORDER: usize = 128;

/// With a smaller order or fewer multiply-adds, packing dominates and `f32` is no faster.
const MIN_SINGLE_ORDER: usize = 9;
const MIN_SINGLE_PRODUCT_COUNT: f64 = 1e6;

/// A reduced precision can fail and be repeated, so its relative cost must be below this ratio.
const MAX_REDUCED_COST_RATIO: f64 = 0.92;

/// If k exceeds the order divided by this value, the smallest eigenvalues are seldom resolved in a reduced
/// precision.
const MIN_ORDER_PER_REDUCED_PAIR: usize = 4;

/// The number of extra vectors that separate the k requested pairs from the rest of the spectrum.
const GUARD_VECTOR_COUNT: usize = 4;

/// The maximum Lanczos block size over partitions. A larger block saves too few passes.
const MAX_PARTITIONED_BLOCK_SIZE: usize = 64;

/// The cost of streaming one element from memory, or of copying it in cache.
const MEMORY_COST_PER_ELEMENT: f64 = 18.0;

/// The cost of one entry and one vector in the two halves of a blocked product with ZᵀZ.
const BLOCKED_PRODUCT_COST: f64 = 2.3;

/// The cost of one entry and one vector in an iteration's product: dense `f32`, dense `f64`, and sparse.
const PRODUCT_COST_PER_ENTRY: [f64; 3] = [2.9, 5.8, 14.0];

/// The cost of one vector's memory traffic in an iteration's product, per row and column: dense, and sparse.
const PRODUCT_COST_PER_LINE: [f64; 2] = [200.0, 60.0];

/// The cost, in each pass, of reading one element of a view that has no unit stride.
const GATHER_COST_PER_ELEMENT: f64 = 11.0;

/// The number of passes over a formed matrix: it is zeroed, summed over partitions, scaled and symmetrized.
/// The page faults of its two copies count as four.
const MATRIX_PASS_COUNT: f64 = 14.0;

/// Above this aspect ratio of sparse data, orthogonalizing the longer vectors costs more than a
/// second pass.
const MAX_FUSED_ASPECT_RATIO: usize = 3;

/// Up to this ‖μ‖² / tr C, deferred centering loses less than one of the three digits of margin that the
/// first level of an iteration has.
const MAX_DEFERRED_MEAN_NORM_RATIO: f64 = 64.0;

/// The number of products with the formed matrix that correcting one vector typically requires.
const CORRECTION_STEP_COUNT: f64 = 12.0;

/// The number of random vectors along which the error of a matrix is measured.
pub const PROBE_COUNT: usize = 8;

/// Up to these ratios of variances, components from the Gram matrix are orthogonal to about 1e-13
/// in `f64` and 1e-6 in `f32`.
const MAX_DOUBLE_ORTHOGONAL_RATIO: f64 = 300.0;
const MAX_SINGLE_ORTHOGONAL_RATIO: f64 = 16.0;

/// The solver, side and arithmetic of one attempt at a fit.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// Never `Auto`.
    pub solver: Solver,
    pub side: Side,
    /// The arithmetic of the products with the data.
    pub arithmetic: Arithmetic,
    /// For an iteration: the cost of the direct solver that may replace it.
    pub cost_budget: Option<f64>,
}

impl Plan {
    /// The first plan for about `k` components of data in memory, before it has been read.
    pub fn new(options: &Pca, layout: &DataLayout, k: usize) -> Self {
        let side = match options.solver {
            Solver::MatrixFree => return Self::plan_iteration(layout, None),
            Solver::Covariance => Side::Covariance,
            Solver::Gram => Side::Gram,
            Solver::Auto => select_smaller_side(layout),
        };
        let order = layout.get_order(side);
        if order < MIN_SINGLE_ORDER {
            return Self::from_side(side, Arithmetic::Double);
        }
        let (direct_plan, direct_cost) = Self::plan_direct_solver(options, layout, side, k);
        if options.solver != Solver::Auto || order <= MAX_ALWAYS_DIRECT_ORDER {
            return direct_plan;
        }
        let iterative_plan = Self::plan_iteration(layout, (order <= MAX_DIRECT_ORDER).then_some(direct_cost));
        // Only the covariance solver computes the means with no extra pass, and only the covariance side
        // gives the components with no extra pass.
        let extra_pass_count =
            f64::from(side == Side::Covariance) + f64::from(iterative_plan.side == Side::Gram);
        let iteration_cost = iterative_plan.configure_lanczos(options, layout, k).estimate_cost(k)
            + extra_pass_count * MEMORY_COST_PER_ELEMENT * layout.count_entries();
        let requires_iteration = order > MAX_DIRECT_ORDER && k < order / MIN_ORDER_PER_ITERATED_PAIR;
        if iteration_cost < direct_cost || requires_iteration { iterative_plan } else { direct_plan }
    }

    /// The plan for partitions whose first pass formed no matrix.
    pub fn plan_partitions(options: &Pca, layout: &DataLayout, side: Side, k: usize) -> Self {
        if options.solver == Solver::MatrixFree || k < layout.get_order(side) / MIN_ORDER_PER_ITERATED_PAIR {
            return Self::plan_iteration(layout, None);
        }
        Self::from_side(side, select_native_arithmetic(layout, side, k))
    }

    /// The direct solver on `side`.
    pub fn from_side(side: Side, arithmetic: Arithmetic) -> Self {
        let solver = if side == Side::Gram { Solver::Gram } else { Solver::Covariance };
        Self { solver, side, arithmetic, cost_budget: None }
    }

    /// The direct solver in its cheapest arithmetic, and its cost.
    fn plan_direct_solver(options: &Pca, layout: &DataLayout, side: Side, k: usize) -> (Self, f64) {
        let estimate_cost = |arithmetic| estimate_direct_cost(layout, side, k, arithmetic);
        let native_arithmetic = select_native_arithmetic(layout, side, k);
        let (mut arithmetic, mut cost) = (native_arithmetic, estimate_cost(native_arithmetic));
        // A reduced precision needs dense, unpartitioned data for its verification pass, and a fixed k: a
        // fraction may require many pairs.
        let allows_reduction = layout.nnz.is_none()
            && layout.partitioned_side.is_none()
            && layout.get_order(side) > MAX_UNREDUCED_ORDER.max(MIN_ORDER_PER_REDUCED_PAIR * k)
            && matches!(options.selection, ComponentSelection::Count(_));
        for reduced_arithmetic in [Arithmetic::Single, Arithmetic::Quantized] {
            if allows_reduction
                && reduced_arithmetic < native_arithmetic
                && estimate_cost(reduced_arithmetic) < MAX_REDUCED_COST_RATIO * cost
            {
                (arithmetic, cost) = (reduced_arithmetic, estimate_cost(reduced_arithmetic));
            }
        }
        let has_row_or_column_scales =
            layout.is_weighted || (side == Side::Gram && options.preprocessing.standardize);
        if layout.element_type.is_integer() && !has_row_or_column_scales {
            let estimate_matrix_cost = |arithmetic| estimate_formation_cost(layout, side, arithmetic);
            cost = estimate_cost(native_arithmetic) - estimate_matrix_cost(native_arithmetic)
                + estimate_matrix_cost(Arithmetic::Quantized);
        }
        (Self::from_side(side, arithmetic), cost)
    }

    fn plan_iteration(layout: &DataLayout, cost_budget: Option<f64>) -> Self {
        // On this side one pass over memory serves both halves of a product.
        let fused_side = if layout.is_row_major { Side::Covariance } else { Side::Gram };
        let exceeds_aspect_ratio = layout.nnz.is_some()
            && layout.get_order(fused_side) > MAX_FUSED_ASPECT_RATIO * layout.get_depth(fused_side);
        let side = layout.partitioned_side.unwrap_or(if exceeds_aspect_ratio {
            select_smaller_side(layout)
        } else {
            fused_side
        });
        let precision =
            if layout.nnz.is_some() { Precision::Double } else { layout.element_type.get_precision() };
        Self {
            solver: Solver::MatrixFree,
            side,
            arithmetic: Arithmetic::from_precision(precision),
            cost_budget,
        }
    }

    /// The Lanczos settings for about `k` pairs.
    pub fn configure_lanczos<'a>(self, options: &'a Pca, layout: &DataLayout, k: usize) -> LanczosSolver<'a> {
        let product_cost = estimate_product_cost(layout);
        let mut lanczos =
            LanczosSolver::new(layout.get_order(self.side), self.arithmetic.get_precision(), product_cost);
        (lanczos.seed, lanczos.progress, lanczos.cost_budget) =
            (options.seed, options.get_reporter(), self.cost_budget);
        lanczos.relative_tolerance = layout.element_type.get_precision().get_residual_tolerance();
        lanczos.block_size = match layout.nnz {
            // A large block size reduces the pass count.
            _ if layout.partitioned_side.is_some() => {
                count_guarded_vectors(k).clamp(2 * STRIP_WIDTH, MAX_PARTITIONED_BLOCK_SIZE)
            }
            // The vector count at which the product costs as much as loading the data from memory.
            Some(_) => STRIP_WIDTH,
            None => FUSED_VECTOR_COUNT,
        };
        lanczos
    }

    /// Whether to enter the thread pool first, where the many forks of this plan cost less.
    pub fn should_run_in_pool(self, layout: &DataLayout) -> bool {
        let has_frequent_forks = self.solver != Solver::Covariance || self.arithmetic != Arithmetic::Double;
        has_frequent_forks && should_parallelize(MEMORY_BOUND_COST_PER_ELEMENT * layout.count_entries())
    }

    /// This plan, with `f64` arithmetic unless `f32` has the range for every column of Z.
    pub fn restrict_to_range(self, problem: &ScaledProblem) -> Self {
        let is_in_range =
            self.arithmetic == Arithmetic::Double || problem.scaling.is_in_f32_range(problem.moments);
        if is_in_range { self } else { self.with_arithmetic(Arithmetic::Double) }
    }

    pub fn with_arithmetic(self, arithmetic: Arithmetic) -> Self {
        Self { arithmetic, ..self }
    }

    /// The direct plan that replaces an iteration that did not converge, if its order is within the limit.
    pub fn escalate_solver(self, problem: &ScaledProblem, layout: &DataLayout) -> Option<Self> {
        let (side, k) = (select_smaller_side(layout), problem.count_requested_pairs(&[]));
        let is_within_limit =
            self.cost_budget.is_some() || layout.get_order(side) <= MAX_DENSE_FALLBACK_ORDER;
        is_within_limit
            .then(|| Self::plan_direct_solver(problem.options, layout, side, k).0.restrict_to_range(problem))
    }

    /// The arithmetic of Zᵀu for the eigenvectors u of ZZᵀ, and the ratio λ₁/λᵢ up to which the
    /// results are orthogonal even in the worst case.
    pub fn plan_back_projection(self, problem: &ScaledProblem) -> (Arithmetic, f64) {
        let precision = problem.moments.get_precision();
        match (self.solver, self.arithmetic, precision) {
            (Solver::MatrixFree, ..) => (Arithmetic::Double, 0.0),
            // The residuals of an iteration to the `f32` tolerance exceed the rounding errors.
            _ if select_eigensolver_precision(problem, problem.moments.row_count as usize)
                == Precision::Single =>
            {
                (self.arithmetic.max(Arithmetic::Single), 0.0)
            }
            (_, Arithmetic::Double, _) => (Arithmetic::Double, MAX_DOUBLE_ORTHOGONAL_RATIO),
            (.., Precision::Double) => (Arithmetic::Double, 0.0),
            (_, Arithmetic::Single, _) => (Arithmetic::Single, MAX_SINGLE_ORTHOGONAL_RATIO),
            _ => (Arithmetic::Single, 0.0),
        }
    }

    /// Whether an iteration may subtract the means after its products, and so read dense data in place.
    pub fn can_defer_centering(problem: &ScaledProblem, layout: &DataLayout) -> bool {
        let is_mean_within_limit = || {
            problem.scaling.transform.compute_squared_mean_norm() * problem.divisor
                <= MAX_DEFERRED_MEAN_NORM_RATIO * problem.trace
        };
        layout.nnz.is_none() && layout.partitioned_side.is_none() && is_mean_within_limit()
    }
}

/// The largest order at which the first pass over partitions forms the matrix of `side`.
pub fn get_max_first_pass_order(solver: Solver, side: Side) -> usize {
    match solver {
        Solver::MatrixFree => 0,
        _ if solver == Plan::from_side(side, Arithmetic::Double).solver => usize::MAX,
        _ => MAX_PARTITIONED_DIRECT_ORDER,
    }
}

/// The fastest arithmetic that usually needs no further pass.
pub fn select_native_arithmetic(layout: &DataLayout, side: Side, k: usize) -> Arithmetic {
    let order = layout.get_order(side);
    let amortizes_packing = layout.row_count.min(layout.column_count) >= MIN_SINGLE_ORDER
        && layout.count_entries() * order as f64 > MIN_SINGLE_PRODUCT_COUNT;
    // Most components of a matrix include small ones, whose error would have to be measured.
    let requires_f64 = order <= MAX_DOUBLE_FIRST_ORDER && k > order / 2;
    match amortizes_packing && !requires_f64 && layout.nnz.is_none() {
        true => Arithmetic::from_precision(layout.element_type.get_precision()),
        false => Arithmetic::Double,
    }
}

/// The precision whose residual tolerance applies to an iteration on the formed matrix of this order.
pub fn select_eigensolver_precision(problem: &ScaledProblem, order: usize) -> Precision {
    let allows_reduction = problem.count_requested_pairs(&[]) < order / MIN_ORDER_PER_REDUCED_PAIR;
    if allows_reduction { problem.moments.get_precision() } else { Precision::Double }
}

/// `k` plus the guard vector count, rounded up to whole tiles.
pub fn count_guarded_vectors(k: usize) -> usize {
    (k + GUARD_VECTOR_COUNT).next_multiple_of(STRIP_WIDTH)
}

/// The cost of applying ZᵀZ or ZZᵀ to one vector of a Lanczos block.
fn estimate_product_cost(layout: &DataLayout) -> f64 {
    let ([single_cost, double_cost, sparse_cost], [dense_line_cost, sparse_line_cost]) =
        (PRODUCT_COST_PER_ENTRY, PRODUCT_COST_PER_LINE);
    let gather_cost = get_gather_cost(layout) / FUSED_VECTOR_COUNT as f64;
    let (cost_per_entry, cost_per_line) = match layout.nnz {
        Some(_) => (sparse_cost, sparse_line_cost),
        None => (
            layout.element_type.get_precision().select_value(single_cost, double_cost) + gather_cost,
            dense_line_cost,
        ),
    };
    cost_per_entry * layout.count_entries()
        + cost_per_line * (layout.row_count as f64 + layout.column_count as f64)
}

fn get_gather_cost(layout: &DataLayout) -> f64 {
    if layout.has_unit_stride { 0.0 } else { GATHER_COST_PER_ELEMENT }
}

fn select_smaller_side(layout: &DataLayout) -> Side {
    layout.partitioned_side.unwrap_or(if layout.row_count < layout.column_count {
        Side::Gram
    } else {
        Side::Covariance
    })
}

fn estimate_formation_cost(layout: &DataLayout, side: Side, arithmetic: Arithmetic) -> f64 {
    estimate_cross_product_cost(layout.get_depth(side), layout.get_order(side), layout.nnz, arithmetic)
}

fn estimate_direct_cost(layout: &DataLayout, side: Side, k: usize, arithmetic: Arithmetic) -> f64 {
    let (order, precision) = (layout.get_order(side), layout.element_type.get_precision());
    let matrix_entry_count = (order as f64).powi(2);
    let estimate_pass_cost = |cost_per_entry: f64| {
        layout.count_entries()
            * ((MEMORY_COST_PER_ELEMENT + cost_per_entry) * precision.select_value(0.5, 1.0)
                + get_gather_cost(layout))
    };
    let correction_cost = estimate_pass_cost(BLOCKED_PRODUCT_COST * count_guarded_vectors(k) as f64)
        + CORRECTION_STEP_COUNT * matrix_entry_count * (k + STRIP_WIDTH) as f64;
    let verification_cost = match (precision, arithmetic) {
        (Precision::Single, Arithmetic::Quantized) => {
            estimate_pass_cost(2.0 * BLOCKED_PRODUCT_COST * PROBE_COUNT as f64)
        }
        (Precision::Double, Arithmetic::Quantized) => 2.0 * correction_cost,
        (Precision::Double, Arithmetic::Single) => correction_cost,
        _ => 0.0,
    };
    // The Gram solver reads the data once more for the components.
    let back_projection_cost = if side == Side::Gram { estimate_pass_cost(k as f64) } else { 0.0 };
    let matrix_cost = MATRIX_PASS_COUNT * MEMORY_COST_PER_ELEMENT * matrix_entry_count
        + estimate_largest_eigenpairs_cost(order, k, precision);
    estimate_formation_cost(layout, side, arithmetic) + matrix_cost + verification_cost + back_projection_cost
}
