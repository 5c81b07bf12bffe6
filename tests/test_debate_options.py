"""The options of the debate, and diagnosing with a calibration, against the scripted loopback server."""

import json
import re
from pathlib import Path

import pytest
from loopback import numbered_photo
from scripted import AGENTS, LABELS, debater

import vida_panda as vp

pytestmark = pytest.mark.usefixtures("no_kernel")


def final(turns):
    return turns[turns["round"] == 3].set_index(["image", "agent"]).disease


def test_selective_debate_and_early_stopping_ask_only_what_they_need(panel, server):
    panel(10)
    assert vp.Study(debate="selective,early-stop").estimate("panda").calls.sum() == 90
    selective = vp.Study(debate="selective").panda()
    assert len(server.requests) == selective.asked.sum() == 30 + 7 * 6  # columns 0, 1 and 6 start unanimous
    both = vp.Study(debate="selective+early-stop").panda()
    assert sorted({int(image[-5]) for image in both.image[both.asked & (both["round"] == 3)]}) == [5, 9]
    assert len(server.requests) == 72 and len(both) == 90
    assert final(selective).equals(final(vp.Study().panda()))


def test_enforcing_undoes_changes_without_new_evidence(panel, server):
    panel(10)
    turns = vp.Study(debate="enforce-evidence").panda()
    assert (turns[turns.agent == "charlie"].groupby("image").disease.nunique() <= 1).all()
    assert (turns[turns.agent == "bravo"].groupby("image").disease.nunique() == 2).sum() == 2
    server.script = lambda request: debater(request).replace("a ring", "It is brown")
    restating = vp.Study(debate="enforce-evidence", cache="other").panda()
    assert (
        restating.groupby(["image", "agent"]).disease.nunique() <= 1
    ).all() and restating.unsupported.sum() > turns.unsupported.sum()


def test_anonymous_peers_are_credited_under_their_real_names(panel, server):
    panel(10)

    def credit_alpha(request):
        alias = re.search(r"- (Panellist \d):.*Mark 0-", request.text)
        return debater(request).replace("Alpha", alias[1] if alias else "None")

    server.script = credit_alpha
    turns = vp.Study(debate="anonymous").panda()
    assert not any(re.search("|".join(AGENTS), request.text, re.I) for request in server.requests)
    assert set(turns.influenced_by.dropna()) == {"alpha"} and turns.influenced_by.count() == 20


def test_a_track_record_must_come_from_other_photos(panel, server):
    panel(10)
    for number in range(100, 110):
        numbered_photo(Path("earlier", ",".join(LABELS[number % 4]), f"{number}.png"), number)
    record = vp.run("vida", data="earlier", judge="none").folder
    vp.Study(debate="track-record", track_record=record).panda()
    assert all(
        "- alpha (right on 70% of an earlier run):" in r.text
        for r in server.requests
        if r.round > 1 and r.model != "alpha"
    )
    with pytest.raises(vp.InputError, match="shares 10 photos"):
        vp.Study(debate="track-record", track_record=record, data="earlier").panda()
    with pytest.raises(vp.InputError, match="track_record DIR"):
        vp.Study(debate="track-record").panda()

    rules = vp.run("consensus", source=str(record)).tables["rules"].set_index("rule").accuracy
    assert (rules["majority"], rules["ceiling"]) == (0.5, 0.8)


def test_the_ablation_measures_each_option(panel, server):
    panel(10, input_price=1, output_price=10)
    run = vp.run("ablation", panels="only: alpha, bravo", variants="selective+early-stop,no-peers")
    table = run.tables["variants"].set_index("variant")
    assert table.calls.tolist() == [90, 57, 90] and table.cost.tolist() == pytest.approx([0.09, 0.057, 0.09])
    assert table.calls_saved["selective+early-stop"] == 0.55 and (run.folder / "figures/ablation-options.svg").is_file()
    alone = [request for request in server.requests if "on your own" in request.text]
    assert len(alone) == 60 and all(len(set(re.findall(r"Mark (\d)", request.text))) <= 1 for request in alone)


def test_a_calibration_belongs_to_its_panel_and_classes(panel, server, cli):
    photos = panel(60).photos
    server.script = lambda r: (
        f'{{"prediction": "{"no" if r.photos == [4000] else "yes"}"}}' if "show a plant" in r.text else debater(r)
    )
    sure, unsure, cup = (
        numbered_photo(Path("a.png"), 100),
        numbered_photo(Path("b.png"), 106),
        numbered_photo(Path("cup.png"), 4000),
    )

    uncalibrated = cli("diagnose", sure, photos / "Apple,Black Rot/secret-7.png")
    assert (
        "%" not in uncalibrated.out
        and "no percentage is promised" in uncalibrated.out
        and uncalibrated.out.count("refer to an") == 1
    )

    assert cli("run", "calibration", "--data", photos, "--out", "mine").status == 0
    result = cli("diagnose", sure, unsure, cup, "-p", "calibration", "mine", "--json")
    sure, unsure, cup = json.loads(result.out)
    assert (sure["disease"], sure["refer"], sure["coverage"]) == ("Early Blight", False, 0.9) and sure[
        "probability"
    ] > 0.8
    assert unsure["refer"] and unsure["shortlist"][0]["disease"] == unsure["disease"]
    assert (cup["status"], cup["disease"], cup["refer"]) == ("no plant", None, True)
    assert sum(request.photos == [4000] for request in server.requests) == 1
    assert "other settings" in cli("diagnose", "a.png", "-p", "calibration", "mine", "--agents", "alpha,bravo").err


def test_a_pilot_of_reproduce_goes_on_without_the_calibration(panel, server, cli):
    settings = panel(10).settings
    settings.write_text(settings.read_text().replace("data = photos", ""))  # or they would be a few-shot task too
    result = cli("reproduce", "--study", "default", "--data", "photos", "--judge", "none", "--dry-run")
    assert result.status == 0 and "Not run: calibration. A calibration needs at least 20" in result.err
    assert cli("run", "calibration", "--data", "photos").status == 2 and not server.requests
