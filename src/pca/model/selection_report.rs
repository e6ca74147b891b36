//! The criteria that choose the component count, and the values on which a choice was based.

/// A statistical rule that chooses the component count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ComponentCriterion {
    /// The count that maximizes Minka's Laplace approximation of the evidence of probabilistic PCA.
    Minka,
    /// Horn's parallel analysis: the leading components whose variances exceed the 95th percentile of
    /// those of uncorrelated data.
    ParallelAnalysis,
}

/// The values from which a [`ComponentCriterion`] chose the component count, as for a scree plot.
/// All of them are finite.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SelectionReport {
    /// The criterion.
    pub criterion: ComponentCriterion,
    /// The variances that the criterion examined, descending, including those of the discarded components.
    pub spectrum: Vec<f64>,
    /// For parallel analysis, element i is the value that `spectrum[i]` must exceed. Otherwise empty.
    pub thresholds: Vec<f64>,
    /// For Minka's criterion, element i is the log-evidence for i + 1 components that are not rounding
    /// noise. Otherwise empty.
    pub log_evidence: Vec<f64>,
}
