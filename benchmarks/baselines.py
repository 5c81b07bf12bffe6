"""What we are measured against: `python baselines.py JOB ARGUMENT...`. No job imports vida-panda.

A job whose imports do not count prints its own seconds.
"""

import asyncio
import base64
import json
import sys
import time
from pathlib import Path


def bare_loop(url: str, folder: str, prompts: str) -> None:
    import openai

    system, prompt = json.loads(Path(prompts).read_text())
    client = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none", http_client=openai.DefaultAioHttpClient())
    create, connections = client.chat.completions.create, asyncio.Semaphore(64)

    async def ask(path: Path) -> str | None:
        async with connections:
            picture = "data:image/jpeg;base64," + base64.b64encode(path.read_bytes()).decode()
            reply = await create(
                model="steady",
                messages=[
                    {"role": "system", "content": system},
                    {
                        "role": "user",
                        "content": [
                            {"type": "text", "text": prompt},
                            {"type": "image_url", "image_url": {"url": picture}},
                        ],
                    },
                ],
            )
            return reply.choices[0].message.content

    async def ask_all() -> None:
        async with client:
            assert all(await asyncio.gather(*map(ask, Path(folder).rglob("*.jpg"))))

    start = time.perf_counter()
    asyncio.run(ask_all())
    print(time.perf_counter() - start)


def inspect(url: str, folder: str, prompts: str, logs: str) -> None:
    """The same questions, scored and logged by inspect_ai, with its cache on."""
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ChatMessageSystem, ChatMessageUser, ContentImage, ContentText, get_model
    from inspect_ai.scorer import includes
    from inspect_ai.solver import generate

    system, prompt = json.loads(Path(prompts).read_text())
    samples = [
        Sample(
            [
                ChatMessageSystem(content=system),
                ChatMessageUser(content=[ContentText(text=prompt), ContentImage(image=str(path))]),
            ],
            target=path.parent.name.partition(",")[2],
        )
        for path in sorted(Path(folder).rglob("*.jpg"))
    ]
    (log,) = inspect_ai.eval(
        inspect_ai.Task(samples, solver=generate(cache=True), scorer=includes()),
        model=get_model("openai-api/loopback/steady", base_url=f"{url}/v1", api_key="none"),
        max_connections=64,
        display="none",
        log_dir=logs,
    )
    assert log.status == "success" and log.results.completed_samples == len(samples), log.error


def bare_encoder(model: str, revision: str, folder: str) -> None:
    """The three views of a debate, in batches of 16, with large JPEGs decoded small."""
    import torch
    from PIL import Image
    from transformers import AutoImageProcessor, AutoModel, SiglipModel  # noqa: F401

    def views(path: Path) -> list[Image.Image]:
        image = Image.open(path)
        image.draft(None, (512, 512))
        centre = [round(share * side) for share in (0.15, 0.85) for side in image.size]
        return [
            image,
            image.crop((centre[0], centre[1], centre[2], centre[3])),
            image.transpose(Image.Transpose.TRANSPOSE),
        ]

    start = time.perf_counter()
    encoder, processor = (
        loader.from_pretrained(model, revision=revision) for loader in (AutoModel, AutoImageProcessor)
    )
    images = [view for path in Path(folder).rglob("*.jpg") for view in views(path)]
    with torch.inference_mode():
        for first in range(0, len(images), 16):
            encoder.get_image_features(**processor(images=images[first : first + 16], return_tensors="pt"))
    print(time.perf_counter() - start)


def load_models(*models: str) -> None:
    """Import torch and load each MODEL@REVISION."""
    from transformers import AutoModel

    for name, _, revision in (model.partition("@") for model in models):
        AutoModel.from_pretrained(name, revision=revision)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
