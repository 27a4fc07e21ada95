"""A tiny checkpoint with random weights, laid out as SmolLM2's or SmolLM3's is."""

import json

import numpy as np

WIDTH, HEADS, KEY_HEADS, INNER = 64, 4, 2, 96
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
MARKUP = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# Byte-level tokenizers spell the 68 bytes that do not print as the characters from 256 on.
_BYTES = [*range(33, 127), *range(161, 173), *range(174, 324)]
TOKENS = [*SPECIAL, *MARKUP, *map(chr, _BYTES), "Ġa"]


def random_weights():
    """Float32 values that bfloat16 holds exactly."""
    key_width = WIDTH // HEADS * KEY_HEADS
    layer = {
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
        "self_attn.q_proj": (WIDTH, WIDTH),
        "self_attn.k_proj": (key_width, WIDTH),
        "self_attn.v_proj": (key_width, WIDTH),
        "self_attn.o_proj": (WIDTH, WIDTH),
        "mlp.gate_proj": (INNER, WIDTH),
        "mlp.up_proj": (INNER, WIDTH),
        "mlp.down_proj": (WIDTH, INNER),
    }
    shapes = {"embed_tokens": (len(TOKENS), WIDTH), "norm": (WIDTH,)}
    shapes |= {f"layers.0.{name}": shape for name, shape in layer.items()}
    dice = np.random.default_rng(1)
    return {
        f"model.{name}.weight": (dice.standard_normal(shape, "f4").view("u4") & 0xFFFF0000).view(
            "f4"
        )
        for name, shape in shapes.items()
    }


def _safetensors(weights):
    header, body = {"__metadata__": {"format": "pt"}}, b""
    for name, values in weights:
        data = (values.view("u4") >> 16).astype("<u2").tobytes()
        span = [len(body), len(body) + len(data)]
        header[name] = {"dtype": "BF16", "shape": values.shape, "data_offsets": span}
        body += data
    listing = json.dumps(header).encode()
    return len(listing).to_bytes(8, "little") + listing + body


def checkpoint_files(architecture="llama"):
    config = {
        "model_type": architecture,
        "num_hidden_layers": 1,
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KEY_HEADS,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5,
        "rope_theta": 130_000,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    tokenizer = {
        "added_tokens": [
            {"id": n, "content": token, "special": token in SPECIAL}
            for n, token in enumerate(SPECIAL + MARKUP)
        ],
        "model": {"vocab": {token: n for n, token in enumerate(TOKENS)}, "merges": ["Ġ a"]},
    }
    weights = list(random_weights().items())
    shards, settings = {"model": weights}, {"chat_template": TEMPLATE}
    if architecture == "smollm3":
        shards = {"model-00001-of-00002": weights[:5], "model-00002-of-00002": weights[5:]}
        settings = {}
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "tokenizer_config.json": json.dumps(settings).encode(),
        **{f"{name}.safetensors": _safetensors(part) for name, part in shards.items()},
    }
