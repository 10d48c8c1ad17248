"""The policies on a table of rates, the SNR forecaster and the radio links."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, j0

from netbandits import Bernoulli, Queues, Trial, load_learner, simulate
from netbandits import capacity as cap
from netbandits.extensions.link_adaptation.forecaster import create_forecaster
from netbandits.extensions.link_adaptation.table import compute_shannon_db
from netbandits.jit.dispatch import compile_native
from netbandits.testing import check_policy

ROOT = Path(__file__).parents[2]
RATES = np.array(cap.NR_RATES)
POLICIES = [cap.LinkAdapter(RATES), cap.LinkAdapter(RATES, 3, target=0.1)]
POLICIES += [cap.TableOLLA(RATES), cap.TableThompson(RATES)]
BASELINES = {
    f"{t} {s}": cap.TableOLLA(RATES, t, s) for t in (0.05, 0.1, 0.3) for s in (0.1, 0.5, 2)
}
BASELINES |= {f"{discount}": cap.TableThompson(RATES, discount) for discount in (0.98, 0.999)}


def compute_goodput_ratios(env, horizon, start=0, runs=5, policy=None, **feedback_options):
    """Return each run's goodput over the genie's, from slot `start`."""
    ratios = []
    for run in range(runs):
        trial = Trial(env, policy or cap.LinkAdapter(env.rates), run=run, **feedback_options).play(
            start
        )
        before = np.array(trial.score())
        regret, reward = trial.play(horizon - start).score() - before
        ratios.append(reward / (regret + reward))
    return np.array(ratios)


@compile_native
def _forecast_in_place(forecaster, series):
    for t in range(len(series)):
        series[t] = forecaster.forecast(series[t], t + 1)[0]


def compute_forecasts(reports, age=1):
    """Return the forecast for each slot, in dB. A NaN in `reports` is a slot with no report."""
    series = reports.copy()
    _forecast_in_place(create_forecaster(age), series)
    return series


@pytest.mark.parametrize("policy", POLICIES, ids=lambda policy: type(policy).__name__)
def test_policies_satisfy_the_policy_contract(policy):
    check_policy(
        policy,
        cap.FadingLink(
            report_age=getattr(policy, "report_age", 1), report_every=2, report_noise_db=1
        ),
    )


@pytest.mark.parametrize("policy", POLICIES, ids=lambda policy: type(policy).__name__)
def test_a_cancelled_ask_does_not_affect_later_choices(policy):
    rng, first, second = np.random.default_rng(0), policy.start(1), policy.start(1)
    for _ in range(300):
        report, other = (None if rng.random() < 0.3 else rng.normal(10, 4) for _ in range(2))
        first.ask(other)
        first.cancel()
        rate = first.ask(report)
        assert rate == second.ask(report) == RATES[first.row]
        first.tell(rate < 2), second.tell(rate < 2)


def test_a_learner_saved_with_pending_asks_continues_identically(tmp_path):
    learner = Trial(cap.FadingLink(report_age=3), POLICIES[1], delay=3).play(500).learner
    learner.save(tmp_path / "learner")
    loaded = load_learner(tmp_path / "learner")
    assert (loaded.row, loaded.waiting) == (learner.row, [497, 498, 499])
    for t in range(100):
        assert loaded.ask(10 + np.sin(t)) == learner.ask(10 + np.sin(t))
        loaded.tell(t % 7 > 0), learner.tell(t % 7 > 0)
    with pytest.raises(ValueError, match="another problem"):
        cap.LinkAdapter(RATES[::-1], 3, 0.1).start(in_flight=4).restore(learner.snapshot())


def test_nr_rates_and_shannon_limits_match_known_values():
    assert len(RATES) == 29
    assert RATES[[0, 9, 10, 16, 17, 28]].round(4).tolist() == [
        *(0.2344, 1.3262, 1.3281, 2.5703, 2.5664, 5.5547)
    ]
    assert compute_shannon_db([1, 2, 4]) == pytest.approx(10 * np.log10([1, 3, 15]))


def test_table_olla_matches_a_worked_example():
    learner = cap.TableOLLA([2, 1, 4], target=0.2, step_db=2, gap_db=0).start()
    sent = []  # the thresholds are 4.77, 0 and 11.76 dB; the offset goes 0, -2, -1.5, -1
    for report, ack in ((12, False), (12, True), (6, True), (None, True)):
        sent.append(learner.ask(report))
        learner.tell(ack)
    assert sent == [4, 2, 1, 2]


def test_fading_is_rayleigh_with_clarkes_spectrum():
    env = cap.FadingLink(10, speed=15)
    snr_paths = [env.sample_snr_path(np.random.default_rng(seed)) for seed in range(20)]
    power = 10 ** (np.array([[*block(0), *block(4096)] for block in snr_paths]) / 10 - 1)
    assert power.mean() == pytest.approx(1, abs=0.02)
    assert (power < 0.5).mean() == pytest.approx(1 - np.exp(-0.5), abs=0.02)
    for lag in (1, 3, 7):
        correlation = np.corrcoef(power[:, lag:].ravel(), power[:, :-lag].ravel())[0, 1]
        assert correlation == pytest.approx(j0(2 * np.pi * 0.08756 * lag) ** 2, abs=0.04)
    assert snr_paths[0](4000)[96:] == pytest.approx(snr_paths[0](4096)[:-96], abs=1e-6)


def test_reports_are_delayed_and_scores_match_the_log():
    series = np.random.default_rng(0).normal(8, 5, 4_200)
    env = cap.RecordedLink(series, report_age=3, report_every=2)
    trial, reports = Trial(env, cap.TableOLLA(RATES), log=True), []
    for _ in series:
        reports += trial.episode.get_observation()
        trial.step()
    assert reports == [None if t < 3 or t % 2 == 0 else series[t - 3] for t in range(len(series))]
    log = trial.log()
    goodputs = RATES * expit((series[:, None] - 10 * np.log10(2**RATES - 1) - 2) / 0.3)
    goodput = goodputs[log["rate"].to_numpy()[:, None] == RATES].sum()
    assert trial.score() == pytest.approx((goodputs.max(axis=1).sum() - goodput, goodput))
    assert trial.episode.summary()["error_rate"] == pytest.approx(1 - log["success"].mean())


def test_the_qr_factors_solve_the_weighted_least_squares_problem():
    power, forecaster = np.random.default_rng(0).uniform(1, 2, 120), create_forecaster(2)
    for t, value in enumerate([*power, 1]):
        forecaster.forecast(10 * np.log10(value), t + 1)
    rows = []
    for origin in range(16, 115):
        scale = max(power[end - 16 : end + 1].mean() for end in (origin, origin + 5))
        differences = np.diff(power[origin - 16 : origin + 1][::-1])
        rows.append(np.append(differences, power[origin + 2 : origin + 6] - power[origin]) / scale)
    rows = np.array(rows) * np.sqrt(0.999) ** np.arange(len(rows))[::-1, None]
    triangle = forecaster.fit[0].triangle
    actual = np.linalg.solve(triangle[:, :16] + np.eye(16), triangle[:, 16:])
    expected = np.linalg.lstsq(rows[:, :16], rows[:, 16:], rcond=None)[0]
    assert actual == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("age", "every", "period", "tolerance"), [(1, 1, 9, 0.01), (6, 1, 9, 0.01), (2, 5, 150, 0.1)]
)
def test_a_sinusoid_is_forecast_accurately(age, every, period, tolerance):
    slots = np.arange(1_500)
    reports, snrs = 10 * np.log10(3 + np.sin(2 * np.pi * np.array([slots - age, slots]) / period))
    actual = compute_forecasts(np.where(slots % every, np.nan, reports), age)
    assert np.abs(actual - snrs)[1_000:].max() < tolerance


@pytest.mark.parametrize(("speed", "age", "min_ratio"), [(3, 4, 1.05), (15, 1, 1.2), (15, 4, 1.4)])
def test_goodput_exceeds_that_of_every_tuned_baseline(speed, age, min_ratio):
    env = cap.FadingLink(15, speed, report_age=age)
    policies = BASELINES | {"adapter": cap.LinkAdapter(RATES, age)}
    goodput = simulate(env, policies, 2_000, 4, delay=age - 1).final("reward").mean()
    assert goodput["adapter"] > min_ratio * goodput.drop("adapter").max()


@pytest.mark.parametrize("speed", [0.3, 3, 15])
def test_goodput_without_reports_exceeds_that_of_every_baseline(speed):
    env = cap.FadingLink(15, speed, report_age=None)
    goodput = simulate(env, BASELINES | {"adapter": POLICIES[0]}, 5_000, 6).final("reward").mean()
    assert goodput.idxmax() == "adapter"


@pytest.mark.parametrize("age", [1, None])
@pytest.mark.parametrize("target", [0.03, 0.1, 0.3])
def test_the_target_error_rate_is_met(age, target):
    env, policy = (
        cap.FadingLink(13, 8, branches=3, report_age=age),
        cap.LinkAdapter(RATES, 1, target),
    )
    error_rates = simulate(env, {"adapter": policy}, 5_000, 4, delay=(0, 3), loss=0.1).runs[
        "error_rate"
    ]
    assert error_rates.to_numpy() == pytest.approx(target, rel=0.2)


@pytest.mark.parametrize("age", [1, None])
@pytest.mark.parametrize(("before", "after"), [(30, 5), (-30, 15), (5, 25)])
def test_goodput_recovers_after_snr_steps_and_outages(age, before, after):
    env = cap.RecordedLink(np.repeat([before, after], 3_000), report_age=age)
    assert compute_goodput_ratios(env, 3_600, 3_300 if 0 < before < after else 3_100).min() > 0.85


@pytest.mark.parametrize("age", [1, None])
def test_the_lowest_rate_is_sent_when_every_rate_fails(age):
    log = (
        Trial(cap.RecordedLink([-30], True, report_age=age), POLICIES[0], log=True).play(999).log()
    )
    assert (log["rate"][100:] == RATES[0]).mean() > 0.8


@pytest.mark.parametrize("age", [1, None])
@pytest.mark.parametrize("faulty_row", range(6))
def test_a_row_that_always_fails_is_skipped(age, faulty_row):
    rates, gaps = [0.5, 1, 1.5, 2, 3, 4], np.where(np.arange(6) == faulty_row, 100, 2)
    series = np.repeat([-30, 12], [200, 3_000])
    env = cap.RecordedLink(series, rates=rates, gap_db=gaps, report_age=age)
    assert compute_goodput_ratios(env, 3_200, 1_200).min() > 0.9


@pytest.mark.parametrize("outlier_db", [1e6, -1e6, 60])
@pytest.mark.parametrize("slot", [0, 400])
def test_one_outlying_report_does_not_reduce_later_goodput(outlier_db, slot):
    goodput = []
    for has_outlier in (False, True):
        trial = Trial(cap.FadingLink(15, 15), POLICIES[0]).play(slot)
        trial.episode.compiled.reports[slot + 1] += outlier_db * has_outlier
        before = trial.play(300).score()[1]
        goodput.append(trial.play(700).score()[1] - before)
    assert goodput[1] > 0.97 * goodput[0]


def play_reports(policy, reports, snrs, loss=0.0):
    """Return each slot's expected goodput, with immediate ACKs."""
    learner, goodput = policy.start(), []
    p_success = (1 - loss) * expit((snrs[:, None] - compute_shannon_db(RATES) - 2) / 0.3)
    for report, row, draw in zip(
        reports, p_success, np.random.default_rng(0).random(len(snrs)), strict=True
    ):
        goodput.append(learner.ask(None if np.isnan(report) else report) * row[learner.row])
        learner.tell(draw < row[learner.row])
    return np.array(goodput)


def sample_fading(slots, speed=3):
    block = cap.FadingLink(15, speed).sample_snr_path(np.random.default_rng(1))
    return np.concatenate([block(first) for first in range(0, slots, 4096)])[:slots]


@pytest.mark.parametrize(("report_count", "period"), [(4, 5), (7, 10), (2, 10), (2, 40), (1, None)])
def test_irregular_reports_beat_olla_and_do_not_reduce_goodput(report_count, period):
    snrs, rng = sample_fading(20_000), np.random.default_rng(0)
    has_report = (
        np.arange(len(snrs)) % period < report_count if period else rng.random(len(snrs)) < 0.1
    )
    reports = np.where(has_report, np.roll(snrs, 4) + rng.normal(0, 0.5, len(snrs)), np.nan)
    adapter, olla, blind = (
        play_reports(policy, inputs, snrs).mean()
        for policy, inputs in (
            (cap.LinkAdapter(RATES, 4), reports),
            (cap.TableOLLA(RATES, 0.2, 1), reports),
            (cap.LinkAdapter(RATES, 4), reports * np.nan),
        )
    )
    assert adapter > max(1.05 * olla, 0.98 * blind)


def test_forecasts_are_bounded_under_heavy_tailed_reports():
    for seed in range(6):
        rng = np.random.default_rng(seed)
        reports = rng.normal(0, 30, 60).repeat(50) + rng.standard_cauchy(3_000) * (seed % 2)
        reports[rng.random(3_000) < rng.random(10).repeat(300)] = np.nan
        reports[0] = 0
        assert compute_forecasts(reports, seed).max() < min(np.nanmax(reports), 200) + 15


def test_goodput_recovers_when_reports_become_informative():
    snrs = sample_fading(60_000, 8)
    informative = np.roll(snrs, 1)
    initially_random = np.where(
        np.arange(60_000) < 50_000, np.random.default_rng(0).normal(15, 5, 60_000), informative
    )
    recovered, reference = (
        play_reports(POLICIES[0], inputs, snrs)[55_000:].mean()
        for inputs in (initially_random, informative)
    )
    assert recovered > 0.93 * reference


def test_rate_independent_losses_do_not_lower_the_rate():
    snrs = sample_fading(8_000)
    lossy, lossless = (
        play_reports(POLICIES[0], np.roll(snrs, 1), snrs, p).mean() for p in (0.5, 0)
    )
    assert lossy > 0.85 * lossless / 2


def test_the_target_error_rate_is_met_with_a_long_ack_delay():
    env, policy = cap.FadingLink(13, 8, branches=3), cap.LinkAdapter(RATES, target=0.1)
    error_rates = simulate(env, {"adapter": policy}, 30_000, 2, delay=200).runs["error_rate"]
    assert error_rates.between(0.08, 0.12).all()


def test_goodput_is_near_the_genies_on_random_tables():
    rng = np.random.default_rng(0)
    for size in (1, 2, 3, 8, 40):
        rates = rng.choice(RATES[:20], size)
        env = cap.FadingLink(18, 5, rates=rates, branches=2)
        assert compute_goodput_ratios(env, 1_500, 500, 2, delay=(0, 4), loss=0.2).min() > 0.9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cap.LinkAdapter([]), "1 to 1,024 rates"),
        (lambda: cap.LinkAdapter([1, 0]), r"rates\[1\] is 0"),
        (lambda: cap.LinkAdapter([1, np.nan]), "NaN"),
        (lambda: cap.LinkAdapter([1], -1), "report_age"),
        (lambda: cap.LinkAdapter([1], target=10), "target"),
        (lambda: POLICIES[0].start().ask(np.nan), "or None"),
        (lambda: POLICIES[0].start().ask("3"), "or None"),
        (lambda: POLICIES[0].start().ask([1, 2]), "one finite number"),
        (lambda: cap.RecordedLink([[1, 2], [3, 4]]), "one SNR for each slot"),
        (lambda: cap.FadingLink(rates=[1, 1], gap_db=[1, 2]), "same rate"),
        (lambda: Trial(cap.RecordedLink([1, 2]), POLICIES[0]).play(3), "loop=True"),
        (lambda: Trial(cap.FadingLink(), cap.LinkAdapter([1, 2])), "another table"),
        (lambda: Trial(cap.FadingLink(report_age=4), POLICIES[0]), "4 slots old"),
        (lambda: Trial(cap.FadingLink(), cap.OLLA()), "chooses rates"),
        (lambda: Queues(cap.FadingLink(), Bernoulli(0.1)), "no users"),
    ],
)
def test_invalid_input_is_rejected(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_the_benchmark_runs_the_documented_adapter():
    source = re.search(r"(?s)class Ours.*?\.row\n", (ROOT / "docs/link-adaptation.md").read_text())[
        0
    ]
    assert source in (ROOT / "benchmarks" / "on_linkgym.py").read_text()
    scope = {"cap": cap}
    exec(source, scope)
    adapter, rows = scope["Ours"](delay=2), []
    adapter.reset()
    for t in range(200):
        report = {"ack": rows[t - 2] <= 12, "sinr_wideband_db": 9.0} if t >= 2 else None
        rows.append(adapter.act(None, {"report": report}))
    assert np.median(rows[100:]) == 12
