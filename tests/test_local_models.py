"""Real weights on real photos: recomputing gives what was recorded."""

import pandas as pd
import pytest

import vida_panda as vp
from vida_panda.agents.encoders import Encoder, SentenceEncoder
from vida_panda.agents.store import Store
from vida_panda.data.pixels import view
from vida_panda.methods.grading import Case, cases
from vida_panda.methods.proxy import proxy_scores
from vida_panda.study.asking import ask
from vida_panda.study.benchmark import ask_bullseye
from vida_panda.study.judging import PROXY_WEIGHTS
from vida_panda.study.session import Session

pytestmark = pytest.mark.local
VERDICT = ["image", "agent", "round", "crop", "disease", "influenced_by", "unsupported", "status"]


def test_an_empty_cache_gives_the_recorded_debate_and_each_view_is_encoded_once(data, monkeypatch):
    photo = data("cddm-sample")
    options = {"agents": "siglip-symptoms,siglip2-names,siglip2-symptoms", "limit": 5}
    encoded = []
    monkeypatch.setattr("vida_panda.agents.encoders.view", lambda *which: encoded.append(which) or view(*which))
    fresh = vp.Study(**options).panda()
    assert len(encoded) == 5 * 3 * 2  # photos, views and models: two agents share SigLIP2
    pd.testing.assert_frame_equal(fresh[VERDICT], vp.Study(**options, offline=True, cache="other").panda()[VERDICT])

    monkeypatch.setattr(Encoder, "photo", None)  # from here on, nothing may be encoded
    pd.testing.assert_frame_equal(vp.Study(**options).panda(), fresh)
    (diagnosis,) = vp.diagnose(photo / fresh.image[0])
    assert [agent["disease"] for agent in diagnosis["agents"]] == fresh.query(
        "image == image[0] and round == 3"
    ).disease.tolist()


def test_smolvlm_writes_what_it_was_recorded_writing(data):
    data("cddm-sample")
    fresh, recorded = (
        vp.Study(agents="smolvlm", limit=1, **more).vida() for more in ({}, {"offline": True, "cache": "other"})
    )
    pd.testing.assert_frame_equal(fresh[VERDICT], recorded[VERDICT])
    assert fresh.status[0] == "ok" and len(fresh.reasoning[0].split()) > 5


def test_few_shot_agents_give_their_recorded_predictions(data):
    data("bean-leaf-lesions")
    options = {"study": "keyless", "task": "bean-leaf-lesions", "limit": 2, "shots": "0,4"}
    fresh, recorded = (
        ask(Session(options | more), ask_bullseye).turns for more in ({}, {"offline": True, "cache": "other"})
    )
    pd.testing.assert_frame_equal(fresh, recorded)
    assert (fresh.status == "ok").sum() == 10


def test_the_proxy_judge_orders_plain_cases(tmp_path):
    closeness = SentenceEncoder(PROXY_WEIGHTS, Store(tmp_path)).closeness
    diagnoses = ["Tomato / Early Blight", "Tomato / Late Blight", "Blueberry / Healthy"]
    sls = proxy_scores(
        [Case("a", "x", 1, "sls", "", diagnoses[0], diagnosis) for diagnosis in diagnoses], closeness
    ).score
    assert sls[0] == 10 and sls.is_monotonic_decreasing and sls.is_unique

    def irc(*reasonings):
        turn = {"image": "a", "sha256": "0", "round": 2, "status": "ok", "crop": "Tomato", "disease": "Early Blight"}
        turns = pd.DataFrame(
            [
                turn | {"agent": agent, "reasoning": text}
                for agent, text in zip(("gpt", "grok"), reasonings, strict=True)
            ]
        )
        return proxy_scores(
            cases(turns.assign(true_crop="", true_disease=""), ["irc"], ["gpt", "grok"]), closeness
        ).score[0]

    rings, curl = "Brown spots with concentric rings.", "The blade is curled and wilting."
    assert irc(rings, "I see dark lesions with target-like rings.") > irc(rings, curl) + 2
    assert irc(f"Tomato Early Blight, Grok. {rings}", f"Tomato Early Blight, GPT. {curl}") < irc(rings, curl) + 1
