import base64
import csv
import io
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from rbfflow.jobs.study import StudyResult
from rbfflow.reports import study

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
    return study.render(findings, "run")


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
    markdown = StudyResult.of(findings.grid.job, findings, "run", None).summary().markdown()
    page = Page(MarkdownIt().enable("table").render(markdown))
    assert not {"script", "img", "a"} & set(page.tags)
    assert set(NAMES) <= set(page.texts)
    # Prefect's page would show an entity as it is written.
    assert "&#" not in markdown


@pytest.mark.usefixtures("undrawn")
def test_a_single_holdout_is_reported_with_no_test(imagine):
    findings = imagine(lambda _, recipe: len(recipe) / 20, solvers=["ridge", "svd"], holdout=0.3)
    assert "t-test" not in study.render(findings, "run")["report.html"]


def test_a_study_in_which_everything_failed_has_a_report(imagine):
    page = Page(study.render(imagine(lambda *_: None), "run")["report.html"])
    assert "No gmean could be compared, so nothing is ranked." in page.texts


MEASURE = """
const right = (element) => element.getBoundingClientRect().right;
return {
  page: document.documentElement.scrollWidth,
  column: right(document.querySelector(".wide")),
  verdicts: [...document.querySelectorAll(".ranking tr > :last-child")].map(right),
  scales: [...document.images].map((image) => image.width / image.naturalWidth),
};
"""


@pytest.mark.parametrize("width", [375, 1200])
def test_a_browser_shows_the_verdicts_and_legible_charts(browser, files, tmp_path, width):
    page = files["report.html"].replace("=1+1", "smote + co2rbfn:generations=200,units=20 + " * 3)
    (tmp_path / "report.html").write_text(page, encoding="utf-8")
    found = browser(tmp_path / "report.html", width).execute_script(MEASURE)
    assert found["page"] <= width
    assert 0 < max(found["verdicts"]) <= found["column"] <= width
    # The charts' text is 9 points, which is 12 pixels.
    assert len(found["scales"]) == 4
    assert 12 * min(found["scales"]) >= 10


def test_terms_are_explained_where_they_first_appear(files):
    text = " ".join(Page(files["report.html"]).texts)
    assert text[text.index("IR") :].startswith("IR is a data set’s imbalance ratio")
    assert text[text.index("W–T–L") :].startswith("W–T–L counts its wins, ties and losses")


@pytest.mark.parametrize(("tables", "too_few"), [(4, True), (5, True), (6, False)])
@pytest.mark.usefixtures("undrawn")
def test_so_few_data_sets_that_no_test_could_tell_are_called_so(imagine, tables, too_few):
    data = [f"agrawal:rows=60,seed={n}" for n in range(tables)]
    findings = imagine(
        lambda n, recipe: 0.5 + (-1) ** n * len(recipe) / 99, data=data, solvers=["ridge", "svd"]
    )
    page = study.render(findings, "run")["report.html"].partition("<h2>")[2]
    assert ("no significant difference" not in page) == too_few
    assert ("so few could never show a difference" in page) == too_few
    assert ("too few data sets to tell" in page) == too_few


@pytest.mark.parametrize(("tables", "too_few"), [(8, True), (9, False)])
@pytest.mark.usefixtures("undrawn")
def test_the_table_of_pairs_says_when_no_pair_could_differ(imagine, tables, too_few):
    # Winning all of 8 data sets has p = 2/256, and five recipes make ten pairs.
    data = [f"agrawal:rows=60,seed={n}" for n in range(tables)]
    designers = [f"random:units={units}" for units in range(1, 6)]
    findings = imagine(
        lambda n, recipe: int(re.search(r"\d", recipe)[0]) / (9 + n), data=data, designers=designers
    )
    assert any(duel.significant for duel in findings.scopes[0].pairs.values()) != too_few
    pairs = study.render(findings, "run")["report.html"].split("Every pair")[1]
    assert ("No pair can be significant here" in pairs) == too_few
