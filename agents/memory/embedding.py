"""Text to vectors, on this machine or at an endpoint."""

import asyncio
import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

from gavel.agents import proxies
from gavel.agents.cores import usable_cores
from gavel.agents.memory.ranking import Vectors, unit
from gavel.agents.models.connection import Connection, NoAnswerError
from gavel.agents.models.prices import embedding_price_of
from gavel.protocols.config.memory import MemoryConfig
from gavel.protocols.cost import FREE, Cost, Price, cost_of
from gavel.protocols.errors import GavelError
from gavel.protocols.ports import Meter

Progress = Callable[[str, int, int], None]
"""What is being done, how much of it is done, and of how much. Called on the event loop."""

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_THREADS = min(usable_cores(), 8)
_RETRY_SECONDS = 60
_LOAD_SECONDS = 300
_CALL_SECONDS = 60
_TOKENIZER_FILES = ("config", "tokenizer", "tokenizer_config", "special_tokens_map")


class NoEmbeddingsError(GavelError):
    """Vectors cannot be had just now. Search goes on by keywords."""


class Embedder(Protocol):
    name: str
    """Vectors made under different names cannot be compared."""

    async def embed(self, texts: Sequence[str], meter: Meter, progress: Progress) -> Vectors:
        """A row for each text. Raises `NoEmbeddingsError`, and whatever the meter raises."""

    async def close(self) -> None: ...


def make_embedder(config: MemoryConfig, cache: Path, environ: Mapping[str, str]) -> Embedder | None:
    """Loads and contacts nothing. None means keywords only."""
    if config.embeddings == "none":
        return None
    if config.embeddings == "endpoint":
        return EndpointEmbedder(config, environ)
    return LocalEmbedder(config.embedding_model or DEFAULT_MODEL, cache / "embeddings")


class LocalEmbedder:
    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self._folder = folder
        self._model: Any = None
        self._failure = ""
        self._retry_at = 0.0
        self._busy = asyncio.Lock()

    async def embed(self, texts: Sequence[str], meter: Meter, progress: Progress) -> Vectors:
        async with self._busy:
            if self._model is None:
                await self._load(progress)
            return await asyncio.to_thread(self._vectors, texts)

    def _vectors(self, texts: Sequence[str]) -> Vectors:
        # One by one: in a quantised model a text's vector would depend on the others in its batch.
        with ThreadPoolExecutor(_THREADS) as pool:
            return unit(list(pool.map(lambda text: next(iter(self._model.embed([text]))), texts)))

    async def close(self) -> None:
        """It holds no connection."""

    async def _load(self, progress: Progress) -> None:
        if time.monotonic() < self._retry_at:
            raise NoEmbeddingsError(self._failure)
        try:
            async with asyncio.timeout(_LOAD_SECONDS):
                self._model = await asyncio.to_thread(self._open, download=False)
                if self._model is None:
                    progress(f"Downloading the embedding model {self.name}", 0, 1)
                    self._model = await asyncio.to_thread(self._open, download=True)
                    progress(f"Downloading the embedding model {self.name}", 1, 1)
        except Exception as error:
            # The hub, the tokenizer and the ONNX runtime share no base exception.
            detail = str(error).partition("\n")[0][:200] or type(error).__name__
            self._failure = f"the embedding model {self.name} could not be loaded ({detail})"
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            raise NoEmbeddingsError(self._failure) from error

    def _open(self, *, download: bool) -> Any:
        """The model, or None if a whole copy is not cached and may not be downloaded."""
        os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        import onnxruntime
        from fastembed import TextEmbedding
        from huggingface_hub import constants, hf_hub_download

        proxies.exempt(constants.ENDPOINT)
        onnxruntime.disable_telemetry_events()
        repository, weights = _locate(self.name)
        try:
            # fastembed's own download waits 39 s on a machine that is offline.
            for name in (*weights, *(f"{stem}.json" for stem in _TOKENIZER_FILES)):
                path = hf_hub_download(
                    repository,
                    name,
                    cache_dir=self._folder,
                    local_files_only=not download,
                    force_download=download,
                )
            folder = str(Path(path).parent)
            # The runtime's own threads spin as they wait for one another on a busy machine.
            return TextEmbedding(
                self.name, str(self._folder), threads=1, specific_model_path=folder
            )
        except Exception:
            if download:
                raise
            return None


def _locate(name: str) -> tuple[str, list[str]]:
    """A model's repository and weight files."""
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if all(model["model"] != DEFAULT_MODEL for model in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(
            DEFAULT_MODEL,
            pooling=PoolingType.MEAN,
            normalization=True,
            sources=ModelSource(hf=DEFAULT_MODEL),
            dim=384,
            model_file="onnx/model_quantized.onnx",
        )
    for model in TextEmbedding.list_supported_models():
        if model["model"].lower() == name.lower():
            return model["sources"]["hf"], [model["model_file"], *model["additional_files"]]
    raise ValueError("fastembed has no such model; correct memory.embedding_model")


class EndpointEmbedder:
    def __init__(self, config: MemoryConfig, environ: Mapping[str, str]) -> None:
        self.name = f"{config.embedding_model} at {config.embedding_url}"
        self._config = config
        # OpenAI's key goes to no other host unless the user says so.
        is_openai = config.embedding_url.startswith("https://api.openai.com/")
        key_name = config.embedding_api_key_env or ("OPENAI_API_KEY" if is_openai else None)
        self._connection = Connection(config.embedding_url, key_name, environ)
        self._unset_key = None if self._connection.key else key_name
        self._failure = ""
        self._retry_at = 0.0

    async def embed(self, texts: Sequence[str], meter: Meter, progress: Progress) -> Vectors:
        if self._unset_key:
            raise NoEmbeddingsError(f"{self._unset_key}, the key for embeddings, is not set")
        if time.monotonic() < self._retry_at:
            raise NoEmbeddingsError(self._failure)
        price = await asyncio.to_thread(embedding_price_of, self._config)
        # A token is at least a byte, and a model adds one of its own at each end of a text.
        worst = cost_of(price, sum(len(text.encode()) + 2 for text in texts), 0)
        outcome = await meter.pay("embeddings", worst, lambda: self._call(texts, price, worst))
        if isinstance(outcome, str):
            self._failure = f"the embedding model {self.name} {outcome}"
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            raise NoEmbeddingsError(self._failure)
        return outcome

    async def close(self) -> None:
        await self._connection.close()

    async def _call(
        self, texts: Sequence[str], price: Price | None, worst: Cost
    ) -> tuple[Vectors | str, Cost]:
        """Vectors or what went wrong, in our own words, since an endpoint's may quote the key."""
        asked = {"input": texts, "model": self._config.embedding_model, "encoding_format": "float"}
        try:
            data = json.dumps(asked).encode()
            answer = await self._connection.request("embeddings", _CALL_SECONDS, data)
            if answer.status >= 300:
                return f"answered HTTP {answer.status}", FREE if answer.status < 500 else worst
            body = json.loads(answer.body)
            items = sorted(body["data"], key=lambda item: item.get("index") or 0)
            vectors = unit([item["embedding"] for item in items])
            tokens = int((body.get("usage") or {}).get("prompt_tokens") or 0)
        except NoAnswerError as error:
            return "did not answer", worst if error.sent else FREE
        except (ValueError, TypeError, LookupError, AttributeError):
            return "sent no vectors", worst
        if len(vectors) != len(texts) or not vectors.size:
            return "sent too few vectors", worst
        return vectors, cost_of(price, tokens, 0) if 0 < tokens < worst.tokens else worst
