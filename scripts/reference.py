"""Write the generated pages of docs/reference from rbfflow's signatures and docstrings.

Run `python scripts/reference.py`. A page keeps what is written above its MARK. Below it stands only
text of rbfflow's own source, so the pages are the same whatever else is installed.
"""

import ast
import dataclasses
import inspect
import json
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from importlib import import_module, metadata
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel

import rbfflow
from rbfflow import flows, plugin, testing
from rbfflow.cli import COMMANDS
from rbfflow.cli.plugins import describe
from rbfflow.jobs.decide import DecideResult
from rbfflow.jobs.file import Schedule
from rbfflow.jobs.train_keys import Reason
from rbfflow.model.adverse import AdverseReason
from rbfflow.plugin.catalogue import METHODS, Catalogue
from rbfflow.promotion.outcomes import Approval, Rollback
from rbfflow.study.design import Entry, NamedRecipe
from rbfflow.testing import requirements
from rbfflow.testing.suite import CHECKS
from rbfflow.validation.inspection import Inspection

FOLDER = Path(__file__).parents[1] / "docs/reference"
MARK = "<!-- `python scripts/reference.py` writes all below this line, from the docstrings. -->"

# The public members of the classes that also have internal ones. The other classes show all theirs.
PUBLIC = {
    "Dataset": "X features y name class_counts minority imbalance_ratio carried groups times "
    "weights",
    "Model": "classes_ predict predict_proba decision_function save",
    "RowExplanations": "rows units features values words baseline tolerance canceling prototype "
    "to_json",
    "BuiltFeature": "name formula inputs phrase special describe",
    "Clock": "column dates parse length",
    "Network": "units weights bias outputs",
    "Units": "centers widths sides take joined weight_bounds activations blocks",
    "ValidationScores": "y outputs counts sample_weight clusters in_time sampled weights leads",
}
READING = "Reading the table"
JOBS: dict[str, type[BaseModel]] = {
    "train": flows.TrainJob,
    "evaluate": flows.EvaluateJob,
    "monitor": flows.MonitorJob,
    "predict": flows.PredictJob,
}
JSON_TYPES = {str: "text", int: "integer", float: "number", bool: "true or false", Any: "any"}

# A page is made of paragraphs, headings and tables, which blank lines will separate.
Blocks = Iterator[str]


@dataclasses.dataclass(frozen=True)
class Docstring:
    """A docstring's prose, the entries of its Args, Attributes and Keys, and its example."""

    prose: str
    entries: dict[str, str]
    example: str

    @classmethod
    def of(cls, owner: object) -> "Docstring":
        text, _, example = inspect.cleandoc(owner.__doc__ or "").partition("\n\nExamples:\n")
        prose, *sections = re.split(r"\n\n(?:Args|Attributes|Keys):\n", text)
        entries = re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", "\n".join(sections), re.MULTILINE)
        return cls(prose, dict(entries), textwrap.dedent(example))

    def blocks(self) -> Blocks:
        yield escaped(self.prose)
        yield table(["Name", "Meaning"], [(f"`{k}`", text) for k, text in self.entries.items()])
        yield fenced("pycon", self.example)


def escaped(text: str) -> str:
    """Escape what Markdown would take for markup, outside code spans."""
    return re.sub(r"(`[^`]*`)|[*<]", lambda found: found[1] or f"\\{found[0]}", text)


def fenced(language: str, code: str) -> str:
    return code and f"```{language}\n{code.strip()}\n```"


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Lay out a table, or nothing if it has no rows. Its last column must be filled."""
    lines = []
    for row in rows:
        if not row[-1]:
            raise ValueError(f"{row[0]} has no description. Add one to its docstring.")
        cells = [" ".join(escaped(cell).replace("|", "\\|").split()) for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join([f"| {' | '.join(heads)} |", "|---" * len(heads) + "|", *lines] * bool(lines))


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def shown_default(value: object) -> str:
    if value is inspect.Parameter.empty:
        return "required"
    if value in (None, "", [], {}):
        return ""
    return f"`{json.dumps(value) if isinstance(value, bool) else value}`"


def source_of(function: Callable[..., Any]) -> tuple[list[str], Any]:
    """Return a function's lines and its syntax tree."""
    source = textwrap.dedent(inspect.getsource(function))
    return source.splitlines(), ast.parse(source).body[0]


def header(function: Callable[..., Any]) -> str:
    """Return a function's signature as the source has it, since types print by their version."""
    lines, node = source_of(function)
    start = "\n".join(lines[node.lineno - 1 :])
    return fenced("py", re.split(r":(?:\n| \.\.\.)", start)[0])


def call(name: str, function: Callable[..., Any]) -> str:
    """Return a signature without types, in which `=…` marks what may be left out."""
    words = [
        "**" * (p.kind is p.VAR_KEYWORD) + p.name + "=…" * (p.default is not p.empty)
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]
    return f"{name}({', '.join(words)})"


def commands() -> Blocks:
    summaries = [(f"[`{name}`](#{name})", summary) for name, (_, summary) in COMMANDS.items()]
    yield from ("## The commands", table(["Command", "Does"], summaries))
    reading = flags_of("train")[READING]
    for name, (_, summary) in COMMANDS.items():
        groups = flags_of(name)
        yield from (f"### `{name}`", summary)
        own = groups.pop(READING, [])
        for title, rows in groups.items():
            yield table([title, "Default", "Meaning"], rows)
        if own:
            lacking = ", ".join(row[0] for row in reading if row not in own)
            but = lacking and f", except {lacking}"
            yield f"It also takes [the reading flags](#reading-flags){but}."
    yield from ("### Reading flags", "What you leave out is worked out from the file.")
    yield table(["Flag", "Default", "Meaning"], reading)
    yield from job_keys()


def flags_of(command: str) -> dict[str, list[tuple[str, str, str]]]:
    """Return each argument's and flag's spelling, default and help, in the groups of --help."""
    groups: dict[str, list[tuple[str, str, str]]] = {}
    for name, parameter in inspect.signature(COMMANDS[command][0]).parameters.items():
        settings = parameter.annotation.__metadata__
        default = "" if parameter.default is False else shown_default(parameter.default)
        if parameter.kind is parameter.KEYWORD_ONLY:
            title = next((s.group[0].name for s in settings if s.group), "Flags")
            names = settings[0].name or [f"--{name.replace('_', '-')}"]
            spelling = listed([*names, *(settings[0].negative or ())])
        else:
            title, default = "Arguments", default or "optional"
            spelling = f"`{name.upper()}{'...' * (parameter.kind is parameter.VAR_POSITIONAL)}`"
        groups.setdefault(title, []).append((spelling, default, settings[0].help))
    return groups


def job_keys() -> Blocks:
    yield "## Job keys"
    yield (
        "The keys of `[train]`, `[evaluate]`, `[monitor]` and `[predict]` are that command's "
        "arguments and flags,\nin lower case and with `_` for `-`. `--direct` and `--json` are not "
        "keys: give them to `run`."
    )
    for name, job in JOBS.items():
        known = [*inspect.signature(COMMANDS[name][0]).parameters, *getattr(job, "unused", ())]
        if rows := keys_of(job, known):
            yield from (f"`[{name}]` also has these keys, which have no flag.", rows)
    yield from ("Each `[train.reasons.CODE]` has these keys.", keys_of(Reason))
    yield from ("### Study", "The keys of `[study]`.", keys_of(flows.StudyJob))
    for key, entry in (("data", Entry), ("recipes", NamedRecipe)):
        shared = [name for name in entry.model_fields if name not in entry.__annotations__]
        yield textwrap.fill(
            f"An entry of `{key}` takes {listed(shared)}, as [`train`](#train) does, and these.",
            100,
        )
        yield keys_of(entry, shared)
    yield from ("### Schedule keys", "`[schedule]` needs `cron` or `interval`.", keys_of(Schedule))


def keys_of(model: type[BaseModel], without: Sequence[str] = ()) -> str:
    rows = [
        (f"`{key}`", "required" if f.is_required() else shown_default(f.default), f.description)
        for name, f in sorted(
            model.model_fields.items(), key=lambda item: not item[1].is_required()
        )
        if (key := f.alias or name) not in without
    ]
    return table(["Key", "Default", "Meaning"], [(*row[:2], row[2] or "") for row in rows])


def results() -> Blocks:
    nested: list[type] = [AdverseReason]
    printed = {
        "`inspect`": fields_of(Inspection),
        "`train`": fields_of(flows.TrainResult),
        "`evaluate`": fields_of(flows.EvaluateResult),
        "`monitor`": fields_of(flows.MonitorResult),
        "A prediction job": fields_of(flows.PredictResult),
        "A study": fields_of(flows.StudyResult),
        "`decide`": [*json_of(rbfflow.Decision), *json_of(DecideResult)],
        "`explain` for a model": json_of(rbfflow.ModelExplanation),
        "`explain` for rows": json_of(rbfflow.RowExplanations),
        "`promote`": fields_of(Approval),
        "`rollback`": fields_of(Rollback),
        "`plugins`": written_keys(describe),
    }
    for title, fields in printed.items():
        yield from (f"## {title}", json_table(fields, nested))
    yield "## Objects within results"
    # The list grows as its objects name others.
    for shape in nested:
        yield from (f"### {shape.__name__}", escaped(Docstring.of(shape).prose))
        yield json_table(fields_of(shape), nested)


# A JSON key, its type if one is declared, and its description.
Key = tuple[str, Any, str]


def fields_of(shape: type) -> list[Key]:
    """List the fields of a pydantic model or a dataclass."""
    told = {k: v for base in reversed(shape.__mro__) for k, v in Docstring.of(base).entries.items()}
    if issubclass(shape, BaseModel):
        return [(k, f.annotation, told.get(k, "")) for k, f in shape.model_fields.items()]
    return [(k, hint, told.get(k, "")) for k, hint in get_type_hints(shape).items()]


def written_keys(function: Callable[..., Any]) -> list[Key]:
    """List the keys of the first dict that a function spells out, with what its `Keys:` say."""
    written = next(n for n in ast.walk(source_of(function)[1]) if isinstance(n, ast.Dict))
    names = [str(key.value) for key in written.keys if isinstance(key, ast.Constant)]
    return [(name, None, Docstring.of(function).entries.get(name, "")) for name in names]


def json_of(shape: Any) -> list[Key]:
    """List the keys of a class's `to_json`. One that is also a field is described as that is."""
    fields = {name: (hint, text) for name, hint, text in fields_of(shape)}
    return [
        (name, None, text) if text else (name, *fields.get(name, (None, "")))
        for name, _, text in written_keys(shape.to_json)
    ]


def json_table(keys: Iterable[Key], nested: list[type]) -> str:
    rows = [
        (f"`{name}`", json_type(hint, nested) if hint else "", re.sub(r"\bNone\b", "null", text))
        for name, hint, text in keys
    ]
    return table(["Key", "Type", "Holds"], rows)


def json_type(hint: Any, nested: list[type]) -> str:
    """Put a type into words, and add the classes that it names to `nested`."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Literal:
        return " or ".join(f"`{part}`" for part in parts)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(json_type(part, nested) for part in parts))
    if origin in (dict, Mapping):
        return f"map to {json_type(parts[1], nested)}"
    if origin in (list, tuple):
        kind = "pair" if origin is tuple and parts[1] is not ... else "list"
        return f"{kind} of {json_type(parts[0], nested)}"
    if hint is type(None) or hint in JSON_TYPES:
        return JSON_TYPES.get(hint, "null")
    if not Docstring.of(hint).entries:
        return "object"
    nested += [hint] * (hint not in nested)
    return f"[{hint.__name__}](#{hint.__name__.lower()})"


def python() -> Blocks:
    yield "## `rbfflow`"
    first = ["RBFClassifier", "load", "Dataset", "load_model", "Model", "decide", "Decision"]
    rest = sorted(rbfflow.__all__, key=lambda name: is_error(getattr(rbfflow, name)))
    for name in dict.fromkeys([*first, "explain", *rest]):
        yield from entry(name, getattr(rbfflow, name))
    yield "## `rbfflow.flows`"
    for name in (*JOBS, "study"):
        yield from entry(name, getattr(flows, name).fn)
    for name in flows.__all__:
        if is_error(member := getattr(flows, name)):
            yield from entry(name, member)


def is_error(member: object) -> bool:
    return isinstance(member, type) and issubclass(member, Exception)


def entry(name: str, member: Any, made_by_hand: bool = False) -> Blocks:
    """Document a function, an exception or a class."""
    member = inspect.unwrap(member)
    yield f"### `{name}`"
    if inspect.isfunction(member):
        yield from (header(member), *Docstring.of(member).blocks())
    elif is_error(member):
        base = next(base for base in member.__mro__ if base.__module__ == "builtins")
        yield f"{Docstring.of(member).prose} It is a `{base.__name__}`."
    else:
        if made_by_hand or not dataclasses.is_dataclass(member):
            yield fenced("py", textwrap.fill(call(name, member), 100, subsequent_indent="    "))
        yield from class_blocks(member)


def class_blocks(shape: Any) -> Blocks:
    """Document a class and its public members. A method with arguments to explain stands apart."""
    doc = Docstring.of(shape)
    own = [name for name in vars(shape) if not name.startswith(("_", "set_"))]
    names = PUBLIC.get(shape.__name__, "").split()
    rows, apart = [], []
    for name in names or dict.fromkeys([*shape.__annotations__, *doc.entries, *own]):
        member = getattr(shape, name, None)
        if isinstance(member, property | cached_property):
            rows.append((f"`{name}`", Docstring.of(member).prose))
        elif not inspect.isroutine(member):
            rows.append((f"`{name}`", doc.entries.get(name, "")))
        elif "Args:" in (member.__doc__ or ""):
            apart += [header(member), *Docstring.of(member).blocks()]
        else:
            rows.append((f"`{call(name, member)}`", Docstring.of(member).prose))
    yield from (escaped(doc.prose), table(["Name", "Meaning"], rows), *apart)
    yield fenced("pycon", doc.example)


def hooks() -> Blocks:
    members = {name: getattr(plugin, name) for name in plugin.__all__}
    yield "## Protocols"
    for kind, method in METHODS.items():
        name, shape = next(
            (name, member)
            for name, member in members.items()
            if isinstance(member, type) and method in vars(member)
        )
        yield from (
            f"### `{name}`",
            f"The hook `rbfflow_{kind}s` returns classes with this method.",
        )
        yield from (header(getattr(shape, method)), *Docstring.of(shape).blocks())
    yield from ("## Objects", "`=…` marks a field that may be left out.")
    for name, member in members.items():
        if dataclasses.is_dataclass(member):
            yield from entry(name, member, made_by_hand=True)
    yield "## Helpers"
    for name, member in members.items():
        if inspect.isfunction(member) or is_error(member):
            yield from entry(name, member)
    yield from ("## The contract checks", "The module `rbfflow.testing` has one function.")
    yield from entry("parametrize_with_checks", testing.parametrize_with_checks)
    for kind, checks in {"component": requirements.CHECKS, **CHECKS}.items():
        rows = [(f"`{check.__name__}`", Docstring.of(check).prose) for check in checks]
        yield table([f"Check of every {kind.replace('feature', 'feature builder')}", "Holds"], rows)


def components() -> Blocks:
    own = Catalogue(metadata.distribution("rbfflow").entry_points.select(group="rbfflow"))
    for kind in METHODS:
        yield f"## {kind.capitalize()}s"
        module = import_module(f"rbfflow.builtin.{kind}s")
        for name, component in own.of_kind(kind).items():
            doc, maker = Docstring.of(component.maker), component.maker
            yield from (f"### `{name}`", escaped(doc.prose))
            if suffixes := getattr(maker, "suffixes", ()):
                yield f"It reads files that end in {listed(suffixes)}."
            if maker.__name__ in getattr(module, "__all__", ()):
                yield f"In Python it is `{module.__name__}.{maker.__name__}`."
            rows = [
                (f"`{key}`", shown_default(option.default), doc.entries.get(key, ""))
                for key, option in component.options.items()
            ]
            yield table(["Option", "Default", "Meaning"], rows)


PAGES = {FOLDER / f"{p.__name__}.md": p for p in (commands, results, python, hooks, components)}


def current_text(page: Path) -> str:
    """Return what a page should hold."""
    written = page.read_text(encoding="utf-8").partition(MARK)[0]
    return written + "\n\n".join(filter(None, [MARK, *PAGES[page]()])) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(current_text(page), encoding="utf-8")
