"""Seeded generators of the input matrices."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from .case import EIGEN_OPERATIONS, INTEGER_TYPES, Case

Array = NDArray[Any]
BLOCK_ELEMENT_COUNT = 2_000_000  # Bounds the size of a generator's temporary arrays.
MISSING_FRACTION = 0.1
CLUSTER_COUNT = 25  # The number of cell types, and of populations.


def generate_input(case: Case) -> Array:
    """Generate the input matrix, before its conversion to the case's type and layout."""
    if case.distribution == "laplacian":
        return _build_grid_laplacian(math.isqrt(case.rows))
    if case.operation in EIGEN_OPERATIONS:
        return np.atleast_2d(np.cov(generate_rows(case, 2 * case.cols), rowvar=False))
    x = generate_rows(replace(case, cols=case.shape[1]), case.rows)
    if case.imputation:
        is_missing = np.random.default_rng(0).random(x.shape) < MISSING_FRACTION
        # The wrapped diagonal is observed, so every row and column has an observed entry.
        diagonal_indices = np.arange(max(x.shape))
        is_missing[diagonal_indices % case.rows, diagonal_indices % case.cols] = False
        x = np.where(is_missing, np.nan, x)
    return x


def generate_rows(case: Case, row_count: int, seed: int = 1) -> Array:
    """Sample rows from the distribution that `case.cols` and `case.distribution` determine."""
    parameter_rng = np.random.default_rng(case.cols)
    sample_rng = np.random.default_rng((case.cols, seed))
    shape = row_count, case.cols
    match case.distribution:
        case "normal":
            return sample_rng.standard_normal(shape)
        case "words":
            return _generate_word_counts(shape, np.random.default_rng(seed - 1))
        case "cells":
            return _generate_cell_counts(shape, parameter_rng, sample_rng)
        case "genotypes":
            return _generate_genotypes(shape, parameter_rng, sample_rng)
        case "pixels":
            x = generate_rows(replace(case, distribution="harmonic", dtype="f64"), row_count, seed)
            return _quantize_pixels(x, case.dtype if case.dtype in INTEGER_TYPES else "u8")
        case _:
            return _generate_gaussian_rows(case, row_count, parameter_rng, sample_rng)


def _split_blocks(x: Array) -> list[Array]:
    return np.array_split(x, 1 + x.size // BLOCK_ELEMENT_COUNT)


def _generate_gaussian_rows(
    case: Case, row_count: int, parameter_rng: np.random.Generator, sample_rng: np.random.Generator
) -> Array:
    """A signal along up to 300 random orthogonal axes, isotropic noise, and normal column means."""
    is_f64, axis_indices = case.dtype == "f64", np.arange(min(case.cols, 300))
    decade_count = 6 if is_f64 else 3
    signal_deviations, noise_deviation = {
        "harmonic": (np.sqrt(100 / (axis_indices + 1)), 0.3),
        "steep": (np.sqrt(100 * 0.7 ** axis_indices[:60]), 0.3),
        "flat": (np.zeros(1), 1.0),
        "ill": (np.logspace(0, -decade_count, len(axis_indices)), 0.1 ** (decade_count + 1)),
    }[case.distribution]
    axes = np.linalg.qr(parameter_rng.standard_normal((case.cols, len(signal_deviations))))[0]
    mixing_matrix, mean = (axes * signal_deviations).T, parameter_rng.standard_normal(case.cols)
    x = np.empty((row_count, case.cols), np.float64 if is_f64 else np.float32)
    for block in _split_blocks(x):
        signal = sample_rng.standard_normal((len(block), len(signal_deviations))) @ mixing_matrix
        block[:] = signal + sample_rng.normal(mean, noise_deviation, block.shape)
    return x


def _quantize_pixels(x: Array, dtype: str) -> Array:
    """Scale to deviation 40 and mean 128 of 256 levels, then map to the range of `dtype`."""
    level_count = 2 ** int(dtype[1:])
    x -= x.mean()
    x *= 40 / 256 * level_count / x.std()
    x = np.clip(np.rint(x), -level_count // 2, level_count // 2 - 1)
    return x + level_count // 2 if dtype.startswith("u") else x


def _generate_word_counts(shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """Each row samples 100 words from a power law; its topic, one of 40, shifts half of them."""
    row_count, column_count = shape
    word_indices = (column_count ** rng.random((row_count, 100))).astype(np.int32) - 1
    word_indices[:, 50:] += (
        column_count // 40 * rng.integers(40, size=(row_count, 1), dtype=np.int32)
    )
    coordinates = (
        np.repeat(np.arange(row_count, dtype=np.int32), 100),
        word_indices.ravel() % column_count,
    )
    word_counts: Array = scipy.sparse.csr_array((np.ones(word_indices.size), coordinates), shape)
    return word_counts


def _generate_cell_counts(
    shape: tuple[int, int], parameter_rng: np.random.Generator, sample_rng: np.random.Generator
) -> Array:
    """log(1 + Poisson), with a gamma base rate per column and a log-normal factor per cell type."""
    base_rates = 0.1 * parameter_rng.gamma(0.7, 1 / 0.7, shape[1])
    rates = base_rates * np.exp(
        0.6 * parameter_rng.standard_normal((CLUSTER_COUNT, shape[1])) - 0.18
    )
    x = np.empty(shape)
    for block in _split_blocks(x):
        cell_types = sample_rng.integers(CLUSTER_COUNT, size=len(block))
        block[:] = np.log1p(sample_rng.poisson(rates[cell_types]))
    return x


def _generate_genotypes(
    shape: tuple[int, int], parameter_rng: np.random.Generator, sample_rng: np.random.Generator
) -> Array:
    """Binomial(2, f), where f differs among populations by the Balding–Nichols model."""
    fixation_index = 0.05
    concentration = 1 / fixation_index - 1
    base_frequencies = parameter_rng.uniform(0.05, 0.95, shape[1])
    frequencies = parameter_rng.beta(
        base_frequencies * concentration,
        (1 - base_frequencies) * concentration,
        (CLUSTER_COUNT, shape[1]),
    ).astype(np.float32)
    x = np.empty(shape, np.int8)
    for block in _split_blocks(x):
        populations = sample_rng.integers(CLUSTER_COUNT, size=len(block))
        alleles = sample_rng.random((2, *block.shape), np.float32) < frequencies[populations]
        block[:] = alleles.sum(axis=0, dtype=np.int8)
    return x


def _build_grid_laplacian(side_length: int) -> Array:
    """The five-point Laplacian of a square grid with Dirichlet boundary conditions."""
    shape = side_length, side_length
    path_laplacian = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=shape)
    laplacian: Array = scipy.sparse.kronsum(path_laplacian, path_laplacian, format="csr")
    return laplacian
