"""Input errors carry their argument, row and options as fields."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rhofit as rf
from rhofit.api import by
from rhofit.estimation.groups import _MAX_PENDING_BATCHES
from rhofit.utils.errors import Argument, CandidateError, InputError, InvalidRowsError, Option, Row


def render_for_file(error):
    option_names = {"window": "--window", "weights": "--weights", "family": "--family"}
    return error.render_message({"x": "column 'a'", "t": "column 'b'"}, option_names, lambda i: f"in row {i + 2}")


@pytest.mark.parametrize(
    "error",
    [
        InputError(t"{Argument('x')} is {0.5:.2f} {Row(3)}; pass {Option('window')}"),
        InvalidRowsError("x", "negative values", 2, 3, t"pass {Option('window')}"),
        CandidateError(4, t"exceeds {Argument('x')} {Row(3)}; pass {Option('window')}"),
    ],
)
def test_error_survives_pickling_with_its_fields(error):
    restored = pickle.loads(pickle.dumps(error))
    assert (type(restored), restored.args) == (type(error), (str(error),))
    assert (restored.argument, restored.row_index, restored.options) == ("x", 3, ("window",))
    assert str(restored.map_rows(lambda index: index + 10)) == str(error).replace("position 3", "position 13")


def test_render_message_translates_fields_but_not_text_that_resembles_them():
    label = "x window= at position 1"
    error = InputError(t"{label!r} {Row(1)}: {Option('family', "'gamma'")} or {Option('support', '(0, 1)')}")
    assert render_for_file(error) == "'x window= at position 1' in row 3: --family 'gamma' or support=(0, 1)"


@pytest.mark.parametrize(
    ("call", "message", "file_message"),
    [
        (
            lambda: rf.Sample([np.nan, 1, 5, 6], support=(0, 2), nan_policy="omit"),
            "x holds 2 values outside the support, the first at position 2;",
            "column 'a' holds 2 values outside the support, the first in row 4;",
        ),
        (lambda: rf.density([1, 2], frequencies=[1, 0.5]), "position 1; use weights= for", "row 3; use --weights for"),
        (lambda: rf.intensity([]), "t is empty; pass window= to", "column 'b' is empty; pass --window to"),
        (lambda: rf.Events([1, 1]), "window; pass window=(start, end)", "window; pass --window"),
        (lambda: rf.density([]), "x is empty", "column 'a' is empty"),
        (lambda: rf.select({"a": [1, -1]}, rf.Means([1, 2])), "'a' is -1.0 at position 1", "'a' is -1.0 in row 3"),
    ],
)
def test_public_calls_raise_structured_errors(call, message, file_message):
    with pytest.raises(InputError) as raised:
        call()
    assert message in str(raised.value)
    assert file_message in render_for_file(raised.value)


def test_group_errors_index_the_full_input():
    groups = ["a", "b"] * 3
    values = [1, 2, 3, 4, 5, np.inf]
    fits, errors = by.fit_groups(groups, rf.Sample, [values], {})
    assert (errors["b"].argument, errors["b"].row_index) == ("x", 5)
    assert fits.failures == {"b": "x holds 1 infinite value, at position 5; remove them or set them to NaN"}
    with pytest.raises(InputError, match=r"for 'b': x holds .* at position 5") as raised:
        rf.by([None, "b"] * 3, lambda x, nan_policy: rf.Sample(x), values, nan_policy="omit")
    assert raised.value.row_index == 5


def test_foreign_group_errors_are_picklable_and_preserve_their_text():
    class LocalError(Exception):
        pass

    def fit_or_raise(values):
        if values[0]:
            raise LocalError("bad byte at position 0" if values[0] == 1 else "")

    fits, errors = by.fit_groups([0, 1, 2], fit_or_raise, [[0, 1, 2]], {})
    assert fits.failures == {1: "bad byte at position 0", 2: "LocalError"}
    assert str(pickle.loads(pickle.dumps(errors[1]))) == fits.failures[1]


def test_interrupt_cancels_pending_groups_and_submission_is_bounded():
    futures = []
    release_event = threading.Event()

    class RecordingExecutor(ThreadPoolExecutor):
        def submit(self, *arguments):
            futures.append(super().submit(*arguments))
            return futures[-1]

    def interrupt_first_group(values):
        if values[0] == 0:
            raise KeyboardInterrupt
        release_event.wait(timeout=30)

    with RecordingExecutor(1) as executor:
        with pytest.raises(KeyboardInterrupt):
            rf.by(np.arange(10_000), interrupt_first_group, np.arange(10_000), executor=executor)
        release_event.set()
    assert len(futures) <= _MAX_PENDING_BATCHES + 1
    assert all(future.cancelled() for future in futures[2:])
