//! The operator, scaled by a power of two to a norm near 1 so that no square overflows or underflows.

use super::LanczosSolver;
use crate::blas::{compute_max_abs, scal};
use crate::error::{Error, Result};
use crate::matrix::{AlignedMatrix, MatMut, MatRef};
use crate::real::compute_power_of_two_scale;
use crate::simd::dispatch_simd;

/// Sets each row of the second argument to A times that row of the first, for up to `block_size` rows.
pub type ApplyFn<'a> = dyn FnMut(MatRef<f64>, MatMut<f64>) -> Result<()> + 'a;

/// Advances the rows of (zⱼ, zⱼ₋₁), the second and third argument, by a [`Recurrence`].
pub type RecurrenceFn<'a> = dyn Fn(Recurrence, MatMut<f64>, MatMut<f64>) -> Result<()> + Sync + 'a;

/// `step_count` steps of zⱼ₊₁ = α A zⱼ + β zⱼ − zⱼ₋₁.
#[derive(Clone, Copy)]
pub struct Recurrence {
    pub alpha: f64,
    pub beta: f64,
    pub step_count: usize,
}

pub struct ScaledOperator<'a, 'f> {
    apply_operator: &'a mut ApplyFn<'f>,
    fused_recurrence: Option<&'a RecurrenceFn<'a>>,
    block_size: usize,
    sign: f64,
    /// Set by the first application.
    scale: Option<f64>,
    pub product_count: usize,
}

impl<'a, 'f> ScaledOperator<'a, 'f> {
    pub fn new(settings: &LanczosSolver<'a>, apply_operator: &'a mut ApplyFn<'f>) -> Self {
        let LanczosSolver { fused_recurrence, block_size, .. } = *settings;
        let sign = if settings.negates_operator { -1.0 } else { 1.0 };
        Self { apply_operator, fused_recurrence, block_size, sign, scale: None, product_count: 0 }
    }

    pub fn get_scale(&self) -> f64 {
        self.scale.unwrap_or(1.0)
    }

    /// Y = X A, for any number of rows.
    pub fn multiply_block(&mut self, x: MatRef<f64>, mut y: MatMut<f64>) -> Result<()> {
        for (rows, y) in y.reborrow().into_row_chunks(self.block_size) {
            (self.apply_operator)(x.row_range(rows), y)?;
        }
        self.product_count += x.rows();
        let scale = match self.scale {
            Some(scale) => scale,
            None => match compute_finite_max_abs(y.view())? {
                0.0 => 1.0,
                max_abs => compute_power_of_two_scale::<f64>(max_abs),
            },
        };
        self.scale = Some(scale);
        (0..x.rows()).for_each(|i| scal(self.sign * scale, y.row(i)));
        Ok(())
    }

    /// Advances the rows of `current_block` and `previous_block` by `recurrence`.
    pub fn run_recurrence(
        &mut self,
        recurrence: Recurrence,
        current_block: MatMut<f64>,
        previous_block: MatMut<f64>,
    ) -> Result<()> {
        let recurrence = Recurrence { alpha: recurrence.alpha * self.sign * self.get_scale(), ..recurrence };
        self.product_count += recurrence.step_count * current_block.rows();
        if let Some(run_fused_recurrence) = self.fused_recurrence {
            return run_fused_recurrence(recurrence, current_block, previous_block);
        }
        let Recurrence { alpha, beta, step_count } = recurrence;
        let mut products =
            AlignedMatrix::create_zeros(self.block_size.min(current_block.rows()), current_block.cols())?;
        // All steps run on one block before the next block, for cache locality.
        let blocks = current_block
            .into_row_chunks(self.block_size)
            .zip(previous_block.into_row_chunks(self.block_size));
        for ((rows, mut current_block), (_, mut previous_block)) in blocks {
            for _ in 0..step_count {
                (self.apply_operator)(current_block.view(), products.view_mut().row_range(0..rows.len()))?;
                for i in 0..rows.len() {
                    let entries =
                        current_block.row(i).iter_mut().zip(previous_block.row(i)).zip(products.row(i));
                    dispatch_simd!(|_s| for ((current, previous), product) in entries {
                        (*current, *previous) = (alpha * product + beta * *current - *previous, *current);
                    });
                }
            }
        }
        Ok(())
    }
}

/// Returns max |xᵢⱼ|, or [`Error::Range`] if an entry has overflowed.
pub fn compute_finite_max_abs(x: MatRef<f64>) -> Result<f64> {
    (0..x.rows()).map(|i| compute_max_abs(x.row(i))).try_fold(0.0, |max_abs: f64, row_max_abs| {
        match row_max_abs.is_nan() {
            true => Err(Error::Range { what: "a product with the operator", index: None }),
            false => Ok(max_abs.max(row_max_abs)),
        }
    })
}
