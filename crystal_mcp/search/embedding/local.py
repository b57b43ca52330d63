"""The built-in embedder: a small ONNX model, fetched once and run on this machine."""

import asyncio
import os
import re
from collections.abc import Mapping
from pathlib import Path

from crystal_mcp.errors import ModelError
from crystal_mcp.system.files import draft_of, expanded, make_private_folder

DEFAULT = "Xenova/all-MiniLM-L6-v2"
FILES = ("tokenizer.json", "onnx/model_quantized.onnx")
MOST_TOKENS = 256

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class LocalModel:
    """Safe to share between threads. Each call uses one core."""

    def __init__(self, folder: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = False
        options.log_severity_level = 4
        tokenizer_file, model_file = (str(folder / name) for name in FILES)
        try:
            tokenizer = Tokenizer.from_file(tokenizer_file)
            tokenizer.padding, tokenizer.truncation = None, Truncation(MOST_TOKENS)
            self._tokenizer = tokenizer.compile()
            self._session = onnxruntime.InferenceSession(
                model_file, options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # neither library has a common base for its errors
            raise ModelError(
                f"Cannot load the embedding model in {folder}: {error}. "
                "If crystal fetched it, `crystal embed` fetches it again."
            ) from None
        self._inputs = [input.name for input in self._session.get_inputs()]

    def embed(self, text: str) -> list[float]:
        # One at a time: padding wastes work, and quantisation would differ with each batch.
        import numpy as np

        ids = np.array([self._tokenizer.encode(text[: MOST_TOKENS * 16]).ids], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        tokens = self._session.run(None, {name: feed[name] for name in self._inputs})[0][0]
        vector: list[float] = tokens.mean(axis=0).tolist()
        return vector


def folder_of(model: str, data_folder: Path) -> Path:
    """`model` is a name on the hub, or a folder that the user filled."""
    if _HUB_NAME.fullmatch(model):
        return data_folder / "models" / model
    return data_folder / expanded(model)


def is_present(folder: Path) -> bool:
    return all((folder / name).is_file() for name in FILES)


async def provide(model: str, folder: Path, environ: Mapping[str, str]) -> LocalModel:
    """Fetches a model that is missing, or that is damaged and not the user's own."""
    if is_present(folder):
        try:
            return await asyncio.to_thread(LocalModel, folder)
        except ModelError:
            if not _HUB_NAME.fullmatch(model):
                raise
    await fetch(model, folder, environ)
    return await asyncio.to_thread(LocalModel, folder)


async def fetch(model: str, folder: Path, environ: Mapping[str, str]) -> None:
    advice = "Try `crystal embed` when online, or set embedding.model"
    advice += f" to a folder that holds {' and '.join(FILES)}."
    if not _HUB_NAME.fullmatch(model):
        raise ModelError(f"There is no embedding model in {folder}. {advice}")
    if environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
        raise ModelError(f"{model} has not been fetched, and HF_HUB_OFFLINE is set. {advice}")
    import httpx

    hub = (environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    make_private_folder(folder / "onnx")
    try:
        async with httpx.AsyncClient(follow_redirects=True, timeout=30) as client:
            for name in FILES:
                async with client.stream("GET", f"{hub}/{model}/resolve/main/{name}") as response:
                    response.raise_for_status()
                    with draft_of(folder / name) as draft, draft.open("wb") as file:
                        async for chunk in response.aiter_bytes():
                            file.write(chunk)
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise ModelError(f"Cannot fetch {model} from {hub}: {cause}. {advice}") from None
