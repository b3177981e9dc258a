import socket
import sqlite3
import traceback
from contextlib import closing

import pytest

from rbfflow import InputError
from rbfflow.io.reading import read_batches, read_dataset
from rbfflow.io.source import Source

ODD_NAME = 'claims"; drop table x; --'


@pytest.fixture
def url(tmp_path):
    with closing(sqlite3.connect(tmp_path / "my shop.db")) as database:
        database.executescript("""
            create table claims (ref text primary key, amount integer, zip text, fraud integer);
            insert into claims values ('b', null, '100', 1), ('a', 5, '200', 0), ('c', 7, '100', 0);
            create view "claims""; drop table x; --" as select * from claims;
        """)
    return f"sql:sqlite:///{tmp_path}/my shop.db"


def test_table_is_read_in_key_order_with_its_types(url):
    data = read_dataset(Source(data=url, table="claims", id=["ref"]))
    assert data.schema.features == {"amount": "numeric", "zip": "numeric"}
    assert data.y.tolist() == ["0", "1", "0"]
    [batch] = read_batches(Source(data=url, table="claims"), data.schema)
    assert batch.ids["ref"].tolist() == ["a", "b", "c"]


def test_text_means_what_it_would_in_a_csv_file(url):
    query = "select iif(amount, '$1,23' || amount || '.50', 'NA') as price, fraud from claims"
    data = read_dataset(Source(data=url, query=f"{query} order by ref"))
    assert data.X["price"].fillna(0).tolist() == [1235.5, 0, 1237.5]


def test_long_ids_beside_a_null_keep_their_digits(url):
    query = f"select {2**60} + amount as card, zip, fraud from claims order by ref"
    source = Source(data=url, query=query, id=["card"])
    [batch] = read_batches(source, read_dataset(source).schema)
    assert batch.ids["card"].tolist() == [2**60 + 5, None, 2**60 + 7]


def test_table_name_is_quoted(url):
    assert len(read_dataset(Source(data=url, table=ODD_NAME)).y) == 3


def test_query_is_sent_as_typed(url):
    query = "select amount, fraud from claims where ref not like 'c%' and ref != ':x'"
    assert len(read_dataset(Source(data=url, query=query)).y) == 2


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "one of --table and --query"),
        ({"table": "claim"}, "Did you mean 'claims'"),
        ({"query": "selec 1"}, "syntax error"),
        ({"query": "drop table claims"}, "readonly"),
        ({"query": "select * from claims where 0"}, "no rows"),
        ({"table": "claims", "password_env": "RBFFLOW_UNSET"}, "is not set"),
        ({"table": "claims", "password_secret": "shop"}, "Only a flow"),
    ],
)
def test_faults_of_the_user_are_input_errors(url, fields, cause):
    with pytest.raises(InputError, match=cause):
        read_dataset(Source(data=url, **fields))


def test_missing_database_is_not_created(tmp_path):
    with pytest.raises(InputError, match="no database file"):
        read_dataset(Source(data=f"sql:sqlite:///{tmp_path}/absent.db", table="claims"))
    assert not list(tmp_path.iterdir())


def test_refused_connection_may_pass_and_shows_no_password(monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "s3cret")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"sql:postgresql://ann@127.0.0.1:{unheard.getsockname()[1]}/shop"
        with pytest.raises(ConnectionError, match="refused") as fault:
            read_dataset(Source(data=url, table="claims", password_env="SHOP_PASSWORD"))
    assert "s3cret" not in "".join(traceback.format_exception(fault.value))
