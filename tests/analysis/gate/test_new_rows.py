import numpy as np
import pandas as pd

from rbfflow.analysis.new_rows import new_rows, split_for_judging
from rbfflow.model.model import load_model


def split(prepare, tmp_path, old, now, fewest=10, **keys):
    prepare(old, **keys)[1].refit().model.save(tmp_path / "champion.rbf")
    cv = prepare(now, **keys)[1]
    new = new_rows(load_model(tmp_path / "champion.rbf"), cv.dataset, cv.training_set)
    return new, split_for_judging(cv.training_set, new, fewest, seed=0, twins_leak=True)


def test_half_of_the_new_rows_are_judged_and_all_others_learned(prepare, tmp_path, make_claims):
    table = make_claims(1000)
    new, fold = split(prepare, tmp_path, table[:400], table)
    assert new.tolist() == list(range(400, 1000))
    assert fold.held_out.min() >= 400
    assert abs(len(fold.held_out) - 300) <= 1
    assert sorted([*fold.train, *fold.held_out]) == list(range(1000))


def test_more_are_judged_where_half_would_be_too_few(prepare, tmp_path, make_claims):
    old = make_claims(300)
    table = pd.concat([old, make_claims(100, seed=1)])
    assert len(split(prepare, tmp_path, old, table, fewest=10)[1].held_out) == 100
    assert split(prepare, tmp_path, old, table, fewest=11)[1] is None


def test_a_batch_loaded_twice_is_not_both_learned_and_judged(prepare, tmp_path, make_claims):
    old, batch = make_claims(300), make_claims(400, seed=1)
    table = pd.concat([old, batch, batch], ignore_index=True)
    _, fold = split(prepare, tmp_path, old, table)
    assert table.iloc[fold.train].merge(table.iloc[fold.held_out]).empty


def test_judged_groups_are_strange_to_both_models(prepare, tmp_path, make_claims):
    table = make_claims(1200).assign(customer=np.arange(1200) % 200)
    old = table[:600].query("customer < 80")
    # The champion's own rows have left the table, so only its memory tells which groups it saw.
    now = table.drop(old.index)
    new, fold = split(prepare, tmp_path, old, now, group="customer")
    customers = now.customer.to_numpy()
    assert set(customers[new]) == set(range(80, 200))
    assert set(customers[fold.held_out]) < set(range(80, 200))
    assert not set(customers[fold.held_out]) & set(customers[fold.train])


def test_judged_rows_come_a_gap_after_both_models(prepare, tmp_path, make_claims):
    days = np.arange(1200) // 10
    table = make_claims(1200).assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"))
    # Every other early row arrives late. It is unseen, but the champion knows its future.
    new, fold = split(prepare, tmp_path, table[:499:2], table, time="day", gap="7d")
    assert days[new].min() == 49 + 7 + 1
    assert days[fold.held_out].max() == 119
    assert days[new].min() < days[fold.train].max() < days[fold.held_out].min() - 7
