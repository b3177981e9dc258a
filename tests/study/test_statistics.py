from itertools import product

import numpy as np
import pytest
from scipy import stats

from rbfflow.reports.study import cliques
from rbfflow.study import statistics

SCORES = np.array([[0.9, 0.8, 0.7], [0.9, 0.7, 0.8], [0.6, 0.9, 0.5], [0.6, 0.5, 0.4]])


def test_the_best_has_rank_one_and_rounding_error_is_a_tie():
    scores = np.array([[0.1 + 0.2, 0.3, 0.2], [0.9, 0.5, 0.7]])
    assert statistics.mean_ranks(scores).tolist() == [1.25, 2.25, 2.5]


def test_friedman_and_iman_davenport_by_hand():
    # The rank sums are 5, 8 and 11: χ² = 12 / (4·3·4) · (25 + 64 + 121) − 3·4·4.
    test = statistics.friedman(SCORES)
    assert test.chi_square == pytest.approx(4.5)
    assert test.f == pytest.approx(3 * 4.5 / (8 - 4.5))
    assert test.p == pytest.approx(stats.f.sf(27 / 7, 2, 6))


def test_two_blocks_that_agree_are_not_significant():
    assert statistics.friedman(np.array([[3.0, 2, 1], [6, 5, 4]])).p == pytest.approx(1 / 6)


def test_equal_scores_differ_by_no_test():
    assert statistics.friedman(np.ones((5, 3))).p == 1
    assert statistics.wilcoxon_p(np.zeros(5)) == 1
    assert statistics.corrected_t_p(np.zeros(5), 0.25) == 1


def test_the_critical_difference_of_two_recipes_is_the_normal_test():
    assert statistics.critical_difference(16, 2) == pytest.approx(1.96 / 4, abs=1e-4)
    assert statistics.rank_p(np.array([1.96 / 4]), 16, 2) == pytest.approx(0.05, abs=1e-4)


def test_the_critical_difference_is_exceeded_by_chance_once_in_twenty():
    ranks = np.random.default_rng(0).random((4000, 40, 5)).argsort(axis=2).mean(axis=1)
    exceeded = np.ptp(ranks, axis=1) >= statistics.critical_difference(40, 5)
    assert exceeded.mean() == pytest.approx(0.05, abs=0.012)


def test_holm_by_hand():
    adjusted = statistics.holm(np.array([0.04, 0.01, 0.03, 0.6]))
    assert adjusted == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_wilcoxon_against_every_assignment_of_signs():
    differences = np.array([0.01, -0.02, 0.03, 0.04, 0, 0.05, 0.06, 0.07])
    sums = np.array(list(product([-1, 1], repeat=7))) @ np.arange(1, 8)
    assert statistics.signed_rank_sum(differences) == 24
    assert statistics.wilcoxon_p(differences) == pytest.approx(np.mean(np.abs(sums) >= 24))
    assert statistics.tally(differences) == (6, 1, 1)


def test_the_corrected_t_test_shrinks_the_plain_one():
    differences = np.array([0.02, 0.05, -0.01, 0.03, 0.04])
    plain = stats.ttest_1samp(differences, 0)
    assert statistics.corrected_t_p(differences, 0) == pytest.approx(plain.pvalue)
    # √((1/5) / (1/5 + 1/4)) = 2/3
    expected = 2 * stats.t.sf(plain.statistic * 2 / 3, 4)
    assert statistics.corrected_t_p(differences, 1 / 4) == pytest.approx(expected)


def test_the_diagram_joins_only_the_longest_runs():
    assert list(cliques([1, 1.5, 2, 2.6, 5], 1.2)) == [(0, 2), (1, 3)]
