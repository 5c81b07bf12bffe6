"""What may and may not be committed."""

import json
import re
import subprocess

import pytest
from conftest import ROOT

import vida_panda as vp
from vida_panda.agents.question import Question
from vida_panda.agents.user_agent import Asked

PICTURE = re.compile(
    rb"^(\xff\xd8\xff|\x89PNG|GIF8|RIFF|II\*\0|MM\0\*)|image/(jpeg|png|gif|webp)\W{1,12}(base64,)?[\w+/]{100}|<image\b"
)


def committed():
    names = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True).splitlines()
    return [ROOT / name for name in names if (ROOT / name).is_file()]


@pytest.mark.parametrize(
    "content",
    [
        b"\xff\xd8\xff\xe0",
        b'"image/png": "' + b"A" * 200,
        b"data:image/jpeg;base64," + b"A" * 200,
        b'<svg><image href="a"/>',
    ],
)
def test_the_check_sees_a_photo(content):
    assert PICTURE.search(content)


def test_no_photo_is_committed():
    assert [path.name for path in committed() if PICTURE.search(path.read_bytes())] == ["test_repository.py"]


def test_experiments_hold_no_output():
    notebooks = list(ROOT.glob("nbs/experiments/*.ipynb"))
    code = [cell for path in notebooks for cell in json.loads(path.read_text())["cells"] if cell["cell_type"] == "code"]
    assert notebooks and not [cell for cell in code if cell["outputs"]]


def test_recordings_are_small_and_say_which_weights_made_them():
    recordings = list(ROOT.glob("cache/*.jsonl"))
    assert 0 < sum(path.stat().st_size for path in recordings) < 5e6
    lines = [json.loads(line) for path in recordings for line in path.read_text().splitlines()[1:]]
    replies = [
        line["value"]
        for line in lines
        if line["key"].startswith("reply:") and line["value"].get("finish") != "rejected"
    ]
    assert all(re.search("@[0-9a-f]{12}$", reply["served"]) for reply in replies)


def test_the_public_names():
    """A name may join these lists. None may leave."""

    def public(thing):
        return {name for name in dir(thing) if not name.startswith("_")}

    assert public(vp) == {
        "run",
        "diagnose",
        "reproduce",
        "explore",
        "Study",
        "Run",
        "InputError",
        "CacheError",
        "Incomplete",
        *("Agent", "Parameters", "Metric", "Voting", "DiagnosticPanel", "stats", "charts", "findings"),
        *("pack", "replay", "fit"),
    }
    assert public(vp.Study()) == {
        *("vida", "panda", "ageval", "estimate", "photos", "tasks", "agents", "panel", "ask", "judge", "read"),
        *("published", "near_copies", "approve", "note", "report", "options", "given", "voting", "roster", "context"),
        *("protocols", "simulate", "sample_to_match", "read_each"),
    }
    assert public(vp.Run) == {
        "finding",
        "complete",
        "report",
        "turns",
        "tables",
        "figures",
        "export",
        "request",
        "methods",
        "bibtex",
    }
    assert set(vp.explore.__all__) == {
        "debates",
        "confusions",
        "panel",
        "ageval",
        "compare",
        "rate",
        "diagnose",
        "review",
    }
    assert public(Asked(Question("", ()))) == {
        *("image", "choices", "examples", "round", "own", "peers", "prompt"),
        *("role", "draw", "seed"),
    }
