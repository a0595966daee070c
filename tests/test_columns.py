"""Columns mean the same in every library, and none is retyped silently."""

import datetime as dt
import pickle
from decimal import Decimal

import dask.array as da
import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import rhofast
from rhofast import glm, regress
from rhofast._data import frames, read_table
from rhofast._data.validation import real_array
from rhofast.sklearn import MultiIndexRegressor, RhoRegressor

N = 60
FRAMES = {
    "dict": dict,
    "pandas": lambda data: pd.DataFrame({k: pd.Series(v, dtype=object) for k, v in data.items()}),
    "nullable": lambda data: pd.DataFrame({k: pd.array(v) for k, v in data.items()}),
    "backed": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "batch": pa.record_batch,
}


@pytest.fixture(params=[True, False], ids=["narwhals", "bare"])
def _either_reader(request, monkeypatch):
    if not request.param:
        monkeypatch.setattr(frames, "_narwhals", lambda: None)


@pytest.fixture(params=FRAMES)
def frame(request, _either_reader):
    return FRAMES[request.param]


def read(X, y, policy="raise", weights=None):
    return read_table(X, y, weights, True, policy)


def test_every_library_gives_one_design(frame, rng):
    x, y = rng.normal(size=(2, N)).tolist()
    data = {
        "x": [None, *x[1:]],
        "g": ["b", None, *"abc" * 19, "a"],
        "flag": [True, False, None, *[True, False, False] * 19],
        "price": [Decimal(k) / 4 for k in range(N)],
    }
    expected = np.column_stack(
        [x[3:], *(np.equal(data["g"][3:], k) for k in "bc"), data["flag"][3:], np.arange(3, N) / 4]
    )
    whole = frame(data | {"y": y})
    tables = [read("y ~ x + g + flag + price", whole, "omit")]
    if frame is not dict:
        tables.append(read(frame(data), whole["y"], "omit"))
    for table in tables:
        assert_array_equal(table.X, expected)
        again = table.encoder.transform(whole, True)
        assert_array_equal(again[3:], expected)
        assert np.isnan(again[:3]).all()


@pytest.mark.usefixtures("_either_reader")
def test_arrow_dictionaries():
    codes, y = [0, 1, None, 0, 1], np.arange(5.0)
    for ordered, name in (True, "g[a]"), (False, "g[b]"):
        table = pa.table({"g": pa.DictionaryArray.from_arrays(codes, ["b", "a"], ordered=ordered)})
        for X in table, table.to_pandas(types_mapper=pd.ArrowDtype):
            found = read(X, y, "omit")
            assert found.encoder.names == (name,)
            assert found.y.tolist() == [0, 1, 3, 4]


@pytest.mark.parametrize("base", [2**53, -(2**62)])
@pytest.mark.parametrize("hole", [False, True])
def test_large_codes(frame, rng, base, hole):
    ids = [base + k % 3 for k in range(N)] + [None] * hole
    data = frame({"id": ids, "y": rng.normal(size=len(ids)).tolist()})
    table = read("y ~ C(id)", data, "omit")
    assert table.encoder.names == (f"C(id)[T.{base + 1}]", f"C(id)[T.{base + 2}]")
    assert table.encoder.transform(frame({"id": [base + 1]}), False).tolist() == [[1, 0]]
    assert read(f"y ~ I(id == {base + 1})", data, "omit").X.sum() == N / 3
    assert_allclose(read("y ~ I(id ** 2)", data, "omit").X, float(base) ** 2)
    with pytest.raises(ValueError, match="'id' holds codes that were rounded"):
        table.encoder.transform({"id": [float(base)]}, False)


def test_large_declared_codes():
    ids = np.uint64(2**63) + np.arange(N, dtype=np.uint64) % 3
    for table in (
        read(pd.DataFrame({"id": pd.Categorical(ids)}), np.ones(N)),
        read("y ~ C(id)", {"id": ids, "y": np.ones(N)}),
    ):
        assert_array_equal(table.encoder.transform({"id": ids[:3]}, False), np.eye(3)[:, 1:])


TIMES = {
    "date": (lambda k: dt.date(1970, 1, 1) + dt.timedelta(k), 0),
    "naive": (lambda k: dt.datetime(1970, 1, 1, 6) + dt.timedelta(k), 0.25),
    "zoned": (lambda k: pd.Timestamp(k, unit="D", tz="UTC").tz_convert("Asia/Tokyo"), 0),
    "duration": (lambda k: dt.timedelta(k, hours=12), 0.5),
}


@pytest.mark.parametrize("kind", TIMES)
def test_times_are_days(frame, rng, kind):
    make, shift = TIMES[kind]
    days = rng.integers(-9000, 30000, N)
    data = frame({"t": [*map(make, days.tolist()), None], "y": [1.0] * (N + 1)})
    for table in read("y ~ t", data, "omit"), read(data["t"], data["y"], "omit"):
        assert_array_equal(table.X[:, 0], days + shift)
        assert_array_equal(table.encoder.transform(data["t"], True)[:N], table.X)
    with pytest.raises(ValueError, match="'t' holds numbers, but was fitted as"):
        read("y ~ t", data, "omit").encoder.transform({"t": [3.0]}, False)


def test_resolutions_periods_and_zones(rng):
    stamps = rng.integers(-(10**9), 2 * 10**9, N).astype("M8[s]")
    days = real_array(stamps, "t", (1,))
    assert_allclose(days, stamps.astype(int) / 86400, rtol=1e-12)
    for unit in "ms", "us", "ns":
        finer = stamps.astype(f"M8[{unit}]")
        for t in finer, pd.Series(finer), pd.Index(finer), pl.Series(finer), pa.array(finer):
            assert_array_equal(read(t, days).X[:, 0], days)
    months = pd.period_range("2020-01", periods=N, freq="M")
    fit = regress(pd.DataFrame({"t": months}), real_array(months.to_timestamp(), "t", (1,)))
    assert_allclose(fit.predict(pl.DataFrame({"t": [dt.date(1970, 1, 11)]})), 10, atol=1e-6)
    assert real_array(pl.Series([dt.time(6)]), "t", (1,)).tolist() == [0.25]
    with pytest.raises(ValueError, match="'t' holds zoned dates, but was fitted as dates"):
        fit.predict(pd.DataFrame({"t": months.to_timestamp().tz_localize("UTC")}))
    with pytest.raises(ValueError, match="no fixed length"):
        regress(np.arange(N).astype("m8[M]"), days)


@pytest.mark.parametrize(("count", "copies"), [(5000, 1), (30, 1), (200, 10)])
def test_numbers_as_text(count, copies):
    text = ["n/a", *(f"{k / 8}" for k in range(1, count))] * copies
    data = {"price": text, "y": np.arange(len(text), dtype=float)}
    for X, y in (pl.DataFrame(data)[["price"]], data["y"]), ("y ~ price", pd.DataFrame(data)):
        with pytest.raises(ValueError, match=f"column 'price' is text with {count} different"):
            regress(X, y)
    with pytest.raises(ValueError, match="y holds"):
        regress(data["y"], pd.Series(text))
    if copies > 1:
        assert read("y ~ C(price)", data).X.shape[1] == count - 1
        assert read(pd.Series(text, dtype="category"), data["y"]).X.shape[1] == count - 1


@pytest.fixture
def holes(rng):
    table = pd.DataFrame(rng.normal(size=(N, 3)), columns=["x", "z", "y"])
    table["g"] = pd.Series(list("abc") * (N // 3), dtype=object)
    table.loc[[3, 17], "x"], table.loc[8, "y"], table.loc[20, "g"] = np.nan, np.nan, None
    return table


@pytest.mark.parametrize(
    "terms",
    ["I(x.fillna(0))", "lag(x)", "log(z)", "lag(z) + g", "C(g.fillna('d'))", "poly(x, 2)",
     "bs(x, df=4)", "cr(x, df=3)", "center(z) + x", "I(x.fillna(1) > 0)", "z:g"],
)  # fmt: skip
def test_rows_are_dropped_after_the_transforms(holes, terms):
    with np.errstate(invalid="ignore"):
        y, X = formulaic.model_matrix(f"y ~ {terms}", holes)
    table = read(f"y ~ {terms}", pl.from_pandas(holes), "omit")
    assert_array_equal(np.flatnonzero(table.kept), y.index)
    assert_allclose(table.X, X.to_numpy(float)[:, 1:])
    encoder = pickle.loads(pickle.dumps(table.encoder))
    assert_allclose(encoder.transform(holes, True)[table.kept], table.X)
    assert_array_equal(encoder.transform(holes[3:4], True).shape, (1, table.X.shape[1]))


@pytest.mark.parametrize(
    "term", ["center(x)", "scale(x)", "standardize(x)", "I(x > 0)", "np.where(x > 0, 1, 2)"]
)
def test_a_missing_value_spoils_its_own_row_only(holes, term):
    assert np.flatnonzero(~read(f"z ~ {term}", holes, "omit").kept).tolist() == [3, 17]
    with pytest.raises(ValueError, match="column 'x' has 2 NaN"):
        read(f"z ~ {term}", holes)


@pytest.mark.parametrize("dtype", [object, "category"])
def test_levels_of_dropped_rows_get_no_dummy(holes, dtype):
    holes.loc[3, "g"], holes.loc[5, "g"] = "A", "B"
    weights = np.where(np.arange(N) == 5, 0, np.arange(N) + 1.0)
    table = read("z ~ x + g", holes.astype({"g": dtype}), "omit", weights)
    assert table.encoder.names == ("x", "g[T.b]", "g[T.c]")
    assert_array_equal(table.weights, np.delete(weights, [3, 5, 17, 20]))
    assert np.isnan(table.encoder.transform(holes[:5], True)[:, 0]).tolist() == [0, 0, 0, 1, 0]
    with pytest.raises(ValueError, match="column 'g' has the level 'B'"):
        table.encoder.transform(holes, True)


def test_names_stay_apart(rng):
    x = rng.normal(size=N)
    data = {"g": ["0", "1", "1.0"] * 20, "k": [1, 2] * 30, "Intercept": x, "y": 1 + 2 * x}
    fit = regress("y ~ Intercept + g + C(k)", data)
    assert fit.names == ("intercept", "Intercept", "g[T.1]", "g[T.1.0]", "C(k)[T.2]")
    assert_allclose(fit.params, [1, 2, 0, 0, 0], atol=1e-8)
    assert_allclose(fit.predict(data), data["y"], atol=1e-8)
    assert regress("y ~ Intercept - 1", data).names == ("Intercept",)


@pytest.mark.parametrize("words", [("no", "yes"), ("no", "Yes"), ("0", "1")])
def test_a_response_of_two_labels(frame, rng, words):
    x, events = rng.normal(size=N), rng.permutation(N) % 2
    data = frame({"x": x.tolist(), "y": [words[k] for k in events]})
    for table in read("y ~ x", data), read(x, data["y"]), read(x, np.array(words)[events]):
        assert_array_equal(table.y, events)
        assert table.response_name == f"y[{words[1]}]"


def test_other_responses(rng):
    x, events = rng.normal(size=N), rng.permutation(N) % 2
    y = pd.Categorical.from_codes(events, ["well", "ill"])
    expected = glm(x, events, family="binomial").params
    assert_array_equal(glm(x, y, family="binomial").params, expected)
    assert_array_equal(glm("y ~ x", {"x": x, "y": y}, family="binomial").params, expected)
    for labels in list("abc") * 20, ["2", "10"] * 30:
        for arguments in (x, labels), ("y ~ x", {"x": x, "y": labels}):
            with pytest.raises(ValueError, match="different labels"):
                regress(*arguments)


def test_numpy_strings_are_options(rng):
    s, x = np.str_, rng.normal(size=N)
    data = pl.DataFrame({"x": x, "y": x + rng.normal(size=N), "w": np.ones(N)})
    common = {"nan_policy": s("omit"), "weights": s("w")}
    regress(s("y ~ x"), data, target=s("mean"), errors=s("t"), contamination=s("auto"), **common)
    glm(x, rng.poisson(3, N), family=s("poisson"))
    rhofast.select_model([s("y ~ x")], data, prior=s("paper"), **common)
    rhofast.select_features(s("y ~ x"), data, prior=s("paper"), **common)
    rhofast.multi_index(s("y ~ x"), data, structure=s("linear"), **common)
    rhofast.curve_fit(lambda x, a: a * x, x, data["y"], [1], errors=s("t"), nan_policy=s("omit"))
    rhofast.fit(s("norm"), x, contamination=s("auto"))
    rhofast.histogram(x, bins=s("auto"))
    rhofast.smooth(x, structure=s("auto"))


def test_sparse_input(rng):
    labels = rng.permutation(N)[:, None] % 3
    y = labels[:, 0] + rng.normal(size=N)
    model = make_pipeline(OneHotEncoder(drop="first"), RhoRegressor()).fit(labels, y)
    X = model[0].transform(labels)
    assert sparse.issparse(X)
    assert_allclose(model.predict(labels), regress(X.toarray(), y).fitted)
    assert_allclose(regress(X, y).predict(X), model.predict(labels))
    with pytest.raises(MemoryError, match="sparse matrix of shape"):
        regress(sparse.coo_array((10**5, 10**5)), np.ones(10**5))


def test_masked_dask_arrays(rng):
    x = np.ma.array(rng.normal(size=N), mask=np.arange(N) < 5)
    lazy = da.from_array(x, 16)
    assert_array_equal(real_array(lazy, "x", (1,)), x.filled(np.nan))
    for X, y in (lazy, x.data), (lazy[:, None], x.data), (x.data, lazy), ("x ~ 1", {"x": lazy}):
        assert_array_equal(read(X, y, "omit").kept, ~x.mask)
    with pytest.raises(ValueError, match="5 NaN"):
        rhofast.fit("norm", lazy)


@pytest.mark.parametrize("library", ["nullable", "polars", "arrow"])
def test_the_wrappers_read_frames_as_regress_does(library, rng):
    make, k = FRAMES[library], np.arange(N) % 3
    days = rng.integers(0, 30, N)
    columns = {"g": [["1", "1.0", "2"][j] for j in k], "t": [*map(TIMES["date"][0], days.tolist())]}
    X, y = make(columns), 3.0 * k + days + rng.normal(size=N)
    assert_allclose(RhoRegressor().fit(X, y).predict(X), regress(X, y).fitted)
    assert np.std(MultiIndexRegressor(structure="linear").fit(X, y).predict(X) - y) < 2
    answers = np.where(k > 0, "yes", "no")
    assert_allclose(RhoRegressor().fit(X, answers).predict(X), k > 0, atol=1e-6)
    with pytest.raises(ValueError, match="column 'price' is text"):
        RhoRegressor().fit(make({"price": y.astype(str).tolist()}), y)


def test_terms_see_exact_codes_and_the_order_of_levels():
    k = np.arange(N) % 3
    size = pd.Categorical.from_codes(k, ["low", "mid", "high"], ordered=True)
    data = pd.DataFrame({"id": 2**60 + k, "size": size, "y": 1.0})
    for term in "I(id % 2)", f"id.isin([{2**60 + 1}])":
        assert_array_equal(read(f"y ~ {term}", data).X[:, 0], k == 1)
    assert_array_equal(read("y ~ I(size > 'low')", data).X[:, 0], k > 0)


def test_lazy_frames_are_collected(rng):
    x, y = rng.normal(size=(2, N))
    lazy = pl.LazyFrame({"x": x, "y": y})
    for fit in regress("y ~ x", lazy), regress(lazy.select("x"), y):
        assert_allclose(fit.predict(lazy), regress(x, y).fitted)


def test_series_on_other_indexes_are_refused(rng):
    x = pd.Series(rng.random(N))
    with pytest.raises(ValueError, match="different indexes"):
        regress("y ~ x", {"x": x, "y": x[::-1]})
    with pytest.raises(ValueError, match="different indexes"):
        rhofast.histogram(x, weights=x[::-1])
