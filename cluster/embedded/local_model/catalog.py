"""The local models, and what the processes that fetch and serve them have in common."""

from dataclasses import dataclass

from gavel.protocols.codec import Wire

CONTEXT_TOKENS = 8192
WAY_OUT = "To use another model instead, set OPENAI_API_KEY, or pass --model with OPENAI_BASE_URL."


@dataclass(frozen=True)
class HubModel:
    repository: str
    downloads: tuple[str, ...]
    file: str
    """Its name in the cache. One that is not among the downloads is converted from them."""

    @property
    def needs_conversion(self) -> bool:
        return self.file not in self.downloads


MODELS = (
    HubModel("Qwen/Qwen3-4B-GGUF", ("Qwen3-4B-Q4_K_M.gguf",), "Qwen3-4B-Q4_K_M.gguf"),
    HubModel(
        "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"),
        "SmolLM2-1.7B-Instruct.gguf",
    ),
)
"""The best first."""


class DownloadNews(Wire):
    """A line from the download's process: words for the user, or else its progress."""

    text: str = ""
    failed: bool = False
    done_bytes: int = 0
    total_bytes: int = 1


def readable_size(size_bytes: int) -> str:
    return f"{size_bytes / 1e9:.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:.1f} MB"
