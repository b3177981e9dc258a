import subprocess
import sys

import pytest
from pydantic import ValidationError

from rbfflow.io.source import Source, SourceFields


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:s3cret@127.0.0.1/shop",
        "postgresql://ann:s3cret/?#@127.0.0.1/shop",
        "postgresql://ann@127.0.0.1/shop?password=s3cret",
        "postgresql:/ann:s3cret@127.0.0.1/shop",
        "postgresql//ann:s3cret@127.0.0.1/shop",
        "ann/s3cret@127.0.0.1",
        "host=127.0.0.1 password=s3cret",
        "mssql+pyodbc:///?odbc_connect=UID%3Dann%3BPWD%3Ds3cret",
    ],
)
def test_password_in_a_url_is_refused_and_not_echoed(url):
    with pytest.raises(ValidationError, match="--password-env") as refusal:
        Source(data=f"sql:{url}")
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize("url", ["postgresql://ann@127.0.0.1:5432/shop", "sqlite:///C:/a@b.db"])
def test_other_urls_pass(url):
    assert Source(data=f"sql:{url}").data.endswith(url)


@pytest.mark.parametrize("data", ["postgresql:/ann:s3cret@127.0.0.1/a", "host=a password = s3cret"])
def test_a_password_is_refused_though_sql_was_forgotten(data):
    with pytest.raises(ValidationError, match="--password-env"):
        Source(data=data)


@pytest.mark.parametrize(
    "data", ["csv:C:\\ann@work\\a.csv", "csv:/srv/10:30@home.csv", "passwords.csv"]
)
def test_paths_pass(data):
    assert Source(data=data).data == data


def test_load_has_a_keyword_for_each_field():
    assert set(Source.model_fields) - set(SourceFields.__annotations__) == {
        "data",
        "password_secret",
    }


def test_source_is_imported_without_numpy():
    code = "import sys; import rbfflow.io.source; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
