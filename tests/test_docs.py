"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from rbfflow.jobs.file import read_job_file
from rbfflow.plugin import catalogue

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Their examples run in the tests of the plugin kit and of the explanations.
TESTED_ELSEWHERE = {"plugins.md", "explain.md"}


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language) and page.name not in TESTED_ELSEWHERE]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pages_with("python")
def test_python_examples_run(page, project):
    exec("\n".join(blocks(page, "python")), {})


@pages_with("toml")
def test_job_examples_are_valid(page, tmp_path):
    for block in blocks(page, "toml"):
        (tmp_path / "job.toml").write_text(block, encoding="utf-8")
        assert read_job_file(tmp_path / "job.toml").job.data


def test_the_example_commands_run(cli, project):
    (block,) = blocks(ROOT / "docs/commands.md", "console")
    for line in block.splitlines():
        outcome = cli(*shlex.split(line)[2:])
        assert outcome.status == 0, outcome.err
    assert len(Path("predictions.csv").read_text().splitlines()) == 1 + 1484


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_every_built_in_method_and_option_is_in_the_manual():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    for component in catalogue.installed():
        if component.package == "rbfflow" and component.kind != "loader":
            for word in (component.name, *component.options.keys() - {"random_state"}):
                assert re.search(rf"[`:,]{word}[`=:]", manual), (component.name, word)
