"""Free text as numbers: a linear score on the TF-IDF of its words, word pairs and letter runs."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.schema import Features, Texts
from rbfflow.model.terms import Scaling

_MAX_CHARACTERS = 5_000
# A long number in a text is mostly a reference, whose digits would tell the order of the rows.
_LONG_NUMBER = re.compile(r"\d{3,}")
_RUN_LENGTHS = (3, 4)
_MAX_WORD = 30


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """A text column's log-odds for each class (one for two classes), and then its length.

    Attributes:
        terms: Words, pairs of words, and runs of letters, which start with `~`. A rare term is
            stored as `hash_term` gives it.
        rarity: Each term's inverse document frequency.
        weights: Of shape (terms, scores).
        scaling: Of the scores and the length.
        marks: Whether a word goes on past a combining mark, such as a vowel sign of Hindi.
    """

    inputs: tuple[str]
    terms: tuple[str, ...]
    rarity: Floats
    weights: Floats
    scaling: Scaling
    marks: bool = False

    @property
    def width(self) -> int:
        return self.scaling.width

    def transform(self, features: Features) -> Floats:
        texts = features.column(self.inputs[0])
        scores = self.tf_idf(texts) @ self.weights
        return self.scaling.scaled(np.column_stack([scores, lengths(texts)]))

    def tf_idf(self, texts: Texts) -> csr_array:
        counts = count_terms(texts, self.place_of, lambda: len(self.terms), self.marks)
        return tf_idf(counts, self.rarity)

    @cached_property
    def place_of(self) -> Callable[[str], int | None]:
        return place_finder(self.terms)

    @property
    def class_directions(self) -> Floats:
        """For each class, the direction of the scores that favors it."""
        scores = self.weights.shape[1]
        return np.array([[-1.0], [1.0]]) if scores == 1 else np.eye(scores)

    def predictive_words(self, most: int) -> list[list[str]]:
        """Return, for each class, the words that predict it most strongly."""
        return [self.common_words(direction, most) for direction in self.class_directions]

    def common_words(self, direction: Floats, most: int) -> list[str]:
        """Return the words that move a text furthest in this direction, preferring common ones."""
        words, pulls = self._named_words
        return _strongest(words, pulls @ direction, most)

    def strongest_words(
        self, texts: Sequence[str], directions: Floats, most: int
    ) -> list[list[str]]:
        """Return the words of each text that move it furthest in its direction."""
        documents = [list(dict.fromkeys(words_of(text, self.marks))) for text in texts]
        pulls = self._word_scores([word for words in documents for word in words])
        parts = np.split(pulls, np.cumsum([len(words) for words in documents], dtype=int))
        return [
            _strongest(words, part @ direction, most)
            for words, part, direction in zip(documents, parts, directions, strict=False)
        ]

    @cached_property
    def _named_words(self) -> tuple[list[str], Floats]:
        whole = [place for place, term in enumerate(self.terms) if not set(" ~#") & set(term)]
        words = [self.terms[place] for place in whole]
        # The rarity is a log, so this is the root of a word's frequency.
        return words, self._word_scores(words) * np.exp(-self.rarity[whole, None] / 2)

    def _word_scores(self, words: list[str]) -> Floats:
        """Return what each word adds to the scores, by itself and by its character n-grams."""
        codes, distinct = pd.factorize(np.array(words, dtype=object))
        counts = count_terms(distinct, self.place_of, lambda: len(self.terms), self.marks)
        return (counts @ (self.rarity[:, None] * self.weights))[codes]


def _strongest(words: list[str], pulls: Floats, most: int) -> list[str]:
    """Return the top words, without those that are much weaker than the first."""
    order = np.argsort(-pulls, kind="stable")[:most]
    return [words[j] for j in order if pulls[j] > 0.2 * pulls.max(initial=0)]


def hash_term(term: str) -> str:
    """Return the form in which a rare term is stored. It starts with `#`, as no word does."""
    return "#" + hashlib.blake2b(term.encode(), digest_size=4).hexdigest()


def place_finder(terms: Sequence[str]) -> Callable[[str], int | None]:
    """Return a function that finds a term among stored ones, as text or by its hash."""
    places = {term: place for place, term in enumerate(terms)}

    def place_of(term: str) -> int | None:
        place = places.get(term)
        return places.get(hash_term(term)) if place is None and term[0] != "~" else place

    return place_of if any(term[0] == "#" for term in terms) else places.get


def words_of(text: str, marks: bool = True) -> list[str]:
    """Split a text into words in lower case, with every long number as 000."""
    text = _LONG_NUMBER.sub("000", text[:_MAX_CHARACTERS].casefold())
    return _word(marks and not text.isascii()).findall(text)


@cache
def _word(marks: bool) -> re.Pattern[str]:
    """Return the pattern of a word. To `re`, neither a combining mark nor a joiner is a letter."""
    signs = (c for c in map(chr, range(0x300, 0x10000)) if unicodedata.category(c)[0] == "M")
    return re.compile(rf"\w[\w{''.join(signs)}\u200c\u200d]*|[!?$%]" if marks else r"\w+|[!?$%]")


def _terms_of(word: str) -> list[str]:
    """Return a word and its runs of letters, which let a misspelt or inflected word count."""
    padded = f" {word[:_MAX_WORD]} "
    return [
        word,
        *("~" + padded[i : i + n] for n in _RUN_LENGTHS for i in range(len(padded) - n + 1)),
    ]


def lengths(texts: Texts) -> Floats:
    """Return the logarithm of one plus each text's length."""
    return np.log1p(np.fromiter(map(len, texts), float, len(texts)))


def count_terms(
    texts: Texts,
    place_of: Callable[[str], int | None],
    width: Callable[[], int],
    marks: bool = True,
) -> csr_array:
    """Count terms, as (texts, `width()`), leaving out those for which `place_of` gives None.

    Each distinct word and pair is looked up once, and a product spreads it over the texts.
    """
    documents = [words_of(text, marks) for text in texts]
    rows = np.repeat(np.arange(len(texts)), np.array([len(words) for words in documents], int))
    codes, words = pd.factorize(np.array(list(chain.from_iterable(documents)), dtype=object))
    paired = rows[1:] == rows[:-1]
    pair_codes, pairs = pd.factorize((codes[:-1] * len(words) + codes[1:])[paired])
    firsts, seconds = np.divmod(pairs, max(len(words), 1))
    phrases = ([f"{a} {b}"] for a, b in zip(words[firsts], words[seconds], strict=True))
    places, starts = _places(chain(map(_terms_of, words), phrases), place_of)
    terms = csr_array(
        (np.ones(len(places), np.float32), places, starts), (len(starts) - 1, width())
    )
    cells = np.append(rows, rows[1:][paired]), np.append(codes, len(words) + pair_codes)
    return (
        csr_array((np.ones(len(cells[0]), np.float32), cells), (len(texts), terms.shape[0])) @ terms
    )


def _places(
    groups: Iterable[list[str]], place_of: Callable[[str], int | None]
) -> tuple[Ints, Ints]:
    places: list[int] = []
    starts = [0]
    for terms in groups:
        places += [place for place in map(place_of, terms) if place is not None]
        starts.append(len(places))
    return np.array(places, np.int64), np.array(starts)


def tf_idf(counts: csr_array, rarity: Floats) -> csr_array:
    """Weigh logarithmic counts by rarity, and scale each text to unit length."""
    values = (1 + np.log(counts.data, dtype=np.float64)) * rarity[counts.indices]
    rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    values /= np.sqrt(np.bincount(rows, values**2))[rows]
    return csr_array((values, counts.indices, counts.indptr), counts.shape)
