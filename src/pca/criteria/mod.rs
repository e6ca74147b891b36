//! The selection of the component count from the spectrum of a model with all components.

mod minka;
mod parallel_analysis;
mod variates;

use super::{ComponentCriterion, ComponentSelection, Model, Pca, SelectionReport};
use crate::error::{Error, Result};
use crate::matrix::{try_collect, try_to_vec};

/// Truncates `model` to the count that the criterion of `options` selects, if there is one.
pub fn apply_criterion(options: &Pca, model: Model) -> Result<Model> {
    let ComponentSelection::Criterion(criterion) = options.selection else { return Ok(model) };
    let spectrum = try_to_vec(model.explained_variance())?;
    // Weights are frequencies, so their total is the sample size.
    let sample_size = model.divisor + options.preprocessing.ddof as f64;
    check_sample_size(options, sample_size, model.n_features())?;
    let (mut thresholds, mut log_evidence) = (Vec::new(), Vec::new());
    let component_count = match criterion {
        ComponentCriterion::Minka => {
            // Rounding noise counts as a variance of 0, at any index of the spectrum.
            let mut signal_indices = try_collect(0..spectrum.len())?;
            signal_indices.retain(|&i| model.is_signal()[i]);
            let get_variance = |index: usize| signal_indices.get(index).map_or(0.0, |&i| spectrum[i]);
            let variances = try_collect((0..model.n_features()).map(get_variance))?;
            log_evidence = minka::compute_log_evidence(&variances, sample_size, options.get_reporter())?;
            // The search is reversed so that a tie selects the lowest index.
            let indices = (0..log_evidence.len()).rev();
            let argmax_index = indices.max_by(|&i, &j| log_evidence[i].total_cmp(&log_evidence[j]));
            argmax_index.and_then(|index| signal_indices.get(index)).map_or(1, |last_index| last_index + 1)
        }
        ComponentCriterion::ParallelAnalysis => {
            let dof = sample_size.round() - f64::from(model.is_centered());
            thresholds = parallel_analysis::compute_thresholds(options, &model.column_variances, dof)?;
            let component_count = spectrum
                .iter()
                .zip(&thresholds)
                .take_while(|(variance, threshold)| variance > threshold)
                .count();
            thresholds.resize(spectrum.len(), 0.0);
            component_count.min(model.rank()).max(1)
        }
    };
    Ok(model.truncate(component_count)?.with_selection_report(SelectionReport {
        criterion,
        spectrum,
        thresholds,
        log_evidence,
    }))
}

/// Rejects a row count or total weight for which the criterion of `options` is undefined.
pub fn check_sample_size(options: &Pca, sample_size: f64, column_count: usize) -> Result<()> {
    let ComponentSelection::Criterion(criterion) = options.selection else { return Ok(()) };
    let (min_sample_size, expected) = match criterion {
        ComponentCriterion::Minka => (
            column_count as f64,
            "at least the column count for Minka's criterion; use parallel analysis for wide data",
        ),
        ComponentCriterion::ParallelAnalysis => (2.0, "at least 2 for parallel analysis"),
    };
    if sample_size.round() >= min_sample_size {
        return Ok(());
    }
    Err(Error::Parameter { name: "the row count or total weight", value: sample_size, expected })
}
