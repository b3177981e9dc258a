import pytest

import rbfflow
from rbfflow.builtin.loaders.agrawal import Agrawal
from rbfflow.plugin import InputError, Request


def frame_of(**options):
    return Agrawal(**options).load(Request("")).frame


def in_group_a(function, person):
    age = (person.age >= 40) + (person.age >= 60)
    salary, loan = person.salary / 1000, person.loan / 1000
    in_band = 0 <= salary - (50, 75, 25)[age] <= 50
    schooled = person.elevel in ({0, 1}, {1, 2, 3}, {2, 3, 4})[age]
    return {
        1: age != 1,
        2: in_band,
        3: schooled,
        4: 0 <= salary - (25, 50, 50)[age] <= 50 if schooled else in_band,
        5: 0 <= loan - ((100, 200, 300) if in_band else (200, 300, 100))[age] <= 200,
    }[function]


@pytest.mark.parametrize("function", range(1, 6))
def test_groups_follow_the_function(function):
    frame = frame_of(rows=600, share=0.25, function=function)
    assert frame["group"].value_counts().to_dict() == {"A": 150, "B": 450}
    assert all(in_group_a(function, one) == (one.group == "A") for one in frame.itertuples())


def test_attributes_keep_to_their_ranges():
    frame = frame_of()
    assert ((frame["commission"] == 0) == (frame["salary"] >= 75_000)).all()
    assert (frame["hvalue"] / (9 - frame["zipcode"])).between(50_000, 150_000).all()
    whole = frame[["age", "elevel", "car", "zipcode", "hyears"]]
    assert (whole.min().tolist(), whole.max().tolist()) == ([20, 0, 1, 0, 1], [80, 4, 20, 8, 30])


def test_the_seed_decides_the_table():
    assert frame_of(rows=50, seed=1).equals(frame_of(rows=50, seed=1))
    assert not frame_of(rows=50, seed=1).equals(frame_of(rows=50, seed=2))


@pytest.mark.parametrize(
    "columns", ["salary+age+loan", "salary,age,loan", '["salary","age","loan"]']
)
def test_options_follow_the_scheme(columns):
    data = rbfflow.load(f"agrawal:columns={columns},rows=100,share=0.2")
    assert list(data.X) == ["salary", "age", "loan"]
    assert (len(data.X), data.imbalance_ratio) == (100, 4)


@pytest.mark.parametrize(
    ("options", "cause"), [({"columns": "salery"}, "'salary'"), ({"rows": 3}, "group empty")]
)
def test_faulty_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        frame_of(**options)


def test_a_bare_value_is_not_ignored():
    with pytest.raises(InputError, match="agrawal:rows="):
        rbfflow.load("agrawal:100")
