"""The built-in loaders."""

from collections.abc import Callable, Mapping

from rbfflow.builtin.loaders.agrawal import Agrawal
from rbfflow.builtin.loaders.arff import Arff
from rbfflow.builtin.loaders.bundled import Bundled
from rbfflow.builtin.loaders.delimited import Delimited
from rbfflow.builtin.loaders.delta import Delta
from rbfflow.builtin.loaders.feather import Feather
from rbfflow.builtin.loaders.json_lines import JsonLines
from rbfflow.builtin.loaders.libsvm import Libsvm
from rbfflow.builtin.loaders.parquet import Parquet
from rbfflow.builtin.loaders.sql import Sql
from rbfflow.builtin.loaders.statistical import Sas, Spss, Stata
from rbfflow.builtin.loaders.transactions import Transactions
from rbfflow.builtin.loaders.workbook import Workbook
from rbfflow.plugin import Loader, hookimpl

# The package rbfflow-keel reads its files with it.
__all__ = ["Arff"]


@hookimpl
def rbfflow_loaders() -> Mapping[str, Callable[..., Loader]]:
    return {
        "csv": Delimited,
        "parquet": Parquet,
        # Plugins have taken the plainer names, such as jsonl.
        "json_records": JsonLines,
        "excel": Workbook,
        "arff": Arff,
        "feather": Feather,
        "delta": Delta,
        "stata": Stata,
        "sas": Sas,
        "spss": Spss,
        "libsvm": Libsvm,
        "sql": Sql,
        "sklearn": Bundled,
        "agrawal": Agrawal,
        "transactions": Transactions,
    }
