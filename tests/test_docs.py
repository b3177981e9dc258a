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
def test_python_examples_run(page, project, prefect_api):
    exec("\n".join(blocks(page, "python")), {})


@pages_with("toml")
def test_job_examples_are_valid(page, tmp_path):
    for block in blocks(page, "toml"):
        (tmp_path / "job.toml").write_text(block, encoding="utf-8")
        assert read_job_file(tmp_path / "job.toml").job.data


def test_the_example_commands_run(cli, project, prefect_api):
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


def test_the_architecture_names_files_that_exist():
    paths = re.findall(r"`(\w+/[\w./]*)`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    assert len(paths) > 10
    assert [p for p in paths if not ((ROOT / p).exists() or (ROOT / "rbfflow" / p).exists())] == []


def entries():
    """Each passage that documents components: the kind of its heading, its names and its text.

    A passage is a table's row that begins with names, or a paragraph of options under a name.
    """
    for page in ("methods.md", "decisions.md"):
        text = (ROOT / "docs" / page).read_text(encoding="utf-8")
        for heading, section in re.findall(r"^## (\w+)s\n(.*?)(?=^## |\Z)", text, re.M | re.S):
            kind = heading.lower()
            for first, rest in re.findall(r"^\| (`.*?`) \|(.*)", section, re.M):
                yield kind, re.findall(r"`(\w+)", first), first + rest
            for name, options in re.findall(
                r"^### `(\w+)`\n\nOptions: (.*?`\.)", section, re.M | re.S
            ):
                yield kind, [name], options


@pytest.mark.parametrize(
    "component",
    [c for c in catalogue.installed() if c.package == "rbfflow" and c.kind != "loader"],
    ids=lambda component: f"{component.kind} {component.name}",
)
def test_a_component_is_documented_with_its_own_options_and_their_defaults(component):
    own = [
        text
        for kind, names, text in entries()
        if kind == component.kind and component.name in names
    ]
    assert own
    shown = dict(re.findall(r"[`:](\w+)=([^`]*)`", " ".join(own)))
    assert shown.keys() == component.options.keys() - {"random_state"}
    for name, value in shown.items():
        option = component.options[name]
        assert option.required or component.convert(name, value) == option.default, name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_options_in_examples_exist(page):
    text = page.read_text(encoding="utf-8")
    for name, given in re.findall(r"\b(\w+):(\w+=[^\s`]*)", text):
        if is_per_row(f"{name}:{given}"):
            assert check_rules(f"{name}:{given}", None)
        elif named := [c for c in catalogue.installed() if c.name == name]:
            options = set(re.findall(r"(?:^|,)(\w+)=", given))
            assert any(options <= c.options.keys() for c in named), (name, given)
