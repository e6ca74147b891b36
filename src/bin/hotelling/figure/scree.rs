//! The scree plot: each component's fraction of the variance, and their cumulative sum.

use super::svg::{
    Axis, BASELINE_OFFSET, CENTERED_STYLE, Canvas, Frame, LINE_HEIGHT, MARGINS, Rectangle,
    estimate_text_width,
};

/// The minimum and maximum bar counts; the maximum keeps bars distinct. Within these bounds,
/// `EXTRA_BAR_COUNT` bars follow the retained components.
const BAR_COUNT_LIMITS: [usize; 2] = [12, 60];
const EXTRA_BAR_COUNT: usize = 5;
/// The minimum pitch in pixels at which a bar's percentage fits, and the maximum bar width.
const MIN_ANNOTATED_PITCH: f64 = 24.0;
const MAX_BAR_WIDTH: f64 = 60.0;
/// The height of the frame relative to the tallest bar, and to 100%.
const Y_RANGE_FACTOR: f64 = 1.08;

const RETAINED_STYLE: &str = r##"class="kept" fill="#4a6785""##;
const DISCARDED_STYLE: &str = r##"class="discarded" fill="#c3ccd6""##;
const CUMULATIVE_STYLE: &str = r##"class="cumulative" stroke="#009e73" stroke-width="1.5""##;
const THRESHOLD_STYLE: &str =
    r##"class="threshold" stroke="#d55e00" stroke-width="1.5" stroke-dasharray="5 3""##;

/// Variances as fractions of the total.
pub struct Spectrum {
    pub variance_ratios: Vec<f64>,
    /// The thresholds of parallel analysis, if it was used.
    pub thresholds: Vec<f64>,
    /// The count of components that the data has.
    pub max_component_count: usize,
}

impl Spectrum {
    /// The count of components to show.
    pub fn choose_bar_count(retained_count: usize, max_component_count: usize) -> usize {
        (retained_count + EXTRA_BAR_COUNT)
            .clamp(BAR_COUNT_LIMITS[0], BAR_COUNT_LIMITS[1])
            .min(max_component_count)
    }
}

pub fn draw_scree_plot(canvas: &mut Canvas, region: Rectangle, spectrum: &Spectrum, retained_count: usize) {
    let Spectrum { variance_ratios, thresholds, max_component_count } = spectrum;
    // The right margin holds the cumulative axis.
    let bounds = region.remove_margins([MARGINS[0] - LINE_HEIGHT, MARGINS[1], MARGINS[3], MARGINS[3]]);
    let max_percentage = 100.0 * variance_ratios.iter().chain(thresholds).copied().fold(1e-3, f64::max);
    let frame =
        Frame::new(bounds, [0.4, variance_ratios.len() as f64 + 0.6], [0.0, Y_RANGE_FACTOR * max_percentage]);
    let bar_pitch = frame.x.map_value_to_pixel(1.0) - frame.x.map_value_to_pixel(0.0);
    let x_ticks = match bar_pitch >= 1.5 * LINE_HEIGHT {
        true => (1..=variance_ratios.len())
            .map(|component_number| (component_number as f64, component_number.to_string()))
            .collect(),
        false => frame.x.compute_ticks(1.0),
    };
    let x_title = if variance_ratios.len() < *max_component_count {
        format!("Component (first {} of {max_component_count})", variance_ratios.len())
    } else {
        "Component".into()
    };
    canvas.draw_frame(
        frame,
        [&x_ticks, &frame.y.compute_ticks(0.0)],
        ["Scree plot", &x_title, "Variance (%)"],
    );

    let get_position =
        |index: usize, ratio: f64| frame.map_values_to_position([index as f64 + 1.0, 100.0 * ratio]);
    let half_width = (0.75 * bar_pitch).min(MAX_BAR_WIDTH) / 2.0;
    for (index, &ratio) in variance_ratios.iter().enumerate() {
        let [x, top] = get_position(index, ratio);
        let bar = Rectangle { left: x - half_width, top, right: x + half_width, bottom: bounds.bottom };
        canvas.draw_rectangle(bar, if index < retained_count { RETAINED_STYLE } else { DISCARDED_STYLE });
        if bar_pitch >= MIN_ANNOTATED_PITCH && thresholds.is_empty() {
            let style = format!(r#"{CENTERED_STYLE} font-size="10""#);
            canvas.draw_text([x, top - BASELINE_OFFSET], &style, &format!("{:.1}", 100.0 * ratio));
        }
    }
    if !thresholds.is_empty() {
        canvas.draw_line(
            thresholds.iter().enumerate().map(|(index, &ratio)| get_position(index, ratio)),
            THRESHOLD_STYLE,
        );
    }
    draw_cumulative_line(canvas, frame, variance_ratios);

    let legend_entries = [
        ("cumulative", CUMULATIVE_STYLE, true),
        ("noise, 95%", THRESHOLD_STYLE, !thresholds.is_empty()),
        ("not kept", r##"stroke="#c3ccd6" stroke-width="8""##, retained_count < variance_ratios.len()),
    ];
    let (mut x, y) = (bounds.left, bounds.top - 3.0 * BASELINE_OFFSET);
    for (text, style, _) in legend_entries.into_iter().filter(|&(.., is_shown)| is_shown) {
        canvas.draw_line([[x, y], [x + LINE_HEIGHT, y]], style);
        canvas.draw_subtitle(x + LINE_HEIGHT + BASELINE_OFFSET, frame, text);
        x += estimate_text_width(text) + 1.5 * LINE_HEIGHT;
    }
}

/// Draws the cumulative percentages against a secondary axis at the right.
fn draw_cumulative_line(canvas: &mut Canvas, frame: Frame, variance_ratios: &[f64]) {
    let frame = Frame { y: Axis { value_range: [0.0, Y_RANGE_FACTOR * 100.0], ..frame.y }, ..frame };
    let right = frame.bounds.right;
    for (value, text) in frame.y.compute_ticks(20.0) {
        let y = frame.y.map_value_to_pixel(value);
        canvas.draw_line([[right, y], [right + BASELINE_OFFSET, y]], r##"stroke="#888""##);
        canvas.draw_text([right + BASELINE_OFFSET + 2.0, y + BASELINE_OFFSET], r##"fill="#00785a""##, &text);
    }
    canvas.draw_vertical_text(
        [right + 3.5 * LINE_HEIGHT, frame.bounds.get_center()[1]],
        "Cumulative variance (%)",
    );
    let (mut cumulative_percentage, mut positions) = (0.0, Vec::new());
    for (component_number, ratio) in (1..).zip(variance_ratios) {
        cumulative_percentage += 100.0 * ratio;
        positions.push(frame.map_values_to_position([f64::from(component_number), cumulative_percentage]));
    }
    canvas.draw_line(positions.iter().copied(), CUMULATIVE_STYLE);
    positions
        .into_iter()
        .for_each(|position| canvas.draw_circle(position, 2.5, r##"fill="#009e73" stroke="#fff""##));
}
