//! The products of a block of rows with some vectors, and the epilogues that run while they are in cache.

use super::CenteredView;
use crate::blas::{compute_max_abs, copy_matrix};
use crate::matrix::{MatMut, MatRef};
use crate::parallel::chunk_range;
use crate::real::Real;
use crate::simd::{MAX_LANE_COUNT, Simd, Vector, dispatch_simd, unroll_loop};

/// The layout follows the axis along which the products were vectorized.
pub enum ProductBlock<'a, U> {
    /// A padded row for each row of the data.
    ByRow(MatMut<'a, U>),
    /// A row for each vector.
    ByVector(MatMut<'a, U>),
}

impl<U: Real> ProductBlock<'_, U> {
    /// A row for each row of the data, and a column for each of `vector_count` vectors.
    pub fn as_view(&self, vector_count: usize) -> MatRef<'_, U> {
        match self {
            Self::ByRow(products) => products.view().col_range(0..vector_count),
            Self::ByVector(products) => products.view().transpose(),
        }
    }

    /// Replaces the products y of row i by aᵢ (y − rᵢ · `correction`), with the row factors of `z`.
    pub fn apply_rank_one_correction(&mut self, z: CenteredView, correction: &[f64]) {
        match self {
            Self::ByRow(products) => dispatch_simd!(|s| for cols in
                chunk_range(0..correction.len(), s.get_lane_count::<U>())
            {
                let correction = s.load_as::<U, _>(&correction[cols.clone()]);
                let mut strip =
                    products.get_block(0..products.rows(), cols.start..cols.start + s.get_lane_count::<U>());
                for i in 0..strip.rows() {
                    let ((a, r), x) = (z.get_row_factors(i), strip.row(i));
                    let centered = s.splat(U::from_f64(-r)).mul_add(correction, s.load(x));
                    (if a == 0.0 { s.splat(U::ZERO) } else { s.splat(U::from_f64(a)) * centered }).store(x);
                }
            }),
            Self::ByVector(products) => {
                dispatch_simd!(|_s| for (j, &correction) in correction.iter().enumerate() {
                    for (i, x) in products.row(j).iter_mut().enumerate() {
                        let (a, r) = z.get_row_factors(i);
                        *x = if a == 0.0 {
                            U::ZERO
                        } else {
                            U::from_f64(a) * (*x - U::from_f64(r * correction))
                        };
                    }
                })
            }
        }
    }

    /// Sets `output`, whose rows are contiguous, to the products with vector j times `gain[j]` plus
    /// `bias[j]`. Both are padded like the products. Returns whether all results are finite.
    pub fn write_affine_transform<O: Real>(self, gain: &[U], bias: &[U], mut output: MatMut<O>) -> bool {
        let mut products = match self {
            Self::ByRow(products) => return write_affine_rows(products.view(), gain, bias, output),
            Self::ByVector(products) => products,
        };
        let product_rows = &mut products;
        dispatch_simd!(|_s| for (j, (&gain, &bias)) in (0..product_rows.rows()).zip(gain.iter().zip(bias)) {
            for x in product_rows.row(j) {
                *x = *x * gain + bias;
            }
        });
        copy_matrix(products.view().transpose(), output.reborrow());
        !compute_max_abs(output.into_slice()).is_nan()
    }
}

/// `output`ᵢ += `factor` Σⱼ (yᵢⱼ `gain`ⱼ)². The rows or the columns of Y are contiguous, and `O`
/// is `U` or `f64`.
pub fn add_squared_row_norms<U: Real, O: Real>(
    factor: f64,
    y: MatRef<U>,
    gain: Option<&[f64]>,
    output: &mut [O],
) {
    dispatch_simd!(|s| {
        let (lane_count, zero) = (s.get_lane_count::<U>(), s.splat(U::ZERO));
        if y.transpose().has_contiguous_rows() {
            for (rows, output) in chunk_range(0..y.rows(), lane_count).zip(output.chunks_mut(lane_count)) {
                let (block, mut sum) = (y.row_range(rows).transpose(), zero);
                for j in 0..y.cols() {
                    let scaled =
                        s.load(block.row(j)) * s.splat(U::from_f64(gain.map_or(1.0, |gain| gain[j])));
                    sum = scaled.mul_add(scaled, sum);
                }
                sum.store_scaled(O::from_f64(factor), true, output);
            }
            return;
        }
        // A transposition sums the lanes of `lane_count` rows at once.
        for (rows, output) in chunk_range(0..y.rows(), lane_count).zip(output.chunks_mut(lane_count)) {
            let (block, mut sums) = (y.row_range(rows), [zero; MAX_LANE_COUNT]);
            for cols in chunk_range(0..y.cols(), lane_count) {
                let gain =
                    if let Some(gain) = gain { s.load_as(&gain[cols.clone()]) } else { s.splat(U::ONE) };
                let strip = block.col_range(cols);
                add_strip_squares(s, strip, gain, &mut sums);
            }
            let (sums, mut row_sums) = (Vector::transpose_tile(sums), zero);
            for &sum in &sums[..lane_count] {
                row_sums = row_sums + sum;
            }
            row_sums.store_scaled(O::from_f64(factor), true, output);
        }
    });
}

#[inline(always)]
fn add_strip_squares<S: Simd, U: Real>(
    s: S,
    strip: MatRef<U>,
    gain: Vector<U, S>,
    sums: &mut [Vector<U, S>; MAX_LANE_COUNT],
) {
    unroll_loop!(|i| S::REGISTER_BYTES / size_of::<U>(), {
        if i < strip.rows() {
            let scaled = s.load(strip.row(i)) * gain;
            sums[i] = scaled.mul_add(scaled, sums[i]);
        }
    });
}

/// The padding of `source` is finite.
#[inline(never)]
fn write_affine_rows<U: Real, O: Real>(source: MatRef<U>, gain: &[U], bias: &[U], target: MatMut<O>) -> bool {
    let (column_count, target, source) = (target.cols(), target.into_slice(), &source);
    dispatch_simd!(|s| {
        let (lane_count, zero) = (s.get_lane_count::<U>().min(s.get_lane_count::<O>()), s.splat(O::ZERO));
        let (padded_column_count, mut nan_accumulator) = (column_count.next_multiple_of(lane_count), zero);
        let (gain, bias) = (
            gain[..padded_column_count].chunks_exact(lane_count),
            bias[..padded_column_count].chunks_exact(lane_count),
        );
        for i in 0..source.rows() {
            let terms = source.row(i)[..padded_column_count]
                .chunks_exact(lane_count)
                .zip(gain.clone())
                .zip(bias.clone());
            let (target, mut sum) = (&mut target[i * column_count..], zero);
            macro_rules! write_row {
                ($chunks:expr) => {
                    for (((x, gain), bias), target) in terms.zip($chunks) {
                        let x = s.load(x).mul_add(s.load(gain), s.load(bias)).convert_lanes::<O>();
                        x.store(target);
                        sum = sum + x * zero;
                    }
                };
            }
            // Partial stores are slow, so the last vector of a row overlaps the next row.
            match target.get_mut(..padded_column_count) {
                Some(target) => write_row!(target.chunks_exact_mut(lane_count)),
                None => write_row!(target.chunks_mut(lane_count)),
            }
            nan_accumulator = nan_accumulator + sum;
        }
        nan_accumulator.sum_lanes() == O::ZERO
    })
}
