"""A training's report, as a browser shows it."""

from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

from rbfflow.jobs import train
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.training.plan import choose

BROKEN_WORDS = """
const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
while (texts.nextNode()) {
  if (!texts.currentNode.parentElement.closest("td")) continue;
  for (const word of texts.currentNode.data.matchAll(/\\p{L}{2,}/gu)) {
    const range = new Range();
    range.setStart(texts.currentNode, word.index);
    range.setEnd(texts.currentNode, word.index + word[0].length);
    if (range.getClientRects().length > 1 && word[0].length > 8) broken.push(word[0]);
  }
}
return broken;
"""


@pytest.fixture(scope="module")
def report(make_project):
    """Of three classes. In one region, every `delayed` row looks like an `ok` one."""
    rng = np.random.default_rng(0)
    status = np.tile(["fraud", "delayed", "delayed", "ok", "ok", "ok", "ok"], 60)
    region = rng.choice(["Mecklenburg Vorpommern", "Niederösterreich"], len(status), p=[0.8, 0.2])
    looks = np.where((status == "delayed") & (region == "Niederösterreich"), "ok", status)
    x = pd.Series(looks).map({"fraud": -9, "ok": 0, "delayed": 9}) + rng.normal(size=len(status))
    table = pd.DataFrame({"x": x, "region": region, "status": status})
    folder = make_project()
    keys = {"drop": ["region"], "by": ["region"], "designer": "kmeans:units=6", "folds": 2}
    with chdir(folder):
        train.run(TrainJob(data=table, target="status", report="page.html", **keys))
    return folder / "page.html"


@pytest.mark.parametrize("width", [375, 1200])
def test_the_page_fits_the_screen_and_breaks_no_word(browser, report, width):
    page = browser(report, width)
    assert page.execute_script("return document.documentElement.scrollWidth") <= width
    assert page.execute_script(BROKEN_WORDS) == []


def test_the_weakest_segment_names_the_class_that_fails(browser, report):
    weakest = browser(report, 375).find_element("xpath", "//h3[bdi='region']/following::td").text
    assert weakest.startswith("Niederösterreich")
    assert weakest.endswith("Least caught: “delayed”, 0%")


def test_each_cut_has_the_flag_that_sets_it(browser, report):
    table = browser(report, 375).find_element("xpath", "//table[.//th='Threshold']")
    flags = [code.text.split() for code in table.find_elements("tag name", "code")]
    assert len(flags) == len(table.find_elements("css selector", "tbody tr")) > 3
    assert ["--threshold", "budget:share=0.05"] in flags
    assert all(flag == "--threshold" and choose("threshold", spec) for flag, spec in flags)
