//! The methods that set the options of a fit.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::fit::Preprocessing;
use super::{ComponentCriterion, ComponentSelection, MissingPolicy, Pca, Solver};
use crate::matrix::ElementType;
use crate::progress::{Progress, SharedCallback};

impl Default for Pca {
    fn default() -> Self {
        Self::new()
    }
}

impl Pca {
    /// The default options.
    pub fn new() -> Self {
        Self {
            selection: ComponentSelection::All,
            preprocessing: Preprocessing {
                center: true,
                standardize: false,
                ddof: 1,
                min_element_type: ElementType::U8,
            },
            missing_policy: MissingPolicy::Error,
            whiten: false,
            solver: Solver::Auto,
            seed: 0,
            progress: SharedCallback::default(),
        }
    }

    /// Keeps `k` components, from 1 to min(rows, cols). It overrides an earlier selection.
    pub fn components(self, k: usize) -> Self {
        Self { selection: ComponentSelection::Count(k), ..self }
    }

    /// Keeps the fewest components that explain `fraction` of the variance, above 0 and at most 1.
    /// A `fraction` of 1 drops only rounding noise. It overrides an earlier selection.
    pub fn variance_fraction(self, fraction: f64) -> Self {
        Self { selection: ComponentSelection::Fraction(fraction), ..self }
    }

    /// Keeps the number of components that `criterion` selects, and at least one. It overrides an earlier
    /// selection. [`Model::selection_report`](crate::Model::selection_report) returns the values that
    /// determined the count.
    ///
    /// The fit computes all variances. The sample size is the row count, or the total weight. For
    /// Minka's criterion it must be at least the column count. Parallel analysis depends on
    /// [`seed`](Self::seed).
    ///
    /// ```
    /// use hotelling::{ComponentCriterion, Mat, Pca};
    ///
    /// // Two factors, each measured by three columns.
    /// let x = Mat::from_fn(200, 6, |i, j| {
    ///     ((i * (1 + j / 3)) as f64).sin() + 0.1 * ((i * i * (j + 3)) as f64).sin()
    /// })?;
    /// let model = Pca::new().select_components(ComponentCriterion::ParallelAnalysis).fit(&x)?;
    /// assert_eq!(model.n_components(), 2);
    /// # Ok::<(), hotelling::Error>(())
    /// ```
    pub fn select_components(self, criterion: ComponentCriterion) -> Self {
        Self { selection: ComponentSelection::Criterion(criterion), ..self }
    }

    /// Sets the treatment of NaN entries, in the fit and in the model that it returns. Complete data
    /// gives the same result, in the same passes, under every policy.
    ///
    /// Data in memory and batches of rows support every policy, batches of columns support `Mean`, and
    /// partitions must be complete. `Iterative` requires [`components`](Self::components) or
    /// [`select_components`](Self::select_components), which is evaluated on the mean-imputed data. It reads
    /// the data at least once in each iteration.
    ///
    /// ```
    /// use hotelling::{MatRef, MissingPolicy, Pca};
    ///
    /// // The second column is twice the first.
    /// let x = MatRef::from_row_major(&[1.0, 2.0, 2.0, 4.0, 3.0, f64::NAN, 5.0, 10.0], 4, 2)?;
    /// let model = Pca::new().components(1).with_missing_policy(MissingPolicy::Iterative).fit(x)?;
    /// assert!((model.impute_missing(x)?[(2, 1)] - 6.0).abs() < 1e-7);
    /// # Ok::<(), hotelling::Error>(())
    /// ```
    pub fn with_missing_policy(self, policy: MissingPolicy) -> Self {
        Self { missing_policy: policy, ..self }
    }

    /// Whether to subtract the column means. Otherwise the fit is a truncated SVD, and its
    /// "variances" are second moments about zero.
    pub fn center(self, center: bool) -> Self {
        Self { preprocessing: Preprocessing { center, ..self.preprocessing }, ..self }
    }

    /// Whether to divide each column by its standard deviation (by its root mean square, if not
    /// centered). A constant column keeps scale 1 and adds no variance. A column is treated as constant if
    /// its standard deviation is at most |mean| times the machine epsilon of the element type.
    pub fn standardize(self, standardize: bool) -> Self {
        Self { preprocessing: Preprocessing { standardize, ..self.preprocessing }, ..self }
    }

    /// Whether scores are scaled to variance 1. The scores of a component that is rounding noise are 0.
    pub fn whiten(self, whiten: bool) -> Self {
        Self { whiten, ..self }
    }

    /// Divides variances by the row count or total weight minus `ddof`.
    pub fn ddof(self, ddof: usize) -> Self {
        Self { preprocessing: Preprocessing { ddof, ..self.preprocessing }, ..self }
    }

    /// Forces a solver. All give the same result to the guaranteed accuracy. An iteration that
    /// reaches its limit still falls back to a direct solver, for a matrix of order up to 8192.
    ///
    /// Batches of rows do not sum to a Gram matrix, nor batches of columns to a covariance matrix;
    /// for them that `solver` is treated as `Auto`. [`Model::solver`](crate::Model::solver) returns the
    /// solver that ran.
    pub fn solver(self, solver: Solver) -> Self {
        Self { solver, ..self }
    }

    /// Seeds the random vectors of a fit. The same `seed` gives bitwise identical results.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Calls `callback` periodically during a fit, from any of its threads, one call at a time and with no
    /// lock held. Returning `Break` cancels the fit with [`Error::Cancelled`](crate::Error::Cancelled).
    ///
    /// ```
    /// use std::ops::ControlFlow;
    /// use std::time::{Duration, Instant};
    ///
    /// let deadline = Instant::now() + Duration::from_secs(60);
    /// let pca = hotelling::Pca::new().progress(move |progress| {
    ///     eprintln!("{}: {:.0}%", progress.stage, 100.0 * progress.fraction);
    ///     if Instant::now() < deadline { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    /// });
    /// ```
    pub fn progress(self, callback: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static) -> Self {
        Self { progress: SharedCallback(Some(Arc::new(callback))), ..self }
    }
}
