import numpy as np
import pytest
from numpy import nan

from rbfflow import InputError


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", " 2 ", "+3e2", ".5"], [1.5, 2, 300, 0.5]),
        (["1,5", "2", "-0,125"], [1.5, 2, -0.125]),
        (["1,234.5", "12", "1,234"], [1234.5, 12, 1234]),
        (["1.234,5", "12", "1.234"], [1234.5, 12, 1234]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["1 234,5", "1\u202f000", "2\xa0000"], [1234.5, 1000, 2000]),
        (["1'234.5", "12,34,567.5"], [1234.5, 1234567.5]),
        (["(12.5)", "3-", "−4", "–5", "１２"], [-12.5, -3, -4, -5, 12]),
        (["$1,200.50", "-$3", "($4)"], [1200.5, -3, -4]),
        (["$  1,200.50", "$ -", "$ (3.50)"], [1200.5, 0, -3.5]),
        (["12,5 €", "3 €", "-   €"], [12.5, 3, 0]),
        (["45%", "2.5%", "0"], [0.45, 0.025, 0]),
        (["12 kg", "3.5 kg", "4 kg"], [12, 3.5, 4]),
        (["1", "", "NA", "n/a", "?", "-", "None", "#DIV/0!", "\\N"], [1, *[nan] * 8]),
        (["1", "inf", "-Infinity"], [1, nan, nan]),
    ],
)
def test_spellings_of_numbers(read_column, cells, values):
    np.testing.assert_array_equal(read_column(cells).X["x"], values)


def test_comma_before_three_digits_is_refused_until_the_mark_is_named(read_column):
    with pytest.raises(InputError, match=r"'x', 1,234 could .* --decimal"):
        read_column(["1,234", "950"])
    assert read_column(["1,234", "950"], decimal=".").X["x"].tolist() == [1234, 950]
    assert read_column(["1,234", "950"], decimal=",").X["x"].tolist() == [1.234, 950]


def test_point_before_three_digits_is_decimal_with_a_note(read_column):
    data = read_column(["1.234", "950"])
    assert data.X["x"].tolist() == [1.234, 950]
    assert "--decimal ," in data.notes[0]
    assert read_column(["1.234", "950"], decimal=",").X["x"].tolist() == [1234, 950]


def test_another_column_settles_the_mark(read):
    assert read("x;z;y\n1.234;0,5;a\n950;1,25;b").X["x"].tolist() == [1234, 950]
    assert read("x;z;y\n1,234;0.5;a\n950;1.25;b").X["x"].tolist() == [1234, 950]
    with pytest.raises(InputError, match="--decimal"):
        read("x;z;w;y\n1.234;0,5;0.5;a\n950;1,25;2.5;b")


@pytest.mark.parametrize("word", ["unknown", "12 kg", "1..2", "<>5"])
def test_stray_word_is_refused_with_its_row(read_column, word):
    cells = [*range(30, 45), word, *range(50, 60)]
    with pytest.raises(InputError, match=f"'x' holds numbers, but data row 16 has “{word}”"):
        read_column(cells)
    assert read_column(cells, missing=[word]).X["x"].isna().sum() == 1
    assert word in read_column(cells, nominal=["x"]).X["x"].cat.categories


def test_stray_word_far_below_the_sample_is_found(read_column):
    with pytest.raises(InputError, match="data row 5,001 has “oops”"):
        read_column([0.5] * 5000 + ["oops"])


def test_few_numbers_among_words_are_levels(read_column):
    data = read_column(["2", "3", "4", "5more"] * 6)
    assert list(data.X["x"].cat.categories) == ["2", "3", "4", "5more"]
    assert "mixes numbers with “5more”" in data.notes[0]


def test_number_named_as_missing_is_missing(read_column):
    np.testing.assert_array_equal(read_column(["1", "-999.0"], missing=["-999"]).X["x"], [1, nan])
    grouped = read_column(["1", "2.5", "1,000"], missing=["1,000"])
    np.testing.assert_array_equal(grouped.X["x"], [1, 2.5, nan])


@pytest.mark.parametrize("code", ["007", " 00", "12345678901234567890"])
def test_codes_are_nominal_unless_declared_numeric(read_column, code):
    cells = [code, "120", "5"] * 4
    assert read_column(cells).X["x"][0] == code.strip()
    assert read_column(cells, numeric=["x"]).X["x"][0] == float(code)


def test_a_word_among_codes_is_a_level(read_column):
    cells = ["02134", "10001"] * 20 + ["K1A"]
    assert read_column(cells).X["x"].tolist() == cells


@pytest.mark.parametrize("bounds", [1, 30])
def test_a_bound_among_numbers_is_its_number(read_column, bounds):
    data = read_column([*range(20, 0, -1)] * 2 + [">20", "<1", "20+"] * bounds)
    assert data.X["x"].tolist()[39:43] == [1, 20, 1, 20]


@pytest.mark.parametrize(
    "cells",
    [
        ["<30", ">30", "<30"],
        [">7", ">8", "None", "Norm"] * 2,
        [f"{n * 43:03}xx" for n in range(20)],
        [f"{n + 850}XX" for n in range(20)],
        [f"{n * 43:03}AB" for n in range(20)],
    ],
    ids=lambda cells: cells[1],
)
def test_bands_and_masked_codes_are_nominal(read_column, cells):
    assert set(read_column(cells * 3).schema.rules["x"].levels) == set(cells)
