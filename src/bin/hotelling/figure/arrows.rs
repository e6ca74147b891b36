//! Variables as named arrows, in a biplot or in the correlation circle.

use anyhow::Result;

use super::format_axis_title;
use super::labels::{LABEL_GAP, LabelLayout, MAX_LABEL_WIDTH, get_text_anchor};
use super::svg::{CENTERED_STYLE, Canvas, Frame, MARGINS, Position, Rectangle};
use crate::analysis::{Analysis, find_largest_columns};
use crate::output::shorten_names;

const DEFAULT_CIRCLE_ARROW_COUNT: usize = 30;
/// The half-width of the circle's frame, which leaves space for names beyond correlation 1.
const CIRCLE_EXTENT: f64 = 1.2;
/// The length of an arrowhead, in pixels.
const ARROWHEAD_LENGTH: f64 = 8.0;
/// The distance in pixels up to which a name is moved, with a leader line, to avoid overlap.
const MAX_NAME_DISTANCE: f64 = 160.0;
/// Above this arrow count, names are shortened to `SHORT_NAME_WIDTH` characters, so that all fit.
const MAX_ARROW_COUNT_FOR_LONG_NAMES: usize = 15;
const SHORT_NAME_WIDTH: usize = 14;
const ARROW_COLOR: &str = "#333";

/// Draws an arrow from `origin` to each tip, with its name if there is space.
pub fn draw_arrows(
    canvas: &mut Canvas,
    layout: &mut LabelLayout,
    origin: Position,
    arrows: &[(&str, Position)],
) {
    let get_angle = |tip: Position| (tip[1] - origin[1]).atan2(tip[0] - origin[0]);
    let get_length = |tip: Position| (tip[0] - origin[0]).hypot(tip[1] - origin[1]);
    let translate_point = |[x, y]: Position, angle: f64, distance: f64| {
        [x + distance * angle.cos(), y + distance * angle.sin()]
    };
    for &(_, tip) in arrows {
        layout
            .reserve_square(translate_point(tip, get_angle(tip), -ARROWHEAD_LENGTH / 2.0), ARROWHEAD_LENGTH);
        for step_index in 0..(get_length(tip) / ARROWHEAD_LENGTH) as u32 {
            layout.line_points.push(translate_point(
                origin,
                get_angle(tip),
                f64::from(step_index) * ARROWHEAD_LENGTH,
            ));
        }
    }
    let max_width =
        if arrows.len() > MAX_ARROW_COUNT_FOR_LONG_NAMES { SHORT_NAME_WIDTH } else { MAX_LABEL_WIDTH };
    let (names, tips): (Vec<_>, Vec<_>) = arrows.iter().copied().unzip();
    let reserve_name = |(name, tip): (String, Position)| {
        Some((layout.reserve_label(&name, tip, get_angle(tip), MAX_NAME_DISTANCE)?, name, tip))
    };
    let labels: Vec<_> =
        shorten_names(&names, max_width).into_iter().zip(tips).filter_map(reserve_name).collect();

    // The backgrounds are drawn first, so that they hide points but no arrow and no name.
    for (bounds, _, tip) in &labels {
        canvas.draw_rectangle(*bounds, r##"fill="#fff" fill-opacity="0.6""##);
        let nearest_point =
            [tip[0].clamp(bounds.left, bounds.right), tip[1].clamp(bounds.top, bounds.bottom)];
        if (nearest_point[0] - tip[0]).hypot(nearest_point[1] - tip[1]) > 1.5 * LABEL_GAP {
            canvas.draw_line(
                [*tip, nearest_point],
                r##"stroke="#777" stroke-width="0.7" stroke-dasharray="2 1.5""##,
            );
        }
    }
    for &(_, tip) in arrows {
        let (angle, head_length) = (get_angle(tip), ARROWHEAD_LENGTH.min(get_length(tip)));
        let [left_vertex, right_vertex] =
            [-0.35, 0.35].map(|rotation| translate_point(tip, angle + rotation, -head_length));
        canvas.draw_line(
            [origin, translate_point(tip, angle, -head_length / 2.0)],
            &format!(r#"stroke="{ARROW_COLOR}" stroke-width="1.1""#),
        );
        canvas.draw_polygon(
            [tip, left_vertex, right_vertex],
            &format!(r#"class="arrowhead" fill="{ARROW_COLOR}""#),
        );
    }
    labels
        .iter()
        .for_each(|(bounds, name, _)| canvas.draw_text(get_text_anchor(*bounds), CENTERED_STYLE, name));
}

pub fn draw_correlation_circle(
    canvas: &mut Canvas,
    region: Rectangle,
    analysis: &Analysis,
    variable_names: &[&str],
    component_indices: [usize; 2],
    arrow_count: Option<usize>,
) -> Result<()> {
    let bounds = region.remove_margins(MARGINS);
    let [width, height] = bounds.get_size();
    let radius = width.min(height) / 2.0 / CIRCLE_EXTENT;
    let [x_range, y_range] = [width, height].map(|length| [-length / 2.0 / radius, length / 2.0 / radius]);
    let frame = Frame::new(bounds, x_range, y_range);
    let ticks = [-1.0, -0.5, 0.0, 0.5, 1.0].map(|value: f64| (value, value.to_string()));
    let [x_title, y_title] = component_indices.map(|index| format_axis_title(analysis, index));
    canvas.draw_frame(frame, [&ticks, &ticks], ["Correlation circle", &x_title, &y_title]);
    canvas.draw_circle(bounds.get_center(), radius, r##"fill="none" stroke="#888""##);

    let correlations = analysis.compute_correlations()?;
    let column_indices = find_largest_columns(
        &correlations,
        &component_indices,
        arrow_count.unwrap_or(DEFAULT_CIRCLE_ARROW_COUNT),
    );
    let create_arrow = |&j: &usize| {
        (
            variable_names[j],
            frame.map_values_to_position(component_indices.map(|index| correlations[(index, j)])),
        )
    };
    let arrows: Vec<_> = column_indices.iter().map(create_arrow).collect();
    draw_arrows(canvas, &mut LabelLayout::new(bounds), bounds.get_center(), &arrows);
    canvas.draw_subtitle(
        bounds.left,
        frame,
        &describe_subset(arrows.len(), variable_names.len(), "variables"),
    );
    Ok(())
}

pub fn describe_subset(shown_count: usize, total_count: usize, item_name: &str) -> String {
    if shown_count < total_count {
        format!("{shown_count} of {total_count} {item_name}")
    } else {
        format!("{total_count} {item_name}")
    }
}
