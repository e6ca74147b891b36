//! Fit paths: the combinations of solver, memory layout, back end and batching that fit one matrix.

use super::{ExactSolution, Problem, SeededRng, process_random_partitions, run_cases};
use hotelling::{
    Backend, Covariance, Mat, MatRef, Model, Pass, Pca, Progress, Real, Result, Solver, SparseRef, Weighted,
};
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

/// The memory layout of a matrix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// Contiguous rows.
    RowMajor,
    /// Contiguous columns.
    ColumnMajor,
    /// Row-major, with NaN padding after each row.
    Padded,
    /// Both strides negative, with NaN between all entries.
    Reversed,
    /// Compressed sparse rows.
    Csr,
    /// Compressed sparse columns.
    Csc,
}

/// All layouts.
pub const LAYOUTS: [Layout; 6] =
    [Layout::RowMajor, Layout::ColumnMajor, Layout::Padded, Layout::Reversed, Layout::Csr, Layout::Csc];

/// All solvers.
pub const SOLVERS: [Solver; 4] = [Solver::Auto, Solver::Covariance, Solver::Gram, Solver::MatrixFree];

/// An owned copy of a matrix in one [`Layout`].
pub struct MatrixStorage<T> {
    layout: Layout,
    shape: (usize, usize),
    values: Vec<T>,
    offsets: Vec<usize>,
    indices: Vec<usize>,
}

/// A borrowed view of a [`MatrixStorage`].
pub enum StorageView<'a, T: Real> {
    /// The view of a dense layout.
    Dense(MatRef<'a, T>),
    /// The view of a sparse layout.
    Sparse(SparseRef<'a, T>),
}

impl<T: Real> MatrixStorage<T> {
    /// Copies `x` into `layout`.
    pub fn new(x: MatRef<T>, layout: Layout) -> Self {
        let is_column_major = matches!(layout, Layout::ColumnMajor | Layout::Csc);
        let outer_major_view = if is_column_major { x.transpose() } else { x };
        let padding = T::from_f64(f64::NAN);
        let (mut values, mut offsets, mut indices) = (vec![], vec![0], vec![]);
        for i in 0..outer_major_view.rows() {
            let entries = (0..outer_major_view.cols()).map(|j| outer_major_view[(i, j)]);
            match layout {
                Layout::RowMajor | Layout::ColumnMajor => values.extend(entries),
                Layout::Padded => values.extend(entries.chain([padding; 3])),
                Layout::Reversed => values.extend(entries.flat_map(|value| [padding, value])),
                Layout::Csr | Layout::Csc => {
                    for (j, value) in entries.enumerate().filter(|&(_, value)| value != T::ZERO) {
                        indices.push(j);
                        values.push(value);
                    }
                    offsets.push(values.len());
                }
            }
        }
        if layout == Layout::Reversed {
            values.reverse();
        }
        Self { layout, shape: (x.rows(), x.cols()), values, offsets, indices }
    }

    /// Borrows the copy.
    pub fn get_view(&self) -> StorageView<'_, T> {
        let Self { shape: (row_count, column_count), ref values, ref offsets, ref indices, .. } = *self;
        let build_strided_view = |row_stride, col_stride| {
            StorageView::Dense(
                MatRef::from_strided(values, row_count, column_count, row_stride, col_stride).unwrap(),
            )
        };
        match self.layout {
            Layout::RowMajor => {
                StorageView::Dense(MatRef::from_row_major(values, row_count, column_count).unwrap())
            }
            Layout::ColumnMajor => {
                StorageView::Dense(MatRef::from_col_major(values, row_count, column_count).unwrap())
            }
            Layout::Padded => build_strided_view(column_count as isize + 3, 1),
            Layout::Reversed => build_strided_view(-2 * column_count as isize, -2),
            Layout::Csr => StorageView::Sparse(
                SparseRef::from_csr(row_count, column_count, offsets, indices, values).unwrap(),
            ),
            Layout::Csc => StorageView::Sparse(
                SparseRef::from_csc(row_count, column_count, offsets, indices, values).unwrap(),
            ),
        }
    }
}

/// One combination of entry point, solver, layout and back end.
#[derive(Clone, Copy, Debug)]
pub enum FitPath {
    /// `fit` with the given solver and layout.
    InMemory(Solver, Layout),
    /// `fit` with the given solver on a non-default back end.
    OnBackend(Solver, Backend),
    /// `fit_batches` with the given row count per batch.
    Batches(usize),
    /// `fit_partitions` with the given solver, on partitions that differ in each pass.
    Partitions(Solver),
    /// `fit_column_partitions` with the given solver, on partitions that differ in each pass.
    ColumnPartitions(Solver),
    /// `fit_column_batches` with the given solver and layout, in three batches.
    ColumnBatches(Solver, Layout),
}

impl FitPath {
    /// All fit paths for a shape, except those that would decompose a very large matrix. A large shape
    /// covers each dense kernel once; small shapes cover the remaining combinations.
    pub fn list_for_shape(row_count: usize, column_count: usize) -> Vec<Self> {
        if row_count * column_count > 100_000 && row_count.max(column_count) > 800 {
            let direct_solver = if row_count < column_count { Solver::Gram } else { Solver::Covariance };
            let mut fit_paths = vec![
                Self::InMemory(Solver::Auto, Layout::RowMajor),
                Self::InMemory(direct_solver, Layout::ColumnMajor),
                Self::OnBackend(direct_solver, Backend::Portable),
                Self::InMemory(
                    Solver::MatrixFree,
                    if row_count < column_count { Layout::ColumnMajor } else { Layout::RowMajor },
                ),
            ];
            fit_paths.push(if row_count > column_count {
                Self::Batches(row_count - 10)
            } else {
                Self::ColumnBatches(Solver::Auto, Layout::RowMajor)
            });
            return fit_paths;
        }
        let mut fit_paths = vec![];
        for solver in SOLVERS {
            if solver == Solver::Gram && row_count > 320 || solver == Solver::Covariance && column_count > 800
            {
                continue;
            }
            fit_paths.extend(LAYOUTS.map(|layout| Self::InMemory(solver, layout)));
            let other_backends =
                Backend::available().into_iter().filter(|&other| other != Backend::current());
            fit_paths.extend(other_backends.map(|backend| Self::OnBackend(solver, backend)));
            if matches!(solver, Solver::Covariance | Solver::MatrixFree) {
                fit_paths.push(Self::Partitions(solver));
            }
            if matches!(solver, Solver::Gram | Solver::MatrixFree) {
                let layout = if solver == Solver::Gram { Layout::ColumnMajor } else { Layout::Csr };
                fit_paths.extend([Self::ColumnBatches(solver, layout), Self::ColumnPartitions(solver)]);
            }
            if solver == Solver::Covariance {
                fit_paths.extend([Self::Batches(7), Self::Batches(row_count / 2 + 1)]);
            }
        }
        fit_paths
    }

    /// Fits `x` through this fit path.
    pub fn fit_model<T: Real>(self, pca: &Pca, x: &Mat<T>, weights: Option<&[f64]>) -> Result<Model> {
        match self {
            Self::InMemory(solver, layout) => {
                let (pca, storage) = (pca.clone().solver(solver), MatrixStorage::new(x.view(), layout));
                with_view!(storage, |data| match weights {
                    Some(weights) => pca.fit(Weighted::new(data, weights)),
                    None => pca.fit(data),
                })
            }
            Self::OnBackend(solver, backend) => {
                backend.install(2, || Self::InMemory(solver, Layout::RowMajor).fit_model(pca, x, weights))?
            }
            Self::Partitions(solver) | Self::ColumnPartitions(solver) => {
                let (pca, splits_columns) =
                    (pca.clone().solver(solver), matches!(self, Self::ColumnPartitions(_)));
                let seed = x
                    .as_slice()
                    .iter()
                    .fold(0, |seed: u64, value| seed.rotate_left(1) ^ value.to_f64().to_bits());
                let mut rng = SeededRng::new(seed);
                let run_pass =
                    |pass: &Pass| Ok(process_random_partitions(pass, x, weights, splits_columns, &mut rng)?);
                if splits_columns {
                    pca.fit_column_partitions(run_pass)
                } else {
                    pca.fit_partitions(run_pass)
                }
            }
            Self::ColumnBatches(solver, layout) => pca.clone().solver(solver).fit_column_batches(|sink| {
                for &[start, end] in [0, x.cols() / 4, x.cols() / 2, x.cols()].array_windows() {
                    let storage = MatrixStorage::new(x.view().col_range(start..end), layout);
                    with_view!(storage, |data| match weights {
                        Some(weights) => sink.push(Weighted::new(data, weights)),
                        None => sink.push(data),
                    })?;
                }
                Ok(())
            }),
            Self::Batches(batch_size) => pca.fit_batches(|sink| {
                for start in (0..x.rows()).step_by(batch_size) {
                    let row_range = start..x.rows().min(start + batch_size);
                    let batch = x.view().row_range(row_range.clone());
                    match weights {
                        Some(weights) => sink.push(Weighted::new(batch, &weights[row_range]))?,
                        None => sink.push(batch)?,
                    }
                }
                Ok(())
            }),
        }
    }
}

/// Fits `x` through every fit path and calls `run_test` with each model.
pub fn run_on_each_fit_path<T: Real>(pca: &Pca, x: &Mat<T>, run_test: impl Fn(Model)) {
    run_cases(FitPath::list_for_shape(x.rows(), x.cols()), |fit_path| {
        run_test(fit_path.fit_model(pca, x, None).unwrap())
    });
}

/// Checks every fit path against the oracle for each count in `component_counts`.
/// Returns the oracle's solution.
pub fn assert_accuracy_on_each_fit_path<T: Real>(
    problem: Problem,
    x: &Mat<T>,
    component_counts: &[usize],
) -> ExactSolution {
    let exact = problem.solve_exactly(x);
    run_cases(component_counts, |&k| {
        run_cases(FitPath::list_for_shape(x.rows(), x.cols()), |fit_path| {
            let model = fit_path.fit_model(&problem.build_pca().components(k), x, problem.weights).unwrap();
            assert_eq!(model.n_components(), k);
            exact.assert_accuracy_guarantee::<T>(&model);
        });
    });
    exact
}

/// Fits a source that yields `pass_data[i]` in pass i, and the last matrix in any later pass.
/// Returns the result and the pass count.
pub fn fit_and_count_passes(pca: &Pca, pass_data: &[&Mat<f64>]) -> (Result<Model>, usize) {
    let mut pass_count = 0;
    let model = pca.fit_batches(|sink| {
        pass_count += 1;
        Ok(sink.push(pass_data[pass_count.min(pass_data.len()) - 1])?)
    });
    (model, pass_count)
}

/// Adds a callback to `pca` that logs each report and cancels at report number `cancel_at_report`.
pub fn attach_progress_log(pca: Pca, cancel_at_report: usize) -> (Pca, Arc<Mutex<Vec<Progress>>>) {
    let progress_log = Arc::new(Mutex::new(vec![]));
    let callback_log = Arc::clone(&progress_log);
    let pca = pca.progress(move |progress| {
        assert!(!progress.stage.to_string().is_empty());
        let mut reports = callback_log.lock().unwrap();
        reports.push(progress);
        if reports.len() == cancel_at_report { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    (pca, progress_log)
}

/// The rows of `x` accumulated in one batch.
pub fn accumulate_rows<T: Real>(x: MatRef<T>) -> Covariance {
    let mut accumulator = Covariance::new(x.cols()).unwrap();
    accumulator.update(x).unwrap();
    accumulator
}

/// The rows of `x` accumulated in one batch, row by row, and in three shards that are then merged.
pub fn build_accumulators<T: Real>(x: &Mat<T>) -> [Covariance; 3] {
    let accumulate_shard = |row_range| accumulate_rows(x.view().row_range(row_range));
    let n = x.rows();
    let (mut row_accumulator, mut merged_accumulator) = (accumulate_shard(0..0), accumulate_shard(n / 2..n));
    (0..n).for_each(|i| row_accumulator.update_row(x.row(i)).unwrap());
    merged_accumulator.merge(&accumulate_shard(0..n / 7)).unwrap();
    merged_accumulator.merge(&accumulate_shard(n / 7..n / 2)).unwrap();
    [accumulate_shard(0..n), row_accumulator, merged_accumulator]
}
