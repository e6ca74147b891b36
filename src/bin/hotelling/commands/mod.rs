//! The subcommands.

mod fit;
mod model;
mod monitor;

use anyhow::{Context, Result, ensure};
use clap::CommandFactory;

use crate::analysis::Analysis;
use crate::args::{Command, TransformArgs, VerifyArgs};
use crate::data::{Dataset, InputRequest};
use crate::output::file::{OutputKind, commit_files, print_bytes, validate_outputs};
use crate::output::scores::ScoreWriter;
use crate::saved_model::SavedModel;

pub fn run_command(command: &Command) -> Result<()> {
    match command {
        Command::Fit(args) => fit::run_fit(args),
        Command::Transform(args) => run_transform(args),
        Command::Verify(args) => run_verify(args),
        Command::Monitor(args) => monitor::run_monitor(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Command::command(), "hotelling", &mut script);
            print_bytes(&script)
        }
    }
}

fn run_transform(args: &TransformArgs) -> Result<()> {
    validate_outputs(
        &[(Some(&args.scores), OutputKind::Scores)],
        args.input.iterate_paths().chain([&args.model]),
    )?;
    let mut saved_model = SavedModel::load_file(&args.model, args.input.missing.to_policy())?;
    if let Some(component_count) = args.components {
        saved_model.model = saved_model
            .model
            .truncate(component_count)
            .with_context(|| format!("-k is {component_count}"))?;
    }
    let dataset = Dataset::open_files(&InputRequest {
        model: Some(&saved_model),
        is_single_pass: true,
        ..InputRequest::new(&args.input)
    })?;
    let analysis = Analysis::new(&saved_model.model, args.rotate)?;
    let mut writer = ScoreWriter::new(&args.scores, &dataset, &analysis, args.row_statistics)?;
    dataset.scan_labeled_batches(&mut |batch| writer.write_batch(batch, analysis.compute_scores(batch)?))?;
    commit_files(vec![writer.finish_file()?])
}

fn run_verify(args: &VerifyArgs) -> Result<()> {
    let saved_model = SavedModel::load_file(&args.model, args.input.missing.to_policy())?;
    let request = InputRequest {
        model: Some(&saved_model),
        weight_column: args.weights.as_deref(),
        ..InputRequest::new(&args.input)
    };
    let dataset = Dataset::open_files(&request)?;
    let verification = dataset.verify_model(&saved_model.model)?;
    // `print_result` is returned last: `BrokenPipe` must not replace a failed check with exit status 0.
    let print_result = print_bytes(format!("{}\n", verification.to_string().trim_end()).as_bytes());
    ensure!(
        verification.holds(),
        "{}: the model fails verification on {}",
        args.model.display(),
        dataset.name
    );
    print_result
}
