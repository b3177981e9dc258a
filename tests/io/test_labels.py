import pytest

from rbfflow import InputError


@pytest.fixture
def read_labels(read):
    def read_labels(labels, **fields):
        rows = [f'{i % 7}.5,"{label}"' for i, label in enumerate(labels)]
        return read("\n".join(["x,y", *rows]), **fields)

    return read_labels


@pytest.mark.parametrize(
    "labels",
    [
        ["<=50K", ">50K"],
        ["a,b", "é/ü"],
        ["-1", "+1"],
        ["True", "None"],
        ["NA", "nan"],
        ["01", "1.0"],
    ],
)
def test_labels_come_back_as_typed(read_labels, labels):
    assert read_labels(labels * 3).y.tolist() == labels * 3


def test_case_padding_and_a_final_period_make_no_new_class(read_labels):
    data = read_labels(["yes", "yes", "Yes ", "yes.", "no", " no"])
    assert data.class_counts == {"yes": 4, "no": 2}
    assert "“Yes”, “yes.” was read as “yes”" in data.notes[0]
    assert read_labels(["a", "A"], nominal=["y"]).class_counts == {"A": 1, "a": 1}


def test_rows_without_a_label_are_left_out_and_counted(read_labels):
    data = read_labels(["a", "", "b", "?"])
    assert data.X["x"].tolist() == [0.5, 2.5]
    assert data.notes == ("Left out: 2 rows have no value in the target 'y'.",)


def test_na_beside_two_classes_is_pointed_out(read_labels):
    assert "--missing 'NA'" in read_labels(["0", "1", "NA"]).notes[0]
    assert len(read_labels(["0", "1", "NA"], missing=["NA"]).y) == 2


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["a", "A", "a"], "has one class, 'a'"),
        (["", ""], "'y' is empty"),
        ([i / 7 for i in range(3000)], "3,000 distinct numbers: this looks like regression"),
        ([f"row{i}" for i in range(50)], "as an id or a date has"),
        ([f"c{i % 1001}" for i in range(3003)], "1,001 classes, and the limit is 1,000"),
    ],
)
def test_unfit_targets_are_refused(read_labels, labels, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(labels)
