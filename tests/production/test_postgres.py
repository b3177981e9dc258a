"""PostgreSQL's own types, and the settings of its sessions."""

import pandas as pd
import pytest
import sqlalchemy as sa

from rbfflow import InputError
from rbfflow.io.reading import read_dataset
from rbfflow.io.source import Source


@pytest.fixture
def read(postgres, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", postgres.password)

    def read(query, database="postgres"):
        data = postgres.source.removesuffix("postgres") + database
        return read_dataset(Source(data=data, query=query, password_env="SHOP_PASSWORD"))

    return read


def test_money_and_infinite_dates_are_read(read):
    query = """
        select (n * 500.25 - 1000)::numeric::money as paid,
               case n when 1 then 'infinity' else date '2024-01-01' + n end as due,
               case n when 1 then '-infinity' else timestamptz '2024-01-01 12:00Z' end
                   + n * interval '1 day' as seen,
               n % 2 as label
        from generate_series(1, 12) as n
    """
    data = read(query)
    assert data.features["paid"][[0, 11]].tolist() == [-499.75, 5003]
    assert data.features["due"][:2].tolist() == [pd.NaT, pd.Timestamp("2024-01-03")]
    assert data.features["seen"][:2].tolist() == [pd.NaT, pd.Timestamp("2024-01-03 12:00")]
    assert any("'due', data row 1 has “infinity”" in message for message in data.notes)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("PGTZ", "Europe/Madrid"),
        ("PGTZ", "America/New_York"),
        ("PGDATESTYLE", "SQL, DMY"),
        ("PGCLIENTENCODING", "SQL_ASCII"),
        ("PGOPTIONS", "-c extra_float_digits=-10 -c IntervalStyle=iso_8601"),
    ],
)
def test_a_table_is_the_same_in_every_session(read, monkeypatch, variable, value):
    query = """
        select case n when 1 then '9999-12-31 23:59:59+00' when 2 then '0001-01-01 00:00+00'
                   else timestamptz '2024-01-02 23:30Z' + n * interval '500 hours' end as ends,
               n / 7.0::float as share, (array['Cádiz', 'León'])[n / 21 + 1] as city,
               n * interval '90 minutes' as lasted, n % 2 as label
        from generate_series(1, 40) as n
    """
    monkeypatch.setenv("PGTZ", "UTC")
    expected = read(query)
    monkeypatch.setenv(variable, value)
    found = read(query)
    pd.testing.assert_frame_equal(found.features, expected.features, check_exact=True)
    assert found.schema.rules["ends"] == expected.schema.rules["ends"]
    assert found.notes == expected.notes
    assert found.features["ends"][2] == pd.Timestamp("2024-03-05 11:30")
    assert set(found.features["city"]) == {"Cádiz", "León"}


def test_a_query_keeps_the_meaning_that_its_session_gives_it(read, monkeypatch):
    monkeypatch.setenv("PGTZ", "Europe/Madrid")
    monkeypatch.setenv("PGDATESTYLE", "SQL, DMY")
    query = "select timestamptz '02/01/2024 12:00' + n * interval '1 day' as seen, n % 2 as label"
    data = read(f"{query} from generate_series(0, 11) as n")
    assert data.features["seen"][0] == pd.Timestamp("2024-01-02 11:00")


def test_a_database_of_no_declared_encoding_takes_one_from_the_url(postgres, read):
    with postgres.engine.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
        connection.execute(sa.text("create database old encoding 'SQL_ASCII' template template0"))
    query = r"""
        select (array[convert_from('C\341diz', 'SQL_ASCII'), 'Lugo'])[n / 7 + 1] as city, n % 2 as y
        from generate_series(1, 12) as n
    """
    with pytest.raises(InputError, match="client_encoding=latin1"):
        read(query, "old")
    assert set(read(query, "old?client_encoding=latin1").features["city"]) == {"Cádiz", "Lugo"}
