"""The configured embedder, loaded when first needed, and the work of embedding the store."""

import asyncio
import os
import sys
import threading
from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from crystal_mcp.config import Config
from crystal_mcp.embedding import local
from crystal_mcp.errors import ModelError
from crystal_mcp.search import vectors
from crystal_mcp.store.db import set_fact
from crystal_mcp.store.pool import Store

BATCH = 64


class Embedder:
    def __init__(self, config: Config, store: Store) -> None:
        self._config, self._store = config, store
        self._loaded: tuple[str, local.LocalModel] | None = None
        self._loading = asyncio.Lock()

    @property
    def name(self) -> str | None:
        """None when search by meaning is turned off."""
        settings = self._config.load().embedding
        return None if settings.provider == "none" else settings.model or local.DEFAULT

    async def query(self, text: str) -> bytes | None:
        """A vector to compare with the stored ones. None if there are none from this model."""
        name = self.name
        if not name or await self._store.read(vectors.model) != name:
            return None
        model = await self._model(name, fetch=False)
        return _quantised(await asyncio.to_thread(model.embed, text))

    async def catch_up(
        self, *, background: bool, progress: Callable[[int], None] | None = None
    ) -> None:
        """Embed all that lacks a vector. `progress` is told how many are done."""
        if not (name := self.name):
            return
        read = self._store.read
        if not await read(vectors.has_work, name):
            return
        try:
            model = await self._model(name, fetch=True)
        except ModelError as error:
            await self._store.write(set_fact, "vector_problem", str(error))
            raise
        await self._store.write(vectors.adopt, name)
        threads = ThreadPoolExecutor(
            1 if background else os.cpu_count(), "embed", _give_way if background else None
        )
        done = 0
        try:
            while self.name == name == await read(vectors.model):
                if not (batch := await read(vectors.pending, BATCH)).documents:
                    return
                loop = asyncio.get_running_loop()
                jobs = [loop.run_in_executor(threads, model.embed, p.text) for p in batch.passages]
                embedded = [_quantised(vector) for vector in await asyncio.gather(*jobs)]
                await self._store.write(vectors.save, name, batch, embedded)
                if progress:
                    progress(done := done + len(embedded))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    async def _model(self, name: str, *, fetch: bool) -> local.LocalModel:
        folder = local.folder_of(name, self._config.folder)
        if fetch and not local.is_present(folder):
            await local.fetch(name, folder, self._config.environ)
        async with self._loading:
            if not self._loaded or self._loaded[0] != name:
                self._loaded = name, await asyncio.to_thread(local.LocalModel, folder)
            return self._loaded[1]


def _quantised(vector: Sequence[float]) -> bytes:
    """A byte a dimension. Each vector has its own scale, which a cosine ignores."""
    scale = 127 / (max(map(abs, vector)) or 1)
    return array("b", [round(value * scale) for value in vector]).tobytes()


def _give_way() -> None:
    if sys.platform == "linux":  # elsewhere this would slow the whole process
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)
