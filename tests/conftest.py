import os

import matplotlib
import numpy as np
import pytest

matplotlib.use("agg")

# Every test must pass on any seeds. RHOFAST_SEEDS=100:106 tries those from 100 to 105.
SEEDS = range(*map(int, os.environ.get("RHOFAST_SEEDS", "0:3").split(":")))


@pytest.fixture(params=SEEDS)
def rng(request):
    return np.random.default_rng(request.param)
