"""The effective sample size, against Kish's formula."""

import numpy as np
import pytest

from rhofit.data.weights import (
    WeightSums,
    compute_effective_sample_size,
    scale_to_effective_sample_size,
    sum_unit_weights,
    sum_weights,
)

WEIGHTS = np.append(np.zeros(5), np.random.default_rng(0).lognormal(size=95))
EXPECTED_SIZE = WEIGHTS.sum() ** 2 / (WEIGHTS @ WEIGHTS)


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_effective_sample_size_matches_kish_formula_at_any_scale(scale):
    assert compute_effective_sample_size(scale * WEIGHTS) == pytest.approx(EXPECTED_SIZE, rel=1e-12)
    expected_weights = WEIGHTS * EXPECTED_SIZE / WEIGHTS.sum()
    np.testing.assert_allclose(scale_to_effective_sample_size(scale * WEIGHTS), expected_weights, rtol=1e-12)


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_merged_chunks_match_the_full_sample(scale):
    chunks = np.split(scale * WEIGHTS, [0, 5, 20, 20, 70])  # includes empty and all-zero chunks
    merged = sum(map(sum_weights, chunks), WeightSums())
    assert merged.effective_sample_size == pytest.approx(EXPECTED_SIZE, rel=1e-12)


@pytest.mark.parametrize("row_count", [0, 1, 7])
def test_unit_weights_match_an_array_of_ones(row_count):
    assert sum_unit_weights(row_count) == sum_weights(np.ones(row_count))
    assert sum_unit_weights(row_count).effective_sample_size == row_count
