//! The score plot and the biplot.
//!
//! The biplot is Gabriel's: one standard deviation of either score spans the same distance, and a
//! variable's arrow is its pair of loadings √λ·v. So the angle between two arrows approximates the
//! correlation of their variables, and a point's projection onto an arrow approximates its value.

use std::f64::consts::TAU;

use anyhow::Result;
use hotelling::{Covariance, Pca};

use super::arrows::{describe_subset, draw_arrows};
use super::colors::ColorScale;
use super::format_axis_title;
use super::labels::{LABEL_GAP, LabelLayout, MAX_LABEL_WIDTH, get_text_anchor};
use super::points::PointSampler;
use super::svg::{CENTERED_STYLE, Canvas, Frame, MARGINS, Position, Rectangle};
use crate::analysis::{Analysis, find_largest_columns};
use crate::args::{PlotArgs, PlotType};
use crate::output::shorten_names;

const DEFAULT_BIPLOT_ARROW_COUNT: usize = 10;
/// The size of the frame relative to the range of the points.
const FRAME_RANGE_FACTOR: f64 = 1.12;
/// The fraction of its distance to the frame that the longest arrow covers, leaving space for its name.
const MAX_ARROW_FRACTION: f64 = 0.8;
/// Above this point count, markers are smaller and more transparent.
const MAX_LARGE_MARKER_COUNT: usize = 1000;
/// √(−2 ln 0.05): the Mahalanobis radius that contains 95% of a bivariate normal distribution.
const ELLIPSE_RADIUS: f64 = 2.447_746_830_680_816;
/// The vertex count of an ellipse, sufficient for a smooth outline at print resolution.
const ELLIPSE_VERTEX_COUNT: u32 = 96;

pub fn draw_scores(
    canvas: &mut Canvas,
    region: Rectangle,
    (analysis, variable_names): (&Analysis, &[&str]),
    (sampler, color_scale): (&PointSampler, &ColorScale),
    args: &PlotArgs,
) -> Result<()> {
    let has_two_components = analysis.model.n_components() > 1;
    let is_biplot = has_two_components && args.plot_type != PlotType::Scores;
    let mut ellipses = Vec::new();
    for (group, moments) in sampler.group_moments.iter().flatten() {
        if let Some(color) = color_scale.find_group_color(group).filter(|_| moments.count() > 2) {
            ellipses.push((color, compute_ellipse(moments)?));
        }
    }
    let coordinates = sampler.points.iter().map(|point| point.coordinates);
    let coordinates: Vec<_> =
        coordinates.chain(ellipses.iter().flat_map(|(_, vertices)| vertices.iter().copied())).collect();
    let frame =
        create_frame(region.remove_margins(MARGINS), &coordinates, sampler.standard_deviations, is_biplot);
    let y_title = if has_two_components {
        format_axis_title(analysis, sampler.component_indices[1])
    } else {
        "Row".into()
    };
    let titles = [
        if is_biplot { "Biplot" } else { "Scores" },
        &format_axis_title(analysis, sampler.component_indices[0]),
        &y_title,
    ];
    canvas.draw_frame(
        frame,
        [&frame.x.compute_ticks(0.0), &frame.y.compute_ticks(f64::from(!has_two_components))],
        titles,
    );

    for (color, vertices) in &ellipses {
        let style = format!(r#"class="ellipse" fill="{color}" fill-opacity="0.08" stroke="{color}""#);
        canvas.draw_polygon(vertices.iter().map(|&vertex| frame.map_values_to_position(vertex)), &style);
    }
    let (radius, opacity) =
        if sampler.points.len() > MAX_LARGE_MARKER_COUNT { (2.0, 0.55) } else { (3.2, 0.8) };
    canvas.add_element(&format!(r#"<g class="rows" fill-opacity="{opacity}">"#));
    for point in &sampler.points {
        color_scale.draw_marker(
            canvas,
            frame.map_values_to_position(point.coordinates),
            radius,
            &point.group,
        );
    }
    canvas.add_element("</g>");

    let mut layout = LabelLayout::new(frame.bounds);
    let named_points = sampler.points.iter().filter(|point| !point.name.is_empty());
    named_points
        .clone()
        .for_each(|point| layout.reserve_square(frame.map_values_to_position(point.coordinates), radius));
    let mut subtitle = describe_subset(sampler.points.len(), sampler.row_count, "rows");
    if is_biplot {
        let arrows = compute_arrows(
            frame,
            (analysis, variable_names),
            sampler.component_indices,
            args.arrows.unwrap_or(DEFAULT_BIPLOT_ARROW_COUNT),
        );
        draw_arrows(canvas, &mut layout, frame.map_values_to_position([0.0; 2]), &arrows);
        subtitle += &format!(", {}", describe_subset(arrows.len(), variable_names.len(), "variables"));
    }
    canvas.draw_subtitle(
        frame.bounds.left,
        frame,
        &(subtitle + if ellipses.is_empty() { "" } else { ", 95% ellipses" }),
    );
    let row_names: Vec<_> = named_points.clone().map(|point| &*point.name).collect();
    for (point, name) in named_points.zip(shorten_names(&row_names, MAX_LABEL_WIDTH)) {
        if let Some(bounds) =
            layout.reserve_label(&name, frame.map_values_to_position(point.coordinates), 0.0, LABEL_GAP)
        {
            canvas.draw_text(
                get_text_anchor(bounds),
                &format!(r##"{CENTERED_STYLE} font-size="11" fill="#666""##),
                &name,
            );
        }
    }
    Ok(())
}

/// A frame that contains `coordinates`, and one standard deviation around the origin. If `is_isotropic`,
/// a standard deviation has the same length on both axes.
fn create_frame(
    bounds: Rectangle,
    coordinates: &[[f64; 2]],
    standard_deviations: [f64; 2],
    is_isotropic: bool,
) -> Frame {
    let ranges = [0, 1].map(|axis| {
        let scores = coordinates.iter().map(|pair| pair[axis] / standard_deviations[axis]);
        scores.fold((-1.0, 1.0), |(min, max): (f64, f64), score| (min.min(score), max.max(score)))
    });
    let frame_size = bounds.get_size();
    let units_per_pixel =
        [0, 1].map(|axis| FRAME_RANGE_FACTOR * (ranges[axis].1 - ranges[axis].0) / frame_size[axis]);
    let [x_range, y_range] = [0, 1].map(|axis| {
        let scale =
            if is_isotropic { units_per_pixel[0].max(units_per_pixel[1]) } else { units_per_pixel[axis] };
        let (center, half_width) = (ranges[axis].0.midpoint(ranges[axis].1), scale * frame_size[axis] / 2.0);
        [center - half_width, center + half_width].map(|bound| bound * standard_deviations[axis])
    });
    Frame::new(bounds, x_range, y_range)
}

/// The names and tips of the longest arrows, at the largest common scale that fits the frame.
fn compute_arrows<'a>(
    frame: Frame,
    (analysis, variable_names): (&Analysis, &[&'a str]),
    component_indices: [usize; 2],
    arrow_count: usize,
) -> Vec<(&'a str, Position)> {
    let (origin, loadings) = (frame.map_values_to_position([0.0; 2]), &analysis.loadings);
    let column_indices = find_largest_columns(loadings, &component_indices, arrow_count);
    let get_direction = |j| [loadings[(component_indices[0], j)], -loadings[(component_indices[1], j)]];
    let edges = [[frame.bounds.left, frame.bounds.right], [frame.bounds.top, frame.bounds.bottom]];
    let compute_max_scale = |axis: usize, displacement: f64| {
        ((edges[axis][usize::from(displacement > 0.0)] - origin[axis]) / displacement).abs()
    };
    let max_scales = column_indices
        .iter()
        .flat_map(|&j| [0, 1].map(|axis| compute_max_scale(axis, get_direction(j)[axis])));
    let scale = MAX_ARROW_FRACTION * max_scales.fold(f64::MAX, f64::min);
    column_indices
        .iter()
        .map(|&j| (variable_names[j], [0, 1].map(|axis| origin[axis] + scale * get_direction(j)[axis])))
        .collect()
}

/// The loadings of a group's own PCA map the unit circle to its ellipse of Mahalanobis radius 1.
fn compute_ellipse(moments: &Covariance) -> Result<Vec<[f64; 2]>> {
    let model = Pca::new().fit_covariance(moments)?;
    let loadings = model.loadings();
    let compute_vertex = |index: u32| {
        let (sin, cos) = (TAU * f64::from(index) / f64::from(ELLIPSE_VERTEX_COUNT)).sin_cos();
        [0, 1].map(|j| model.mean()[j] + ELLIPSE_RADIUS * (cos * loadings[(0, j)] + sin * loadings[(1, j)]))
    };
    Ok((0..ELLIPSE_VERTEX_COUNT).map(compute_vertex).collect())
}
