"""Find from a table how its rows depend on each other: as copies, in groups or in time.

Each guess is a test on counts, so it fits no model and costs a few passes over the columns.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, gammainc

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.inference import ID_NAME
from rbfflow.data.schema import Features, Schema, names_of
from rbfflow.model.terms import CALENDAR_PARTS, DAY, YEAR
from rbfflow.training.splits import stretches

# Rows that share a value "all but fix" their label if they agree on it this well, beyond chance.
_AGREEMENT = 0.75
# Copies, groups or runs that touch less of a class than this move no score.
_NOTABLE_SHARE = 0.05

_MIN_COPIES = 10
# A distinct row is isolated if chance would give it fewer equals than this.
_ISOLATED = 0.1
_MAX_COMPARED_COLUMNS = 20

# A column of fewer values is a category, unless its name says that it is an id.
_MIN_GROUPS, _MIN_NAMED_GROUPS = 30, 8
_MIN_GROUPS_OF_A_CLASS = 3
_SUBJECT_NAME = re.compile(
    r"(?i)(patient|subject|participant|person|customer|client|user|member|account|household|case"
    r"|device|machine|serial|session|speaker|animal|mrn)[\W_]?(no|nr|num|number|code|key|ref)?"
)
# The same ones come back in use, so what is learned of them holds.
_PLACE_NAME = re.compile(r"(?i)merchant|terminal|post(al)?[\W_]?code|zip|categor")

# Each test of time is at this level. A date that says nothing then passes one time in a hundred.
_SIGNIFICANCE = 0.003
_BIRTH_NAME = re.compile(
    r"(?i:birth|b[\W_]?da(y|te)|geburt|geboorte|naissance|nacimiento|nasc)"
    r"|(?i:(^|[\W_])(d\W?o\W?b|born)($|[\W_]))|[a-z]D[oO][bB]|^dob[A-Z]"
)
# Dates that are spread over more than this may be births, unless named as an event's.
_GENERATION = 10 * YEAR
_EVENT_NAME = re.compile(
    r"(?i)^(date|day|month|time|datetime|timestamp)$|order|transact|event|issue|approv|appli|claim"
    r"|admi|visit|creat|sale|purchas|report|observ"
)
_MAX_UNDATED = 0.1
_MAX_ENTITY_COLUMNS = 6
_SAMPLE_ROWS = 20_000


def find_copies(features: Features, y: Ints, *more: Floats | Ints | None) -> Ints | None:
    """Give a row and its copies one code. Return None if rows are equal only as chance has it.

    Rows that are equal by chance come with many that are nearly equal, and often differ in class.
    So the evidence of copies is in the *isolated* rows, which have no such neighbors.

    Args:
        more: Other columns in which copies must be equal too.
    """
    columns = [*map(features.column, features.kinds), *(c for c in more if c is not None)]
    if not _repeat_enough(columns, y):
        return None
    codes = [_codes(column) for column in columns]
    hashes: Any = sum(_hashed(column, salt) for salt, column in enumerate(codes))
    cells = _codes(hashes)
    chance = _equals_by_chance(codes, hashes, cells)
    isolated, labeled = chance < _ISOLATED, _codes(cells * (y.max() + 1) + y)
    rank = pd.Series(labeled).groupby(labeled).cumcount().to_numpy()

    def by_class(rows: Bools, weights: Floats | None = None) -> Any:
        return np.bincount(y[rows], None if weights is None else weights[rows], y.max() + 1)

    distinct, copied = by_class(isolated & (rank == 0)), by_class(isolated & (rank > 0))
    repeated, expected = by_class(isolated & (rank == 1)), by_class(isolated & (rank == 0), chance)
    notable = copied >= np.maximum(_MIN_COPIES, _NOTABLE_SHARE * np.bincount(y))
    # One row that recurs, such as an empty form, is a common case and no sign of a join.
    notable &= repeated >= np.maximum(5 * expected + 2, _NOTABLE_SHARE * distinct)
    equal = np.bincount(labeled)[labeled]
    if notable.any() and _agreement(cells[isolated], y[isolated]) >= _AGREEMENT:
        # Where chance adds equal rows too, those are kept at the rate that the isolated ones show.
        kept = np.where(isolated, 1, np.rint(equal / (1 + copied / distinct.clip(1))[y]).clip(1))
    else:
        # In a table of few columns no row is isolated, but chance never makes all counts even.
        counts = (equal[(rank == 0) & (y == label)] for label in range(y.max() + 1))
        factors = np.array([np.gcd.reduce(n) if len(n) >= _MIN_GROUPS else 1 for n in counts])
        if factors.max() == 1:
            return None
        kept = equal / factors[y]
    return _codes(labeled * (rank.max() + 1) + rank % kept.astype(int))


def _repeat_enough(columns: list[Floats | Ints], y: Ints) -> bool:
    """Test whether a class has many equal rows. Most tables fail after a column or two."""
    least = np.maximum(_MIN_COPIES, _NOTABLE_SHARE * np.bincount(y))
    rows, cells = np.arange(len(y)), y
    for column in columns:
        cells = _codes(cells * len(y) + _codes(column[rows]))
        recurs = np.bincount(cells)[cells] > 1
        rows, cells = rows[recurs], cells[recurs]
        if (np.bincount(y[rows], minlength=len(least)) < least).all():
            return False
    return True


def _equals_by_chance(codes: list[Ints], hashes: Ints, cells: Ints) -> Floats:
    """Estimate how many other rows chance would make equal to each row.

    The estimate is the greater of two: if the columns were independent, and from the rows that
    differ from this one in a single column.
    """
    rows, equal = len(cells), np.bincount(cells)[cells]
    independent, nearby = np.full(rows, float(rows)), np.zeros(rows)
    varied = np.argsort([-column.max() for column in codes], kind="stable")[:_MAX_COMPARED_COLUMNS]
    for salt, column in enumerate(codes):
        # A row's own copies say nothing of how common its values are.
        alike = np.bincount(column)[column] - equal + 1
        independent *= alike / (rows - equal + 1)
        if salt in varied:
            others = _codes(hashes - _hashed(column, salt))
            neighbors = np.bincount(others)[others] - equal
            nearby = np.maximum(nearby, neighbors * alike / (rows - equal + 1 - alike).clip(1))
    return np.maximum(independent, nearby)


def recurring_ids(features: Features, others: pd.DataFrame) -> dict[str, Ints]:
    """Return the columns that may name an entity, as codes: categories and whole numbers.

    `others` are the columns that are no features. A row without a value has a code of its own.
    """
    kinds = {name: kind for name, kind in features.kinds.items() if kind in ("numeric", "nominal")}
    columns = {name: features.column(name) for name in kinds} | {
        name: column.array for name, column in others.items() if name not in features.kinds
    }
    found = {}
    for name, values in columns.items():
        if values.dtype.kind == "f":
            some = np.asarray(values[:: 1 + len(values) // 1_000], float)
            # Measurements have fractions, and most counts are mostly 0.
            if (np.floor(some) < some).any() or np.mean(some == 0) > 0.5:
                continue
        try:
            codes, distinct = pd.factorize(values, sort=kinds.get(name) == "numeric")
        except (TypeError, NotImplementedError):  # Lists and mappings name nothing.
            continue
        if _MIN_NAMED_GROUPS <= len(distinct) < np.count_nonzero(codes >= 0):
            alone = len(distinct) + np.cumsum(codes < 0) - 1
            found[name] = np.where(codes < 0, alone, codes).astype(np.int32)
    return found


def find_group(ids: Mapping[str, Ints], features: Features, y: Ints) -> str | None:
    """Return the column of ids whose rows all but always share their class, if there is one."""
    found = []
    for name, codes in ids.items():
        is_named = bool(ID_NAME.search(name) or _SUBJECT_NAME.fullmatch(name))
        sizes = np.bincount(codes)
        recurs = sizes[codes] > 1
        if (
            _PLACE_NAME.search(name)
            or np.count_nonzero(sizes > 1) < (_MIN_NAMED_GROUPS if is_named else _MIN_GROUPS)
            # Ids share out the rows. A measurement or a status has its usual value.
            or sizes.max() > len(y) / (4 if is_named else 10)
            or (np.bincount(y, recurs) < 2 * _NOTABLE_SHARE * np.bincount(y).clip(1)).all()
            or _agreement(codes, y) < _AGREEMENT
        ):
            continue
        classes = pd.Series(y[recurs]).groupby(codes[recurs]).first().to_numpy()
        is_number = features.kinds.get(name) == "numeric"
        is_measured = is_number and not is_named and _is_measured(name, codes, classes, features)
        if len(classes) - np.bincount(classes).max() >= _MIN_GROUPS_OF_A_CLASS and not is_measured:
            found.append((not is_named, is_number, np.count_nonzero(sizes), name))
    # The largest groups hold the smaller ones, as a patient does their visits.
    return min(found)[-1] if found else None


def _is_measured(name: str, codes: Ints, classes: Ints, features: Features) -> bool:
    """Test whether a number's neighboring values go together, as an age's do and an id's do not.

    Ids may have been dealt out class by class. Even so, an id's rows are far more alike in the
    other features than those of two neighboring ids.

    Args:
        classes: The class of each recurring value, in the order of the values.
    """
    if _agreement(np.arange(len(classes)) // 2, classes) < _AGREEMENT / 2:
        return False
    order = np.argsort(codes, kind="stable")[:_SAMPLE_ROWS]
    others = pd.DataFrame(features.numeric[order], columns=names_of(features.kinds, "numeric"))
    steps = others.drop(columns=name).rank().diff().abs().mean(axis=1)[1:]
    within = np.diff(codes[order]) == 0
    return not steps[within].mean() < 0.7 * steps[~within].mean()


def _agreement(codes: Ints, y: Ints) -> float:
    """Measure how often rows of one code share their class, from 0 by chance to 1 (a kappa)."""
    sizes, labeled = np.bincount(codes)[codes], _codes(codes * np.int64(y.max() + 1) + y)
    if not (recurs := sizes > 1).any():
        return 0.0
    agreeing = ((np.bincount(labeled)[labeled] - 1)[recurs] / (sizes[recurs] - 1)).mean()
    chance = (np.bincount(y) / len(y))[y[recurs]].mean()
    return float((agreeing - chance) / (1 - chance)) if chance < 1 else 1.0


def find_time(features: Features, schema: Schema) -> str | None:
    """Return the date feature that most likely says when rows arose, if any may.

    A row's other dates, such as when its account was opened or expires, lie at varying distances
    from that one. So it is the one that is least spread out.
    """
    found = []
    for name, rule in schema.rules.items():
        if rule.kind == "date" and not rule.duration and not _BIRTH_NAME.search(name):
            seconds = features.column(name)
            if np.isnan(seconds).mean() <= _MAX_UNDATED and (spread := _spread(seconds)):
                # When a table was loaded or exported is the last choice.
                found.append((spread < DAY / 2, spread, name))
    return min(found)[-1] if found else None


def why_time_matters(
    date: str, times: Floats, hits: Bools, features: Features, ids: Mapping[str, Ints]
) -> str | None:
    """Say what random folds would reward knowing of these times, or return None if nothing.

    Args:
        date: The name of their column.
        hits: Which rows are of the positive class.
    """
    if not 0 < hits.sum() < len(hits):
        return None
    may_be_births = _spread(times) > _GENERATION and not _EVENT_NAME.search(date)
    if may_be_births:
        # Age explains any slow change over birth dates, and a person's rows share theirs.
        if _has_bursts(hits[np.unique(times, return_index=True)[1]].astype(float)):
            return "the class comes in bursts"
    elif rate_changes(times, hits):
        return "the class's rate changes over time"
    if (name := next(entities_with_runs(times, hits, ids), None)) is not None:
        return f"the class comes in runs for each {name!r}"
    if not may_be_births and (name := _drifting_effect(times, hits, features)) is not None:
        return f"the effect of {name!r} changes over time"
    return None


def rate_changes(times: Floats, hits: Bools) -> bool:
    """Test whether long or short periods differ in their rate of positive rows."""
    residuals = hits - hits.mean()
    for part, period in (("hour", DAY), ("weekday", 7 * DAY)):
        # What recurs carries forward, and later rows reward it too.
        if np.ptp(times) > 2 * period:
            residuals -= _means(CALENDAR_PARTS[part](times).astype(int), residuals)
    rare = min(hits.sum(), len(hits) - hits.sum())
    scales = [count for count in (3, 12, 60, 300, 1_500) if count <= max(rare / 2, 3)]
    return min(_p_of_periods(stretches(times, n), residuals) for n in scales) < _SIGNIFICANCE / 2


def entities_with_runs(
    times: Floats, hits: Bools, ids: Mapping[str, Ints], level: float = _SIGNIFICANCE
) -> Iterator[str]:
    """Yield the ids whose positive rows follow each other more than in a random order.

    This is Wald and Wolfowitz's test of runs, summed over the entities.
    """
    if not ids:
        return
    # Ties in time are shuffled, since a file may be sorted by class.
    order = np.lexsort((np.random.default_rng(0).random(len(times)), times))
    for name in sorted(ids, key=lambda name: -ids[name].max())[:_MAX_ENTITY_COLUMNS]:
        n, k = np.bincount(ids[name]).clip(1).astype(float), np.bincount(ids[name], hits)
        rows = order[((k > 1) & (k < n))[ids[name][order]]]
        rows = rows[np.argsort(ids[name][rows], kind="stable")]
        found = np.count_nonzero((np.diff(ids[name][rows]) == 0) & hits[rows][1:] & hits[rows][:-1])
        pairs = (k * (k - 1) / n)[k < n]
        variance = pairs @ ((n - k + 1) * (n - k) / (n * (n - 1)).clip(1))[k < n]
        if found > 1.1 * pairs.sum():
            # A scaled Poisson tail, as a normal one would take a few chance pairs for proof.
            scale = variance / pairs.sum()
            if gammainc(found / scale, pairs.sum() / scale) < level / len(ids):
                yield name


def fading_entities(
    times: Floats, hits: Bools, features: Features, ids: Mapping[str, Ints]
) -> tuple[str, ...]:
    """Return the categories whose class comes in runs, most of which last the whole table."""
    lasting = {
        name: codes
        for name, codes in ids.items()
        if features.kinds.get(name) == "nominal"
        and codes.max() >= _MIN_GROUPS
        and _agreement(codes, hits.astype(int)) > _AGREEMENT / 2
    }
    # Such runs seldom begin or end within the table, so less proof is asked of them.
    return tuple(entities_with_runs(times, hits, lasting, 0.05))


def _has_bursts(hits: Floats) -> bool:
    """Test whether the rate changes from one short run of these ordered rows to the next."""
    place, rare = np.arange(len(hits)), min(hits.sum(), len(hits) - hits.sum())
    if rare < 100:
        return False
    periods = place * int(min(rare / 4, 400)) // len(hits)
    eras = periods // 4
    rates = _means(eras, hits)
    scaled = (hits - rates) / np.sqrt(rates * (1 - rates)).clip(1e-9)
    by_era = np.bincount(eras, _means(periods, scaled) ** 2)
    mixed = np.bincount(eras, scaled**2) > 0
    # A step at some age falls in one era, so the most extreme few do not count.
    calm = np.sort(by_era[mixed])[:-2]
    return bool(len(calm) and chdtrc(3 * len(calm), calm.sum()) < _SIGNIFICANCE / 10)


def _drifting_effect(times: Floats, hits: Bools, features: Features) -> str | None:
    """Return a numeric feature by which the classes differ in other ways early and late."""
    names = [name for name, kind in features.kinds.items() if kind == "numeric"]
    rows = slice(None, None, 1 + len(times) * len(names) // (100 * _SAMPLE_ROWS))
    ranks = pd.DataFrame(features.numeric[rows]).rank(pct=True).fillna(0.5)
    by_cell = ranks.groupby([hits[rows], stretches(times[rows], 3)])
    sizes = by_cell.size()
    if not names or len(sizes) < 6 or sizes.min() < 10:
        return None
    means, spreads = by_cell.mean(), ranks.groupby(hits[rows]).var()
    contrasts = (means.loc[True] - means.loc[False]).to_numpy()
    variances = sum(np.outer(1 / sizes[side], spreads.loc[side]) for side in (True, False)) + 1e-12
    common = np.average(contrasts, axis=0, weights=1 / variances)
    p_values = chdtrc(2, ((contrasts - common) ** 2 / variances).sum(axis=0))
    return names[p_values.argmin()] if p_values.min() < _SIGNIFICANCE / len(names) else None


def _p_of_periods(periods: Ints, residuals: Floats) -> float:
    """Test whether the periods' mean residuals differ, allowing for periods with few rare rows."""
    sizes, variance = np.bincount(periods), residuals.var()
    if len(sizes) < 2 or not variance:
        return 1.0
    statistic = (np.bincount(periods, residuals) ** 2 / sizes).sum() / variance
    kurtosis = max(np.mean(residuals**4) / variance**2 - 3, 0)
    scale = 1 + kurtosis * np.mean(1 / sizes) / 2
    return float(chdtrc((len(sizes) - 1) / scale, statistic / scale))


def _spread(seconds: Floats) -> float:
    return float(np.ptp(np.nanquantile(seconds, [0.1, 0.9])))


def _means(codes: Ints, values: Floats) -> Floats:
    """Return, for each row, the mean of the values that share its code."""
    return (np.bincount(codes, values) / np.bincount(codes).clip(1))[codes]


def _codes(values: Iterable[object]) -> Ints:
    return pd.factorize(values, use_na_sentinel=False)[0]


def _hashed(codes: Ints, salt: int) -> Ints:
    """Give each code a random 64-bit number. A row's sum of them then stands for the row."""
    return np.random.default_rng(salt).integers(-(2**63), 2**63, codes.max() + 1)[codes]
