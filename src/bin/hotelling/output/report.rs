//! The tables that `fit` prints. Their size is bounded, regardless of the counts of components and variables.

use std::fmt::Write;

use anyhow::Result;
use unicode_width::UnicodeWidthStr;

use super::shorten_names;
use crate::analysis::{Analysis, find_largest_columns};
use crate::args::RotationMethod;

/// These limits keep the output within about three screens of 120 characters by 40 lines.
const MAX_VARIANCE_ROW_COUNT: usize = 20;
const MAX_COMPONENT_COLUMN_COUNT: usize = 8;
const MAX_VARIABLE_ROW_COUNT: usize = 30;
const MAX_NAME_WIDTH: usize = 32;
/// The width of `-0.1234` with a gap of two.
const MIN_CELL_WIDTH: usize = 9;

pub fn format_tables(analysis: &Analysis, variable_names: &[&str]) -> Result<String> {
    let model = analysis.model;
    let (component_count, variable_count) = (model.n_components(), variable_names.len());
    let variance_row_count = component_count.min(MAX_VARIANCE_ROW_COUNT);
    let mut report_text = format!("Variances ({} rows, {variable_count} variables)\n", model.n_samples());
    writeln!(report_text, "{}", model.truncate(variance_row_count)?.to_string().trim_end())?;
    if variance_row_count < component_count {
        let percentage = 100.0 * model.cumulative_variance_ratio()[component_count - 1];
        writeln!(report_text, "All {component_count} components explain {percentage:.2}%.")?;
    }

    if let Some(report) = model.selection_report() {
        let criterion = if report.thresholds.is_empty() { "Minka's criterion" } else { "Parallel analysis" };
        writeln!(
            report_text,
            "{criterion} keeps {component_count} of {} components.",
            report.spectrum.len()
        )?;
    }

    let component_indices: Vec<_> = (0..component_count.min(MAX_COMPONENT_COLUMN_COUNT)).collect();
    let mut variable_indices =
        find_largest_columns(&analysis.loadings, &component_indices, MAX_VARIABLE_ROW_COUNT);
    variable_indices.sort_unstable();
    let row_names =
        shorten_names(&Vec::from_iter(variable_indices.iter().map(|&j| variable_names[j])), MAX_NAME_WIDTH);
    let column_names: Vec<_> =
        component_indices.iter().map(|&index| analysis.get_component_name(index)).collect();
    let format_table = |title, get_value: &dyn Fn(usize, usize) -> f64| {
        format_matrix(title, &row_names, &column_names, |i, j| get_value(j, variable_indices[i]))
    };
    let get_loading = |i, j| analysis.loadings[(i, j)];
    match &analysis.rotation {
        None => {
            report_text +=
                &format_table("Eigenvectors (length 1; R's prcomp calls them rotation)", &|i, j| {
                    model.components()[(i, j)]
                });
            report_text +=
                &format_table("Loadings (eigenvectors × standard deviations, as in psych)", &get_loading);
        }
        Some((method, factors)) => {
            let is_promax = *method == RotationMethod::Promax;
            report_text += &format_table(
                if is_promax { "Promax loadings (pattern)" } else { "Varimax loadings" },
                &get_loading,
            );
            let variances = [factors.explained_variance(), factors.explained_variance_ratio()];
            report_text += &format_matrix(
                "Variances after rotation",
                &["variance".into(), "fraction".into()],
                &column_names,
                |i, j| variances[i][j],
            );
            if is_promax {
                report_text += &format_matrix("Factor correlations", &column_names, &column_names, |i, j| {
                    factors.correlations()[(i, j)]
                });
            }
        }
    }
    if component_indices.len() < component_count || variable_indices.len() < variable_count {
        writeln!(
            report_text,
            "\nShown: {} of {component_count} components and {} of {variable_count} variables. --variables and --json have all.",
            component_indices.len(),
            variable_indices.len()
        )?;
    }
    Ok(report_text)
}

fn format_matrix(
    title: &str,
    row_names: &[String],
    column_names: &[String],
    get_value: impl Fn(usize, usize) -> f64,
) -> String {
    let values = (0..row_names.len())
        .flat_map(|i| (0..column_names.len()).map(move |j| (i, j)))
        .map(|(i, j)| get_value(i, j));
    let max_magnitude = values.clone().map(f64::abs).fold(0.0, f64::max);
    let format_value = |value: f64| match max_magnitude {
        0.0 | 0.01..100.0 => format!("{value:.4}"),
        100.0..1e5 => format!("{value:.2}"),
        _ => format!("{value:.2e}"),
    };
    let cells: Vec<_> = values.map(format_value).collect();
    let cell_width = cells.iter().map(|cell| cell.len() + 1).fold(MIN_CELL_WIDTH, usize::max);
    let name_width = row_names.iter().map(|name| name.width()).max().unwrap_or(0);
    let format_line = |name: &str, cells: &[String]| {
        let cells: String = cells.iter().map(|cell| format!("{cell:>cell_width$}")).collect();
        format!("{name}{}{cells}\n", " ".repeat(name_width - name.width()))
    };
    let lines =
        row_names.iter().zip(cells.chunks(column_names.len())).map(|(name, cells)| format_line(name, cells));
    format!("\n{title}\n{}{}", format_line("", column_names), lines.collect::<String>())
}
