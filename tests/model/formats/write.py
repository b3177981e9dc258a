"""Write the newest format's model, and some of its rows with its answers.

Run `python tests/model/formats/write.py` before a release that raises the format. The files of
released formats are never written again.
"""

import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

from rbfflow import load_model
from rbfflow.cli import run_command
from rbfflow.model.file import FORMAT


def claims(rows=400):
    """Make a table with every kind of column, and with rare categories and words."""
    rng = np.random.default_rng(0)
    shop, channel = rng.integers(0, 60, rows), rng.integers(0, 3, rows)
    shop[-40:] = rng.integers(60, 90, 40)
    fraud = rng.random(rows) < np.where((shop + channel) % 3, 0.03, 0.6)
    opened = pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(0, 500, rows), "h")
    words = ["phone", "watch", "lost", "at home", "abroad", "broken", "yesterday", "dropped"]
    stolen = rng.random(rows) < 0.1 + 0.4 * fraud
    remarks = [" ".join([*rng.choice(words, 4), "stolen" * int(each)]).strip() for each in stolen]
    remarks[:3] = [f"{remark} kayak" for remark in remarks[:3]]
    return pd.DataFrame(
        {
            "claim": [f"c{n}" for n in range(rows)],
            "amount": [f"${amount:,.2f}" for amount in np.exp(rng.normal(5 + 0.7 * fraud, 0.7))],
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(18, 80, rows)),
            "channel": np.array(["phone", "shop", "web"])[channel],
            "shop": [f"s{n}" for n in shop],
            "opened": opened.strftime("%d/%m/%Y %H:%M"),
            "filed": (opened + pd.to_timedelta(rng.integers(1, 20, rows), "D")).date,
            "remark": remarks,
            "status": np.where(fraud, "fraud", "ok"),
        }
    )


if __name__ == "__main__":
    stored, table = Path(__file__).resolve().with_name(str(FORMAT)), claims()
    path = stored.with_suffix(".rbf")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        table.to_csv("claims.csv", index=False)
        flags = "--target status --id claim --text remark --folds 2 --direct"
        flags += " --increasing amount"
        if status := run_command(["train", "claims.csv", *flags.split(), "--output", str(path)]):
            raise SystemExit(status)
    rows = pd.concat([table[:6], table[-6:]])
    rows.join(load_model(path).answers(rows)).to_csv(stored.with_suffix(".csv"), index=False)
