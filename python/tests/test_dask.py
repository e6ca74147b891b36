"""The Dask estimator, on the threaded scheduler and on a cluster of two worker processes."""

import os
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from support import (
    assert_same_array,
    assert_same_attributes,
    compute_reference_variances,
    generate_data,
    run_script,
)

import hotelling_pca
from hotelling_pca import _core
from hotelling_pca.dask import PCA, _chunks

X = generate_data(200, 6)
WORKER_MEMORY_BYTES = 500 * 2**20


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            memory_limit=WORKER_MEMORY_BYTES,
            local_directory=tmp_path_factory.mktemp("workers"),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    is_cluster = request.param == "cluster"
    with dask.config.set(scheduler=request.getfixturevalue("client") if is_cluster else "threads"):
        yield


@pytest.fixture
def pass_sizes(monkeypatch):
    """The size in bytes of each encoded pass of a fit, and of its encoded result."""
    sizes, fit_partitions = [], _core.fit_partitions

    def fit_and_record_passes(options, run_pass, is_column_partitioned):
        def record_pass(encoded_pass):
            encoded_result = run_pass(encoded_pass)
            sizes.append((len(encoded_pass), len(encoded_result)))
            return encoded_result

        return fit_partitions(options, record_pass, is_column_partitioned)

    monkeypatch.setattr(_core, "fit_partitions", fit_and_record_passes)
    return sizes


def assert_matches_local_fit(collection, data, n_components=3, **parameters):
    actual = PCA(n_components, **parameters).fit(collection)
    expected = hotelling_pca.PCA(n_components, **parameters).fit(data)
    assert_same_attributes(actual, expected, 1e-7)
    assert_same_array(actual.transform(collection).compute(), expected.transform(data), 1e-7)


def erase_chunk_sizes(array):
    return array[da.ones(array.shape[0], dtype=bool, chunks=array.chunks[:1])]


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize(
    "chunks",
    [-1, (7, 6), (50, 4), (-1, 1), ((0, 120, 0, 1, 79, 0), (6,)), ((200,), (2, 0, 4))],
    ids=str,
)
def test_any_chunking_matches_local_fit(chunks):
    assert_matches_local_fit(da.from_array(X, chunks), X, standardize=True, whiten=True)


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize("chunks", [(60, 6), (60, 4)], ids=str)
def test_unknown_chunk_sizes_match_local_fit(chunks):
    array = da.from_array(X, chunks)
    assert_matches_local_fit(array[array[:, 0] > 0], X[X[:, 0] > 0], n_components=None)


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize("chunks", [(60, 6), (60, 4)], ids=str)
def test_sparse_chunks_match_local_fit(chunks, container):
    dense_data = np.where(X > 1, X, 0)
    assert_matches_local_fit(da.from_array(dense_data, chunks).map_blocks(container), dense_data)


@pytest.mark.parametrize("n_components", [0, 0.9, "mle"])
@pytest.mark.parametrize("dtype", ["u1", "i8"])
def test_integer_chunks_match_local_fit(dtype, n_components):
    data = np.abs(4 * X).astype(dtype)
    assert_matches_local_fit(da.from_array(data, 60), data, n_components)


@pytest.mark.usefixtures("scheduler")
def test_data_frame_preserves_names_and_index():
    frame = pd.DataFrame(X.round(), columns=list("abcdef"), index=range(100, 300))
    frame = frame.astype({"a": "int32", "b": "Int64"})
    collection = dd.from_pandas(frame, npartitions=4)
    assert_matches_local_fit(collection, frame)
    scores = PCA(2).set_output(transform="pandas").fit_transform(collection)
    assert isinstance(scores, dd.DataFrame)
    expected = PCA(2).set_output(transform="pandas").fit_transform(frame)
    pd.testing.assert_frame_equal(scores.compute(), expected)
    with pytest.raises(ValueError, match="same order"):
        PCA(2).fit(collection).transform(collection[list("bacdef")])


@pytest.mark.usefixtures("scheduler")
def test_parquet_file_matches_local_fit(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    frame.to_parquet(tmp_path / "data.parquet", row_group_size=60)
    assert_matches_local_fit(
        dd.read_parquet(tmp_path / "data.parquet", split_row_groups=True), frame
    )


def generate_numerical_edge_cases():
    generator = np.random.default_rng(0)
    normal_samples = generator.standard_normal((2000, 8))
    basis = np.linalg.qr(generator.standard_normal((8, 8)))[0]
    large_mean = normal_samples * np.arange(1, 9) + 1e8
    return {
        "large mean": large_mean,
        "large mean, sorted": large_mean[np.argsort(large_mean[:, 7])],
        "large mean, float32": (normal_samples * np.arange(1, 9) + 1e4).astype(np.float32),
        "ill-conditioned": normal_samples * np.geomspace(1, 1e-6, 8) @ basis,
        "ill-conditioned, float32": (normal_samples * np.geomspace(1, 1e-3, 8) @ basis).astype(
            np.float32
        ),
        "mixed scales": normal_samples[:, :3] @ np.triu(np.ones((3, 3))) * [1e-2, 1e5, 1],
        "two values": np.where(normal_samples[:, :2] > 0, 0.1, 0.7) @ [[1, 1], [0, 1e-2]],
        "large scale": normal_samples * 1e140,
        "small scale": normal_samples * 1e-140,
        "constant column": np.column_stack([normal_samples, np.full(2000, 0.1)]),
        "dependent column": np.column_stack([normal_samples, normal_samples.mean(axis=1)]),
        "wide": generator.standard_normal((5, 100)) + 1e6,
    }


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize("case_name", generate_numerical_edge_cases())
def test_numerical_edge_case_meets_accuracy_guarantee(case_name):
    data = generate_numerical_edge_cases()[case_name]
    pca, local_pca = PCA().fit(da.from_array(data, (300, 30))), hotelling_pca.PCA().fit(data)
    rank, tolerance = local_pca.rank_, 1e-3 if data.dtype == np.float32 else 1e-8
    assert pca.rank_ == rank
    expected = compute_reference_variances(data)[:rank]
    assert_allclose(pca.explained_variance_[:rank], expected, rtol=tolerance)
    assert_same_array(pca.components_[:rank], local_pca.components_[:rank], 10 * tolerance)


def test_tall_data_uses_one_pass(pass_sizes):
    PCA(3).fit(da.from_array(generate_data(2000, 50), (100, 50)))
    assert len(pass_sizes) == 1


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize("chunks", [(-1, 500), (10, -1)], ids=str)
def test_wide_data_uses_gram_solver(chunks, pass_sizes):
    data = np.random.default_rng(0).standard_normal((30, 3000))
    assert_matches_local_fit(da.from_array(data, chunks), data)
    assert len(pass_sizes) <= 3
    assert max(map(max, pass_sizes)) < data.nbytes / 2


@pytest.mark.parametrize("n_components", [None, 10])
@pytest.mark.parametrize("convert_input", [lambda array: array, erase_chunk_sizes])
def test_wide_row_chunks_need_no_covariance_matrix(
    convert_input, n_components, pass_sizes, monkeypatch
):
    monkeypatch.setattr(_chunks, "_MAX_RECHUNKED_ROWS", 1)
    data = np.random.default_rng(0).standard_normal((30, 5000))
    pca = PCA(n_components).fit(convert_input(da.from_array(data, (10, -1))))
    assert_allclose(pca.explained_variance_[:10], compute_reference_variances(data)[:10])
    assert max(map(max, pass_sizes)) < 2 * data.nbytes


@pytest.mark.usefixtures("scheduler")
def test_large_sparse_data_iterates_without_covariance_matrix(pass_sizes):
    # The covariance matrix would require 7.2 GB.
    data = sparse.random_array((40_000, 30_000), density=1e-4, rng=0, format="csr")
    data = data @ sparse.diags_array(1 + 300 / np.arange(1, 30_001) ** 2)
    assert_matches_local_fit(da.from_array(data, (10_000, -1), asarray=False), data, 2)
    assert max(map(max, pass_sizes)) < 100 * 8 * 30_000


@pytest.mark.parametrize("shape", [(200, 6), (20, 50)], ids=str)
@pytest.mark.parametrize("convert_input", [np.asarray, lambda weights: da.from_array(weights, 13)])
def test_weights_match_local_fit(convert_input, shape):
    data, weights = generate_data(*shape), np.arange(shape[0]) % 3
    array, expected = da.from_array(data, 11), hotelling_pca.PCA(3).fit(data, None, weights)
    for collection in array, erase_chunk_sizes(array):
        assert_same_attributes(
            PCA(3).fit(collection, sample_weight=convert_input(weights)), expected
        )
    weights[17] = -1
    with pytest.raises(ValueError, match=r"sample_weight\[17\] is -1"):
        PCA(3).fit(array, sample_weight=convert_input(weights))


def generate_incomplete_data(shape):
    """Return data with zeros and NaN, and a column that is missing from the first 11 rows."""
    data, uniform_samples = generate_data(*shape) + 5, np.random.default_rng(1).random(shape)
    data[uniform_samples < 0.3] = 0
    data[uniform_samples > 0.9] = data[:11, 2] = np.nan
    return data


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("shape", [(200, 6), (20, 120)], ids=str)
def test_mean_imputation_matches_numpy(shape, container, is_weighted):
    data = generate_incomplete_data(shape)
    weights = np.arange(len(data)) % 3 if is_weighted else np.ones(len(data), int)
    array = da.from_array(data, (11, 11) if shape[0] > 20 else (-1, 11)).map_blocks(container)
    pca = PCA(3, missing="mean").fit(array, sample_weight=weights if is_weighted else None)
    means = np.nanmean(data.repeat(weights, axis=0), axis=0)
    imputed = np.where(np.isnan(data), means, data)
    assert_same_attributes(pca, hotelling_pca.PCA(3).fit(imputed, sample_weight=weights))


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-7), ("f4", 1e-3), ("f2", 1e-3)])
def test_mean_imputation_matches_local_fit(dtype, tolerance):
    data = generate_incomplete_data((200, 6)).astype(dtype)
    array = erase_chunk_sizes(da.from_array(data, ((11, 0, 189), (6,))))
    pca, local_pca = (PCA(3, missing="mean").fit(rows) for rows in (array, data))
    assert_same_attributes(pca, local_pca, tolerance)
    assert_same_array(pca.transform(array).compute(), local_pca.transform(data), tolerance)
    assert_allclose(
        pca.compute_control_limits(array), local_pca.compute_control_limits(data), tolerance
    )
    assert pca.verify_fit(array)


def test_mean_imputation_preserves_large_mean_and_constant_column():
    data = generate_incomplete_data((2000, 6)) + 1e10
    data[:, 0] = np.where(np.isnan(data[:, 0]), np.nan, 0.1)
    pca = PCA(missing="mean", standardize=True).fit(da.from_array(data, 300))
    imputed = np.where(np.isnan(data), np.nanmean(data - 1e10, axis=0), data - 1e10)[:, 1:]
    assert (pca.rank_, pca.mean_[0]) == (5, 0.1)
    assert_allclose(pca.explained_variance_[:5], np.linalg.eigvalsh(np.corrcoef(imputed.T))[::-1])


def test_missing_value_errors_report_cause():
    data = generate_incomplete_data((200, 6))
    with pytest.raises(ValueError, match="NaN.*missing='iterative' cannot fit a Dask collection"):
        PCA(2, missing="iterative").fit(da.from_array(data, 50))
    data[153, 5] = np.inf
    with pytest.raises(ValueError, match="infinity.*row 153, column 5"):
        PCA(2, missing="mean").fit(da.from_array(data, 50))
    data[153, 5] = 0.0
    data[:, 4] = np.nan
    with pytest.raises(ValueError, match="column 4 has no observed value"):
        PCA(2, missing="mean").fit(da.from_array(data, 50))


def test_concurrent_fits_do_not_deadlock():
    # Each task waits until all drivers are blocked, and then needs a thread of the default pool.
    output = run_script("""
        import os, threading
        from concurrent.futures import ThreadPoolExecutor
        import dask, dask.array as da, numpy as np
        from hotelling_pca.dask import PCA

        os.environ["RAYON_NUM_THREADS"] = "2"
        dask.config.set(scheduler="sync")
        barrier, data = threading.Barrier(2), np.random.default_rng(0).random((5000, 100))

        def compute_scores(chunk):
            barrier.wait()
            return PCA(2).fit_transform(chunk)

        array = da.from_array(data, -1).map_blocks(compute_scores, chunks=(5000, 2), meta=data[:0])
        with ThreadPoolExecutor(2) as executor:
            print(*executor.map(lambda k: PCA(k).fit(array).n_components_, [1, 2]))
    """)
    assert output == "1 2"


@pytest.mark.parametrize("shape", [(200, 6), (20, 200)], ids=str)
def test_model_is_bitwise_identical_on_any_scheduler(client, shape):
    array = da.from_array(generate_data(*shape), 7)
    models = set()
    for scheduler, worker_count in ("sync", 1), ("threads", 2), ("threads", 64), (client, 2):
        with dask.config.set(scheduler=scheduler, num_workers=worker_count):
            models.add(pickle.dumps(PCA(3).fit(array)._model))
    assert len(models) == 1


@pytest.mark.usefixtures("scheduler")
def test_row_methods_are_lazy_and_preserve_chunks():
    array = da.from_array(X, ((90, 0, 110), (4, 2)))
    pca, local_pca = PCA(2).fit(array), hotelling_pca.PCA(2).fit(X)
    method_names = [
        "transform",
        "score_samples",
        "compute_t_squared",
        "compute_reconstruction_error",
    ]
    result_pairs = [
        (getattr(pca, name)(array), getattr(local_pca, name)(X)) for name in method_names
    ]
    result_pairs.append(
        (pca.inverse_transform(result_pairs[0][0]), local_pca.inverse_transform(result_pairs[0][1]))
    )
    result_pairs.append(
        (pca.rotate_loadings().transform(array), local_pca.rotate_loadings().transform(X))
    )
    assert_allclose(pca.score(array), local_pca.score(X))
    assert_allclose(pca.compute_control_limits(array), local_pca.compute_control_limits(X))
    assert pca.verify_fit(array)
    assert not pca.verify_fit(2 * array)
    pca.components_[0] *= -1
    for actual, expected in result_pairs:
        assert actual.chunks[0] == array.chunks[0]
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        assert_same_array(actual.compute(), expected)


def test_empty_chunk_may_have_unaligned_address():
    empty_chunk = np.ndarray((0, 6), np.float64, buffer=bytearray(16), offset=1)
    array = da.from_array(X, ((0, 200), (6,)))
    assert_matches_local_fit(
        array.map_blocks(lambda x: x if len(x) else empty_chunk, meta=X[:0]), X
    )


def test_fitted_estimator_transforms_local_arrays(tmp_path):
    pca = PCA(2).fit(da.from_array(X, 50))
    expected = clone(pca).fit_transform(X)
    pca.save_model(tmp_path / "model.json")
    loaded_pca = hotelling_pca.PCA.load_model(tmp_path / "model.json")
    for estimator in pca, pickle.loads(pickle.dumps(pca)), loaded_pca:
        assert_same_array(estimator.transform(X), expected)


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize(("shape", "index"), [((200, 6), (153, 5)), ((20, 200), (13, 153))])
def test_error_reports_global_index_of_nan(shape, index):
    data = generate_data(*shape)
    pca = PCA(2).fit(data)
    data[index] = np.nan
    array, message = da.from_array(data, 50), "NaN.*row {}, column {} ".format(*index)
    with pytest.raises(ValueError, match=message):
        PCA(2).fit(array)
    scores = pca.transform(array)
    with pytest.raises(ValueError, match=message):
        scores.compute()


def test_error_reports_chunk_relative_row_index():
    data = X.copy()
    data[153, 5] = np.inf
    with pytest.raises(ValueError, match="row 3, column 5.*relative to its chunk"):
        PCA().fit(erase_chunk_sizes(da.from_array(data, 50)))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (da.ones(5), "got a 1D array"),
        (dask.delayed(X), "got a Delayed"),
        (da.ones((0, 5)), "rows|samples"),
        (da.ones((5, 0)), "0 feature"),
        (da.ones((5, 5), dtype=complex), "Complex"),
        (da.ones((2, 5)), "n_components=3"),
        (erase_chunk_sizes(da.ones((2, 5))), "component count is 3"),
    ],
)
def test_invalid_collection_is_rejected(array, message):
    with pytest.raises(ValueError, match=message):
        PCA(3).fit(array)


def test_pass_is_sent_to_each_worker_once(client):
    def count_transfers(dask_worker):
        keys = [key for transfer in dask_worker.transfer_incoming_log for key in transfer["keys"]]
        pass_keys = [key for key in keys if "hotelling-pass" in str(key)]
        return len(pass_keys), len(set(pass_keys))

    with dask.config.set(scheduler=client):
        PCA(2).fit(da.random.default_rng(0).random((20, 4000), chunks=(20, 100)))
    transfer_counts = client.run(count_transfers).values()
    assert sum(total_count for total_count, _ in transfer_counts) > 0
    assert all(total_count == distinct_count for total_count, distinct_count in transfer_counts)


def test_data_four_times_worker_memory_completes(client, tmp_path):
    chunk_row_count, column_count = 50_000, 40
    chunks = [generate_data(chunk_row_count, column_count, seed) for seed in (0, 1)]
    pair_count = -(-4 * 2 * WORKER_MEMORY_BYTES // (2 * chunks[0].nbytes))
    shape, path = (2 * pair_count * chunk_row_count, column_count), tmp_path / "data.zarr"
    store = zarr.create_array(
        path, shape=shape, chunks=chunks[0].shape, dtype="f8", compressors=None
    )
    store[: 2 * chunk_row_count] = np.vstack(chunks)
    # Hard links repeat the two chunks without using disk space.
    for index in range(2, 2 * pair_count):
        (path / f"c/{index}").mkdir()
        (path / f"c/{index}/0").hardlink_to(path / f"c/{index % 2}/0")
    process_ids = client.run(os.getpid)
    with dask.config.set(scheduler=client):
        pca = PCA(5, ddof=0).fit(da.from_zarr(path, chunks=chunks[0].shape))
    expected = np.linalg.eigvalsh(np.cov(np.vstack(chunks).T, ddof=0))[::-1]
    assert pca.n_samples_ == shape[0]
    assert_allclose(pca.explained_variance_, expected[:5], rtol=1e-8)
    assert client.run(os.getpid) == process_ids


# This is the last test of the cluster, which does not replace a worker that restarts slowly.
def test_worker_exit_does_not_change_result(client, tmp_path):
    marker_path, array = tmp_path / "has-exited", da.from_array(X, (10, 6))

    def exit_process_once(chunk, block_id=None):
        if block_id == (12, 0) and not marker_path.exists():
            marker_path.touch()
            os._exit(1)
        return chunk

    with dask.config.set(scheduler=client):
        pca = PCA(3).fit(array.map_blocks(exit_process_once, meta=array._meta))
    assert marker_path.exists()
    assert_array_equal(pca.components_, PCA(3).fit(array).components_)
