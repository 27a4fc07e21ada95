"""Turn a SmolLM2 or SmolLM3 checkpoint, in one or more safetensors files, into a GGUF file."""

import json
import math
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

Quantization = gguf.GGMLQuantizationType

CHUNK_VALUES = 1 << 20
"""Weights are converted this many at a time, so memory does not grow with the model."""
_PRE_TOKENIZERS = {"llama": "smollm", "smollm3": "smaug-bpe"}
"""By architecture, llama.cpp's name for the way in which the tokenizer splits text."""


def convert(
    checkpoint: Path, target: Path, weights: Quantization, template: str | None = None
) -> None:
    """Write the checkpoint in that folder to `target`, its layers quantized as `weights`.

    A `template` replaces the checkpoint's own chat template.
    """
    config = json.loads((checkpoint / "config.json").read_bytes())
    settings = json.loads((checkpoint / "tokenizer_config.json").read_bytes())
    architecture = config["model_type"]
    tensors = {
        name: tensor
        for shard in sorted(checkpoint.glob("*.safetensors"))
        for name, tensor in SafetensorsLocal(shard).tensors.items()
    }
    # SmolLM3 has llama's tensors. llama.cpp knows which of its layers have no rotary positions.
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with closing(gguf.GGUFWriter(target, architecture)) as writer:
        _add_architecture(writer, config)
        _add_tokenizer(writer, checkpoint, _PRE_TOKENIZERS[architecture])
        writer.add_chat_template(template or settings["chat_template"])
        for name, tensor in tensors.items():
            kind = _quantization(name, tensor, weights)
            shape = gguf.quant_shape_to_byte_shape(tensor.shape, kind)
            renamed = names[name.removesuffix(".weight")] + ".weight"
            writer.add_tensor_info(renamed, shape, np.dtype(np.uint8), math.prod(shape), kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name, tensor in tensors.items():
            rows = _quantize(tensor, _quantization(name, tensor, weights))
            if count := heads.get(name.split(".")[-2]):
                rows = _interleave_rotary_halves(rows, count)
            writer.write_tensor_data(rows)


def _quantization(name: str, tensor: LocalTensor, weights: Quantization) -> Quantization:
    if len(tensor.shape) == 1:
        return Quantization.F32
    # The embedding is the output layer too, where a rounding error picks another word.
    return weights if ".layers." in name else Quantization.Q8_0


def _quantize(tensor: LocalTensor, kind: Quantization) -> NDArray[np.uint8]:
    stored = tensor.mmap_bytes().reshape(math.prod(tensor.shape[:-1]), -1)
    step = max(1, CHUNK_VALUES // tensor.shape[-1])
    chunks = []
    for row in range(0, len(stored), step):
        values = gguf.dequantize(stored[row : row + step], gguf.GGMLQuantizationType[tensor.dtype])
        chunks.append(gguf.quantize(values, kind).view(np.uint8))
    return np.concatenate(chunks)


def _interleave_rotary_halves(rows: NDArray[np.uint8], heads: int) -> NDArray[np.uint8]:
    """The checkpoint rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    return rows.reshape(heads, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def _add_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def _add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path, pre_tokenizer: str) -> None:
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())
    added = {token["content"]: token for token in tokenizer["added_tokens"]}
    numbers = tokenizer["model"]["vocab"] | {text: token["id"] for text, token in added.items()}
    # llama.cpp leaves control tokens out of a reply, and <tool_call> must stay in it.
    types = {
        text: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        for text, token in added.items()
    }
    tokens = sorted(numbers, key=numbers.__getitem__)
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types([types.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_add_bos_token(False)
