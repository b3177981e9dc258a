"""Learning a text column's vocabulary, and the logistic regression that scores it."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from itertools import count

import numpy as np
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.features import Texts
from rbfflow.data.sampling import balanced_sample
from rbfflow.model.scaling import Scaling
from rbfflow.model.text import Vocabulary, count_terms, lengths, tf_idf
from rbfflow.training.target_encoding import CrossFitting

MAX_TERMS = 20_000
_MAX_TEXTS = 40_000
_MAX_CHARACTERS = 10_000_000
_MAX_WEIGHTS = 200_000
_MIN_TEXTS_PER_TERM = 3
# A word has about ten runs of letters, which at full weight would drown it.
_RUN_WEIGHT = 0.35
_BLOCK_TEXTS = 20_000


def fit_vocabulary(
    name: str, fitting: CrossFitting, scale: Callable[[Floats], Scaling]
) -> tuple[Vocabulary, Floats]:
    """The vocabulary, and the training rows encoded with weights that were fitted without them."""
    texts, y = fitting.training_set.features.column(name), fitting.training_set.y
    length = lengths(texts)
    size = min(_MAX_TEXTS, int(_MAX_CHARACTERS / np.exp(length).mean()))
    sample = balanced_sample(y, size, np.random.default_rng(fitting.seed))
    terms, rarity, X = _common_terms(texts[sample], min(MAX_TERMS, _MAX_WEIGHTS // fitting.width))

    def regress(rows: Bools) -> Floats:
        return _regress(X[rows], y[sample[rows]], fitting.weights[sample[rows]], fitting.width)

    weights, scores = regress(np.ones(len(sample), bool)), np.zeros((len(y), fitting.width))
    for fold in fitting.folds:
        held = np.isin(sample, fold.held_out)
        scores[sample[held]] = X[held] @ regress(~held)

    places = {term: place for place, term in enumerate(terms)}
    rest = np.setdiff1d(np.arange(len(y)), sample)
    for block in np.array_split(rest, 1 + len(rest) // _BLOCK_TEXTS):
        counts = count_terms(texts[block], places.get, lambda: len(terms))
        scores[block] = tf_idf(counts, rarity) @ weights
    numbers = np.column_stack([scores, length])
    scaling = scale(numbers)
    return Vocabulary((name,), terms, rarity, weights, scaling), scaling.scaled(numbers)


def _common_terms(texts: Texts, most: int) -> tuple[tuple[str, ...], Floats, csr_array]:
    places: dict[str, int] = defaultdict(count().__next__)
    counts = count_terms(texts, places.__getitem__, lambda: len(places))
    frequency = np.bincount(counts.indices, minlength=len(places))
    common = np.argsort(-frequency, kind="stable")[:most]
    common = common[frequency[common] >= _MIN_TEXTS_PER_TERM]
    rarity = (1 + np.log((1 + len(texts)) / (1 + frequency[common]))).astype(np.float32)
    terms = np.array(list(places), dtype=object)[common]
    rarity[np.array([term.startswith("~") for term in terms], bool)] *= _RUN_WEIGHT
    return tuple(terms), rarity, tf_idf(counts[:, common], rarity)


def _regress(X: csr_array, y: Ints, sample_weight: Floats, width: int) -> Floats:
    """Weights of shape (terms, width). The network supplies the intercept."""
    weights, classes = np.zeros((X.shape[1], max(width, 2)), np.float32), np.unique(y)
    if X.nnz and len(classes) > 1:
        stretch = _contrasts(X, (y[:, None] == classes) * sample_weight[:, None])
        X = csr_array(
            ((X.data * stretch[X.indices]).astype(np.float32), X.indices, X.indptr), X.shape
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = LogisticRegression(max_iter=30).fit(X, y, sample_weight).coef_.T
        weights[:, classes[-fitted.shape[1] :]] = stretch[:, None] * fitted
    return weights[:, -width:]


def _contrasts(X: csr_array, targets: Floats) -> Floats:
    """How unevenly the classes use each term. The more so, the less its weight is penalized."""
    counts = 1 + csr_array((np.ones(X.nnz), X.indices, X.indptr), X.shape).T @ targets
    contrasts = np.sqrt(np.log(counts / counts.sum(axis=0)).std(axis=1)) + 1e-6
    return contrasts / contrasts.mean()
