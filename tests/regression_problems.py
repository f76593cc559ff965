"""Simulated data that the tests of `rf.regress` share."""

import numpy as np
from scipy import stats


def draw_sparse_problem(seed, row_count=200, column_count=30, noise=None):
    """Return `X`, `y` and the true coefficients, nonzero in columns 1, 4 and 7. The intercept is 3."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, column_count))
    beta = np.zeros(column_count)
    beta[[1, 4, 7]] = 2, -1.5, 1
    return X, 3 + X @ beta + (noise or stats.norm()).rvs(row_count, random_state=rng), beta
