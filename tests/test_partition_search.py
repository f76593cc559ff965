"""The partition search, against the enumeration of all partitions."""

import itertools
import math

import numpy as np
import pytest
from scipy import special

from rhofit.numerics.partition_search import SegmentGain, find_partitions_by_size, find_penalized_partition

EDGE_COUNT = 10


def build_problem(gain, seed):
    """Return the `statistics` of a random problem, and its gains as a table indexed by [stop, start]."""
    rng = np.random.default_rng(seed)
    edges, roots = np.cumsum(rng.uniform(0.2, 2, (2, EDGE_COUNT)), axis=1)
    counts = np.cumsum(rng.exponential(6, EDGE_COUNT) * (rng.random(EDGE_COUNT) < 0.7))
    table = rng.normal(size=(EDGE_COUNT, EDGE_COUNT))
    if gain is SegmentGain.TABULATED:
        return table, table
    for start, stop in itertools.combinations(range(EDGE_COUNT), 2):
        count = counts[stop] - counts[start]
        width = edges[stop] - edges[start]
        if gain is SegmentGain.POISSON_LIKELIHOOD:
            table[stop, start] = special.xlogy(count, count / width)
        else:
            table[stop, start] = math.sqrt(count / width) * (roots[stop] - roots[start])
    return np.array([edges, counts, roots]), table


def enumerate_partitions(max_start=0, min_stop=EDGE_COUNT - 1):
    return [
        partition
        for size in range(2, EDGE_COUNT + 1)
        for partition in itertools.combinations(range(EDGE_COUNT), size)
        if partition[0] <= max_start < partition[1] and partition[-1] >= min_stop
    ]


def compute_objective(table, partition, penalty=0.0):
    return sum(table[stop, start] - penalty for start, stop in itertools.pairwise(partition))


@pytest.mark.parametrize("gain", SegmentGain)
@pytest.mark.parametrize(("max_start", "min_stop"), [(0, EDGE_COUNT - 1), (2, 6)])
@pytest.mark.parametrize("penalty", [0.1, 2.0])
def test_penalized_partition_matches_enumeration(gain, max_start, min_stop, penalty):
    partitions = enumerate_partitions(max_start, min_stop)
    for seed in range(5):
        statistics, table = build_problem(gain, seed)
        actual = find_penalized_partition(gain, statistics, penalty, max_start=max_start, min_stop=min_stop)
        expected = max(compute_objective(table, partition, penalty) for partition in partitions)
        assert tuple(actual) in partitions
        assert compute_objective(table, actual, penalty) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("gain", SegmentGain)
@pytest.mark.parametrize("max_segment_count", [4, 50])
def test_partitions_by_size_match_enumeration(gain, max_segment_count):
    statistics, table = build_problem(gain, 0)
    results = find_partitions_by_size(gain, statistics, max_segment_count)
    assert len(results) == min(max_segment_count, EDGE_COUNT - 1)
    for edge_count, actual in enumerate(results, start=2):
        partitions = [partition for partition in enumerate_partitions() if len(partition) == edge_count]
        expected = max(compute_objective(table, partition) for partition in partitions)
        assert tuple(actual) in partitions
        assert compute_objective(table, actual) == pytest.approx(expected, rel=1e-11)


def test_ties_select_the_first_start_unless_prefer_last_is_set():
    gain = SegmentGain.TABULATED
    table = np.zeros((5, 5))
    assert find_penalized_partition(gain, table, 1.0, max_start=2).tolist() == [0, 4]
    assert find_penalized_partition(gain, table, 1.0, max_start=2, prefer_last=True).tolist() == [2, 4]
    assert find_partitions_by_size(gain, table, 3)[-1].tolist() == [0, 1, 2, 4]
