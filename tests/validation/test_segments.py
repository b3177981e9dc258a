import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from rbfflow import InputError
from rbfflow.io.reading import read_frame
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.plugin import Predictions
from rbfflow.validation.segments import score_segments, segment

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")
ROWS = 600


def sizes(values, **roles):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=ROWS), "by": values, "y": np.arange(ROWS) % 2})
    job = TrainJob(data="frame", by=["by"], **roles)
    dataset = read_frame(table, job)
    assert ("by" in dataset.features) == (not roles)
    codes, names = segment(dataset, ["BY"], job)["by"]
    return pd.Series(np.array(names)[codes]).value_counts().to_dict()


@pytest.mark.parametrize("roles", [{}, {"drop": ["by"]}, {"id": ["by"]}])
def test_numbers_fall_into_the_ranges_that_name_them(roles):
    numbers = pd.Series(np.random.default_rng(1).lognormal(5, 1, ROWS).round(2))
    found = sizes(numbers.map("${:,.2f}".format), **roles)
    assert len(found) == 5
    for name, rows in found.items():
        edges = [float(word) for word in name.split() if word[0].isdigit()]
        low, high = {"up": [0, *edges], "over": [*edges, np.inf]}[name.split()[0]][:2]
        assert rows == numbers.between(low, high, "right").sum() == pytest.approx(120, abs=5)


@pytest.mark.parametrize("roles", [{}, {"drop": ["by"]}, {"time": "by"}])
def test_dates_fall_into_periods(roles):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(ROWS) % 60, "D")
    assert sizes(days.strftime("%Y-%m-%d"), **roles) == {"2024-01": 310, "2024-02": 290}


def test_rare_levels_share_a_segment_and_gaps_have_their_own():
    found = sizes([f"shop {n % 50}" if n % 100 else None for n in range(ROWS)])
    assert (len(found), found["(missing)"], sum(found.values())) == (20, 6, ROWS)
    assert found["(32 others)"] == ROWS - 6 - 18 * 12


def test_the_target_is_no_segment():
    job = TrainJob(data="frame")
    dataset = read_frame(pd.DataFrame({"x": [1.5, 2, 1], "y": list("aba")}), job)
    with pytest.raises(InputError, match="is the target"):
        segment(dataset, ["y"], job)


def test_scores_are_scikit_learns_and_the_weakest_comes_first():
    rng = np.random.default_rng(0)
    codes, weights = np.arange(900) % 3, rng.uniform(1, 3, 900)
    truth = ((rng.random(900) < 0.3) & (codes < 2)).astype(int)
    chance = 1 / (1 + np.exp(1 - rng.normal(truth * np.where(codes == 1, 0.3, 3))))
    both, flagged = np.column_stack([1 - chance, chance]), (chance > 0.5).astype(int)
    predictions = Predictions(("a", "b"), 1, truth, flagged, both, both, sample_weight=weights)
    by = {"site": (codes, ["good", "poor", "clean"])}
    poor, good, clean = score_segments(by, np.arange(900), predictions)
    assert [each.segment for each in (poor, good, clean)] == ["poor", "good", "clean"]
    here, w = codes == 1, {"sample_weight": weights[codes == 1]}
    recalls = recall_score(truth[here], flagged[here], average=None, **w)
    assert poor.metrics == pytest.approx(
        {
            "gmean": recalls.prod() ** 0.5,
            "recall": recalls[1],
            "precision": precision_score(truth[here], flagged[here], **w),
            "false_alarm_rate": 1 - recalls[0],
            "roc_auc": roc_auc_score(truth[here], chance[here], **w),
        }
    )
    assert (poor.rows, poor.support) == (300, truth[here].sum())
    assert poor.weakest_class == "ab"[recalls.argmin()]
    assert poor.weakest_recall == pytest.approx(recalls.min())
    assert poor.intervals["gmean"][1] < good.intervals["gmean"][0]
    assert (clean.support, clean.metrics["recall"], clean.metrics["gmean"]) == (0, None, None)
