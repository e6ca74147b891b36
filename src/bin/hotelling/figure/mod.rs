//! Figures, drawn as SVG and optionally rasterized. They use only paths, circles and plain text, which
//! every renderer supports.

mod arrows;
mod colors;
mod control_chart;
mod labels;
#[cfg(feature = "png")]
mod png;
mod points;
mod scatter;
mod scree;
mod svg;

use anyhow::Result;

pub use control_chart::ControlChart;
pub use points::PointSampler;
pub use scree::Spectrum;

use crate::analysis::Analysis;
use crate::args::{FigureArgs, FitArgs, PlotType};
use crate::data::ColumnSelection;
use crate::output::file::OutputFile;
use colors::{ColorScale, LEGEND_WIDTH};
use svg::{Canvas, Rectangle};

/// The default size of a figure's square panel with its margins, in pixels.
const PANEL_SIZE: [f64; 2] = [560.0, 570.0];
/// The scree plot's fraction of an overview's width, excluding the legend.
const SCREE_FRACTION: f64 = 0.42;

pub fn draw_analysis(
    analysis: &Analysis,
    selection: &ColumnSelection,
    args: &FitArgs,
    sampler: PointSampler,
    compute_spectrum: impl FnOnce() -> Result<Spectrum>,
) -> Result<String> {
    let (plot_args, variable_names, sampler) =
        (&args.plot, selection.collect_feature_names(), sampler.finish_sample());
    let legend_label_index =
        selection.color_index.filter(|_| !matches!(plot_args.plot_type, PlotType::Scree | PlotType::Circle));
    let legend_width = if legend_label_index.is_some() { LEGEND_WIDTH } else { 0.0 };
    let scree_fraction = match plot_args.plot_type {
        PlotType::Overview => SCREE_FRACTION,
        PlotType::Scree => 1.0,
        _ => 0.0,
    };
    let default_size = match plot_args.plot_type {
        PlotType::Scree => [PANEL_SIZE[0], 0.75 * PANEL_SIZE[1]],
        _ => [PANEL_SIZE[0] / (1.0 - scree_fraction) + legend_width, PANEL_SIZE[1]],
    };
    let mut canvas = Canvas::new(args.figure.size, default_size, "Principal component analysis");
    let [width, height] = canvas.size;
    let (scree_right, panel_right) = (scree_fraction * (width - legend_width), width - legend_width);
    let create_region = |left, right| Rectangle { left, top: 0.0, right, bottom: height };

    if scree_fraction > 0.0 {
        let component_count = analysis.model.n_components();
        scree::draw_scree_plot(
            &mut canvas,
            create_region(0.0, scree_right),
            &compute_spectrum()?,
            component_count,
        );
    }
    let region = create_region(scree_right, panel_right);
    match plot_args.plot_type {
        PlotType::Scree => {}
        PlotType::Circle => arrows::draw_correlation_circle(
            &mut canvas,
            region,
            analysis,
            &variable_names,
            sampler.component_indices,
            plot_args.arrows,
        )?,
        _ => {
            let color_scale = ColorScale::new(&sampler.points, height);
            scatter::draw_scores(
                &mut canvas,
                region,
                (analysis, &variable_names),
                (&sampler, &color_scale),
                plot_args,
            )?;
            if let Some(index) = legend_label_index {
                color_scale.draw_legend(&mut canvas, panel_right, &selection.labels[index].name);
            }
        }
    }
    Ok(canvas.finish_document())
}

/// Writes `svg` to the file of `--plot`, if there is one, in the format of its extension.
pub fn write_figure(svg: &str, args: &FigureArgs) -> Result<Option<OutputFile>> {
    let Some(path) = &args.path else { return Ok(None) };
    #[cfg(feature = "png")]
    if crate::output::file::get_extension(path) == "png" {
        return OutputFile::create_file_with_content(path, &png::render_png(svg, args.dpi)?).map(Some);
    }
    OutputFile::create_file_with_content(path, svg.as_bytes()).map(Some)
}

/// The axis title of a component.
fn format_axis_title(analysis: &Analysis, index: usize) -> String {
    let percentage = 100.0 * analysis.get_variance_ratio(index);
    format!("{} ({percentage:.1}% of variance)", analysis.get_component_name(index))
}
