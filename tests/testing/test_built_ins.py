import sqlite3
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyreadstat
import pytest
from deltalake import write_deltalake
from imblearn.over_sampling import RandomOverSampler

from rbfflow.plugin import catalogue
from rbfflow.testing import parametrize_with_checks
from rbfflow.testing.suite import checks_for

# The contract does not depend on how long a search runs.
SHORT = {"generations": 5}
REQUIRED = {"cost": {"ratio": 5}, "budget": {"share": 0.1}}
BUILT_IN = [c for c in catalogue.installed() if c.package in ("rbfflow", "rbfflow-keel")]
SAS = Path(__file__).parents[1] / "builtin/loaders/claims.sas7bdat"
ARFF = "@relation t\n@attribute x real\n@attribute y {a,b}\n@data\n1.5,a\n2.5,b\n"


def create(component):
    short = {k: v for k, v in SHORT.items() if k in component.options}
    return component.create(REQUIRED.get(component.name, short))


@parametrize_with_checks(
    [*(create(c) for c in BUILT_IN if c.kind != "loader"), RandomOverSampler()]
)
def test_contract(component, check):
    check(component)


@pytest.fixture(scope="module")
def locations(tmp_path_factory, make_claims):
    folder, claims = tmp_path_factory.mktemp("tables"), make_claims(30)
    claims.to_csv(folder / "t.csv", index=False)
    claims.to_parquet(folder / "t.parquet")
    claims.to_excel(folder / "t.xlsx", index=False)
    claims.to_json(folder / "t.jsonl", orient="records", lines=True)
    (folder / "t.arff").write_text(ARFF)
    with closing(sqlite3.connect(folder / "t.db")) as database:
        claims.to_sql("claims", database, index=False)
    files = {"csv": "t.csv", "parquet": "t.parquet", "excel": "t.xlsx", "arff": "t.arff"}
    claims.to_feather(folder / "t.feather")
    claims.to_stata(folder / "t.dta")
    pyreadstat.write_sav(claims, folder / "t.sav")
    write_deltalake(folder / "t", pa.table(claims))
    (folder / "t.svm").write_text("1 1:0.5\n0 2:1\n")
    files |= {"json_records": "t.jsonl", "feather": "t.feather", "stata": "t.dta", "spss": "t.sav"}
    files |= {"delta": "t", "libsvm": "t.svm", "sas": SAS}
    others = {"sql": f"sqlite:///{folder}/t.db", "sklearn": "iris", "agrawal": "", "keel": "glass1"}
    others["transactions"] = ""
    return {name: str(folder / file) for name, file in files.items()} | others


@pytest.mark.parametrize("entry", [c for c in BUILT_IN if c.kind == "loader"], ids=lambda c: c.name)
def test_loader_contract(entry, locations):
    loader = entry.create({"table": "claims"} if entry.name == "sql" else {})
    for check in checks_for(loader, locations[entry.name]):
        check(loader)
