import pytest
from rbfflow_keel.collections import family_of

import rbfflow
from rbfflow.io.locations import expand


@pytest.mark.parametrize(
    ("name", "shape", "minority", "rows"),
    [
        ("yeast4", (1484, 8), "positive", 51),
        ("ecoli-0_vs_1", (220, 7), "negative", 77),
        ("New-Thyroid1", (215, 5), "positive", 35),
    ],
)
def test_sizes_are_the_repositorys(name, shape, minority, rows):
    data = rbfflow.load(f"keel:{name}")
    assert (data.X.shape, data.minority, data.class_counts[minority]) == (shape, minority, rows)


@pytest.mark.filterwarnings("error::rbfflow.Note")
@pytest.mark.parametrize(("collection", "size"), [("imbalanced", 100), ("multiclass", 13)])
def test_every_member_loads_with_nothing_assumed(collection, size):
    members = expand(f"keel:{collection}")
    assert len(set(members)) == size
    for member in members:
        assert (len(rbfflow.load(member).class_counts) > 2) == (collection == "multiclass")


def test_classic_sets_are_44_of_the_hundred():
    assert len(set(expand("keel:classic")) & set(expand("keel:imbalanced"))) == 44
    assert expand("keel:pima") == ["keel:pima"]


def test_sets_cut_from_one_table_are_one_family():
    assert (
        rbfflow.load("keel:glass-0-4_vs_5").family == rbfflow.load("keel:glass2").family == "glass"
    )
    assert family_of("new-thyroid1") == family_of("new_thyroid2") == family_of("newthyroid")
    assert family_of("kr-vs-k-zero_vs_eight") == "kr-vs-k"
    assert family_of("winequality-red-4") != family_of("winequality-white-3_vs_7")


@pytest.mark.parametrize(
    ("name", "cause"), [("yest4", "Did you mean 'yeast4'"), ("classic", "collection of 44")]
)
def test_other_names_are_refused(name, cause):
    with pytest.raises(rbfflow.InputError, match=cause):
        rbfflow.load(f"keel:{name}")
