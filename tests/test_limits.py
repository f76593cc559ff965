"""Input above a size limit is rejected before allocation, and input below it does not take quadratic time."""

import itertools
import tracemalloc

import numpy as np
import pytest
from scipy import stats

import rhofit as rf
from rhofit.selection.tournament import Tournament

COUNTS = rf.Means(np.random.default_rng(0).poisson(4, 20))
LEVELS = np.char.add("a", (np.arange(20_000) % 2000).astype(str))


@pytest.mark.parametrize(
    ("call", "limit_name"),
    [
        (lambda: rf.regress(np.broadcast_to(1.0, (3, 10**9)), [1, 2, 3]), "encoded columns of X"),
        (lambda: rf.regress(np.broadcast_to(1.0, (10**7, 10**5)), np.broadcast_to(1.0, 10**7)), "cells of X"),
        (lambda: rf.regress(dict.fromkeys(range(26), LEVELS), np.ones(20_000)), "cells of X"),
        (lambda: rf.select(itertools.repeat(stats.norm()), [1, 2, 3]), "candidates"),
        (lambda: rf.select(rf.nets.Points(range(10**9), dimension=1), COUNTS), "candidates"),
    ],
)
def test_limit_error_is_raised_before_allocation(call, limit_name):
    rf.regress, rf.select  # noqa: B018  (trigger the lazy imports before tracing memory)
    tracemalloc.start()
    with pytest.raises(ValueError, match=f"{limit_name}, but the limit is"):
        call()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 3e7


def test_summary_computes_distances_only_for_displayed_candidates(monkeypatch):
    means = np.linspace(1, 9, 300).repeat(2)
    selection = rf.select(means, COUNTS, complexities=np.arange(600) % 3)
    with monkeypatch.context() as patch:
        patch.delattr(Tournament, "compute_distances")
        summary = selection.summary()
        leaders = selection.leaders()
    assert leaders["distance"] == selection.distances[selection.ranking()[:20]].tolist()
    assert summary == selection.summary()


def test_points_net_accepts_array():
    means = np.linspace(1, 9, 33)
    assert rf.select(rf.nets.Points(means, dimension=1), COUNTS).best == rf.select(means, COUNTS).best
