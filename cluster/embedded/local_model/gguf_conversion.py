"""Turn a SmolLM2 checkpoint (llama architecture, one safetensors file) into a GGUF file."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

Quantization = gguf.GGMLQuantizationType

CHUNK_VALUES = 1 << 20
"""Weights are converted this many at a time, so memory does not grow with the model."""
_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}


@dataclass(frozen=True)
class _Tensor:
    name: str
    shape: tuple[int, ...]
    dtype: str
    offset_bytes: int

    def quantization(self, weights: Quantization) -> Quantization:
        if len(self.shape) == 1:
            return Quantization.F32
        # The embedding is the output layer too, where a rounding error picks another word.
        return weights if ".layers." in self.name else Quantization.Q8_0


def convert(checkpoint: Path, target: Path, weights: Quantization) -> None:
    """Write the checkpoint in that folder to `target`, its layers quantized as `weights`."""
    config = json.loads((checkpoint / "config.json").read_bytes())
    source = checkpoint / "model.safetensors"
    tensors = _list_tensors(source)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    try:
        _add_architecture(writer, checkpoint)
        _add_tokenizer(writer, checkpoint)
        for tensor in tensors:
            kind = tensor.quantization(weights)
            shape = gguf.quant_shape_to_byte_shape(tensor.shape, kind)
            name = names[tensor.name.removesuffix(".weight")] + ".weight"
            writer.add_tensor_info(name, shape, np.dtype(np.uint8), math.prod(shape), kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for tensor in tensors:
            rows = _quantize(source, tensor, tensor.quantization(weights))
            if count := heads.get(tensor.name.split(".")[-2]):
                rows = _interleave_rotary_halves(rows, count)
            writer.write_tensor_data(rows)
    finally:
        writer.close()


def _list_tensors(source: Path) -> list[_Tensor]:
    with source.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    return [
        _Tensor(name, tuple(entry["shape"]), entry["dtype"], start + entry["data_offsets"][0])
        for name, entry in header.items()
        if name != "__metadata__"
    ]


def _quantize(source: Path, tensor: _Tensor, kind: Quantization) -> NDArray[np.uint8]:
    count, width = math.prod(tensor.shape[:-1]), tensor.shape[-1]
    step = max(1, CHUNK_VALUES // width)
    chunks = []
    with source.open("rb") as file:
        file.seek(tensor.offset_bytes)
        for row in range(0, count, step):
            values = np.fromfile(file, _STORED_AS[tensor.dtype], min(step, count - row) * width)
            if tensor.dtype == "BF16":  # the upper half of a float32; numpy has no such type
                values = (values.astype(np.uint32) << 16).view(np.float32)
            rows = values.astype(np.float32, copy=False).reshape(-1, width)
            chunks.append(gguf.quantize(rows, kind).view(np.uint8))
    return np.concatenate(chunks)


def _interleave_rotary_halves(rows: NDArray[np.uint8], heads: int) -> NDArray[np.uint8]:
    """The checkpoint rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    return rows.reshape(heads, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def _add_architecture(writer: gguf.GGUFWriter, checkpoint: Path) -> None:
    config = json.loads((checkpoint / "config.json").read_bytes())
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


def _add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path) -> None:
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())
    settings = json.loads((checkpoint / "tokenizer_config.json").read_bytes())
    special = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    numbers: dict[str, int] = tokenizer["model"]["vocab"] | special
    tokens = sorted(numbers, key=numbers.__getitem__)
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])
