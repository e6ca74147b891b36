//! The control charts of T² and Q, in memory that is independent of the row count.

use super::svg::{Canvas, Frame, MARGINS, Rectangle, format_number};

const DEFAULT_FIGURE_SIZE: [f64; 2] = [900.0, 620.0];
/// The bucket limit, which gives one to two buckets of consecutive rows for each pixel of the default width.
const MAX_BUCKET_COUNT: usize = 2048;
/// Above this multiple of the control limit, a linear axis would hide the rows below the limit.
const MAX_LINEAR_RATIO: f64 = 10.0;
/// A logarithmic axis starts at this fraction of the control limit.
const MIN_LOGARITHMIC_RATIO: f64 = 0.03;
/// The height of the frame relative to the range of the values.
const Y_RANGE_FACTOR: f64 = 1.06;
const ALARM_COLOR: &str = "#d55e00";

/// Each pair is for T² and for Q.
pub struct ControlChart {
    pub row_count: usize,
    pub alarm_counts: [usize; 2],
    control_limits: [f64; 2],
    /// The minimum and the maximum of each statistic in `bucket_row_count` consecutive rows.
    buckets: Vec<[[f64; 2]; 2]>,
    bucket_row_count: usize,
}

impl ControlChart {
    pub fn new(control_limits: [f64; 2]) -> Self {
        Self { row_count: 0, alarm_counts: [0; 2], control_limits, buckets: Vec::new(), bucket_row_count: 1 }
    }

    pub fn add_row(&mut self, statistics: [f64; 2]) {
        let merge_buckets =
            |a: [[f64; 2]; 2], b: [[f64; 2]; 2]| [0, 1].map(|i| [a[i][0].min(b[i][0]), a[i][1].max(b[i][1])]);
        if self.row_count == MAX_BUCKET_COUNT * self.bucket_row_count {
            self.buckets = self.buckets.as_chunks().0.iter().map(|&[a, b]| merge_buckets(a, b)).collect();
            self.bucket_row_count *= 2;
        }
        let bucket = statistics.map(|value| [value; 2]);
        match self.buckets.get_mut(self.row_count / self.bucket_row_count) {
            Some(last_bucket) => *last_bucket = merge_buckets(*last_bucket, bucket),
            None => self.buckets.push(bucket),
        }
        self.row_count += 1;
        (0..2).for_each(|i| self.alarm_counts[i] += usize::from(statistics[i] > self.control_limits[i]));
    }

    pub fn draw_charts(&self, figure_size: Option<[u32; 2]>, confidence: f64) -> String {
        let mut canvas = Canvas::new(figure_size, DEFAULT_FIGURE_SIZE, "Control charts");
        let [width, height] = canvas.size;
        for (statistic_index, top) in [0.0, height / 2.0].into_iter().enumerate() {
            let region = Rectangle { left: 0.0, top, right: width, bottom: top + height / 2.0 };
            self.draw_chart(&mut canvas, region.remove_margins(MARGINS), statistic_index, confidence);
        }
        canvas.finish_document()
    }

    fn draw_chart(&self, canvas: &mut Canvas, bounds: Rectangle, statistic_index: usize, confidence: f64) {
        let (title, symbol) = [("Hotelling's T²", "T²"), ("Squared prediction error", "Q")][statistic_index];
        let limit = self.control_limits[statistic_index];
        let max_value = self
            .buckets
            .iter()
            .map(|bucket| bucket[statistic_index][1])
            .fold(limit.max(f64::MIN_POSITIVE), f64::max);
        let is_logarithmic = limit > 0.0 && max_value > MAX_LINEAR_RATIO * limit;
        let scale_value = |value: f64| {
            if is_logarithmic { value.max(MIN_LOGARITHMIC_RATIO * limit).log10() } else { value }
        };
        let (bottom, top) = (scale_value(0.0), scale_value(max_value));
        let frame = Frame::new(
            bounds,
            [0.0, self.row_count as f64 + 1.0],
            [bottom, bottom + Y_RANGE_FACTOR * (top - bottom)],
        );
        let mut y_ticks = frame.y.compute_ticks(f64::from(is_logarithmic));
        if is_logarithmic {
            y_ticks.iter_mut().for_each(|(exponent, text)| *text = format_number(10f64.powf(*exponent), 1));
        }
        canvas.draw_frame(frame, [&frame.x.compute_ticks(1.0), &y_ticks], [title, "Row", symbol]);

        let get_position = |bucket_index: usize, value| {
            frame.map_values_to_position([
                (bucket_index * self.bucket_row_count + 1) as f64,
                scale_value(value),
            ])
        };
        let ranges = self.buckets.iter().map(|bucket| bucket[statistic_index]).enumerate();
        let mut vertices: Vec<_> =
            ranges.clone().flat_map(|(i, range)| range.map(|value| get_position(i, value))).collect();
        vertices.dedup();
        canvas.draw_line(vertices, r##"stroke="#4a6785" stroke-width="0.8" stroke-linejoin="round""##);
        for (i, [_, max_value]) in ranges.filter(|(_, [_, max_value])| *max_value > limit) {
            canvas.draw_circle(get_position(i, max_value), 1.8, &format!(r#"fill="{ALARM_COLOR}""#));
        }
        let y = frame.y.map_value_to_pixel(scale_value(limit));
        let style =
            format!(r#"class="limit" stroke="{ALARM_COLOR}" stroke-width="1.3" stroke-dasharray="6 3""#);
        canvas.draw_line([[bounds.left, y], [bounds.right, y]], &style);
        let (percentage, limit_text) = (format_number(100.0 * confidence, 8), format_number(limit, 4));
        let subtitle = format!(
            "{percentage}% limit {limit_text} (dashed), exceeded in {} of {} rows",
            self.alarm_counts[statistic_index], self.row_count
        );
        canvas.draw_subtitle(bounds.left, frame, &subtitle);
    }
}
