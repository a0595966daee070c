import numpy as np
import pandas as pd
import pytest

import rhofast


def table(rng, levels):
    frame = pd.DataFrame(rng.normal(size=(len(levels), 4)), columns=list("pqrs"))
    return frame.assign(g=np.array(list("abcdefghijkl"))[levels])


def test_a_factor_is_taken_whole_whatever_its_levels_are_called(rng):
    levels = np.arange(240) % 12
    frame = table(rng, levels)
    y = frame.p + 3 * (levels == 0) + rng.normal(size=240)
    for named in (frame, frame.replace({"g": {"a": "z"}})):
        fit = rhofast.select_features(named, y)
        assert {"p", "g"} <= set(fit.selected_terms)
        assert np.count_nonzero(fit.selected >= 4) == 11


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("slope", [0, 1])
def test_noiseless_y_takes_no_extra_column(slope, offset, rng):
    levels = np.arange(120) % 6
    frame = table(rng, levels)
    fit = rhofast.select_features(frame, offset + slope * frame.p + 3.1 * (levels == 0))
    assert fit.selected_terms == (("p", "g") if slope else ("g",))
