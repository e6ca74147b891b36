//! The markers of the rows under `--color`, and their legend.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::labels::MAX_LABEL_WIDTH;
use super::points::Point;
use super::svg::{BASELINE_OFFSET, Canvas, MARGINS, Position, format_number};
use crate::output::{shorten_names, shorten_text};

/// The legend's width in pixels, which fits a marker and the longest label.
pub const LEGEND_WIDTH: f64 = 180.0;
const LEGEND_ROW_HEIGHT: f64 = 18.0;
/// Okabe and Ito's colors, which stay distinct under color blindness, then six of Paul Tol's.
const PALETTE: [&str; 13] = [
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#882255", "#999933",
    "#332288", "#117733", "#aa4499", "#ee99aa",
];
const OTHER_GROUP_COLOR: &str = "#aaaaaa";
/// With more groups, colors alone are hard to distinguish, so three shapes alternate as well.
const MAX_GROUP_COUNT_WITHOUT_SHAPES: usize = 6;
/// The maximum count of marker styles. Further styles exist, but are indistinguishable in a plot.
const MAX_GROUP_COUNT: usize = 30;
/// Above this count of distinct numbers, a column with fractional values is a measurement, not group codes.
const MAX_FRACTIONAL_GROUP_COUNT: usize = 10;
/// With fewer rows for each distinct integer, a column is a measurement or a counter.
const MIN_MEAN_GROUP_SIZE: usize = 3;
/// Consecutive integers from 0 or 1 to a larger number are more likely counts or percentages than clusters.
const MAX_CLUSTER_NUMBER: usize = 60;

pub enum ColorScale<'a> {
    /// The largest groups, which have a marker each, and the count of the others, which are gray.
    Groups(Vec<&'a str>, usize),
    /// A gradient from a minimum to a maximum.
    Gradient(f64, f64),
}

impl<'a> ColorScale<'a> {
    pub fn new(points: &'a [Point], figure_height: f64) -> Self {
        let mut group_sizes = BTreeMap::new();
        points.iter().for_each(|point| *group_sizes.entry(&*point.group).or_insert(0) += 1);
        let mut groups: Vec<_> = group_sizes.keys().copied().collect();
        let numeric_values: Vec<_> = groups.iter().filter_map(|group| parse_finite_number(group)).collect();
        let (min, max) =
            numeric_values.iter().fold((f64::MAX, f64::MIN), |(min, max), &x| (min.min(x), max.max(x)));
        // Group codes are small integers, or integers that repeat and are few or numbered like clusters.
        let is_in_code_range = min >= -1.0 && max <= MAX_GROUP_COUNT as f64;
        let is_repeated = points.len() >= MIN_MEAN_GROUP_SIZE * numeric_values.len();
        let is_cluster_numbering =
            min.abs() <= 1.0 && max <= numeric_values.len().min(MAX_CLUSTER_NUMBER) as f64;
        let is_coded = numeric_values.iter().all(|x| x.fract() == 0.0)
            && (is_in_code_range
                || (is_repeated && (numeric_values.len() <= MAX_GROUP_COUNT || is_cluster_numbering)));
        if numeric_values.len() > MAX_FRACTIONAL_GROUP_COUNT
            && 2 * numeric_values.len() > groups.len()
            && !is_coded
            && min < max
        {
            return Self::Gradient(min, max);
        }
        let legend_row_count = ((figure_height - MARGINS[1]) / LEGEND_ROW_HEIGHT) as usize;
        groups.retain(|group| !group.is_empty() || group_sizes.len() == 1);
        groups.sort_by_key(|group| Reverse(group_sizes[group]));
        groups.truncate(MAX_GROUP_COUNT.min(legend_row_count - 2));
        // Names that differ in a trailing number are ordered by that number.
        groups.sort_by_key(|&group| {
            let prefix = group.trim_end_matches(|c: char| c.is_ascii_digit());
            (prefix, group[prefix.len()..].parse::<u64>().ok())
        });
        let other_group_count = group_sizes.len() - groups.len();
        Self::Groups(groups, other_group_count)
    }

    /// The color of a group that has its own marker.
    pub fn find_group_color(&self, group: &str) -> Option<&'static str> {
        self.find_group_index(group).map(|index| PALETTE[index % PALETTE.len()])
    }

    fn find_group_index(&self, group: &str) -> Option<usize> {
        let Self::Groups(groups, _) = self else { return None };
        groups.iter().position(|&name| name == group)
    }

    pub fn draw_marker(&self, canvas: &mut Canvas, [x, y]: Position, radius: f64, group: &str) {
        let (color, shape_index) = match self {
            Self::Gradient(min, max) => {
                (parse_finite_number(group).map(|value| interpolate_color((value - min) / (max - min))), None)
            }
            Self::Groups(groups, _) => (
                self.find_group_color(group).map(String::from),
                self.find_group_index(group).filter(|_| groups.len() > MAX_GROUP_COUNT_WITHOUT_SHAPES),
            ),
        };
        let style = format!(r#"fill="{}""#, color.as_deref().unwrap_or(OTHER_GROUP_COLOR));
        // The triangle and the square have about the area of the circle.
        let vertices: &[[f64; 2]] = match shape_index.map(|index| index % 3) {
            Some(1) => &[[0.0, -1.5], [1.3, 0.8], [-1.3, 0.8]],
            Some(2) => &[[-0.9, -0.9], [0.9, -0.9], [0.9, 0.9], [-0.9, 0.9]],
            _ => return canvas.draw_circle([x, y], radius, &style),
        };
        canvas.draw_polygon(vertices.iter().map(|[dx, dy]| [x + radius * dx, y + radius * dy]), &style);
    }

    pub fn draw_legend(&self, canvas: &mut Canvas, left: f64, title: &str) {
        let entries: Vec<(String, String)> = match self {
            Self::Groups(groups, other_group_count) => {
                let other_entry =
                    (*other_group_count > 0).then(|| (String::new(), "other or missing".into()));
                let names = shorten_names(groups, MAX_LABEL_WIDTH);
                groups.iter().map(|&group| group.into()).zip(names).chain(other_entry).collect()
            }
            Self::Gradient(min, max) => {
                let legend_values = [1.0, 0.75, 0.5, 0.25, 0.0].map(|fraction| min + fraction * (max - min));
                legend_values.map(|value| (value.to_string(), format_number(value, 4))).into()
            }
        };
        let get_baseline = |row_index: u32| MARGINS[1] + (f64::from(row_index) + 0.6) * LEGEND_ROW_HEIGHT;
        canvas.draw_text(
            [left - BASELINE_OFFSET, get_baseline(0)],
            r#"font-weight="bold""#,
            &shorten_text(title, MAX_LABEL_WIDTH),
        );
        for (row_index, (group, text)) in (1..).zip(entries) {
            self.draw_marker(canvas, [left, get_baseline(row_index) - BASELINE_OFFSET], 4.5, &group);
            canvas.draw_text([left + 3.0 * BASELINE_OFFSET, get_baseline(row_index)], "", &text);
        }
    }
}

/// Parses `label` as a finite number, with either decimal mark.
fn parse_finite_number(label: &str) -> Option<f64> {
    label.replace(',', ".").parse().ok().filter(|value: &f64| value.is_finite())
}

/// Interpolates from dark violet through teal to yellow, with increasing lightness, as `fraction` goes
/// from 0 to 1.
fn interpolate_color(fraction: f64) -> String {
    let color_stops = [[68.0, 1.0, 84.0], [33.0, 145.0, 140.0], [240.0, 210.0, 30.0]];
    let (index, weight) = if fraction < 0.5 { (0, 2.0 * fraction) } else { (1, 2.0 * fraction - 1.0) };
    let mix_channel = |channel: usize| {
        (color_stops[index][channel] * (1.0 - weight) + color_stops[index + 1][channel] * weight) as u8
    };
    let [red, green, blue] = [0, 1, 2].map(mix_channel);
    format!("#{red:02x}{green:02x}{blue:02x}")
}
