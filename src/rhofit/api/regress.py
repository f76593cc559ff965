"""`rf.regress`: sparse, robust regression."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rhofit.data.binary_response import BinaryResponse, encode_binary_response
from rhofit.data.clusters import read_clusters, select_cluster_indices
from rhofit.data.design import Design
from rhofit.data.validation import NanPolicy, get_display_name
from rhofit.estimation.clustered_regression import restrict_clustered_design
from rhofit.estimation.net_regression import NET_MODELS, parse_net_model, select_on_nets
from rhofit.estimation.regression import DENSE_MODELS, SPARSE_MODELS, search_supports, select_fit
from rhofit.families.links import SQRT
from rhofit.families.noise_tables import standardize_known_noise
from rhofit.families.registry import parse_family, parse_links
from rhofit.families.selection import list_competing_families
from rhofit.models.names import parse_model_names
from rhofit.models.regression.controls import force_control_columns
from rhofit.models.regression.likelihood_search import LikelihoodOptions
from rhofit.models.regression.selection import SelectedLinearFit
from rhofit.models.regression.solver import WeightedDesign
from rhofit.results.regression import Regression
from rhofit.results.regression_builder import build_regression
from rhofit.results.regression_notes import RegressionRequest
from rhofit.selection.penalties import DEFAULT_PENALTY, parse_penalty_rule
from rhofit.selection.theory import Theory
from rhofit.utils.progress import show_progress


def regress(
    X: Any,
    y: Any,
    *,
    family: str | None = None,
    noise: Any = "auto",
    link: str | None = None,
    exposure: Any = None,
    weights: Any = None,
    clusters: Any = None,
    keep: Any = None,
    reference_levels: Mapping[Any, Any] | None = None,
    intercept: bool = True,
    exclude_outliers: bool = True,
    models: str | Sequence[str] | None = None,
    penalty: Any = "calibrated",
    bound: float | None = None,
    nan_policy: NanPolicy = "raise",
    progress: bool | None = None,
) -> Regression:
    """Estimate the mean of `y` by a generalized linear model, with selection of the columns and without gross errors.

    Parameters
    ----------
    X : array_like, data frame or dict of columns
        The predictors: numbers, dates, text or categories. There may be more columns than rows.
    y : array_like
        The responses, one for each row of `X`: numbers, booleans or two labels.
    family : {"real", "poisson", "binomial", "negative_binomial", "gamma", "auto"}, optional
        The response distribution. By default it is "binomial" for 0 and 1, booleans or two labels, and otherwise
        "real". With "auto", the families that other values permit compete.
    noise : "auto" or frozen SciPy distribution, default "auto"
        The known distribution of real responses about their predictions, including its scale. By default it is
        selected.
    link : {"identity", "log", "sqrt", "logit", "auto"}, optional
        The link function; by default, the standard one for `family`. With "auto", the log, square-root and identity
        links compete for counts and gamma responses.
    exposure : array_like, optional
        The exposure of each row; the mean is per unit of it. For the binomial family, the number of trials.
    weights : array_like, optional
        Sampling weights, one for each row. The result does not depend on their scale.
    clusters : array_like, optional
        A label for each row. Rows with the same label may be dependent.
    keep : sequence of str or int, optional
        The names or indices of columns that are always included and not shrunk. Columns that predict them are
        included too, so that selection does not bias their coefficients.
    reference_levels : dict, optional
        The reference level of a text or categorical column, by its name or index. By default, the most frequent.
    intercept : bool, default True
        Whether to fit an intercept.
    exclude_outliers : bool, default True
        Whether to exclude gross errors. If False, every row counts toward the mean.
    models : str or sequence of str, optional
        Any of "stepwise", "lasso", "subsets", "ridge" and "low_rank" (by default, all), or the groups "sparse" and
        "dense". "C1", "C2" or "P2" applies Procedure 2 of Baraud (2011) to those nets.
    penalty : {"calibrated", "theory"}, float or Theory, default "calibrated"
        The penalty rule. A nonnegative number multiplies the calibrated penalty.
    bound : float, optional
        For the models "C1" and "C2", an upper bound on the absolute value of a prediction.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether a row with a missing value raises `ValueError` or is dropped.
    progress : bool, optional
        Whether to show a progress bar for work that takes over a second. By default, only on a terminal.

    Returns
    -------
    Regression
        The coefficients, the selected columns, the noise distribution and the outliers.

    Raises
    ------
    ValueError
        If `X` and `y` differ in row count or have missing values, if `y` is invalid for `family`, if an option is
        invalid, or if over half of the residuals are outliers under `noise`.
    TypeError
        If `X`, `y` or `noise` has an unsupported type.

    Examples
    --------
    >>> import numpy as np
    >>> import rhofit as rf
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 3))
    >>> y = 1 + 2 * X[:, 1] + rng.normal(scale=0.5, size=100)
    >>> fit = rf.regress(X, y)
    >>> fit.columns.tolist(), fit.coef.round().tolist()
    ([1], [0.0, 2.0, 0.0])
    """
    response_name, links = get_display_name(y, "y"), parse_links(link)
    binary_response = encode_binary_response(y)
    if binary_response is not None:
        y = binary_response.values
    if family in (None, "auto") and _is_binomial(binary_response, noise, exposure):
        family = "binomial"
    requested_family = parse_family("real" if family is None else family, noise)
    noise = None if requested_family is None else requested_family.noise_distribution
    validate_response = None if requested_family is None else requested_family.validate_response
    penalty_rule = parse_penalty_rule(penalty)
    model_names = _parse_regression_models(models, isinstance(penalty_rule, Theory), noise)
    net_model = parse_net_model(model_names, requested_family, links, weights, bound)
    search_penalty_rule = DEFAULT_PENALTY if isinstance(penalty_rule, Theory) else penalty_rule
    # Floating-point warnings are suppressed, because a candidate that overflows is not selected.
    with show_progress(progress, "Fitting the regression"), np.errstate(all="ignore"):
        cluster_codes, y = (None, y) if clusters is None else read_clusters(clusters, y, nan_policy)
        design, encoding = Design.from_input(
            X, y, exposure, weights, validate_response, keep, bool(intercept), nan_policy, reference_levels
        )
        kept_columns = design.forced_columns
        if not net_model:
            design = force_control_columns(design)
        request = RegressionRequest(
            encoding,
            response_name,
            None if binary_response is None else binary_response.labels,
            requested_family,
            noise,
            None if cluster_codes is None else select_cluster_indices(cluster_codes, design.response),
            tuple(column for column in design.forced_columns if column not in kept_columns),
            bool(exclude_outliers),
        )
        likelihood_options = LikelihoodOptions(
            list_competing_families(requested_family, design.response.y),
            noise and standardize_known_noise(noise),
        )

        def fit_design(design: Design) -> tuple[WeightedDesign, SelectedLinearFit]:
            search_links = (SQRT,) if net_model == "P2" else links
            search = search_supports(
                design, likelihood_options, search_links, model_names, search_penalty_rule, request.exclude_outliers
            )
            if net_model:
                return search.rows, select_on_nets(net_model, search, encoding.names, noise, bound, penalty_rule)
            search, fit = select_fit(search, model_names, encoding.names, noise is not None, request.exclude_outliers)
            return search.rows, fit

        rows, selected_fit = fit_design(design)
        indices = None if net_model else request.cluster_indices
        if indices is not None and (restricted := restrict_clustered_design(rows, selected_fit, indices)):
            rows, selected_fit = fit_design(restricted)
            rows = replace(rows, design=design)  # the omitted columns still get intervals
        return build_regression(rows, selected_fit, request)


def _is_binomial(response: BinaryResponse | None, noise: Any, exposure: Any) -> bool:
    """Return whether an unspecified family is the binomial.

    It is not with a known `noise`, which applies to real responses, or with an `exposure`, which makes 0 and 1 counts.
    """
    is_noise_known = noise is not None and not (isinstance(noise, str) and noise == "auto")
    return response is not None and not is_noise_known and exposure is None


def _parse_regression_models(models: str | Sequence[str] | None, is_theory_penalty: bool, noise: Any) -> list[str]:
    """Return the model names in `models`, with groups expanded. The default depends on the penalty and on `noise`."""
    searched_models = [*SPARSE_MODELS, *DENSE_MODELS]
    default_models = ["P2" if noise is None else "C1"] if is_theory_penalty else searched_models
    model_names = parse_model_names(
        models, default_models, [*searched_models, *NET_MODELS], {"sparse": SPARSE_MODELS, "dense": DENSE_MODELS}
    )
    if is_theory_penalty and set(model_names).isdisjoint(NET_MODELS):
        raise ValueError(
            f"the theorems do not cover models={model_names}; with penalty='theory', pass one of {list(NET_MODELS)}"
        )
    return model_names
