"""The open models that Gavel can serve, and the names by which a user chooses one."""

from dataclasses import dataclass
from pathlib import Path

PREFIX = "local:"
_DESCRIPTIONS = ("config.json", "tokenizer.json", "tokenizer_config.json")


@dataclass(frozen=True)
class HubModel:
    repository: str
    downloads: tuple[str, ...]
    file: str
    """Its name in the cache. One that is not among the downloads is converted from them."""
    guided: bool = False
    """Whether it is too small to cite, or to choose its own steps."""
    tool_template: str | None = None
    """A chat template in this folder that replaces its own, and gives it native tool calls."""
    temperature: float | None = None
    """For requests that name none, in place of llama.cpp's 0.8."""

    @property
    def needs_conversion(self) -> bool:
        return self.file not in self.downloads

    def read_template(self) -> str | None:
        name = self.tool_template
        return Path(__file__).with_name(name).read_text("utf-8") if name else None


QWEN3 = HubModel("Qwen/Qwen3-4B-GGUF", ("Qwen3-4B-Q4_K_M.gguf",), "Qwen3-4B-Q4_K_M.gguf")
SMOLLM2 = HubModel(
    "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    (*_DESCRIPTIONS, "model.safetensors"),
    "SmolLM2-1.7B-Instruct.gguf",
    guided=True,
)
SMOLLM3 = HubModel(
    "HuggingFaceTB/SmolLM3-3B",
    (*_DESCRIPTIONS, "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"),
    "SmolLM3-3B.gguf",
    tool_template="smollm3.jinja",
    # Between two calls, going on is only a little likelier than talking about it.
    temperature=0.1,
)
MODELS = {f"{PREFIX}qwen3": QWEN3, f"{PREFIX}smollm2": SMOLLM2, f"{PREFIX}smollm3": SMOLLM3}


def candidates(name: str | None = None) -> tuple[HubModel, ...]:
    """The model of that name, or else those that a user who names none may get, the best first."""
    return (MODELS[name],) if name else (QWEN3, SMOLLM2)


def model_in(path: Path) -> HubModel | None:
    return next((model for model in MODELS.values() if model.file == path.name), None)
