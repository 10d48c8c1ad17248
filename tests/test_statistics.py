"""Intervals over runs have Student's width and their stated coverage, in tables and in plots."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats

from netbandits import combinatorial as cb
from netbandits import simulate
from netbandits import statistics as stats
from netbandits.plots import plot_regret


def test_mean_interval_matches_students_t():
    sample = [1.0, 2.0, 4.0, 8.0, 10.0]
    expected = scipy.stats.ttest_1samp(sample, 0).confidence_interval()
    assert stats.mean(sample) == pytest.approx((5, *expected))
    assert stats.mean(pd.DataFrame(sample)) == pytest.approx((5, *expected))
    # 1,000 resamples give the standard error to about 2%.
    assert stats.bootstrap(np.mean, sample) == pytest.approx((5, *expected), abs=0.3)


def test_samples_are_paired():
    sample, t = np.random.default_rng(0).normal(10, 2, 40), np.array([10, 100, 1000])
    assert stats.ratio(3 * sample, sample) == pytest.approx((3, 3, 3))
    assert stats.ratio(3 * pd.Series(sample), pd.Series(sample)[::-1]) == pytest.approx((3, 3, 3))
    assert stats.ratio(-3 * sample, sample) == pytest.approx((-3, -3, -3))
    assert stats.exponent(pd.DataFrame(np.outer(t**0.7, sample), t)) == pytest.approx((0.7,) * 3)


def test_ratio_interval_ends_have_a_p_value_of_5_percent():
    numerator, denominator = np.array([[3.0, 9, 4, 7, 5], [2, 3, 1, 4, 3]])
    for end in stats.ratio(numerator, denominator)[1:]:
        assert scipy.stats.ttest_1samp(numerator - end * denominator, 0).pvalue == pytest.approx(
            0.05
        )
    assert stats.ratio(numerator, denominator - 2.5) == pytest.approx((56, -np.inf, np.inf))


@pytest.mark.parametrize("run_count", [4, 8])
@pytest.mark.parametrize("numerator_mean", [10, 1])
def test_the_interval_of_a_ratio_covers_95_percent(run_count, numerator_mean):
    samples = np.random.default_rng(0).normal([[numerator_mean], [5]], 1, (2_000, 2, run_count))
    intervals = [stats.ratio(*pair) for pair in samples]
    coverage = np.mean([low < numerator_mean / 5 < high for _, low, high in intervals])
    assert coverage == pytest.approx(0.95, abs=0.02)  # four standard errors


def test_the_interval_of_an_exponent_covers_at_least_92_percent(monkeypatch):
    monkeypatch.setattr(stats, "_RESAMPLES", 100)  # fewer resamples only lower the coverage
    t, noise = np.array([10, 100, 1000]), np.random.default_rng(0).normal(1, 0.2, (600, 3, 5))
    intervals = [stats.exponent(pd.DataFrame(t[:, None] ** 0.5 * runs, t)) for runs in noise]
    assert 0.92 <= np.mean([low < 0.5 < high for _, low, high in intervals]) <= 0.98


def test_plot_band_matches_the_mean_interval(small_env):
    results = simulate(small_env, {"CLRMR": cb.CLRMR(2)}, 100, runs=5)
    band = plot_regret(results).collections[0].get_paths()[0].vertices
    ends = band[band[:, 0] == 100, 1]
    assert (ends.min(), ends.max()) == pytest.approx(stats.mean(results.final())[1:])
