import numpy as np
import pytest

from rbfflow.study.conclusions import main_conclusions, of_contrast

GRID = {"designers": ["kmeans", "random"], "solvers": ["lms", "svd"]}


def noise(*seed):
    return np.random.default_rng(list(repr(seed).encode())).normal(0, 0.01)


@pytest.fixture(scope="module")
def crossing(imagine, sixteen_tables):
    """lms is the better at high IR and svd at low. The designer makes no difference."""

    def score(table, recipe):
        return 0.7 + 0.1 * (("lms" in recipe) == (table >= 8)) + noise(table, recipe)

    return imagine(score, data=sixteen_tables, **GRID)


def test_an_effect_that_turns_with_the_imbalance_is_told_by_halves(crossing):
    designer, solver = crossing.effects
    sentence = of_contrast("solver", solver.overall[0], crossing.scopes).lower()
    assert "svd is significantly better than lms on the 8 data sets of ir under 9" in sentence
    assert "lms is significantly better than svd on the 8 data sets of ir 9 or more" in sentence
    assert "no significant difference on the 16 data sets" in sentence
    assert [abs(duel.gain) for duel in solver.overall[0].duels[:3]] == pytest.approx(
        [0, 0.1, 0.1], abs=0.01
    )
    assert of_contrast("designer", designer.overall[0], crossing.scopes).startswith(
        "There is no significant difference between the designers"
    )


def test_noise_is_no_significant_difference(crossing):
    assert "no significant difference among the recipes" in main_conclusions(crossing)[0]
    assert not any(standing.worse for standing in crossing.scopes[0].ranking)


@pytest.mark.parametrize(("rank_by", "side"), [("gmean", "worse"), ("brier", "better")])
def test_a_network_is_set_against_the_best_baseline(imagine, sixteen_tables, rank_by, side):
    scores = {"svc": 0.9, "logistic_regression": 0.8, "auto + ridge": 0.6}
    findings = imagine(
        lambda table, recipe: scores[recipe] + noise(table, recipe),
        data=sixteen_tables,
        baselines=["svc", "logistic_regression"],
        rank_by=rank_by,
    )
    assert f"is significantly {side} than the best baseline" in main_conclusions(findings)[1]


def test_one_family_cannot_outvote_the_others(imagine):
    data = [{"data": f"agrawal:rows=60,seed={n}", "family": str(max(n, 11))} for n in range(14)]

    def score(table, recipe):
        return 0.7 + 0.05 * (("lms" in recipe) == (table < 12)) + noise(table, recipe)

    keys = {"data": data, "solvers": ["lms", "svd"]}
    each, by_family = imagine(score, **keys).scopes[0], imagine(score, by_family=True, **keys)
    assert [(s.recipe, s.worse) for s in each.ranking][1] == ("auto + svd", True)
    assert [(s.recipe, s.worse) for s in by_family.scopes[0].ranking][1] == ("auto + lms", False)


def test_one_data_set_is_tested_over_its_folds_with_the_correction(imagine):
    folds = {
        "auto + ridge": np.array([0.82, 0.85, 0.81, 0.83, 0.84]),
        # A plain t-test gives t = √18 and p = 0.013. Corrected, t = √8.
        "auto + svd": np.full(5, 0.8),
    }
    [scope] = imagine(lambda _, recipe: folds[recipe], solvers=["ridge", "svd"]).scopes
    assert scope.ranking[1].p == pytest.approx(0.0474, abs=1e-4)


def test_a_single_holdout_allows_no_test(imagine):
    findings = imagine(lambda _, recipe: len(recipe) / 20, solvers=["ridge", "svd"], holdout=0.3)
    assert "allows no test" in main_conclusions(findings)[0]


def test_a_recipe_that_mostly_fails_takes_no_data_set_from_the_others(imagine, sixteen_tables):
    def score(table, recipe):
        fails = table > 1 if recipe == "random + svd" else (table, recipe) == (0, "kmeans + lms")
        return None if fails else 0.5 + noise(table, recipe)

    findings = imagine(score, data=sixteen_tables, **GRID)
    assert findings.scores.shape == (15, 3)
    assert main_conclusions(findings)[-2:] == [
        "For lack of scores, the ranking leaves out these recipes: 'random + svd'.",
        "For lack of scores, the ranking leaves out these data sets: 'agrawal (1)'.",
    ]


def test_a_contrast_uses_only_matched_recipes_and_says_where(imagine, sixteen_tables):
    def score(table, recipe):
        return 0.5 + 0.3 * ("smote" in recipe) + 0.1 * ("weighted" in recipe) + noise(table, recipe)

    findings = imagine(
        score,
        data=sixteen_tables[:8],
        solvers=["lms", "svd"],
        resamplers=["none", "smote"],
        recipes=[{"solver": "weighted"}],
    )
    [contrast] = [
        c for c in findings.effects[0].overall if (c.first, c.second) == ("weighted", "svd")
    ]
    assert contrast.duels[0].gain == pytest.approx(0.1, abs=0.02)
    assert of_contrast("solver", contrast, findings.scopes).startswith(
        "With the resampler none, the solver weighted is significantly better than svd"
    )


def test_a_sweep_sets_its_leading_level_against_the_rest(imagine):
    designers = [f"random:units={units}" for units in range(11, 19)]
    findings = imagine(lambda _, recipe: int(recipe[13:15]) / 20, designers=designers, holdout=0.3)
    [effect] = findings.effects
    assert [contrast.first for contrast in effect.overall] == ["random:units=18"] * 7
