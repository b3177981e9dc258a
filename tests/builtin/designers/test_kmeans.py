import numpy as np
import pytest

from rbfflow.builtin.designers import KMeans
from rbfflow.plugin import Context, Rows


def units_of(values, y, **options):
    rows = Rows(np.array(values, dtype=float)[:, None], np.array(y), 2)
    units = KMeans(**options).design(rows, None, Context(np.random.default_rng(0))).units
    order = units.centers[:, 0].argsort()
    return units.centers[order, 0], units.widths[order]


@pytest.mark.parametrize(("width", "expected"), [("average", [100] * 3), ("cluster", [1, 3, 100])])
def test_width_rules_on_a_worked_example(width, expected):
    centers, widths = units_of([-1, 1, 97, 103, 300, 300], [0, 1] * 3, units=3, width=width)
    assert centers == pytest.approx([0, 100, 300])
    assert widths == pytest.approx(expected)


def test_per_class_gives_a_rare_class_centers_and_passes_on_what_it_cannot_use():
    centers, _ = units_of(
        [*range(0, 200, 2), 51.01, 51.02], [0] * 100 + [1] * 2, units=8, per_class=True
    )
    assert len(centers) == 8
    assert {51.01, 51.02} < set(centers)


def test_units_are_capped_at_the_distinct_rows():
    assert units_of([1, 2, 3] * 5, [0, 0, 1] * 5, units=10)[0] == pytest.approx([1, 2, 3])


def test_labels_are_read_only_per_class():
    values, y = np.random.default_rng(0).random(40), np.arange(40) % 2
    for per_class in (False, True):
        one, other = (
            units_of(values, labels, units=4, per_class=per_class)[0] for labels in (y, np.sort(y))
        )
        assert KMeans(per_class=per_class).reads_labels == (not np.array_equal(one, other))
