//! The table of `--variables`: one row for each variable.

use std::path::Path;

use anyhow::Result;

use super::file::OutputFile;
use super::table::TableWriter;
use crate::analysis::Analysis;
use crate::data::ColumnSelection;

pub fn write_variables(path: &Path, analysis: &Analysis, selection: &ColumnSelection) -> Result<OutputFile> {
    let model = analysis.model;
    let mut statistics = vec![
        ("loading_PC", model.loadings()),
        ("correlation_PC", model.correlations()),
        ("cos2_PC", model.variable_cos2()),
        ("contribution_PC", model.variable_contributions()),
    ];
    if analysis.rotation.is_some() {
        statistics.splice(
            ..0,
            [("loading_RC", analysis.loadings.clone()), ("correlation_RC", analysis.compute_correlations()?)],
        );
    }
    let mut column_names = vec!["variable".to_owned()];
    for (prefix, matrix) in &statistics {
        column_names
            .extend((1..=matrix.rows()).map(|component_number| format!("{prefix}{component_number}")));
    }
    let mut writer = TableWriter::new(path, &column_names)?;
    writer.write_rows(model.n_features(), |j, line| {
        line.push_label(selection.features[j].get_name_bytes());
        for (_, matrix) in &statistics {
            (0..matrix.rows()).for_each(|i| line.push_number(matrix[(i, j)]));
        }
    })?;
    Ok(writer.file)
}
