"""The default observation window of events."""

import numpy as np
import pytest

import rhofit as rf

TIMES = np.sort(np.random.default_rng(0).exponential(size=50))


def test_events_default_to_the_range_of_the_times():
    assert rf.Events(TIMES[::-1]).window.tolist() == [[TIMES[0], TIMES[-1]]]


@pytest.mark.parametrize("event_count", [2, 5, 50])
def test_intensity_extends_the_range_by_the_mean_of_the_ten_outermost_gaps(event_count):
    times = TIMES[:event_count]
    expected = [times[0] - np.diff(times)[:10].mean(), times[-1] + np.diff(times)[-10:].mean()]
    np.testing.assert_allclose(rf.intensity(times, models="regular").window, [expected], rtol=1e-12)


def test_rectangle_extends_each_range_by_the_mean_of_all_gaps():
    points = np.array([[4, 10], [0, 30], [4, 20]])
    assert rf.Events(points).window.tolist() == [[-2, 6], [0, 40]]


@pytest.mark.parametrize("events", [[1.0], [1.0, 1.0], [[0, 0], [1, 1]], [[0, 1], [1, 1], [2, 1]]])
def test_events_without_a_range_require_a_window(events):
    with pytest.raises(ValueError, match="pass window="):
        rf.Events(events)
