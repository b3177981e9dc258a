"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from rbfflow.cuts.decision import check_rules
from rbfflow.jobs.file import read_job_file
from rbfflow.plugin import catalogue
from rbfflow.training.plan import is_per_row

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
# Its examples run in the tests of the plugin kit.
TESTED_ELSEWHERE = ROOT / "docs/guides/plugins.md"


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language) and page != TESTED_ELSEWHERE]
    return pytest.mark.parametrize("page", pages, ids=name_of)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pages_with("python")
@pytest.mark.usefixtures("undrawn")
def test_python_examples_run(page, project, prefect_api):
    exec("\n".join(blocks(page, "python")), {})


@pages_with("toml")
def test_job_examples_are_valid(page, tmp_path):
    for block in blocks(page, "toml"):
        (tmp_path / "job.toml").write_text(block, encoding="utf-8")
        assert read_job_file(tmp_path / "job.toml").job.data


@pytest.mark.usefixtures("undrawn")
def test_the_example_commands_run(cli, project, prefect_api):
    (block,) = blocks(ROOT / "docs/reference/commands.md", "console")
    for line in block.splitlines():
        outcome = cli(*shlex.split(line)[2:])
        assert outcome.status == 0, outcome.err
    assert len(Path("predictions.csv").read_text().splitlines()) == 1 + 1484


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_architecture_names_files_that_exist():
    paths = re.findall(r"`(\w+/[\w./]*)`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    assert len(paths) > 10
    assert [p for p in paths if not ((ROOT / p).exists() or (ROOT / "rbfflow" / p).exists())] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_options_in_examples_exist(page):
    text = page.read_text(encoding="utf-8")
    for name, given in re.findall(r"\b(\w+):(\w+=[^\s`]*[^\s`,.])", text):
        if is_per_row(f"{name}:{given}"):
            # The reference writes SUM for any amount.
            assert check_rules(f"{name}:{given.replace('=SUM', '=25')}", None)
        elif named := [c for c in catalogue.installed() if c.name == name]:
            options = set(re.findall(r"(?:^|,)(\w+)=", given))
            assert any(options <= c.options.keys() for c in named), (name, given)
