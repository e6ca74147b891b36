//! The squared residuals ‖z − Γᵀy‖² of dense rows.
//!
//! They equal ‖z‖² − ‖y‖², which needs no second matrix product. A row for which that difference cancels
//! uses its explicit residual. The choice depends on that row alone.

use super::Model;
use crate::blas::{PackedPanels, PrefetchCursor, UpdateMode};
use crate::matrix::{MatMut, MatRef};
use crate::operator::add_squared_row_norms;
use crate::real::Real;

/// The smallest fraction of ‖z‖² that is computed by subtraction. The guaranteed bound on ‖ΓΓᵀ − I‖, divided
/// by this, is within the tolerance of either precision.
const MIN_SUBTRACTED_FRACTION: f64 = 2e-2;

/// Subtraction is tried if the mean residual exceeds `MIN_SUBTRACTED_FRACTION` by this factor, so that few
/// rows need their explicit residual.
const MIN_MEAN_RESIDUAL_FACTOR: f64 = 3.0;

/// With fewer components, the second product costs no more than a norm.
const MIN_SUBTRACTION_COMPONENT_COUNT: usize = 4;

impl Model {
    /// Whether to try the subtraction, with products in `U`.
    pub(super) fn should_subtract_norms<U: Real>(&self) -> bool {
        // The identity needs components that are orthonormal to the precision of `U`.
        let is_orthonormal = !self.is_assigned && self.element_type.get_precision() >= U::PRECISION;
        let min_residual_variance = MIN_MEAN_RESIDUAL_FACTOR * MIN_SUBTRACTED_FRACTION * self.total_variance;
        is_orthonormal
            && self.residual_variance >= min_residual_variance
            && self.n_components() >= MIN_SUBTRACTION_COMPONENT_COUNT
    }
}

/// Sets `out` to the squared residuals of the padded `rows`, which it may overwrite. `workspace` has the
/// length of `out`.
pub fn compute_squared_residuals<U: Real>(
    mut rows: MatMut<U>,
    scores: MatRef<U>,
    components: &PackedPanels<U>,
    subtracts_norms: bool,
    [out, workspace]: [&mut [f64]; 2],
) {
    out.fill(f64::NAN);
    if subtracts_norms {
        workspace.fill(0.0);
        add_squared_row_norms(1.0, rows.view(), None, workspace);
        out.copy_from_slice(workspace);
        add_squared_row_norms(-1.0, scores, None, out);
        for (difference, squared_norm) in out.iter_mut().zip(&*workspace) {
            *difference =
                if *difference >= MIN_SUBTRACTED_FRACTION * squared_norm { *difference } else { f64::NAN };
        }
    }
    if out.iter().any(|difference| !difference.is_finite()) {
        components.multiply_panels(
            rows.reborrow(),
            UpdateMode::Subtract,
            scores,
            0,
            &mut PrefetchCursor::default(),
        );
        workspace.fill(0.0);
        add_squared_row_norms(1.0, rows.view(), None, workspace);
        for (difference, &explicit_residual) in out.iter_mut().zip(&*workspace) {
            *difference = if difference.is_finite() { *difference } else { explicit_residual };
        }
    }
}
