//! The object that `fit --json` prints.

use std::fmt::Write;

use anyhow::Result;
use hotelling::MatRef;
use serde::Serialize;

use crate::analysis::Analysis;
use crate::args::RotationMethod;
use crate::data::ColumnSelection;
use crate::terminal::is_control;

#[derive(Serialize)]
struct FitSummary<'a> {
    n_samples: u64,
    n_features: usize,
    n_components: usize,
    rank: usize,
    columns: Vec<&'a str>,
    #[serde(rename = "left_out")]
    excluded_columns: &'a [String],
    total_variance: f64,
    explained_variance: &'a [f64],
    explained_variance_ratio: &'a [f64],
    mean: &'a [f64],
    scale: &'a [f64],
    components: Vec<Vec<f64>>,
    loadings: Vec<Vec<f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rotation: Option<RotationSummary<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    selection: Option<SelectionSummary<'a>>,
}

#[derive(Serialize)]
struct SelectionSummary<'a> {
    spectrum: &'a [f64],
    thresholds: &'a [f64],
    log_evidence: &'a [f64],
}

#[derive(Serialize)]
struct RotationSummary<'a> {
    method: RotationMethod,
    explained_variance: &'a [f64],
    loadings: Vec<Vec<f64>>,
    matrix: Vec<Vec<f64>>,
    correlations: Vec<Vec<f64>>,
}

pub fn format_json(analysis: &Analysis, selection: &ColumnSelection) -> Result<String> {
    let model = analysis.model;
    let json = serde_json::to_string(&FitSummary {
        n_samples: model.n_samples(),
        n_features: model.n_features(),
        n_components: model.n_components(),
        rank: model.rank(),
        columns: selection.collect_feature_names(),
        excluded_columns: &selection.excluded_names,
        total_variance: model.total_variance(),
        explained_variance: model.explained_variance(),
        explained_variance_ratio: model.explained_variance_ratio(),
        mean: model.mean(),
        scale: model.scale(),
        components: collect_rows(model.components()),
        loadings: collect_rows(model.loadings().view()),
        selection: model.selection_report().map(|report| SelectionSummary {
            spectrum: &report.spectrum,
            thresholds: &report.thresholds,
            log_evidence: &report.log_evidence,
        }),
        rotation: analysis.rotation.as_ref().map(|(method, factors)| RotationSummary {
            method: *method,
            explained_variance: factors.explained_variance(),
            loadings: collect_rows(factors.loadings()),
            matrix: collect_rows(factors.rotation_matrix()),
            correlations: collect_rows(factors.correlations()),
        }),
    })?;
    // JSON needs no escapes beyond U+001F, but a terminal interprets later control characters too.
    let mut escaped_text = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        if is_control(c) { write!(escaped_text, "\\u{:04x}", u32::from(c))? } else { escaped_text.push(c) }
    }
    Ok(escaped_text + "\n")
}

fn collect_rows(matrix: MatRef<f64>) -> Vec<Vec<f64>> {
    matrix.iter_rows().map(|row| row.iter().collect()).collect()
}
