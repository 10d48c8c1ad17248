"""Verdicts, and the reports on stored results and on the current run."""

import pytest

from netbandits.statistics import Estimate, TooFewError, mean
from netbandits.study import FAILS, HOLDS, IN_PART, UNDECIDED, Study, always, verdict


def test_interval_that_contains_the_threshold_is_undecided():
    estimate = Estimate(1.0, 0.5, 1.5)
    assert [estimate.below(threshold) for threshold in (2, 1.25, 0.5)] == [True, None, False]
    assert [estimate.above(threshold) for threshold in (2, 1.25, 0.4)] == [False, None, True]
    assert mean([0.5]).below(1) is None  # one run


@pytest.mark.parametrize(
    ("parts", "expected_verdict", "expected_always"),
    [
        ((True, True), HOLDS, HOLDS),
        ((True, False), IN_PART, FAILS),
        ((True, None), UNDECIDED, UNDECIDED),
        ((False, None), UNDECIDED, FAILS),
        ((False, False), FAILS, FAILS),
        ((True, False, None), IN_PART, FAILS),
    ],
)
def test_verdict_and_always_combine_parts(parts, expected_verdict, expected_always):
    assert (verdict(*parts), always(*parts)) == (expected_verdict, expected_always)


def check_x_is_one(results):
    return verdict(results["x"] == 1), f"It is {results['x']}."


def test_claim_uses_stored_results_and_report_uses_the_current_run(capsys):
    study = Study("test", "quick")
    study.stored["x"], study.made["x"] = 1, 0
    assert study.claim("x is 1", check_x_is_one) == HOLDS
    assert "stored paper-scale results: holds. It is 1." in capsys.readouterr().out
    study.report()
    report = capsys.readouterr().out
    assert "quick scale" in report
    assert "does not hold. It is 0." in report


def test_claim_without_a_stored_result_is_undecided(capsys):
    study = Study("test", "quick")
    study.made["x"] = 1
    assert study.claim("x is 1", check_x_is_one) == UNDECIDED
    assert "holds" not in capsys.readouterr().out


def test_report_catches_too_few_error_but_not_key_error(capsys):
    def check_first_key(results):
        if not results["x"]:
            raise TooFewError("it is empty")
        return HOLDS, results["x"]["first"]

    study = Study("test", "quick")
    study.stored["x"], study.made["x"] = {"first": ""}, {}
    study.claim("x has a first", check_first_key)
    study.report()
    assert "cannot be evaluated: it is empty" in capsys.readouterr().out
    study.made["x"] = {"second": ""}
    with pytest.raises(KeyError):
        study.report()


def test_undefined_intervals_and_nan_values_are_not_printed(capsys):
    assert f"{mean([0.5]):.0%}" == "50%"
    study = Study("test", "quick")
    study.report()
    assert "run the cells above" in capsys.readouterr().out
    study.stored["x"], study.made["x"] = 1, float("nan")
    study.claim("x is 1", check_x_is_one)
    study.report()
    assert capsys.readouterr().out.endswith("cannot be evaluated: the run is too short.\n")


def test_data_sets_are_found_by_directory_name_or_file_names(tmp_path):
    study = Study("test", "quick")
    assert study.measured("", "tutornet") is None
    with pytest.raises(ValueError, match="holds no tutornet/"):
        study.measured(str(tmp_path), "tutornet")
    for directory in (tmp_path / "tutornet", tmp_path / "a copy"):
        directory.mkdir()
        (directory / "tutornet_phd_01.dat").touch()
        assert study.measured(str(directory), "tutornet") == directory
    assert study.measured(str(tmp_path), "tutornet") == tmp_path / "tutornet"
    assert study.measured(str(tmp_path), "seattle") is None
    with pytest.raises(LookupError, match="set measurements to a directory that holds seattle"):
        study.made["better_seattle"]
    (tmp_path / "seattle").mkdir()
    (tmp_path / "seattle" / "packed.tar.xz").touch()
    for directory in (tmp_path, tmp_path / "seattle"):
        assert study.measured(str(directory), "seattle") == tmp_path / "seattle"


def test_invalid_horizon_or_run_count_is_named_in_the_error():
    with pytest.raises(ValueError, match=r"^runs is -2"):
        Study("test", "quick").runs(-2, 3, 20)
    with pytest.raises(ValueError, match=r"^horizon is -2"):
        Study("test", "quick").size(-2, 3, 20)
