"""However a log was saved, it gives the result of the clean one."""

from datetime import UTC, datetime

import pytest

from tests.logs.forms import FORMS, as_csv, essentials
from tests.logs.writer import Log, full_log, report, reports


def test_the_clean_log(analyze):
    [run] = analyze(full_log().text)["runs"]

    assert (run["triton_version"], run["startup_seconds"]) == ("2.51.0", 12)
    assert [(load["model"], load["outcome"], load["seconds"]) for load in run["loads"]] == [
        ("ranker", "loaded", 10),
        ("größe", "loaded", 4),
        ("broken", "failed", 3),
    ]
    assert run["loads"][2]["failure"] == 'Internal: no "plan" file'
    counts = [
        tuple(each[name] for name in ("model_instance", "executions", "requests", "rows"))
        for each in run["instances"]
    ]
    assert counts == [("größe_0", 4, 4, 8), ("ranker_0_0", 1, 2, None), ("ranker_0_1", 1, 1, None)]
    assert [finding["code"] for finding in run["findings"]] == ["load_failed", "cold_start"]


@pytest.mark.parametrize("quoted", [False, True], ids=["plain", "quoted"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(analyze, form, quoted):
    saved = FORMS[form](full_log(quoted=quoted).text)

    assert essentials(analyze(saved)) == essentials(analyze(full_log().text))


def test_a_csv_export_differs_only_in_the_quotes_of_a_failure(analyze):
    [run], [clean] = (analyze(form(full_log(quoted=True).text))["runs"] for form in (as_csv, str))

    assert (run["loads"][:2], run["instances"]) == (clean["loads"][:2], clean["instances"])


def test_iso_times_give_the_same_result_and_a_warning(analyze):
    analysis = analyze(full_log(iso=True, quoted=True).text)

    assert essentials(analysis) == essentials(analyze(full_log().text))
    assert "whole seconds" in analysis["notes"][0]


@pytest.mark.parametrize("day", [(2023, 12, 31), (2024, 2, 28), (2024, 2, 29)])
def test_midnight_in_a_log_with_no_year(day):
    log = Log(datetime(*day, 23, 59, 50, tzinfo=UTC)).boot().load(1, 64, "m").ready(65)

    assert report(log).startup_seconds == 65


def test_interleaved_containers_are_runs_of_their_own():
    fast = Log().boot().load(1, 2, "m").ready(3, "2.22.0").lines
    slow = Log().boot().load(1, 60, "m").ready(61, "2.34.0").lines
    mixed = "".join(f"old-1  | {a}\nnew-1  | {b}\n" for a, b in zip(fast, slow, strict=True))

    assert [(run.container, run.triton_version, run.startup_seconds) for run in reports(mixed)] == [
        ("old-1", "2.22.0", 3),
        ("new-1", "2.34.0", 61),
    ]
