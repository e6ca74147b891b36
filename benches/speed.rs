//! Times the main public operations and each kernel, on one thread of each back end.
//!
//! `cargo bench --bench speed -- Avx2/kernel` runs the benchmarks whose names match. A kernel is
//! measured through an operation and a shape for which it dominates the time.

use std::hint::black_box;
use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode};
use hotelling::eigen::{self, Method, Operator, Options};
use hotelling::{Backend, Covariance, Mat, MatRef, Pca, Real, Result, Solver, SparseRef, Weighted};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

struct BenchmarkSuite<'a> {
    group: BenchmarkGroup<'a, WallTime>,
}

impl<'a> BenchmarkSuite<'a> {
    fn new(criterion: &'a mut Criterion, group_name: &str) -> Self {
        let mut group = criterion.benchmark_group(format!("{:?}/{group_name}", Backend::current()));
        group.sampling_mode(SamplingMode::Flat);
        Self { group }
    }

    fn measure_call<R>(&mut self, benchmark_name: &str, mut operation: impl FnMut() -> Result<R>) {
        self.group.bench_function(benchmark_name, |bencher| {
            bencher.iter(|| black_box(&mut operation)().expect(benchmark_name))
        });
    }
}

/// Generates independent columns whose variances decrease as 1/j, so that an iteration converges.
fn generate_decaying_columns<T: Real>(row_count: usize, column_count: usize) -> Result<Mat<T>> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let sample_entry =
        |index| T::from_f64(rng.random_range(-1.0..1.0) / ((1 + index % column_count) as f64).sqrt());
    Mat::from_vec((0..row_count * column_count).map(sample_entry).collect(), row_count, column_count)
}

fn accumulate_rows(x: &Mat<f64>) -> Result<Covariance> {
    let mut accumulator = Covariance::new(x.cols())?;
    accumulator.update(x)?;
    Ok(accumulator)
}

fn generate_symmetric_matrix<T: Real>(order: usize) -> Result<Mat<T>> {
    let covariance = accumulate_rows(&generate_decaying_columns(2 * order, order)?)?.covariance(1)?;
    Mat::from_vec(covariance.as_slice().iter().map(|&x| T::from_f64(x)).collect(), order, order)
}

/// diag(1, 1/2, 1/3, …), whose product costs O(n), so that the solver's overhead dominates.
struct HarmonicDiagonal(usize);

impl Operator<f64> for HarmonicDiagonal {
    fn order(&self) -> usize {
        self.0
    }

    fn apply(&self, x: &[f64], y: &mut [f64]) {
        for (x, y) in x.chunks(self.0).zip(y.chunks_mut(self.0)) {
            x.iter().zip(y).zip(1..).for_each(|((x, y), j)| *y = x / f64::from(j));
        }
    }
}

fn measure_kernels<T: Real>(criterion: &mut Criterion) -> Result<()> {
    let mut suite = BenchmarkSuite::new(criterion, &format!("kernel/{}", std::any::type_name::<T>()));
    let (x_narrow, x_tiled) =
        (generate_decaying_columns::<T>(8192, 64)?, generate_decaying_columns::<T>(2048, 512)?);
    let x_transposed = x_narrow.view().transpose().to_mat();
    for (name, x) in [
        ("centering 131072x4", generate_decaying_columns::<T>(131_072, 4)?.view()),
        ("syrk narrow 8192x64", x_narrow.view()),
        ("syrk column-major 8192x64", x_transposed.view().transpose()),
        ("syrk tiled 2048x512", x_tiled.view()),
    ] {
        let mut accumulator = Covariance::new(x.cols())?;
        suite.measure_call(name, || accumulator.update(x));
    }

    let fit_model = |k| Pca::new().components(k).fit(&x_tiled);
    let (small_model, large_model, mut output) = (fit_model(2)?, fit_model(256)?, vec![T::ZERO; 2048 * 256]);
    suite.measure_call("gemm 2048x512 k=256", || large_model.transform_into(&x_tiled, &mut output));
    suite.measure_call("gemm skinny 2048x512 k=2", || {
        small_model.transform_into(&x_tiled, &mut output[..2048 * 2])
    });
    suite.measure_call("gemm prepacked 8x512 k=256", || {
        large_model.transform_into(x_tiled.view().row_range(0..8), &mut output[..8 * 256])
    });
    suite.measure_call("gemv 1x512 k=256", || {
        large_model.transform_into(x_tiled.view().row_range(0..1), &mut output[..256])
    });
    let scores = small_model.transform(&x_tiled)?;
    suite.measure_call("affine copy 2048x512", || small_model.inverse_transform(scores.view()));
    suite.measure_call("normal equations 2048x512 k=2", || {
        Pca::new().components(2).solver(Solver::MatrixFree).fit(&x_tiled)
    });

    // 20 nonzeros per row, one in each range of 100 columns.
    let (values, mut rng) =
        (generate_decaying_columns::<T>(5000, 20)?.into_vec(), Xoshiro256PlusPlus::seed_from_u64(2));
    let indices: Vec<u32> = (0..100_000).map(|index| index % 20 * 100 + rng.random_range(0..100)).collect();
    let offsets: Vec<u32> = (0..=5000).map(|row_index| 20 * row_index).collect();
    let x_sparse = SparseRef::from_csr(5000, 2000, &offsets, &indices, &values)?;
    let model = Pca::new().components(8).fit(x_sparse)?;
    suite.measure_call("spmm 5000x2000 k=8", || model.transform(x_sparse));

    let (small_matrix, large_matrix) =
        (generate_symmetric_matrix::<T>(32)?, generate_symmetric_matrix::<T>(512)?);
    let [ql_options, lanczos_options] =
        [Method::Ql, Method::Lanczos].map(|method| Options::new().method(method));
    suite.measure_call("syr2 and symv 512", || eigen::values(large_matrix.view()));
    suite.measure_call("symm 512 k=2", || lanczos_options.top(large_matrix.view(), 2));
    suite.measure_call("Givens sequence 512", || {
        ql_options.tridiagonal(&large_matrix.row(0)[..512], &large_matrix.row(1)[..511])
    });
    suite.measure_call("Givens and Householder sequences 32", || eigen::decompose(small_matrix.view()));
    Ok(())
}

fn measure_fits(criterion: &mut Criterion) -> Result<()> {
    let (mut suite, pca) = (BenchmarkSuite::new(criterion, "Pca"), Pca::new().components(10));
    let (x, x_f32, x_wide) = (
        generate_decaying_columns::<f64>(10_000, 100)?,
        generate_decaying_columns::<f32>(10_000, 100)?,
        generate_decaying_columns::<f64>(100, 10_000)?,
    );
    let (weights, accumulator) = (vec![1.5; x.rows()], accumulate_rows(&x)?);
    let covariance_matrix = accumulator.covariance(1)?;
    suite.measure_call("fit 10000x100", || pca.fit(&x));
    suite.measure_call("fit 10000x100 f32", || pca.fit(&x_f32));
    suite.measure_call("fit 10000x100 weighted", || pca.fit(Weighted::new(&x, &weights)));
    suite.measure_call("fit 100x10000", || pca.fit(&x_wide));
    suite.measure_call("fit_transform 10000x100", || pca.fit_transform(&x));
    suite.measure_call("fit_batches 10x1000x100", || {
        let get_batch = |i: usize| x.view().row_range(1000 * i..1000 * (i + 1));
        pca.fit_batches(|sink| Ok((0..10).try_for_each(|i| sink.push(get_batch(i)))?))
    });
    suite.measure_call("fit_covariance 100", || pca.fit_covariance(&accumulator));
    suite.measure_call("fit_covariance_matrix 100", || {
        pca.fit_covariance_matrix(covariance_matrix.view(), None, 10_000)
    });
    Ok(())
}

fn measure_model_methods(criterion: &mut Criterion) -> Result<()> {
    let (mut suite, x) = (
        BenchmarkSuite::new(criterion, "Model 10000x100 k=10"),
        generate_decaying_columns::<f64>(10_000, 100)?,
    );
    let (model, scores) = Pca::new().components(10).fit_transform(&x)?;
    let mut output = scores.as_slice().to_vec();
    suite.measure_call("transform", || model.transform(&x));
    suite.measure_call("transform_into", || model.transform_into(&x, &mut output));
    suite.measure_call("transform_row", || model.transform_row(x.row(0)));
    suite.measure_call("inverse_transform", || model.inverse_transform(scores.view()));
    suite.measure_call("t_squared", || model.t_squared(&x));
    suite.measure_call("reconstruction_error", || model.reconstruction_error(&x));
    suite.measure_call("residuals", || model.residuals(&x));
    suite.measure_call("log_likelihood", || model.log_likelihood(&x));
    suite.measure_call("row_cos2", || model.row_cos2(&x));
    suite.measure_call("row_contributions", || model.row_contributions(&x));
    suite.measure_call("verify", || model.verify(&x));
    suite.measure_call("truncate", || model.truncate(5));
    suite.measure_call("variables", || {
        Ok([model.loadings(), model.correlations(), model.variable_cos2(), model.variable_contributions()])
    });
    Ok(())
}

fn measure_accumulator(criterion: &mut Criterion) -> Result<()> {
    let (mut suite, x) =
        (BenchmarkSuite::new(criterion, "Covariance 100"), generate_decaying_columns::<f64>(4096, 100)?);
    let (fixed_accumulator, mut updated_accumulator) = (accumulate_rows(&x)?, accumulate_rows(&x)?);
    suite.measure_call("update 4096", || updated_accumulator.update(&x));
    suite.measure_call("update 32", || updated_accumulator.update(x.view().row_range(0..32)));
    suite.measure_call("update_row", || updated_accumulator.update_row(x.row(0)));
    suite.measure_call("merge", || updated_accumulator.merge(&fixed_accumulator));
    suite.measure_call("decay and update_row", || {
        updated_accumulator.decay(0.99).and_then(|()| updated_accumulator.update_row(x.row(0)))
    });
    suite.measure_call("mean and variances", || {
        Ok((fixed_accumulator.mean(), fixed_accumulator.variances(1)?))
    });
    suite.measure_call("covariance", || fixed_accumulator.covariance(1));
    suite.measure_call("correlation", || fixed_accumulator.correlation());
    suite.measure_call("variance_along", || fixed_accumulator.variance_along(x.row(0), 1));
    Ok(())
}

fn measure_eigensolvers(criterion: &mut Criterion) -> Result<()> {
    let (mut suite, a) = (BenchmarkSuite::new(criterion, "eigen"), generate_symmetric_matrix::<f64>(256)?);
    let matrix_3x3 = MatRef::from_row_major(&[4.0, 1.0, 2.0, 1.0, 3.0, 0.5, 2.0, 0.5, 5.0], 3, 3)?;
    suite.measure_call("decompose 3", || eigen::decompose(matrix_3x3));
    suite.measure_call("decompose 256", || eigen::decompose(a.view()));
    suite.measure_call("values 256", || eigen::values(a.view()));
    suite.measure_call("tridiagonal 256", || eigen::tridiagonal(&[2.0; 256], &[-1.0; 255]));
    suite.measure_call("top 256 k=10", || eigen::top(a.view(), 10));
    suite.measure_call("top_of 10000 k=10", || eigen::top_of(&HarmonicDiagonal(10_000), 10));
    Ok(())
}

fn main() -> Result<()> {
    for backend in Backend::available() {
        backend.install(1, || {
            let mut criterion = Criterion::default()
                .sample_size(10)
                .nresamples(5000)
                .warm_up_time(Duration::from_millis(100))
                .measurement_time(Duration::from_millis(500))
                .configure_from_args();
            let suites = [
                measure_kernels::<f32>,
                measure_kernels::<f64>,
                measure_fits,
                measure_model_methods,
                measure_accumulator,
                measure_eigensolvers,
            ];
            suites.iter().try_for_each(|run_suite| run_suite(&mut criterion))
        })??;
    }
    Ok(())
}
