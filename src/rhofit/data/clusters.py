"""The cluster labels of the rows of a regression."""

from typing import Any

import numpy as np
lazy import narwhals as nw

from rhofit.data.arrays import convert_to_array
from rhofit.data.encoding import factorize_column
from rhofit.data.response import Response
from rhofit.data.validation import NanPolicy, flatten_column, validate_rows
from rhofit.utils.arrays import Indices
from rhofit.utils.errors import Argument, InputError


def read_clusters(clusters: Any, y: Any, nan_policy: NanPolicy) -> tuple[Indices, Any]:
    """Return an integer code for each label in `clusters`, and `y` with NaN in the rows whose label is missing."""
    codes = _encode_labels(clusters)
    values, null_mask, _ = convert_to_array(y, "y")
    values = flatten_column(values, "y")
    if len(codes) != len(values):
        raise InputError(t"{Argument('clusters')} has {len(codes)} rows but y has {len(values)}; they must match")
    is_missing = codes < 0
    remedy = "pass nan_policy='omit' to drop those rows"
    validate_rows(is_missing & (nan_policy == "raise"), "clusters", "missing values", remedy)
    if not is_missing.any():
        return codes, y
    return codes, np.where(is_missing if null_mask is None else is_missing | null_mask.ravel(), np.nan, values)


def select_cluster_indices(codes: Indices, response: Response) -> Indices:
    """Return the cluster of each row of `response`, numbered consecutively from 0. `codes` covers the input rows."""
    labels, indices = np.unique(codes[response.get_input_indices(np.arange(len(response.y)))], return_inverse=True)
    if len(labels) < 2:
        raise InputError(t"{Argument('clusters')} must have at least 2 distinct labels; found {len(labels)}")
    return indices


def _encode_labels(clusters: Any) -> Indices:
    """Return equal nonnegative codes for equal labels, and −1 for a missing label."""
    series = nw.from_native(clusters, allow_series=True, pass_through=True)
    if isinstance(series, nw.DataFrame) and len(series.columns) == 1:
        series = series.get_column(series.columns[0])
    if isinstance(series, nw.Series):
        labels, is_missing = series.to_numpy(), series.is_null().to_numpy()
    else:
        labels = np.asarray(clusters, dtype=object if isinstance(clusters, list | tuple) else None)
        if not labels.ndim or labels.size != len(labels):
            raise ValueError(f"clusters must be one column, with a label for each row; found shape {labels.shape}")
        labels, is_missing = labels.ravel(), np.ma.getmaskarray(clusters).ravel()
    codes = np.full(len(labels), -1)
    if labels.dtype.kind != "O":
        is_present = ~is_missing & (labels == labels)
        codes[is_present] = np.unique(labels[is_present], return_inverse=True)[1]
    elif not is_missing.all():
        codes[~is_missing] = factorize_column(labels[~is_missing]).codes
    return codes
