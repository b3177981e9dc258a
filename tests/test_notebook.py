"""The example notebook runs in a real kernel, whose event loop is already running."""

from pathlib import Path

import nbformat
import pandas as pd
from nbclient import NotebookClient

import rbfflow

NOTEBOOK = Path(__file__).parents[1] / "docs/claims.ipynb"


def test_it_runs_and_shows_tables(project, prefect_api):
    notebook = NotebookClient(nbformat.read(NOTEBOOK, 4), timeout=400).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output.data for output in outputs if output.output_type == "execute_result"]
    dataset, result, model = (data["text/html"] for data in shown[:3])
    assert "<td>remark</td><td>text</td>" in dataset
    assert "Version 1 of claims is the new champion" in result
    assert "units for fraud" in model
    assert "amount" in shown[-1]["text/plain"]


def test_users_text_stays_text():
    data = rbfflow.load(pd.DataFrame({"<i>": [0.5, 1.5] * 5, "y": ["<img>", "ok"] * 5}))
    model = rbfflow.RBFClassifier(designer="random:units=2").fit(data.X, data.y).model_
    for html in (data._repr_html_(), model._repr_html_()):
        assert "&lt;i&gt;" in html
        assert not any(tag in html for tag in ("<i>", "<img>"))
