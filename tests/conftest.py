"""Configure a headless Matplotlib backend and deterministic Hypothesis examples."""

import matplotlib
from hypothesis import settings

matplotlib.use("agg")
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
