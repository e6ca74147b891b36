//! The input requirements of a command.

use std::path::PathBuf;

use crate::args::InputArgs;
use crate::format::chunks::ALL_LINES;
use crate::format::layout::LayoutOptions;
use crate::format::number::MissingTokens;
use crate::saved_model::SavedModel;

#[derive(Clone, Copy)]
pub struct InputRequest<'a> {
    pub input_args: &'a InputArgs,
    pub paths: &'a [PathBuf],
    pub is_transposed: bool,
    /// The features are the columns of `model`, else `column_specs`, else all numeric columns except
    /// identifiers.
    pub model: Option<&'a SavedModel>,
    pub column_specs: &'a [String],
    pub drop_specs: &'a [String],
    pub label_specs: &'a [String],
    pub weight_column: Option<&'a str>,
    pub color_column: Option<&'a str>,
    pub annotation_paths: &'a [PathBuf],
    /// Whether the command reads the rows only once.
    pub is_single_pass: bool,
}

impl<'a> InputRequest<'a> {
    pub fn new(input_args: &'a InputArgs) -> Self {
        Self {
            input_args,
            paths: &input_args.files,
            is_transposed: input_args.transpose,
            model: None,
            column_specs: &[],
            drop_specs: &input_args.drop,
            label_specs: &input_args.label,
            weight_column: None,
            color_column: None,
            annotation_paths: &input_args.annotations,
            is_single_pass: false,
        }
    }

    /// Whether rows can be processed as they arrive. Joining annotations requires a separate pass.
    pub fn can_stream(&self) -> bool {
        self.is_single_pass && self.annotation_paths.is_empty()
    }

    pub fn create_layout_options(&self) -> LayoutOptions<'a> {
        let model_names = self.model.and_then(|saved_model| saved_model.model.names());
        LayoutOptions {
            delimiter: self.input_args.delimiter,
            ignores_quotes: self.input_args.no_quotes,
            decimal_mark: self.input_args.decimal,
            header_line: self.input_args.header,
            line_range: self.input_args.lines.clone().unwrap_or(ALL_LINES),
            summary_action: self.input_args.summary_rows,
            missing_tokens: MissingTokens::new(&self.input_args.na),
            expected_names: model_names.filter(|_| !self.is_transposed).unwrap_or_default(),
        }
    }
}
