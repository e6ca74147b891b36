//! The components from the eigenpairs (λ, u) of ZZᵀ: v = Zᵀu / √λ.
//!
//! In the worst case, axes i and j lose orthogonality by ε λ₁ / √(λᵢ λⱼ). The actual loss is usually far
//! smaller, so it is measured, in O(kp) operations, to avoid the O(k²p) operations of Gram–Schmidt.

use std::ops::Range;

use super::data_operator::DataOperator;
use super::error_bounds::BoundedEigenpairs;
use super::layout::Side;
use super::operation::OperationKind;
use super::plan::Plan;
use crate::blas::{add_matrices, scal};
use crate::eigen::{RandomVectorGenerator, orthonormalize_rows};
use crate::error::Result;
use crate::matrix::{AlignedMatrix, Mat, MatRef};
use crate::parallel::{self, chunk_range};
use crate::simd::{Simd, dispatch_simd, unroll_loop};

/// The accepted norm of a row of VVᵀ − I, for products in `f32` and in `f64`: a fifth of the largest entry
/// that a model may have.
const ORTHOGONALITY_TOLERANCES: (f64, f64) = (2e-6, 2e-13);

/// Below this λ/λ₁, an error within `ORTHOGONALITY_TOLERANCES` would correlate the scores with those of the
/// first component by more than the accuracy guarantee allows.
const MIN_MEASURED_EIGENVALUE_RATIOS: (f64, f64) = (1e-4, 1e-5);

/// Below this axis count, Gram–Schmidt costs no more than `estimate_orthogonality_errors`.
const MIN_MEASURED_AXIS_COUNT: usize = 12;

/// The number of random combinations. They underestimate a norm fivefold with a probability below 1%.
const PROBE_COUNT: usize = 4;

/// The number of columns measured at once: the combinations then occupy 16 KiB of the L1 cache.
const TILE_COLUMN_COUNT: usize = 512;

/// The orthonormal axes of `pairs`, followed by rows of zeros up to `row_count`.
pub fn compute_right_singular_vectors(
    operator: &mut DataOperator,
    plan: Plan,
    pairs: &BoundedEigenpairs,
    row_count: usize,
) -> Result<Mat<f64>> {
    let (problem, eigenvalues) = (operator.problem, &pairs.values);
    let (arithmetic, max_orthogonal_ratio) = plan.plan_back_projection(problem);
    let select_threshold = |(single, double)| arithmetic.get_precision().select_value(single, double);
    let count_values_above =
        |ratio: f64| eigenvalues.partition_point(|&value| value > 0.0 && value >= ratio * eigenvalues[0]);
    let mut orthonormal_count = count_values_above(1.0 / max_orthogonal_ratio);
    let candidate_count = count_values_above(select_threshold(MIN_MEASURED_EIGENVALUE_RATIOS));

    let mut vectors = pairs.vectors.view().try_to_mat()?.resize_rows(row_count)?;
    (0..candidate_count).for_each(|i| scal(1.0 / eigenvalues[i].sqrt(), vectors.row_mut(i)));
    let mut axes =
        operator.run_pass(OperationKind::BackProjection, Side::Gram, arithmetic, vectors.view())?.products;

    let generator = &mut RandomVectorGenerator::new(problem.options.seed);
    if candidate_count >= orthonormal_count + MIN_MEASURED_AXIS_COUNT {
        let errors = estimate_orthogonality_errors(axes.view().row_range(0..candidate_count), generator)?;
        let tolerance = select_threshold(ORTHOGONALITY_TOLERANCES);
        orthonormal_count +=
            errors[orthonormal_count..].iter().take_while(|&&error| error <= tolerance).count();
    }
    orthonormalize_rows(axes.view_mut().row_range(0..pairs.len()), orthonormal_count, generator)?;
    Ok(axes)
}

/// Estimates the norm of each row of the lower triangle E of VVᵀ − I. For random g with variance 1, the mean
/// square of (E g)ᵢ = vᵢ · Σⱼ gⱼ vⱼ − gᵢ, with j ≤ i, is the squared norm of row i.
fn estimate_orthogonality_errors(
    axes: MatRef<f64>,
    generator: &mut RandomVectorGenerator,
) -> Result<Vec<f64>> {
    let mut probes = Mat::create_zeros(axes.rows(), PROBE_COUNT)?;
    generator.fill_vector(probes.as_mut_slice());
    let sum_partition = |cols: Range<usize>| {
        let mut products = AlignedMatrix::create_zeros(axes.rows(), PROBE_COUNT)?;
        for cols in chunk_range(cols, TILE_COLUMN_COUNT) {
            let (tile, probes, products) = (axes.col_range(cols), probes.view(), &mut products);
            dispatch_simd!(|s| add_prefix_products(s, tile, probes, products));
        }
        Ok(products)
    };
    let cost = axes.rows() as f64 * axes.cols() as f64 * parallel::MEMORY_BOUND_COST_PER_ELEMENT;
    let partition_count = parallel::choose_partition_count(cost, axes.cols() / TILE_COLUMN_COUNT);
    let products = parallel::map_reduce(0..axes.cols(), partition_count, &sum_partition, &add_matrices)?;
    let estimate_norm = |i: usize| {
        let squares = products.row(i).iter().zip(probes.row(i)).map(|(product, g)| (product - g).powi(2));
        (squares.sum::<f64>() / PROBE_COUNT as f64).sqrt()
    };
    Ok((0..axes.rows()).map(estimate_norm).collect())
}

/// Adds vᵢ · Σⱼ gⱼ vⱼ, with j ≤ i, to row i of `products`, for each column g of `probes`.
#[inline(always)]
fn add_prefix_products<S: Simd>(
    s: S,
    tile: MatRef<f64>,
    probes: MatRef<f64>,
    products: &mut AlignedMatrix<f64>,
) {
    #[repr(align(64))]
    struct Combinations([f64; PROBE_COUNT * TILE_COLUMN_COUNT]);
    let (lane_count, mut combinations) = (s.get_lane_count::<f64>(), Combinations([0.0; _]));
    for i in 0..tile.rows() {
        let (g, mut sums) = (&probes.row(i)[..PROBE_COUNT], [s.splat(0.0); PROBE_COUNT]);
        for (entries, combinations) in
            tile.row(i).chunks(lane_count).zip(combinations.0.chunks_exact_mut(PROBE_COUNT * lane_count))
        {
            let entries = s.load(entries);
            unroll_loop!(|probe_index| PROBE_COUNT, {
                let combination = &mut combinations[probe_index * lane_count..];
                let updated_combination = s.splat(g[probe_index]).mul_add(entries, s.load(combination));
                updated_combination.store(combination);
                sums[probe_index] = updated_combination.mul_add(entries, sums[probe_index]);
            });
        }
        unroll_loop!(|probe_index| PROBE_COUNT, {
            products.row_mut(i)[probe_index] += sums[probe_index].sum_lanes()
        });
    }
}
