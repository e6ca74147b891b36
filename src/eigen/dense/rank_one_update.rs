//! The merge step of divide and conquer: the eigenpairs of D + ρ z zᵀ (LAPACK's `laed1`).
//!
//! A pair whose zᵢ is negligible is *deflated*: it is an eigenpair already. The [secular
//! equation](super::secular) gives the other eigenvalues, and a matrix product their eigenvectors.

use std::iter::repeat_n;
use std::ops::Range;

use super::MIN_PARALLEL_ORDER;
use super::secular::{SecularEquation, SecularRoot, compute_eigenvector};
use crate::blas::{MAX_MICROKERNEL_HEIGHT, PackedPanels, PrefetchCursor, UpdateMode, rot};
use crate::eigen::selection::{ComputeEigenvectors, argsort_descending};
use crate::error::Result;
use crate::matrix::{AlignedMatrix, MatMut, allocate_zeros, try_collect};
use crate::parallel::{self, chunk_range};
use crate::progress::ProgressCounter;
use crate::real::Real;

/// A lower bound on the norm in the deflation tolerance, so that the products of differences in the
/// secular equation cannot underflow.
const MIN_DEFLATION_NORM: f64 = 1e-30;

/// The number of roots per parallel task: enough to amortize the task queue's lock.
const ROOTS_PER_TASK: usize = 32;

/// The number of weights per parallel task. A weight takes about a quarter of a root's time.
const WEIGHTS_PER_TASK: usize = 128;

/// The number of panels per packed block of input eigenvectors, which is the unit of parallel packing.
const PANELS_PER_BLOCK: usize = 8;

/// The number of parallel tasks among which the output eigenvectors are divided, for load balance.
const TARGET_TASK_COUNT: usize = 8;

/// The bounds on the number of output eigenvectors per task: multiples of every microkernel height.
const ROWS_PER_TASK_BOUNDS: (usize, usize) = (24, 96);

/// The columns in which an eigenvector is nonzero: before the split, on both sides, or after it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Support {
    Left,
    Both,
    Right,
}

/// An eigenpair of one half, as a term of D + ρ z zᵀ.
#[derive(Clone, Copy)]
pub struct UpdateTerm {
    pub pole: f64,
    pub z: f64,
    /// The index of the pair in [`RankOneUpdate`].
    pub row: usize,
    pub support: Support,
}

/// The eigenpairs of both halves, which are updated in place.
pub struct RankOneUpdate<'a, T> {
    pub rho: f64,
    pub eigenvalues: &'a mut [f64],
    /// One eigenvector per row.
    pub eigenvectors: MatMut<'a, T>,
    /// The first column of the second half.
    pub split_col: usize,
}

/// A dense block of the input eigenvectors, packed as the right operand of `gemm`.
struct PackedBlock<T> {
    panels: PackedPanels<T>,
    term_indices: Range<usize>,
    cols: Range<usize>,
}

impl<T: Real> RankOneUpdate<'_, T> {
    /// Computes all eigenvalues, and the eigenvectors that `vector_selection` selects. The pairs that do not
    /// deflate are written to the first rows.
    pub fn update_eigenpairs(
        mut self,
        terms: Vec<UpdateTerm>,
        vector_selection: ComputeEigenvectors,
        progress: &ProgressCounter,
    ) -> Result<()> {
        let mut terms = self.deflate_terms(terms);
        if terms.is_empty() {
            return Ok(());
        }
        let is_parallel = terms.len() >= MIN_PARALLEL_ORDER;
        let equation = SecularEquation::new(terms.iter().map(|term| (term.pole, self.rho * term.z * term.z)));
        let mut roots = try_collect(repeat_n(SecularRoot::default(), terms.len()))?;
        let tasks = roots.chunks_mut(ROOTS_PER_TASK).enumerate();
        parallel::for_each(is_parallel, tasks, |(task_index, roots)| {
            for (root_index, root) in (task_index * ROOTS_PER_TASK..).zip(roots) {
                *root = equation.find_root(root_index)?;
            }
            Ok(())
        })?;

        // Sorted by support, the input eigenvectors form two dense blocks, so no zeros are multiplied.
        terms.sort_by_key(|term| term.support);
        let blocks = self.pack_eigenvectors(&terms, is_parallel)?;
        self.move_deflated_pairs(&terms);
        self.eigenvalues.iter_mut().zip(&roots).for_each(|(value, root)| *value = root.pole + root.offset);
        let selected_roots = self.select_roots(roots.len(), vector_selection);
        if selected_roots.is_empty() {
            return Ok(());
        }

        let poles = try_collect(terms.iter().map(|term| term.pole))?;
        let mut z = allocate_zeros::<f64>(terms.len())?;
        let tasks = z.chunks_mut(WEIGHTS_PER_TASK).zip(poles.chunks(WEIGHTS_PER_TASK));
        parallel::for_each(is_parallel, tasks, |(weights, poles)| {
            equation.recompute_weights(&roots, poles, weights);
            Ok(())
        })?;
        z.iter_mut().zip(&terms).for_each(|(z, term)| *z = z.sqrt().copysign(term.z));

        let (min_row_count, max_row_count) = ROWS_PER_TASK_BOUNDS;
        let rows_per_task = if is_parallel {
            let row_count = terms.len() / TARGET_TASK_COUNT;
            (row_count - row_count % MAX_MICROKERNEL_HEIGHT).clamp(min_row_count, max_row_count)
        } else {
            terms.len()
        };
        let allocate_scratch = || {
            Ok((
                AlignedMatrix::<T>::create_zeros(rows_per_task, terms.len())?,
                allocate_zeros::<f64>(terms.len())?,
            ))
        };
        let roots = &roots[selected_roots.clone()];
        let tasks = self.eigenvectors.row_range(selected_roots).into_row_chunks(rows_per_task);
        parallel::for_each_with(is_parallel, tasks, allocate_scratch, |(u, scratch), (rows, mut output)| {
            for (i, &root) in roots[rows.clone()].iter().enumerate() {
                compute_eigenvector(root, &poles, &z, scratch, u.row_mut(i));
            }
            for PackedBlock { panels, term_indices, cols } in &blocks {
                let target = output.get_block(0..rows.len(), cols.clone());
                let coefficients = u.view().get_block(0..rows.len(), term_indices.clone());
                panels.multiply_panels(
                    target,
                    UpdateMode::Set,
                    coefficients,
                    0,
                    &mut PrefetchCursor::default(),
                );
            }
            if is_parallel { progress.add_progress(0) } else { Ok(()) }
        })
    }

    /// Returns the terms that do not deflate, by increasing pole. The other pairs are final.
    fn deflate_terms(&mut self, mut terms: Vec<UpdateTerm>) -> Vec<UpdateTerm> {
        terms.sort_by(|a, b| a.pole.total_cmp(&b.pole));
        let rho = self.rho;
        let norm = self.eigenvalues.iter().fold(rho.max(MIN_DEFLATION_NORM), |norm, x| x.abs().max(norm));
        let tolerance = 2.0 * T::EPSILON.to_f64() * norm;
        let mut remaining_terms: Vec<UpdateTerm> = Vec::with_capacity(terms.len());
        for mut term in terms.into_iter().filter(|term| rho * term.z.abs() > tolerance) {
            // A rotation of two close poles zeroes the first z, and creates a negligible off-diagonal entry.
            let is_close = |previous_term: &mut UpdateTerm| {
                ((term.pole - previous_term.pole) * term.z * previous_term.z).abs()
                    <= tolerance * (term.z * term.z + previous_term.z * previous_term.z)
            };
            if let Some(previous_term) = remaining_terms.pop_if(is_close) {
                let z = term.z.hypot(previous_term.z);
                let (cos, sin) = (term.z / z, previous_term.z / z);
                let pole_shift = (term.pole - previous_term.pole) * sin * sin;
                self.eigenvalues[previous_term.row] = previous_term.pole + pole_shift;
                let support =
                    if previous_term.support == term.support { term.support } else { Support::Both };
                term =
                    UpdateTerm { pole: (term.pole - pole_shift).max(previous_term.pole), z, support, ..term };
                let [previous_vector, vector] = self.eigenvectors.get_row_pair(previous_term.row, term.row);
                rot(T::from_f64(cos), T::from_f64(-sin), previous_vector, vector);
            }
            remaining_terms.push(term);
        }
        remaining_terms
    }

    /// Packs the nonzero blocks of the eigenvectors of `terms`, which are sorted by support.
    fn pack_eigenvectors(&self, terms: &[UpdateTerm], is_parallel: bool) -> Result<Vec<PackedBlock<T>>> {
        let eigenvectors = self.eigenvectors.view();
        let left_terms = 0..terms.partition_point(|term| term.support < Support::Right);
        let right_terms = terms.partition_point(|term| term.support == Support::Left)..terms.len();
        let halves = [(left_terms, 0..self.split_col), (right_terms, self.split_col..eigenvectors.cols())];
        let mut blocks = Vec::new();
        for (term_indices, cols) in halves {
            for cols in chunk_range(cols, PANELS_PER_BLOCK * PackedPanels::<T>::PANEL_WIDTH) {
                let panels = PackedPanels::<T>::new(term_indices.len(), cols.len())?;
                blocks.push(PackedBlock { panels, term_indices: term_indices.clone(), cols });
            }
        }
        parallel::for_each(is_parallel, blocks.iter_mut(), |block| {
            let rows = terms[block.term_indices.clone()].iter().map(|term| eigenvectors.row(term.row));
            block.panels.gather_rows(rows.map(|row| &row[block.cols.clone()]));
            Ok(())
        })?;
        Ok(blocks)
    }

    /// Moves the deflated pairs out of the first `terms.len()` rows, into the rows of packed eigenvectors.
    fn move_deflated_pairs(&mut self, terms: &[UpdateTerm]) {
        let mut is_packed = vec![false; self.eigenvalues.len()];
        terms.iter().for_each(|term| is_packed[term.row] = true);
        let source_rows = (0..terms.len()).filter(|&i| !is_packed[i]);
        let target_rows = (terms.len()..is_packed.len()).filter(|&i| is_packed[i]);
        for (source_row, target_row) in source_rows.zip(target_rows) {
            let [source, target] = self.eigenvectors.get_row_pair(source_row, target_row);
            target.copy_from_slice(source);
            self.eigenvalues[target_row] = self.eigenvalues[source_row];
        }
    }

    /// The smallest range of the `root_count` roots that contains every root that `vector_selection` selects.
    fn select_roots(&self, root_count: usize, vector_selection: ComputeEigenvectors) -> Range<usize> {
        if matches!(vector_selection, ComputeEigenvectors::All) {
            return 0..root_count;
        }
        let permutation = argsort_descending(self.eigenvalues);
        let sorted_values: Vec<_> = permutation.iter().map(|&i| self.eigenvalues[i]).collect();
        let rows = permutation[vector_selection.select_eigenvectors(&sorted_values)]
            .iter()
            .filter(|&&i| i < root_count);
        rows.clone().min().map_or(0, |&row| row)..rows.max().map_or(0, |row| row + 1)
    }
}
