import numpy as np
import pandas as pd

from rbfflow.promotion.new_rows import cross_fitting_folds, new_rows


def split(prepare, old, now, **keys):
    champion = prepare(old, **keys)[1].refit().model
    cv = prepare(now, **keys)[1]
    new = new_rows(champion, cv.dataset, cv.training_set)
    return new, cross_fitting_folds(cv.training_set, new, seed=0, exclude_copies=True)


def test_every_new_row_is_judged_once_by_a_fit_on_all_others(prepare, make_claims):
    table = make_claims(1000)
    new, folds = split(prepare, table[:400], table)
    assert new.tolist() == list(range(400, 1000))
    assert sorted(np.concatenate([fold.held_out for fold in folds])) == new.tolist()
    assert all(sorted([*fold.train, *fold.held_out]) == list(range(1000)) for fold in folds)


def test_a_batch_loaded_twice_is_not_both_learned_and_judged(prepare, make_claims):
    old, batch = make_claims(300), make_claims(400, seed=1)
    table = pd.concat([old, batch, batch], ignore_index=True)
    _, folds = split(prepare, old, table)
    assert [len(table.iloc[f.train].merge(table.iloc[f.held_out])) for f in folds] == [0, 0, 0]


def test_judged_groups_are_strange_to_both_models(prepare, make_claims):
    table = make_claims(1200).assign(customer=np.arange(1200) % 200)
    old = table[:600].query("customer < 80")
    # The champion's own rows have left the table, so only its memory tells which groups it saw.
    now = table.drop(old.index)
    new, folds = split(prepare, old, now, group="customer")
    customers = now.customer.to_numpy()
    assert set(customers[new]) == set(range(80, 200))
    assert sum(len(fold.held_out) for fold in folds) == len(new)
    assert not any(set(customers[fold.held_out]) & set(customers[fold.train]) for fold in folds)


def test_judged_rows_come_a_gap_after_both_models(prepare, make_claims):
    days = np.arange(1200) // 10
    table = make_claims(1200).assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"))
    # Every other early row arrives late. It is unseen, but the champion knows its future.
    new, folds = split(prepare, table[:499:2], table, time="day", gap="7d")
    # The champion's table ended on day 49, and the labels of its last seven days had not arrived.
    assert days[new].min() == 42 + 7 + 1
    assert sum(len(fold.held_out) for fold in folds) == len(new)
    assert [days[f.held_out].min() - days[f.train].max() for f in folds] == [8, 8, 8]
