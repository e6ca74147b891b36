//! `hotelling monitor`: fits a reference period, and tests each new row against its control limits.

use anyhow::{Context, Result};
use hotelling::{ControlLimits, Covariance, Model};

use crate::analysis::convert_to_f64;
use crate::args::MonitorArgs;
use crate::data::{Batch, Dataset, InputRequest, with_matrix, with_weighted_matrix};
use crate::figure::{ControlChart, write_figure};
use crate::output::file::{OutputKind, commit_files, validate_outputs};
use crate::output::table::TableWriter;
use crate::terminal;

const OUTPUT_COLUMN_NAMES: [&str; 8] =
    ["row_number", "t_squared", "t_squared_limit", "t_squared_alarm", "q", "q_limit", "q_alarm", "variable"];

/// The statistics of one row. Each pair is for T² and for Q.
struct RowEvaluation {
    statistics: [f64; 2],
    has_alarm: [bool; 2],
    /// The index of the largest contributor to Q if Q has an alarm, else to the statistic that is larger
    /// relative to its limit.
    variable_index: usize,
}

pub fn run_monitor(args: &MonitorArgs) -> Result<()> {
    let outputs = [(Some(&args.output), OutputKind::Table), (args.figure.path.as_ref(), OutputKind::Figure)];
    validate_outputs(&outputs, args.input.iterate_paths().chain(&args.reference))?;
    let is_transposed = args.input.transpose || args.transpose_reference;
    let request = InputRequest {
        paths: &args.reference,
        is_transposed,
        annotation_paths: &[],
        ..InputRequest::new(&args.input)
    };
    let reference_dataset = Dataset::open_files(&args.model_args.create_request(request))?;
    let saved_model = args.model_args.fit_dataset(&reference_dataset)?;
    let model = &saved_model.model;
    let ControlLimits { t_squared, q } =
        model.compute_control_limits(&accumulate_rows(&reference_dataset, model)?, args.confidence)?;
    let (control_limits, feature_names) =
        ([t_squared, q], reference_dataset.selection.collect_feature_names());

    let dataset = Dataset::open_files(&InputRequest {
        model: Some(&saved_model),
        is_single_pass: true,
        ..InputRequest::new(&args.input)
    })?;
    let label_columns = &dataset.selection.labels;
    let header: Vec<_> = label_columns
        .iter()
        .map(|column| column.get_name_bytes())
        .chain(OUTPUT_COLUMN_NAMES.map(str::as_bytes))
        .collect();
    let (mut writer, mut chart) =
        (TableWriter::new(&args.output, &header)?, ControlChart::new(control_limits));
    let mut alarm_counts_by_variable = vec![0usize; feature_names.len()];
    dataset.scan_labeled_batches(&mut |batch| {
        let (evaluations, previous_row_count) =
            (evaluate_rows(model, control_limits, batch)?, chart.row_count);
        for evaluation in &evaluations {
            chart.add_row(evaluation.statistics);
            alarm_counts_by_variable[evaluation.variable_index] +=
                usize::from(evaluation.has_alarm.contains(&true));
        }
        writer.write_rows(evaluations.len(), |i, line| {
            batch.labels.iterate_rows(i..i + 1, label_columns.len()).for_each(|label| line.push_label(label));
            line.push_label((previous_row_count + i + 1).to_string().as_bytes());
            for (index, limit) in control_limits.into_iter().enumerate() {
                line.push_number(evaluations[i].statistics[index]);
                line.push_number(limit);
                line.push_label(if evaluations[i].has_alarm[index] { b"1" } else { b"0" });
            }
            line.push_label(
                reference_dataset.selection.features[evaluations[i].variable_index].get_name_bytes(),
            );
        })
    })?;

    let [t_squared_alarm_count, q_alarm_count] = chart.alarm_counts;
    terminal::print_note(format!(
        "alarms in {} rows: {t_squared_alarm_count} by T², {q_alarm_count} by Q",
        chart.row_count
    ));
    let (variable_name, &variable_alarm_count) = feature_names
        .iter()
        .zip(&alarm_counts_by_variable)
        .max_by_key(|&(_, alarm_count)| alarm_count)
        .context("the model has 0 variables, expected at least 1")?;
    if variable_alarm_count > 0 {
        let alarm_count: usize = alarm_counts_by_variable.iter().sum();
        terminal::print_note(format!(
            "{variable_name} contributes most in {variable_alarm_count} of the {alarm_count} rows \
             with an alarm"
        ));
    }
    let figure_file = write_figure(&chart.draw_charts(args.figure.size, args.confidence), &args.figure)?;
    commit_files(figure_file.into_iter().chain([writer.file]).collect())
}

/// The moments of the reference rows, with the model's imputation.
fn accumulate_rows(reference_dataset: &Dataset, model: &Model) -> Result<Covariance> {
    let mut accumulator = Covariance::new(model.n_features())?;
    reference_dataset.scan_imputed_batches(model, &mut |batch| {
        Ok(with_weighted_matrix!(batch, |x| accumulator.update(x))?)
    })?;
    Ok(accumulator)
}

fn evaluate_rows(model: &Model, control_limits: [f64; 2], batch: Batch) -> Result<Vec<RowEvaluation>> {
    let (t_squared, q, t_squared_contributions, residuals) = with_matrix!(batch.values, |x| {
        let contributions = convert_to_f64(model.compute_t_squared_contributions(x)?);
        (
            model.t_squared(x)?,
            model.reconstruction_error(x)?,
            contributions,
            convert_to_f64(model.residuals(x)?),
        )
    });
    let column_count = model.n_features();
    let evaluate_row = |i: usize| {
        let is_q_selected =
            q[i] > control_limits[1] || q[i] * control_limits[0] >= t_squared[i] * control_limits[1];
        let get_contribution = |j: usize| match is_q_selected {
            true => residuals[i * column_count + j].abs(),
            false => t_squared_contributions[i * column_count + j],
        };
        let variable_index =
            (0..column_count).max_by(|&a, &b| get_contribution(a).total_cmp(&get_contribution(b)));
        RowEvaluation {
            statistics: [t_squared[i], q[i]],
            has_alarm: [t_squared[i] > control_limits[0], q[i] > control_limits[1]],
            variable_index: variable_index.unwrap_or(0),
        }
    };
    Ok((0..batch.values.count_rows()).map(evaluate_row).collect())
}
