"""Would another runtime encode faster, with the same verdicts? `python benchmarks/runtimes.py [PHOTOS [AGENT]]`

It needs `pip install onnx onnxruntime openvino`, and cddm-sample in VIDA_PANDA_DATA. Each runtime encodes the same photos
on the CPU, and a verdict is Round 1 of the agent, by default `siglip2-large-symptoms`.
"""

import copy
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import openvino
import torch

from vida_panda import Study
from vida_panda.agents.local.encoders import unit
from vida_panda.agents.local.symptoms import Symptoms
from vida_panda.agents.local.weights import load_model
from vida_panda.agents.local.zero_shot import Scorer, captions
from vida_panda.data.pixels import view


class Pooled(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.tower = model.vision_model

    def forward(self, pixels: Any) -> Any:
        return self.tower(pixel_values=pixels).pooler_output


@contextmanager
def timed(step: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{step} takes {time.perf_counter() - start:.1f} s")


def runtimes(weights: Any, example: Any, folder: Path) -> Iterator[tuple[str, Callable[[Any], Any]]]:
    yield "torch float32, with oneDNN", Pooled(load_model(weights, "AutoModel", "cpu"))
    yield "torch float32, plain", (plain := Pooled(weights.load("AutoModel")).eval().requires_grad_(False))
    half = copy.deepcopy(plain).to(torch.bfloat16)
    yield "torch bfloat16", lambda pixels: half(pixels.bfloat16()).float()
    with timed("Exporting to ONNX"):
        torch.onnx.export(plain, (example,), path := folder / "tower.onnx", input_names=["pixels"], dynamo=False)
    print(f"The export takes {path.stat().st_size / 1e6:.0f} MB")
    with timed("Loading it in ONNX Runtime"):
        session = onnxruntime.InferenceSession(path)
    yield "ONNX Runtime", lambda pixels: session.run(None, {"pixels": pixels.numpy()})[0]
    for precision in ("f32", "bf16"):  # left to itself, it takes bf16 wherever the processor has it
        with timed(f"Compiling it in OpenVINO, {precision}"):
            compiled = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": precision})
        yield f"OpenVINO, {precision}", lambda pixels, compiled=compiled: compiled(pixels.numpy())[0]


def main(photos: str = "114", agent: str = "siglip2-large-symptoms") -> None:
    study = Study(limit=photos)
    (weights,), collection = study.cast.seat(agent)[0].weights, study.photos()
    symptoms, processor = Symptoms(), weights.load("AutoImageProcessor")
    scorer = Scorer(
        {label: captions(label, symptoms) for label in collection.labels.taxonomy.labels},
        study.engine.models.encoder(weights, "cpu").phrases,
    )
    inputs = [
        processor(images=view(s.photo, "whole photo"), return_tensors="pt").pixel_values for s in collection.specimens
    ]
    with tempfile.TemporaryDirectory() as folder:
        contenders = dict(runtimes(weights, inputs[0], Path(folder)))
        seconds, verdicts = ({name: [] for name in contenders} for _ in range(2))
        for pixels in inputs:  # in turn, so that a change in the machine's speed falls on all alike
            for name, encode in contenders.items():
                time.sleep(0.1)  # for the last runtime's threads to stop spinning
                start = time.perf_counter()
                vector = unit(np.asarray(encode(pixels))[0].astype(float))
                seconds[name].append(time.perf_counter() - start)
                verdicts[name].append(np.argmax(list(scorer.scores(vector).values())))
    for name in contenders:
        same = np.equal(verdicts[name], next(iter(verdicts.values()))).sum()
        print(f"{name:28}{np.median(seconds[name]):.3f} s a view, {same} of {len(inputs)} verdicts the same")


if __name__ == "__main__":
    main(*sys.argv[1:])
