//! `hotelling fit`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::analysis::Analysis;
use crate::args::{FitArgs, PlotType};
use crate::data::{Dataset, InputRequest, is_standard_stream};
use crate::figure::{self, PointSampler};
use crate::output::file::{OutputFile, OutputKind, commit_files, print_bytes, validate_outputs};
use crate::output::scores::ScoreWriter;
use crate::output::{json, report, variables};

pub fn run_fit(args: &FitArgs) -> Result<()> {
    let is_printed = |path: &Option<PathBuf>| path.as_deref().is_some_and(is_standard_stream);
    let stdout_output_count = [args.json, is_printed(&args.scores), is_printed(&args.variables)]
        .into_iter()
        .filter(|&is_set| is_set)
        .count();
    ensure!(
        stdout_output_count <= 1,
        "{stdout_output_count} of --json, --scores - and --variables - use standard output, \
         expected at most 1"
    );
    let outputs = [
        (args.model.as_ref(), OutputKind::Model),
        (args.scores.as_ref(), OutputKind::Scores),
        (args.variables.as_ref(), OutputKind::Table),
        (args.figure.path.as_ref(), OutputKind::Figure),
    ];
    validate_outputs(&outputs, args.input.iterate_paths())?;

    let request = InputRequest {
        color_column: args.plot.color.as_deref(),
        ..args.model_args.create_request(InputRequest::new(&args.input))
    };
    let dataset = Dataset::open_files(&request)?;
    let saved_model = args.model_args.fit_dataset(&dataset)?;
    let analysis = Analysis::new(&saved_model.model, args.rotate)?;

    let mut output_files = Vec::new();
    if let Some(path) = &args.model {
        output_files.push(OutputFile::create_file_with_content(path, &serde_json::to_vec(&saved_model)?)?);
    }
    let create_score_writer =
        |path: &PathBuf| ScoreWriter::new(path, &dataset, &analysis, args.row_statistics);
    let mut score_writer =
        args.scores.as_ref().filter(|_| !is_printed(&args.scores)).map(create_score_writer).transpose()?;
    let mut sampler = args
        .figure
        .path
        .as_ref()
        .map(|_| PointSampler::new(&analysis, &dataset.selection, &args.plot))
        .transpose()?;
    let needs_points =
        sampler.is_some() && !matches!(args.plot.plot_type, PlotType::Scree | PlotType::Circle);
    if score_writer.is_some() || needs_points {
        dataset.scan_labeled_batches(&mut |batch| {
            let scores = analysis.compute_scores(batch)?;
            sampler.iter_mut().try_for_each(|sampler| sampler.add_rows(batch, &scores))?;
            score_writer.as_mut().map_or(Ok(()), |writer| writer.write_batch(batch, scores))
        })?;
    }
    output_files.extend(score_writer.map(ScoreWriter::finish_file).transpose()?);
    if let Some(sampler) = sampler {
        let compute_spectrum = || args.model_args.compute_spectrum(&dataset, &saved_model.model);
        let svg = figure::draw_analysis(&analysis, &dataset.selection, args, sampler, compute_spectrum)?;
        output_files.extend(figure::write_figure(&svg, &args.figure)?);
    }
    let write_variables = |path: &PathBuf| variables::write_variables(path, &analysis, &dataset.selection);
    output_files.extend(
        args.variables.as_ref().filter(|_| !is_printed(&args.variables)).map(write_variables).transpose()?,
    );
    // The files are committed before anything is printed, so a broken pipe cannot lose one.
    commit_files(output_files)?;

    match (&args.scores, &args.variables) {
        (Some(path), _) if is_standard_stream(path) => {
            let mut writer = create_score_writer(path)?;
            dataset
                .scan_labeled_batches(&mut |batch| writer.write_batch(batch, analysis.compute_scores(batch)?))
        }
        (_, Some(path)) if is_standard_stream(path) => write_variables(path).map(drop),
        _ if args.json => print_bytes(json::format_json(&analysis, &dataset.selection)?.as_bytes()),
        _ => print_bytes(
            report::format_tables(&analysis, &dataset.selection.collect_feature_names())?.as_bytes(),
        ),
    }
}
