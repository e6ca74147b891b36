//! Assigns the columns to features, labels and weights, and maps each file to that assignment.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use hotelling::Model;

use super::column_index::{ColumnIndex, join_names};
use super::input::Input;
use super::request::InputRequest;
use crate::format::layout::identifiers::detect_labels;
use crate::format::number::MissingTokens;
use crate::format::table::{Column, ColumnMapping, ColumnTarget, ColumnType, quote_excerpt};
use crate::terminal;

/// The data set's columns, with the names of its first file.
pub struct ColumnSelection {
    pub features: Vec<Column>,
    pub labels: Vec<Column>,
    /// The index of the label column that colors the plot.
    pub color_index: Option<usize>,
    pub excluded_names: Vec<String>,
    /// False if the features are all the columns of a file without a header.
    pub needs_names: bool,
    /// Whether the first label is the first column, or the header of a transposed table.
    pub has_row_names: bool,
    /// The mapping of the first file.
    pub mapping: ColumnMapping,
}

impl ColumnSelection {
    pub fn new(input: &Input, request: &InputRequest) -> Result<Self> {
        let (columns, column_index) = (&input.columns, ColumnIndex::new(&input.columns));
        let find_index_set =
            |specs| column_index.find_columns(specs, &input.applied_specs).map(HashSet::<usize>::from_iter);
        let (dropped_indices, mut label_indices) = (
            find_index_set(request.drop_specs).context("--drop")?,
            find_index_set(request.label_specs).context("--label")?,
        );
        let weight_index = request
            .weight_column
            .map(|spec| column_index.find_column(spec))
            .transpose()
            .context("--weights")?;
        let color_index = match request.color_column.map(|spec| column_index.find_column(spec)) {
            Some(Err(_)) if !request.annotation_paths.is_empty() => None,
            color_index => color_index.transpose().context("--color")?,
        };
        label_indices.extend(color_index);
        // Default names match a file without a header only if it has the columns of the fit.
        let has_all_columns =
            request.model.is_some_and(|saved_model| saved_model.model.n_features() == columns.len());
        let saved_labels = request
            .model
            .iter()
            .flat_map(|saved_model| &saved_model.label_columns)
            .filter(|_| !has_all_columns);
        label_indices.extend(
            saved_labels
                .filter_map(|name| column_index.find_name(name))
                .filter(|j| !dropped_indices.contains(j)),
        );

        // `None` marks an ambiguous column.
        let mut is_label = detect_labels(columns);
        label_indices.iter().for_each(|&j| is_label[j] = Some(true));
        let is_available = |j: &usize| !dropped_indices.contains(j) && Some(*j) != weight_index;
        let candidate_indices: Vec<_> =
            (0..columns.len()).filter(is_available).filter(|&j| is_label[j] != Some(true)).collect();
        let is_automatic = request.model.is_none() && request.column_specs.is_empty();
        let feature_indices = match request.model {
            Some(saved_model) => {
                find_model_columns(&saved_model.model, input, &column_index, candidate_indices)?
            }
            None if is_automatic => candidate_indices,
            None => column_index
                .find_columns(request.column_specs, &[])
                .context("--columns")?
                .into_iter()
                .filter(is_available)
                .collect(),
        };
        if is_automatic && let Some(&j) = feature_indices.iter().find(|&&j| is_label[j].is_none()) {
            bail!(
                "column {} ({}) may be a variable, or an identifier or date; pass it to --label or --drop, \
                 or list the variables with --columns",
                j + 1,
                quote_excerpt(&columns[j].name)
            );
        }
        ensure!(
            !feature_indices.is_empty(),
            "no numeric column remains to analyze among {}; --columns also selects identifiers",
            join_names(columns.iter().map(|column| &*column.name))
        );

        let mut targets = vec![ColumnTarget::default(); columns.len()];
        for (value_index, &j) in feature_indices.iter().chain(&weight_index).enumerate() {
            let is_duplicate = targets[j].value_index.replace(value_index).is_some();
            ensure!(!is_duplicate, "column {} is selected twice", quote_excerpt(&columns[j].name));
        }
        let (mut labels, mut excluded_names_by_reason) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (j, (target, column)) in targets.iter_mut().zip(columns).enumerate() {
            let is_unassigned =
                target.value_index.is_none() && is_available(&j) && !label_indices.contains(&j);
            if label_indices.contains(&j) || (is_unassigned && is_label[j] != Some(false)) {
                target.label_index = Some(labels.len());
                labels.push(column.clone());
            }
            target.must_be_empty = is_unassigned && is_automatic && column.column_type == ColumnType::Empty;
            let reason = match target.value_index {
                _ if Some(j) == weight_index => "weights",
                Some(_) => continue,
                None if target.must_be_empty => "empty",
                None if is_unassigned && target.label_index.is_some() && column.column_type.is_number() => {
                    "identifiers or dates"
                }
                None if target.label_index.is_some() => "labels",
                None => "not selected",
            };
            excluded_names_by_reason.entry(reason).or_default().push(&*column.name);
        }
        for (reason, names) in &excluded_names_by_reason {
            terminal::print_note(format!(
                "columns excluded as {reason}: {}",
                join_names(names.iter().copied())
            ));
        }

        Ok(Self {
            features: feature_indices.iter().map(|&j| columns[j].clone()).collect(),
            color_index: color_index.and_then(|j| targets[j].label_index),
            excluded_names: excluded_names_by_reason.into_values().flatten().map(String::from).collect(),
            needs_names: input.has_header || !feature_indices.iter().copied().eq(0..columns.len()),
            has_row_names: targets[0].label_index.is_some()
                || labels.first().is_some_and(|column| column.name == "row"),
            mapping: ColumnMapping {
                targets,
                feature_count: feature_indices.len(),
                has_weight: weight_index.is_some(),
                label_count: labels.len(),
                missing_action: request.input_args.missing,
                missing_tokens: MissingTokens::new(&request.input_args.na),
            },
            labels,
        })
    }

    pub fn collect_feature_names(&self) -> Vec<&str> {
        self.features.iter().map(|column| &*column.name).collect()
    }

    /// Matches the columns of `input` by name if it and `first_input` have headers, else by position.
    pub fn map_columns(&self, input: &Input, first_input: &Input) -> Result<ColumnMapping> {
        let (column_count, expected_column_count) = (input.columns.len(), first_input.columns.len());
        if !(first_input.has_header && input.has_header) || std::ptr::eq(input, first_input) {
            ensure!(
                column_count == expected_column_count,
                "the file has {column_count} columns, expected {expected_column_count} as in {}",
                first_input.source.name
            );
            return Ok(self.mapping.clone());
        }
        let column_index = ColumnIndex::new(&input.columns);
        let mut targets = vec![None; column_count];
        for (column, &target) in first_input.columns.iter().zip(&self.mapping.targets) {
            match column_index.find_name(&column.name).filter(|&j| targets[j].is_none()) {
                Some(j) => targets[j] = Some(target),
                None if target.value_index.is_some() => {
                    return Err(column_index.create_not_found_error(&column.name));
                }
                None => {}
            }
        }
        let extra_names: Vec<_> =
            (0..column_count).filter(|&j| targets[j].is_none()).map(|j| &*input.columns[j].name).collect();
        if !extra_names.is_empty() {
            terminal::print_note(format!(
                "{}: columns excluded as not in the first file: {}",
                input.source.name,
                join_names(extra_names.into_iter())
            ));
        }
        Ok(ColumnMapping {
            targets: targets.into_iter().map(Option::unwrap_or_default).collect(),
            ..self.mapping.clone()
        })
    }
}

/// The columns of `model`: by name, or `candidate_indices` if `model` or `input` has no names.
fn find_model_columns(
    model: &Model,
    input: &Input,
    column_index: &ColumnIndex,
    candidate_indices: Vec<usize>,
) -> Result<Vec<usize>> {
    let find_names = |names: &[String]| -> Result<Vec<usize>> {
        names
            .iter()
            .map(|name| column_index.find_name(name).ok_or_else(|| column_index.create_not_found_error(name)))
            .collect()
    };
    let (column_count, feature_count) = (candidate_indices.len(), model.n_features());
    match model.names() {
        Some(names) if input.has_header => find_names(names).context("the columns do not match the model"),
        _ if column_count == feature_count => Ok(candidate_indices),
        names => names.and_then(|names| find_names(names).ok()).with_context(|| {
            format!("the file has {column_count} numeric columns, expected {feature_count} as in the model")
        }),
    }
}
