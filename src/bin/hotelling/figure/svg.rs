//! SVG primitives: shapes, escaped text, and axes with 1-2-5 tick steps. Lengths are in pixels.

use unicode_width::UnicodeWidthStr;

/// The mean advance of a character of the 12-pixel font, in its widest fallback.
const CHARACTER_WIDTH: f64 = 7.2;
pub const LINE_HEIGHT: f64 = 13.0;
/// The distance from the middle of a line of text to its baseline.
pub const BASELINE_OFFSET: f64 = 4.0;
/// The margins of a frame: left, top, right and bottom. They contain the ticks and titles.
pub const MARGINS: [f64; 4] = [76.0, 54.0, 24.0, 56.0];
/// The minimum distance between ticks, which leaves space for the tick labels.
const MIN_TICK_DISTANCE: f64 = 48.0;
/// Below this fraction of its default size, a figure is scaled down with its text, not rearranged.
const MIN_LAYOUT_SCALE: f64 = 0.75;

pub const CENTERED_STYLE: &str = r#"text-anchor="middle""#;
pub const RIGHT_ALIGNED_STYLE: &str = r#"text-anchor="end""#;
const GRID_STYLE: &str = r##"stroke="#e8e8e8""##;

pub type Position = [f64; 2];

#[derive(Clone, Copy)]
pub struct Rectangle {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

impl Rectangle {
    pub fn from_center([x, y]: Position, [width, height]: [f64; 2]) -> Self {
        Self {
            left: x - width / 2.0,
            top: y - height / 2.0,
            right: x + width / 2.0,
            bottom: y + height / 2.0,
        }
    }

    pub fn remove_margins(self, [left, top, right, bottom]: [f64; 4]) -> Self {
        Self {
            left: self.left + left,
            top: self.top + top,
            right: self.right - right,
            bottom: self.bottom - bottom,
        }
    }

    pub fn get_size(self) -> [f64; 2] {
        [self.right - self.left, self.bottom - self.top]
    }

    pub fn get_center(self) -> Position {
        [self.left.midpoint(self.right), self.top.midpoint(self.bottom)]
    }

    pub fn contains_rectangle(self, other: Self) -> bool {
        self.left <= other.left
            && other.right <= self.right
            && self.top <= other.top
            && other.bottom <= self.bottom
    }

    pub fn overlaps_rectangle(self, other: Self) -> bool {
        self.left < other.right
            && other.left < self.right
            && self.top < other.bottom
            && other.top < self.bottom
    }
}

/// A linear map from values to pixels.
#[derive(Clone, Copy)]
pub struct Axis {
    pub value_range: [f64; 2],
    pub pixel_range: [f64; 2],
}

impl Axis {
    pub fn map_value_to_pixel(self, value: f64) -> f64 {
        let fraction = (value - self.value_range[0]) / (self.value_range[1] - self.value_range[0]);
        self.pixel_range[0] + fraction * (self.pixel_range[1] - self.pixel_range[0])
    }

    /// The tick values: multiples of 1, 2 or 5 times a power of ten, and at least `min_step` apart, with
    /// their text.
    pub fn compute_ticks(self, min_step: f64) -> Vec<(f64, String)> {
        let [min, max] = self.value_range;
        let max_tick_count =
            ((self.pixel_range[1] - self.pixel_range[0]).abs() / MIN_TICK_DISTANCE).clamp(3.0, 10.0);
        let min_step = min_step.max((max - min) / max_tick_count);
        let power_of_ten = 10f64.powf(min_step.log10().floor());
        let step = power_of_ten
            * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power_of_ten >= min_step).unwrap_or(10.0);
        let tick_values =
            (0..=max_tick_count as u32).map(|index| ((min / step).ceil() + f64::from(index)) * step);
        tick_values.filter(|&value| value <= max).map(|value| (value, format_number(value, 8))).collect()
    }
}

/// A plotting area with its two axes.
#[derive(Clone, Copy)]
pub struct Frame {
    pub bounds: Rectangle,
    pub x: Axis,
    pub y: Axis,
}

impl Frame {
    pub fn new(bounds: Rectangle, x_range: [f64; 2], y_range: [f64; 2]) -> Self {
        let x = Axis { value_range: x_range, pixel_range: [bounds.left, bounds.right] };
        Self { bounds, x, y: Axis { value_range: y_range, pixel_range: [bounds.bottom, bounds.top] } }
    }

    pub fn map_values_to_position(self, [x, y]: [f64; 2]) -> Position {
        [self.x.map_value_to_pixel(x), self.y.map_value_to_pixel(y)]
    }
}

pub struct Canvas {
    svg_text: String,
    pub size: [f64; 2],
}

impl Canvas {
    pub fn new(requested_size: Option<[u32; 2]>, default_size: [f64; 2], title: &str) -> Self {
        let [width, height] = requested_size.map_or(default_size.map(f64::round), |size| size.map(f64::from));
        let view_scale =
            (MIN_LAYOUT_SCALE * (default_size[0] / width).max(default_size[1] / height)).max(1.0);
        let size @ [view_width, view_height] = [width * view_scale, height * view_scale];
        let svg_text = format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {view_width:.1} {view_height:.1}" font-family="Helvetica, Arial, Liberation Sans, DejaVu Sans, sans-serif" font-size="12" fill="#222">
<title>{title}</title>
<rect width="100%" height="100%" fill="#fff"/>
"##
        );
        Self { svg_text, size }
    }

    pub fn finish_document(self) -> String {
        self.svg_text + "</svg>\n"
    }

    pub fn add_element(&mut self, element: &str) {
        self.svg_text.extend([element, "\n"]);
    }

    pub fn draw_text(&mut self, [x, y]: Position, style: &str, content: &str) {
        let content = content.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        self.add_element(&format!(r#"<text x="{x:.1}" y="{y:.1}" {style}>{content}</text>"#));
    }

    /// Draws text that reads upward, centered on the position.
    pub fn draw_vertical_text(&mut self, [x, y]: Position, content: &str) {
        self.draw_text([-y, x], &format!(r#"{CENTERED_STYLE} transform="rotate(-90)""#), content);
    }

    pub fn draw_line(&mut self, vertices: impl IntoIterator<Item = Position>, style: &str) {
        self.add_element(&format!(r#"<path d="{}" fill="none" {style}/>"#, format_path(vertices)));
    }

    pub fn draw_polygon(&mut self, vertices: impl IntoIterator<Item = Position>, style: &str) {
        self.add_element(&format!(r#"<path d="{}z" {style}/>"#, format_path(vertices)));
    }

    pub fn draw_rectangle(&mut self, Rectangle { left, top, right, bottom }: Rectangle, style: &str) {
        self.draw_polygon([[left, top], [right, top], [right, bottom], [left, bottom]], style);
    }

    pub fn draw_circle(&mut self, [x, y]: Position, radius: f64, style: &str) {
        self.add_element(&format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius:.1}" {style}/>"#));
    }

    /// Draws the grid, the tick labels, the border and the three titles.
    pub fn draw_frame(
        &mut self,
        frame: Frame,
        [x_ticks, y_ticks]: [&[(f64, String)]; 2],
        [title, x_title, y_title]: [&str; 3],
    ) {
        let Rectangle { left, top, right, bottom } = frame.bounds;
        for (value, text) in x_ticks {
            let x = frame.x.map_value_to_pixel(*value);
            self.draw_line([[x, top], [x, bottom]], GRID_STYLE);
            self.draw_text([x, bottom + LINE_HEIGHT + BASELINE_OFFSET], CENTERED_STYLE, text);
        }
        for (value, text) in y_ticks {
            let y = frame.y.map_value_to_pixel(*value);
            self.draw_line([[left, y], [right, y]], GRID_STYLE);
            self.draw_text([left - BASELINE_OFFSET - 2.0, y + BASELINE_OFFSET], RIGHT_ALIGNED_STYLE, text);
        }
        self.draw_rectangle(frame.bounds, r##"fill="none" stroke="#888""##);
        let [center_x, center_y] = frame.bounds.get_center();
        let tick_label_width = y_ticks.iter().map(|(_, text)| estimate_text_width(text)).fold(0.0, f64::max);
        self.draw_text(
            [left, top - MARGINS[1] + 2.0 * LINE_HEIGHT],
            r#"font-size="14" font-weight="bold""#,
            title,
        );
        self.draw_text([center_x, bottom + 3.0 * LINE_HEIGHT], CENTERED_STYLE, x_title);
        self.draw_vertical_text(
            [left - (tick_label_width + 1.2 * LINE_HEIGHT).min(MARGINS[0] - LINE_HEIGHT), center_y],
            y_title,
        );
    }

    /// Draws a line of small text between a frame's title and its border.
    pub fn draw_subtitle(&mut self, left: f64, frame: Frame, content: &str) {
        self.draw_text(
            [left, frame.bounds.top - 2.0 * BASELINE_OFFSET],
            r##"font-size="11" fill="#555""##,
            content,
        );
    }
}

fn format_path(vertices: impl IntoIterator<Item = Position>) -> String {
    let coordinates: Vec<_> = vertices.into_iter().map(|[x, y]| format!("{x:.1} {y:.1}")).collect();
    format!("M{}", coordinates.join("L"))
}

pub fn estimate_text_width(text: &str) -> f64 {
    CHARACTER_WIDTH * text.width() as f64
}

/// Formats `value` with at most `digit_count` significant digits, in its shorter notation.
pub fn format_number(value: f64, digit_count: usize) -> String {
    // Adding zero removes the sign of -0.
    let value: f64 = format!("{value:.*e}", digit_count - 1).parse().unwrap_or(value) + 0.0;
    let (fixed_text, scientific_text) = (value.to_string(), format!("{value:e}"));
    if fixed_text.len() <= scientific_text.len() + 2 { fixed_text } else { scientific_text }
}
