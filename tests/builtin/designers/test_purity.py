import numpy as np
import pytest

import rbfflow
from rbfflow.builtin.designers import Purity
from rbfflow.builtin.designers.purity import cover
from rbfflow.data.errors import Note
from rbfflow.plugin import Context, Rows


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    X = rng.random((300, 2))
    return Rows(X, np.digitize(X.sum(axis=1) + rng.normal(0, 0.1, 300), [1.1, 1.5]), 3)


def units_of(rows, **options):
    return Purity(**options).design(rows, None, Context(np.random.default_rng(0))).units


@pytest.mark.parametrize("overlap", ["small", "large"])
@pytest.mark.parametrize("theta", [1, 0.8])
def test_each_ball_is_what_growing_it_row_by_row_gives(rows, theta, overlap):
    covered = set()
    for ball in cover(rows, theta, overlap, np.random.default_rng(0)):
        assert ball.seed not in covered
        own, held = [], 0
        for row in np.linalg.norm(rows.X - rows.X[ball.seed], axis=1).argsort():
            if overlap == "small" and row in covered:
                continue
            held += 1
            if rows.y[row] == rows.y[ball.seed]:
                own.append(row)
            elif len(own) / held < theta:
                break
        assert sorted(own) == list(ball.members)
        covered.update(own)
    assert len(covered) == len(rows)


def test_a_unit_has_its_members_mean_and_spread_and_a_lone_class_gets_one():
    X = np.array([[0.0], [2.0], [100.0], [106.0], [50.0]])
    units = units_of(Rows(X, np.array([0, 0, 1, 1, 2]), 3), overlap="large")
    order = units.centers[:, 0].argsort()
    assert units.centers[order, 0] == pytest.approx([1, 50, 103])
    assert units.widths[order] / np.sqrt(2) == pytest.approx([1, 2, 3])


def test_limits_are_kept_and_told(rows):
    with pytest.warns(Note, match="units=4"):
        assert len(units_of(rows, units=4)) == 4
    with pytest.warns(Note, match="sample of 9 rows"):
        assert len(units_of(rows, sample=9)) <= 4


@pytest.mark.parametrize(
    ("designer", "plain"), [("purity", "svd"), ("purity:overlap=large", "svd:bias=true")]
)
def test_weighting_halves_the_minority_error_on_agrawals_data(designer, plain):
    errors = {plain: 0, "weighted": 0}
    for seed in range(2):
        train = rbfflow.load(f"agrawal:rows=4000,columns=salary+age+loan,seed={seed}")
        test = rbfflow.load(f"agrawal:rows=2000,columns=salary+age+loan,seed={100 + seed}")
        for solver in errors:
            model = rbfflow.RBFClassifier(designer=designer, solver=solver, random_state=seed)
            predicted = model.fit(train.X, train.y).predict(test.X)
            errors[solver] += np.sum(predicted[np.asarray(test.y) == "A"] != "A")
    assert errors["weighted"] <= errors[plain] / 2


def test_small_overlap_needs_fewer_balls_only_by_growing_over_other_classes(rows):
    """With θ = 1 the rows of a ball's own class, covered or not, have no say in its radius."""
    crossings = {}
    for overlap in ("small", "large"):
        crossings[overlap] = []
        for ball in cover(rows, 1, overlap, np.random.default_rng(0)):
            distances = np.linalg.norm(rows.X - rows.X[ball.seed], axis=1)
            nearest_stranger = distances[rows.y != rows.y[ball.seed]].min()
            crossings[overlap].append(distances[ball.members].max() > nearest_stranger)
    assert any(crossings["small"])
    assert not any(crossings["large"])
    assert len(crossings["small"]) < len(crossings["large"])
