//! Positions labels near their points, inside a frame and without overlap.

use std::f64::consts::TAU;

use super::svg::{BASELINE_OFFSET, LINE_HEIGHT, Position, Rectangle, estimate_text_width};

/// The maximum label width in characters: about a third of a default frame's width.
pub const MAX_LABEL_WIDTH: usize = 22;
/// The count of candidate directions for a label at each distance.
const DIRECTION_COUNT: u32 = 16;
/// The maximum distance in pixels that a label is moved to avoid a line.
const MAX_LINE_AVOIDANCE_DISTANCE: f64 = 40.0;
/// The distance in pixels between a point and an adjacent label.
pub const LABEL_GAP: f64 = 5.0;

/// The point on a label's baseline at which its centered text is anchored.
pub fn get_text_anchor(bounds: Rectangle) -> Position {
    let [x, y] = bounds.get_center();
    [x, y + BASELINE_OFFSET]
}

pub struct LabelLayout {
    bounds: Rectangle,
    occupied_rectangles: Vec<Rectangle>,
    /// Points of lines, which a label crosses only if it has no other position nearby.
    pub line_points: Vec<Position>,
}

impl LabelLayout {
    pub fn new(bounds: Rectangle) -> Self {
        Self {
            bounds: bounds.remove_margins([2.0; 4]),
            occupied_rectangles: Vec::new(),
            line_points: Vec::new(),
        }
    }

    pub fn reserve_square(&mut self, center: Position, side_length: f64) {
        self.occupied_rectangles.push(Rectangle::from_center(center, [side_length; 2]));
    }

    /// Reserves the first free rectangle for `text` at up to `max_distance` from `point`. Candidates are
    /// ordered by distance, then by deviation from the direction `angle`.
    pub fn reserve_label(
        &mut self,
        text: &str,
        point: Position,
        angle: f64,
        max_distance: f64,
    ) -> Option<Rectangle> {
        let label_size = [estimate_text_width(text), LINE_HEIGHT];
        let distances = (0..).map(|step_index| LABEL_GAP + f64::from(step_index) * LINE_HEIGHT / 2.0);
        let create_candidate = |distance: f64, direction_index: u32| {
            let rotation = f64::from(direction_index.div_ceil(2))
                * if direction_index.is_multiple_of(2) { 1.0 } else { -1.0 };
            let (sin, cos) = (angle + rotation * TAU / f64::from(DIRECTION_COUNT)).sin_cos();
            // The label touches the circle of radius `distance` with its nearest side or corner.
            let get_center = |axis: usize, direction: f64| {
                point[axis]
                    + distance * direction
                    + label_size[axis] / 2.0 * (2.0 * direction).clamp(-1.0, 1.0)
            };
            Rectangle::from_center([get_center(0, cos), get_center(1, sin)], label_size)
        };
        let iterate_candidates = |max_distance: f64| {
            let distances = distances.clone().take_while(move |&distance| distance <= max_distance);
            distances.flat_map(|distance| {
                (0..DIRECTION_COUNT).map(move |direction_index| create_candidate(distance, direction_index))
            })
        };
        let is_free = |candidate: &Rectangle| {
            self.bounds.contains_rectangle(*candidate)
                && !self.occupied_rectangles.iter().any(|other| other.overlaps_rectangle(*candidate))
        };
        let avoids_lines = |candidate: &Rectangle| {
            !self
                .line_points
                .iter()
                .any(|&point| candidate.overlaps_rectangle(Rectangle::from_center(point, [1.0; 2])))
        };
        let preferred_bounds = iterate_candidates(max_distance.min(MAX_LINE_AVOIDANCE_DISTANCE))
            .filter(is_free)
            .find(avoids_lines);
        let label_bounds = preferred_bounds.or_else(|| iterate_candidates(max_distance).find(is_free))?;
        self.occupied_rectangles.push(label_bounds);
        Some(label_bounds)
    }
}
