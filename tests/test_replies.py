"""Replies as models write them."""

import json
from pathlib import Path

import pandas as pd
import pytest
from loopback import Raw, numbered_photo
from scripted import debater

import vida_panda as vp
from vida_panda.agents.question import Reply
from vida_panda.data.taxonomy import read_taxonomy
from vida_panda.methods.parsing import read_answer

pytestmark = pytest.mark.usefixtures("no_kernel")

CDDM = read_taxonomy("cddm")
PEERS = ["gpt-4.1", "gpt-4.1-mini", "grok-4.20-fast", "qwen-vl"]
PLAIN = "Crop Category: Tomato\nDisease Category: Early Blight\nDiseased: Yes\nReasoning: Rings.\nConfidence: 0.8"
THEIRS = "Crop Category: Potato\nDisease Category: Late Blight\nDiseased: Yes\nReasoning: Rot.\nConfidence: 0.3"


def read(text, finish="stop"):
    return read_answer(Reply(text, finish=finish), CDDM, peers=PEERS, own="claude-haiku")


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", " "),
        PLAIN.replace("\n", "; "),
        PLAIN.replace(": ", ":\n\n"),
        PLAIN.replace(" ", "\u00a0").replace("Tomato", "To\u200bmato"),
        PLAIN.replace("0.8", "80%"),
        PLAIN.replace("0.8", "0,8 (fairly high)"),
        PLAIN.replace("Early Blight", "<Early Blight>"),
        PLAIN.replace("Early Blight", "Early Blight (Alternaria solani)"),
        PLAIN.replace("Early Blight", "early_blight"),
        PLAIN.replace("Early Blight", "Early Blight, not Late Blight"),
        PLAIN.replace("Tomato", "Tomato (Solanum lycopersicum) 🍅"),
        f"```\n{PLAIN}\n```",
        f"Certainly! Here is my assessment of the crop:\n\n{PLAIN}\n\nLet me know if you need more.",
        "## Diagnosis\n" + "\n".join(f"* __{line.replace(':', ':__')}" for line in PLAIN.splitlines()),
        "\n".join(f"✅ {line}" for line in PLAIN.splitlines()),
        "\n".join(f"<b>{line.replace(':', ':</b>')}<br>" for line in PLAIN.splitlines()),
        "| Field | Value |\n|---|---|\n" + "\n".join(f"| {line.replace(':', ' |')} |" for line in PLAIN.splitlines()),
        "| Crop | Disease | Confidence |\n|---|---|---|\n| Tomato | Early Blight | 0.8 |",
        json.dumps({"diagnosis": {"cropCategory": "Tomato", "diseaseCategory": "Early Blight", "confidence": 0.8}}),
        "{'crop': 'Tomato', 'disease': 'Early Blight', 'confidence': 0.8}",
        f"<think>\n{THEIRS}\n</think>\n{PLAIN}",
        f"{THEIRS}\n</think>\n{PLAIN}",
        PLAIN.replace("Rings.", "Rings.\nDisease: Late Blight would be darker.\nCrop: Potato is ruled out."),
        PLAIN.replace("Rings.", "Grok said Crop Category: Potato, Disease Category: Late Blight, Confidence: 0.3."),
        f"Grok said:\n{THEIRS}\n\nMy verdict:\n{PLAIN}",
        f"**Qwen-VL's diagnosis**\n{THEIRS}\nInfluenced By: None\n\nI disagree with Qwen.\n{PLAIN}",
        "> " + THEIRS.replace("\n", "\n> ") + f"\n\n{PLAIN}",
        f"{PLAIN}\n\nFor comparison, GPT-4.1 gave:\n{THEIRS}",
        f"Response to Grok:\n{PLAIN}",
        f"Grok is wrong about the rings\n{PLAIN}",
        "Reasoning: Rings.\n" + PLAIN.replace("Reasoning: Rings.\n", ""),
    ],
)
def test_forms_that_all_say_the_same(text):
    answer = read(text)
    assert (answer.label, answer.confidence) == (("Tomato", "Early Blight"), 0.8)


@pytest.mark.parametrize(
    "disease",
    [
        "Unhealthy",
        "not early blight",
        "Not healthy",
        "Early or Late Blight",
        "Early Blight / Late Blight",
        "Blight",
        "Spot",
        "Unknown",
        "Cannot determine",
        "",
        "<one disease from the list>",
        "Downy Mildew",
    ],
)
def test_diseases_that_are_no_answer(disease):
    assert read(PLAIN.replace("Early Blight", disease)).label is None


@pytest.mark.parametrize(
    "text", ["", "I'm sorry, I can't tell if this tomato has early blight.", f"Grok said:\n{THEIRS}", f"<think>{PLAIN}"]
)
def test_replies_that_are_no_answer(text):
    assert read(text).label is None


def test_cut_off_text_keeps_what_is_whole():
    assert read(PLAIN[: PLAIN.index("ings")], "length").label == ("Tomato", "Early Blight")
    assert read(PLAIN[:-1], "length").confidence is None
    assert read(PLAIN[: PLAIN.index(" Blight")], "length").label is None
    assert read('{"crop": "Tomato", "disease": "Early Blight", "reasoning": "Conc', "length").label == (
        "Tomato",
        "Early Blight",
    )


@pytest.mark.parametrize(
    ("named", "peers"),
    [
        ("Agent Grok", ["grok-4.20-fast"]),
        ("**QWEN VL**", ["qwen-vl"]),
        ("GPT‑4.1 mini", ["gpt-4.1-mini"]),
        ("gpt4.1 & Qwen's halo remark", ["gpt-4.1", "qwen-vl"]),
        ("Grok, Qwen", ["grok-4.20-fast", "qwen-vl"]),
        ("myself (Claude Haiku)", []),
        ("Gemini", []),
        ("N/A", []),
    ],
)
def test_peers_named_loosely(named, peers):
    assert list(read(f"{PLAIN}\nInfluenced By: {named}").influenced_by) == peers


def test_replies_labels_and_file_names_stay_text(panel, server, cli):
    photos = panel(0).photos
    markup = "<img src=x onerror=alert(1)>"
    for number, folder in enumerate(["=1+1,Scab", f"Tomato,{markup}", "Tomato,Early Blight", "Tomato,Early Blight"]):
        photo = numbered_photo(photos / folder / f"{markup}\x1b[2J{number}.png", 4 * number * 5)
    server.script = lambda request: debater(request).replace(
        "Reasoning: ", f"Reasoning: =cmd|' /C calc'!A0 </td>{markup}\x1b[2J"
    )
    assert cli("run", "vida", "--judge", "none").status == cli("run", "panda").status == 0
    for page in [*Path("runs").rglob("*.html"), *Path("runs").rglob("*.svg")]:
        assert "<img src=x" not in page.read_text()
    assert "&lt;img src=x" in Path("runs/panda/report.html").read_text()
    for table in Path("runs").rglob("*.csv"):
        assert not pd.read_csv(table, dtype=str).fillna("").map(lambda cell: cell.startswith(("=", "@"))).any(axis=None)
    assert vp.Run("runs/panda").turns.reasoning[0].startswith("=cmd")
    assert "\x1b" not in cli("diagnose", photo).out


def test_a_huge_reply_is_cut_and_a_huge_response_refused(panel, server, capsys):
    panel(1)
    server.script = lambda r: (
        debater(r) + "\n" + "{[*: " * 100_000 if r.model == "alpha" else Raw(200, b" " * 20_000_000)
    )
    turns = vp.Study().vida()
    assert turns.status.tolist() == ["ok", "failed", "failed"] and len(turns.reply[0]) == 200_000
    assert "over the limit of 16 MiB" in capsys.readouterr().err
