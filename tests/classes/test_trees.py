"""Trees as a user meets them: cuts, odd columns, displays, limits and MONK's third problem."""

import dataclasses
import itertools
import pickle
import signal

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import bayesnoise as bn
from bayesnoise._base import threads
from bayesnoise._classes.trees import recursion


@pytest.fixture
def patients():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 80, 200).astype(float),
            "ward": rng.choice(["east", "north", "west"], 200, p=[0.2, 0.5, 0.3]),
            "smokes": rng.random(200) < 0.4,
        }
    )
    return X, np.where((X.age > 50) & X.smokes, "ill", "well")


def asked(trees, X):
    return [str(q) for q in trees.tally(X, np.arange(len(X)) % 2).questions]


def fewest_errors(tally):
    return tally.best(tally.spectrum.counts[0])


def test_the_flips_in_monks_third_problem_rank_first():
    levels = [range(1, n + 1) for n in (3, 3, 2, 3, 4, 2)]
    X = pd.DataFrame(itertools.product(*levels), columns=["a1", "a2", "a3", "a4", "a5", "a6"])
    truth = ((X.a5 == 3) & (X.a4 == 1) | (X.a5 != 4) & (X.a2 != 3)).to_numpy()
    X, found, right = X.astype("category"), [], []
    # Training sets drawn as the original was: 122 of the 432 robots, with six labels flipped.
    for seed in range(11):
        rows = np.random.default_rng(seed).permutation(432)[:122]
        post = bn.full_bayes(bn.Trees().tally(X.iloc[rows], truth[rows] ^ (np.arange(122) < 6)))
        found.append(np.sum(np.argsort(-np.asarray(post.flip_probability()))[:6] < 6))
        right.append(np.mean(post.predict(X) == truth))
        assert (post.feature_probabilities[["a2", "a5"]] > 0.99).all()
    assert np.median(found) == 6
    assert np.median(right) >= 0.97


def test_the_budget_is_shared_equally_as_far_as_columns_have_room(patients):
    X = patients[0].assign(weight=np.linspace(50, 100, 200))
    names = [text.split()[0] for text in asked(bn.Trees(1, cuts=20), X)]
    assert [names.count(name) for name in X] == [8, 3, 1, 8]
    assert len(asked(bn.Trees(1, cuts=2), X)) == 4
    assert len(asked(bn.Trees(1, cuts=10**6), X)) == X.age.nunique() - 1 + 3 + 1 + 199


def test_cuts_are_quantiles_and_ties_waste_none():
    assert asked(bn.Trees(1, cuts=3), np.arange(100)) == [
        f"x[0] <= {t}" for t in (24.5, 49.5, 74.5)
    ]
    sparse = np.append(np.zeros(900), np.arange(1, 91))
    assert asked(bn.Trees(1, cuts=3), sparse) == [f"x[0] <= {t}" for t in (0.5, 30.5, 60.5)]
    assert asked(bn.Trees(1, cuts=3), -sparse) == [f"x[0] <= -{t}" for t in (60.5, 30.5, 0.5)]


def test_a_short_budget_goes_to_the_commonest_categories(patients):
    assert asked(bn.Trees(1, cuts={"ward": 2}), patients[0]) == ["ward is north", "ward is west"]


def test_declared_cuts_and_categories_fix_the_prior(patients):
    X = patients[0].assign(day=pd.date_range("2020-01-01", periods=200), code=np.arange(200) % 3)
    trees = bn.Trees(
        2,
        cuts={"age": [50.123456789, 30, None], "day": ["2020-03-01"]},
        categories={"ward": ["west", "south", None], "code": [1]},
    )
    assert asked(trees, X) == [
        *("age <= 30", "age <= 50.123456789", "age is present"),
        *("ward is west", "ward is south", "ward is missing", "day <= 2020-03-01", "code is 1"),
    ]
    assert asked(trees, X[:5]) == asked(trees, X)
    assert trees.tally(X, patients[1]).spectrum.independence == "fixed"


def test_cuts_from_other_rows_fix_the_prior_and_those_from_the_same_rows_do_not(patients):
    X, y = patients
    pilot = X[:80].copy()
    trees, expected = bn.Trees(2, cuts=9, reference=pilot), asked(bn.Trees(2, cuts=9), pilot)
    pilot["age"] = 0.0
    assert asked(trees, X[80:]) == expected != asked(bn.Trees(2, cuts=9), X[80:])
    assert bn.full_bayes(trees.tally(X[80:], y[80:]), lam=2).certificate().gibbs < 0.5
    partly_declared = bn.Trees(2, cuts={"age": [50], "ward": 2})
    for fitted in (bn.Trees(2), bn.Trees(2, reference=X[::-1]), partly_declared):
        spectrum = fitted.tally(X, y).spectrum
        assert spectrum.independence == "fitted"
        assert "'ward'" in spectrum.remedy
        assert "reference=" in spectrum.remedy


def test_constant_and_empty_columns_change_nothing(patients):
    X, y = patients
    padded = X.assign(one=1, blank=np.nan, none=None, same="text").iloc[:, [3, 0, 4, 1, 5, 2, 6]]
    plain, other = (bn.profile(bn.Trees(cuts=12).tally(frame, y)) for frame in (X, padded))
    assert_array_equal(plain.tally.spectrum.log_mass, other.tally.spectrum.log_mass)
    assert_array_equal(plain.vote(X), other.vote(padded))
    assert (other.feature_probabilities[["one", "blank", "none", "same"]] == 0).all()


@pytest.mark.parametrize("depth", [1, 2, 3, 5])
def test_with_nothing_to_ask_only_the_constants_remain(depth):
    tally = bn.Trees(depth).tally(np.ones((4, 2)), [1, 1, 1, 0])
    assert_allclose(np.exp(tally.spectrum.log_mass), [0, 0.5, 0, 0.5, 0])
    assert_allclose(tally.vote([[5, 5]], [0, 0.8, 0, 0.2, 0]), [0.8])
    assert str(tally.best(1)) == "always 1"
    assert tally.feature_mass(np.exp(tally.spectrum.log_mass)) == {0: 0, 1: 0}


@pytest.mark.parametrize("depth", [1, 3, 4])
def test_one_row_and_no_new_rows(depth):
    tally = bn.Trees(depth, cuts={0: [0.5]}).tally([[1.0]], [1])
    assert_allclose(tally.vote([[2.0]], [1, 0]), [1])
    assert tally.vote(np.empty((0, 1)), [1, 0]).shape == (0,)
    assert tally.sample(np.array([], int), np.random.default_rng(0)) == []


def test_missingness_can_be_the_signal():
    x = np.where(np.arange(60) % 3, np.arange(60.0), np.nan)
    tree = bn.Trees(1, cuts=4).tally(pd.DataFrame({"dose": x}), np.isnan(x)).best(0)
    assert str(tree) == "if dose is present: False\nelse: True"


@pytest.mark.parametrize("cut", [9.5, 29.5])
def test_a_new_missing_number_goes_with_the_larger_side(cut):
    x = np.arange(40.0)
    tree = bn.Trees(1).tally(x, x > cut).best(0)
    assert str(tree) == f"if x[0] <= {cut}: False\nelse: True"
    assert tree([np.nan]).tolist() == [cut < 20]


def test_an_unseen_category_answers_no(patients):
    X = patients[0][["ward"]]
    new = pd.DataFrame({"ward": ["east", "south", None]})
    assert bn.Trees(1).tally(X, X.ward == "east").best(0)(new).tolist() == [True, False, False]
    two = X[X.ward != "west"]
    assert bn.Trees(1).tally(two, two.ward == "north").best(0)(new).tolist() == [False, True, True]


def test_a_tree_prints_as_rules(patients):
    tree = fewest_errors(bn.Trees().tally(*patients))
    assert str(tree) == "if age <= 50.5: well\nelif smokes is False: well\nelse: ill"
    assert tree.features == ("age", "smokes")


def test_printed_rules_predict_as_the_tree_does():
    X = pd.DataFrame(itertools.product(range(4), range(3)), columns=["a", "b"])
    tally = bn.Trees(4).tally(X, X.a > X.b)
    trees = tally.sample(np.full(40, 3), np.random.default_rng(0))
    for tree in trees:
        scope = {}
        body = (
            str(tree)
            .replace("always", "if 1:")
            .replace(": True", ": return True")
            .replace(": False", ": return False")
        )
        exec("def rule(a, b):\n " + body.replace("\n", "\n "), scope)
        assert [scope["rule"](a, b) for a, b in X.to_numpy()] == tree(X).tolist()
        # Every leaf that is printed can be reached.
        numbered = "".join(f"{part}return {i}, " for i, part in enumerate(body.split("return ")))
        exec("def leaf(a, b):\n " + numbered.replace("\n", "\n ").rpartition("return")[0], scope)
        assert len({scope["leaf"](a, b) for a, b in X.to_numpy()}) == body.count("return")
    assert len(set(trees)) > 1


def test_displays_show_names_literally():
    X = pd.DataFrame({"<b>$x^$</b>": [0, 1, 2, 3]})
    tree = bn.Trees(2).tally(X, ["<i>", "<i>", "$_$", "$_$"]).best(0)
    assert "&lt;b&gt;$x^$" in tree._repr_html_()
    assert "<i>" not in tree._repr_html_()
    ax = Figure().subplots()
    assert tree.plot(ax=ax) is ax
    ax.figure.draw_without_rendering()
    assert {r"\$_\$", "<i>", "yes", "no"} < {text.get_text() for text in ax.texts}


def test_a_pickle_is_small_and_gives_the_same_answers(patients):
    X, y = patients
    tally = bn.Trees().tally(X, y)
    post, tree = bn.profile(tally), fewest_errors(tally)
    assert len(pickle.dumps(tally)) < 40_000
    copy = pickle.loads(pickle.dumps(tally))
    assert_array_equal(bn.profile(copy).vote(X), post.vote(X))
    assert bn.profile(copy).sample(5, rng=0) == post.sample(5, rng=0)
    assert fewest_errors(copy) == tree == pickle.loads(pickle.dumps(tree))


def test_the_class_is_an_immutable_value():
    cuts = {"age": [30]}
    trees = bn.Trees(2, cuts=cuts)
    cuts["age"].append(40)
    assert repr(trees) == "Trees(depth=2, split=0.9, cuts={'age': (30,)})"
    assert len({trees, pickle.loads(pickle.dumps(trees)), bn.Trees()}) == 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        trees.depth = 3


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"depth": 0}, ValueError, "depth must be a whole number"),
        ({"depth": 50}, ValueError, "depth must be at most"),
        ({"split": 0}, ValueError, "split must lie in"),
        ({"split": 1.5}, ValueError, "split must lie in"),
        ({"split": 1e-90}, ValueError, "prior below 1e-250"),
        ({"cuts": 0}, ValueError, "cuts must be a whole number"),
        ({"cuts": [1, 2]}, TypeError, "or a mapping"),
        ({"cuts": {"age": 2.5}}, ValueError, "list of thresholds"),
        ({"cuts": {"age": [np.nan]}}, ValueError, "holds NaN"),
        ({"cuts": {"age": ["old"]}}, ValueError, "categories="),
        ({"cuts": {"ward": [1]}}, ValueError, "'ward' of X should hold numbers"),
        ({"cuts": {"agee": [1]}}, ValueError, "column 'agee'"),
        ({"cuts": {"agee": 3}}, ValueError, "column 'agee'"),
        ({"categories": ["ward"]}, TypeError, "categories must be a mapping"),
        ({"categories": {"ward": "east"}}, TypeError, "must be a list"),
        ({"cuts": {"ward": 1}, "categories": {"ward": ["east"]}}, ValueError, "in both"),
        ({"reference": pd.DataFrame({"height": [1, 2]})}, ValueError, "lacks columns"),
        ({"depth": 7}, ValueError, r"about .* operations .* Lower depth to \d or cuts to \d+"),
    ],
)
def test_bad_options_are_explained(patients, options, error, message):
    with pytest.raises(error, match=message):
        bn.Trees(**options).tally(*patients)


def test_the_remedies_for_too_much_work_are_accepted(patients):
    limited = bn.Trees(4, max_cost=3e8)
    with pytest.raises(ValueError, match=r"Lower depth to 3 or cuts to \d+,") as refusal:
        limited.tally(*patients)
    cuts = int(str(refusal.value).split("cuts to ")[1].split(",")[0])
    with pytest.raises(ValueError, match="max_cost"):
        dataclasses.replace(limited, cuts=cuts + 1).tally(*patients)
    for options in ({"depth": 3}, {"cuts": cuts}, {"cuts": cuts + 1, "max_cost": np.inf}):
        assert dataclasses.replace(limited, **options).tally(*patients).spectrum.exact


def test_an_unattained_count_is_refused():
    with pytest.raises(ValueError, match="No hypothesis makes 0 errors"):
        bn.Trees().tally([0, 0, 1], [0, 1, 1]).best(0)


def test_a_long_run_shows_progress(patients, monkeypatch, capsys):
    monkeypatch.setattr(threads, "_QUIET_SECONDS", 0.0)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    bn.Trees(4, cuts=6).tally(*patients)
    shown = capsys.readouterr()
    assert "Counting trees" in shown.err
    assert not shown.out


def test_ctrl_c_stops_a_run(patients, monkeypatch):
    calls, add_squares = itertools.count(), recursion.add_squares

    def interrupted(*arguments):
        if next(calls) == 2:
            signal.raise_signal(signal.SIGINT)
        add_squares(*arguments)

    monkeypatch.setattr(recursion, "add_squares", interrupted)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            bn.Trees(5, cuts=30).tally(*patients)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert next(calls) < 900  # Of 1,830.


def test_a_reference_that_overlaps_the_rows_is_noticed():
    X = np.random.default_rng(0).random((200, 3))
    y = X[:, 0] > 0.5

    def independence(reference, rows):
        return bn.Trees(1, reference=reference).tally(X[rows], y[rows]).spectrum.independence

    assert independence(X, slice(150)) == independence(X[:60], slice(40, None)) == "fitted"
    assert independence(X.astype(np.float32), slice(None)) == "fitted"
    assert independence(X[:60], slice(60, None)) == "promised"
    coarse = bn.Trees(1, reference=X[:60].round()).tally(X[60:].round(), y[60:])
    assert coarse.spectrum.independence == "promised"


def test_a_cluster_of_equal_rows_is_not_taken_for_an_overlap():
    X = np.random.default_rng(0).random((1000, 2))
    X[:5] = X[-15:] = 0.5  # Chance gives a tenth of the rows 5 of these 20 once in 25 times.
    apart, overlapping = (
        bn.Trees(1, reference=X[:100]).tally(X[start:], X[start:, 0] > 0.5) for start in (100, 80)
    )
    assert apart.spectrum.independence == "promised"
    assert overlapping.spectrum.independence == "fitted"
