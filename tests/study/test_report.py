import base64
import csv
import io
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from rbfflow.study import report, summary

NAMES = ["<script>alert(1)</script>", "=1+1 | [a](b) $\\bad$", '"><img src=x onerror=alert(1)>']


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(scope="module")
def findings(imagine):
    data = [{"data": f"agrawal:rows=60,seed={n}", "name": f"{NAMES[2]}{n}"} for n in range(7)]
    recipes = [
        {"name": name, "solver": solver}
        for name, solver in zip(NAMES, ("lms", "svd", "weighted"), strict=True)
    ]

    def score(table, recipe):
        return None if (table, recipe) == (0, NAMES[0]) else NAMES.index(recipe) / 4 + table / 99

    return imagine(score, name=NAMES[0], data=data, recipes=recipes)


@pytest.fixture(scope="module")
def files(findings):
    return report.render(findings, "run")


def test_the_page_needs_nothing_else_and_names_stay_text(files):
    page = Page(files["report.html"])
    assert "script" not in page.tags
    assert {*NAMES, "<script>alert('cause')</script>"} <= set(page.texts)
    assert all(link.startswith("data:") for link in page.links)
    table, *pictures = (base64.b64decode(link.partition(",")[2]) for link in page.links)
    assert table.decode() == files["results.csv"]
    # The diagram, score against IR, score against cost, and the solver's effect.
    assert [ElementTree.fromstring(svg).tag[-3:] for svg in pictures] == ["svg"] * 4


def test_the_csv_has_a_row_for_each_cell_and_no_formula(files):
    rows = list(csv.DictReader(io.StringIO(files["results.csv"])))
    assert len(rows) == 21
    assert [(row["recipe"], row["solver"], row["status"], row["gmean"]) for row in rows[:2]] == [
        (NAMES[0], "lms", "failed", ""),
        (f"'{NAMES[1]}", "svd", "done", "0.25"),
    ]


def test_names_stay_text_in_markdown(findings):
    markdown = summary.markdown(summary.summarize(findings, "run", None))
    page = Page(MarkdownIt().enable("table").render(markdown))
    assert not {"script", "img", "a"} & set(page.tags)
    assert set(NAMES) <= set(page.texts)


def test_a_single_holdout_is_reported_with_no_test(imagine):
    findings = imagine(lambda _, recipe: len(recipe) / 20, solvers=["ridge", "svd"], holdout=0.3)
    assert "t-test" not in report.render(findings, "run")["report.html"]


def test_a_study_in_which_everything_failed_has_a_report(imagine):
    page = Page(report.render(imagine(lambda *_: None), "run")["report.html"])
    assert "No gmean could be compared, so nothing is ranked." in page.texts
