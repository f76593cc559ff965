"""Naive reference implementations, which follow the definitions of Baraud (2011) without optimization."""

import math

import numpy as np


def compute_test_statistic(t, u, counts):
    """Return the test statistic T (section 2) for the cell masses `t` and `u`, given the observed cell `counts`."""

    def compute_affinity(s):
        r = [(a + b) / 2 for a, b in zip(t, u, strict=True)]
        rho = sum(math.sqrt(a * b) for a, b in zip(s, r, strict=True))
        return (rho + sum(n * math.sqrt(a / b) for a, b, n in zip(s, r, counts, strict=True) if b > 0)) / 2

    return (compute_affinity(u) - sum(u) / 2) - (compute_affinity(t) - sum(t) / 2)


def compute_hellinger2(t, u):
    return sum((math.sqrt(a) - math.sqrt(b)) ** 2 for a, b in zip(t, u, strict=True)) / 2


def run_procedure_one(masses, counts, penalties):
    """Return the index that Procedure 1 selects, and the distance 𝒟 of every candidate, by testing all pairs."""
    masses = [tuple(row) for row in masses]
    min_penalties = {row: min(p for other, p in zip(masses, penalties, strict=True) if other == row) for row in masses}
    distances = [
        max(
            (
                compute_hellinger2(t, u)
                for u in min_penalties
                if u != t and compute_test_statistic(t, u, counts) - min_penalties[u] + min_penalties[t] >= -1e-13
            ),
            default=0.0,
        )
        for t in masses
    ]
    return min(range(len(masses)), key=lambda i: (round(distances[i], 12), penalties[i], i)), distances


def compute_integral(function, low, high, cell_count=100_000):
    """Integrate `function` from `low` to `high` by the midpoint rule."""
    width = (high - low) / cell_count
    return float(np.sum(function(low + width * (np.arange(cell_count) + 0.5))) * width)


def compute_l1_distance(f, g, low, high):
    return compute_integral(lambda x: np.abs(f(x) - g(x)), low, high)
