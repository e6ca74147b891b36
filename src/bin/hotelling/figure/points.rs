//! The rows that a figure shows: every row of a small table, or a uniform sample of a large table plus the
//! rows farthest from the center, which a sample would probably omit.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use hotelling::Covariance;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use crate::analysis::Analysis;
use crate::args::{PlotArgs, PlotType};
use crate::data::{Batch, ColumnSelection};

/// The count of sampled rows, which shows the density in an SVG file of about 200 KB.
const SAMPLE_ROW_COUNT: usize = 3000;
/// The count of outliers retained. A much larger count would draw a ring that resembles a cluster.
const OUTLIER_COUNT: usize = 10;
/// Up to this many rows, the row names fit in the figure.
const MAX_NAMED_ROW_COUNT: usize = 60;
/// Bounds the memory for ellipses if the color column is continuous.
const MAX_ELLIPSE_GROUP_COUNT: usize = 1000;

pub struct Point {
    /// The two scores. If the model has one component, the second is the row number.
    pub coordinates: [f64; 2],
    pub group: String,
    pub name: String,
    /// The sample is the rows with the smallest random keys, so it needs no row count in advance.
    sample_key: u64,
    squared_distance: f64,
}

pub struct PointSampler {
    pub points: Vec<Point>,
    pub row_count: usize,
    /// The indices of the two components, and the standard deviations of their scores.
    pub component_indices: [usize; 2],
    pub standard_deviations: [f64; 2],
    /// With `--ellipses`, the moments of all rows of each group.
    pub group_moments: Option<BTreeMap<String, Covariance>>,
    component_count: usize,
    label_count: usize,
    color_index: Option<usize>,
    rng: Xoshiro256PlusPlus,
    /// The largest key and the smallest squared distance with which a row can still be kept.
    admission_threshold: (u64, f64),
}

impl PointSampler {
    pub fn new(analysis: &Analysis, selection: &ColumnSelection, args: &PlotArgs) -> Result<Self> {
        let (component_indices, component_count) =
            (args.axes.unwrap_or([0, 1]), analysis.model.n_components());
        let required_component_count = component_indices[0].max(component_indices[1]) + 1;
        ensure!(
            required_component_count <= component_count
                || (args.axes.is_none() && args.plot_type != PlotType::Circle),
            "the figure needs component {required_component_count}, but the model has {component_count}; \
             increase -k, or change --axes"
        );
        Ok(Self {
            points: Vec::new(),
            row_count: 0,
            component_indices,
            standard_deviations: component_indices.map(|index| analysis.get_score_standard_deviation(index)),
            group_moments: (args.ellipses && component_count > 1).then(BTreeMap::new),
            component_count,
            label_count: selection.labels.len(),
            color_index: selection.color_index,
            rng: Xoshiro256PlusPlus::seed_from_u64(0),
            admission_threshold: (u64::MAX, 0.0),
        })
    }

    pub fn add_rows(&mut self, batch: Batch, scores: &[f64]) -> Result<()> {
        let (label_count, color_index) = (self.label_count, self.color_index);
        let name_index = (0..label_count).find(|&index| Some(index) != color_index);
        for (i, row_scores) in scores.chunks(self.component_count).enumerate() {
            self.row_count += 1;
            let get_label = |index: Option<usize>| {
                String::from_utf8_lossy(
                    index.map_or(&[], |index| batch.labels.get_label(i * label_count + index)),
                )
            };
            let (x, y) =
                (row_scores[self.component_indices[0]], row_scores.get(self.component_indices[1]).copied());
            let coordinates = [x, y.unwrap_or(self.row_count as f64)];
            if let Some(group_moments) = &mut self.group_moments {
                let group = get_label(color_index);
                if group_moments.len() < MAX_ELLIPSE_GROUP_COUNT && !group_moments.contains_key(&*group) {
                    group_moments.insert(group.to_string(), Covariance::new(2)?);
                }
                group_moments.get_mut(&*group).map_or(Ok(()), |moments| moments.update_row(&coordinates))?;
            }
            let squared_distance = (x / self.standard_deviations[0]).powi(2)
                + (y.unwrap_or(0.0) / self.standard_deviations[1]).powi(2);
            let sample_key = self.rng.next_u64();
            if sample_key <= self.admission_threshold.0 || squared_distance > self.admission_threshold.1 {
                let (group, name) = (get_label(color_index).into(), get_label(name_index).into());
                self.points.push(Point { coordinates, group, name, sample_key, squared_distance });
                if self.points.len() == 2 * SAMPLE_ROW_COUNT {
                    self.prune_reservoir();
                }
            }
        }
        Ok(())
    }

    /// Prunes the sample and orders the points randomly, so that no group is drawn over another.
    pub fn finish_sample(mut self) -> Self {
        if self.points.len() > SAMPLE_ROW_COUNT + OUTLIER_COUNT {
            self.prune_reservoir();
        }
        if self.row_count > MAX_NAMED_ROW_COUNT {
            self.points.iter_mut().for_each(|point| point.name.clear());
        }
        self.points.sort_by_key(|point| point.sample_key);
        self
    }

    fn prune_reservoir(&mut self) {
        self.points.sort_by(|a, b| b.squared_distance.total_cmp(&a.squared_distance));
        self.points[OUTLIER_COUNT..].sort_by_key(|point| point.sample_key);
        self.points.truncate(OUTLIER_COUNT + SAMPLE_ROW_COUNT);
        let (last_sampled_point, last_outlier) =
            (&self.points[OUTLIER_COUNT + SAMPLE_ROW_COUNT - 1], &self.points[OUTLIER_COUNT - 1]);
        self.admission_threshold = (last_sampled_point.sample_key, last_outlier.squared_distance);
    }
}
