"""`--scheduler` on real Dask processes on the loopback interface, with small models of random weights."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scripted import LABELS

import vida_panda as vp
from vida_panda.agents.local import encoders
from vida_panda.agents.local.weights import Weights

# Workers that can read neither the photos nor the model's folder. The first to reach its seventh view kills itself.
# Which one that is stays open, because a worker that starts late may find almost no work left.
PRELOAD = """
import contextlib, os, signal, sys
def refuse(event, arguments):
    if event == "open" and os.environ["PRIVATE"] in str(arguments[0]):
        raise PermissionError(arguments[0])
def dask_setup(worker):
    sys.addaudithook(refuse)
    import vida_panda.agents.local.encoders as encoders
    view, seen = encoders.view, []
    def counted(*which):
        seen.append(which)
        with open("encoded", "a") as file:
            file.write(".")
        if len(seen) == 7:
            with contextlib.suppress(FileExistsError):
                os.mkdir("../one-has-died")
                os.kill(os.getpid(), signal.SIGKILL)
        return view(*which)
    encoders.view = counted
"""


@pytest.fixture
def private(tmp_path):
    """Photos, a model and settings in a folder that the workers may not open."""
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    folder, small = (
        tmp_path / "private",
        {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2},
    )
    words = [
        "?",
        *sorted({word.lower() for label in LABELS for name in label for word in name.split()}),
        "brown",
        "spots",
    ]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    torch.manual_seed(0)
    config = transformers.SiglipConfig(
        text_config=small | {"vocab_size": len(words)}, vision_config=small | {"image_size": 32}
    )
    for part in (
        transformers.SiglipModel(config),
        transformers.SiglipImageProcessor(size={"height": 32, "width": 32}),
        transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="?"),
    ):
        part.save_pretrained(folder / "model")
    (folder / "model/tokenizer_config.json").write_text(
        '{"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "?"}'
    )
    for number in range(40):
        (path := folder / "photos" / ",".join(LABELS[number % 4]) / f"{number}.png").parent.mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(np.random.default_rng(number).integers(0, 256, (3, 3, 3), dtype="uint8")).resize((48, 48)).save(
            path
        )
    agents = "".join(
        f"[agent.{name}]\nprovider = contrastive\nmodel = private/model\nreading = {name}\n"
        for name in ("names", "symptoms")
    )
    Path("settings.ini").write_text(f"[study]\nagents = names, symptoms\ndata = private/photos\n{agents}")
    return folder


@pytest.fixture
def cluster(tmp_path, private):
    with ExitStack() as stack:

        def start(name, *arguments):
            (home := tmp_path / name).mkdir()
            (home / "preload.py").write_text(PRELOAD)
            local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *local, "--scheduler-file", tmp_path / "scheduler.json"],
                cwd=home,
                env=os.environ | {"PRIVATE": str(private), "OMP_NUM_THREADS": "1"},
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        def worker(name):
            return start(name, "worker", "--no-nanny", "--nthreads=1", "--local-directory=.", "--preload=preload.py")

        scheduler = start("scheduler", "scheduler", "--port", "0")
        while not (tmp_path / "scheduler.json").exists() or not (tmp_path / "scheduler.json").read_text().endswith("}"):
            assert scheduler.poll() is None
            time.sleep(0.1)
        address = json.loads((tmp_path / "scheduler.json").read_text())["address"]
        yield SimpleNamespace(address=address, scheduler=scheduler, worker=worker)


def test_killing_a_worker_changes_no_verdict_and_the_run_resumes_anywhere(cluster, private, monkeypatch, capsys):
    workers = {name: cluster.worker(name) for name in ("first", "second")}
    alone = vp.Study(cache="alone").panda()
    assert alone.disease.nunique() > 1 and set(alone.status) == {"ok"}

    with monkeypatch.context() as patch:
        patch.setattr(Weights, "load", None)  # this process may load nothing
        spread = vp.Study(scheduler=cluster.address).panda()
        by_exit_status = {process.poll(): name for name, process in workers.items()}
        assert set(by_exit_status) == {-9, None}
        survivor = by_exit_status[None]
        assert 40 * 3 - 7 <= len(Path(survivor, "encoded").read_text()) <= 40 * 3
        pd.testing.assert_frame_equal(
            spread.drop(columns=["confidence", "reply"]), alone.drop(columns=["confidence", "reply"])
        )
        pd.testing.assert_frame_equal(vp.Study().panda(), spread)

        workers[survivor].kill()
        threading.Timer(3, cluster.scheduler.terminate).start()
        stopped = vp.Study(scheduler=cluster.address, rounds=4).panda()
    assert set(stopped.status[stopped["round"] == 4]) == {"failed"}
    assert "with or without --scheduler" in capsys.readouterr().err
    assert set(vp.Study(rounds=4).panda().status) == {"ok"}
    assert len(vp.Study(scheduler=cluster.address).panda()) == len(spread)  # all cached, so no scheduler is needed


def test_a_wrong_address_is_refused_before_any_work(private, cli):
    result = cli("run", "vida", "--scheduler", "nonsense://127.0.0.1:1")
    assert result.status == 2 and "Start one with `dask scheduler`" in result.err


def test_a_batch_as_a_gpu_takes_it_gives_the_same_vectors(private, monkeypatch):
    weights = Weights(str(shutil.copytree(private / "model", "model")), "1", in_folder=True)
    wanted = [(path.read_bytes(), "close-up") for path in sorted(private.rglob("*.png"))[:5]]
    wanted.insert(2, (b"torn", "close-up"))
    singly = encoders.encode_views(weights, "cpu", wanted)
    assert singly[:2] == [encoders.encode_views(weights, "cpu", [one])[0] for one in wanted[:2]]
    monkeypatch.setattr(encoders, "_on_cpu", lambda model: False)
    at_once = encoders.encode_views(weights, "cpu", wanted)
    assert "not a JPEG" in str(singly.pop(2)) == str(at_once.pop(2)) and len(set(singly)) == 5
    assert np.allclose(*(list(map(encoders._unpack, vectors)) for vectors in (singly, at_once)), atol=1e-5)


@pytest.mark.parametrize("cores", [1, 2, 4])
def test_views_share_out_the_cores_and_leave_torch_as_it_was(cores):
    import torch

    usual = torch.get_num_threads()
    torch.set_num_threads(cores)
    try:
        had = encoders._across_cores(lambda item: (item, torch.get_num_threads()), "abcde")
        assert had == [*((item, 1) for item in "abcd"), ("e", cores)]
        encoders._across_cores(str, "abcd")
        with ThreadPoolExecutor(1) as new:
            assert new.submit(torch.get_num_threads).result() == torch.get_num_threads() == cores
    finally:
        torch.set_num_threads(usual)
