//! The file of `fit --model`: the library's JSON form of a model, with one more key that the library ignores.

use std::path::Path;

use anyhow::{Context, Result};
use hotelling::{MissingPolicy, Model};
use serde::{Deserialize, Serialize};

#[derive(Serialize)]
pub struct SavedModel {
    #[serde(flatten)]
    pub model: Model,
    /// The label columns of the fit, which `transform` keeps even if they are numeric.
    pub label_columns: Vec<String>,
}

#[derive(Deserialize)]
struct LabelColumns {
    #[serde(default)]
    label_columns: Vec<String>,
}

impl SavedModel {
    /// `missing_policy` replaces the model's missing policy, so that `--missing` has the same effect in
    /// every subcommand.
    pub fn load_file(path: &Path, missing_policy: MissingPolicy) -> Result<Self> {
        let json = std::fs::read(path).with_context(|| path.display().to_string())?;
        let describe_error = || format!("{}: not a valid model from `fit --model`", path.display());
        let (model_result, labels_result) =
            rayon::join(|| serde_json::from_slice(&json), || serde_json::from_slice(&json));
        let model: Model = model_result.with_context(describe_error)?;
        let LabelColumns { label_columns } = labels_result.with_context(describe_error)?;
        Ok(Self { model: model.with_missing_policy(missing_policy), label_columns })
    }
}
