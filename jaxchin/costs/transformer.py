"""A transformer's shape, with its exact parameters and FLOPs."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, Self, TypeAlias

from jaxchin.core.inputs import whole_number
from jaxchin.costs.model import TRAINING

# Which parameters a law's N counts.
Counts: TypeAlias = Literal["total", "active", "non-embedding"]

# For each layer, unit of the heads' width and position: scores and their weighted sum, at 6 each.
ATTENTION = 12
# Each field's key in a Hugging Face config.
KEYS = {
    "vocabulary": "vocab_size",
    "width": "hidden_size",
    "layers": "num_hidden_layers",
    "feed_forward": "intermediate_size",
    "heads": "num_attention_heads",
    "kv_heads": "num_key_value_heads",
    "head_size": "head_dim",
}
EXPERT_KEYS = {"experts": "num_local_experts", "active_experts": "num_experts_per_tok"}
GPT2_KEYS = {
    "vocabulary": "vocab_size",
    "width": "n_embd",
    "layers": "n_layer",
    "feed_forward": "n_inner",
    "heads": "n_head",
    "positions": "n_positions",
}
FAMILIES = {
    "llama": KEYS,
    "mistral": KEYS,
    "qwen2": KEYS,
    "mixtral": KEYS | EXPERT_KEYS,
    "gpt2": GPT2_KEYS,
}
# The fields that a config may leave to follow from the others.
DERIVED = "kv_heads", "head_size"


@dataclasses.dataclass(frozen=True)
class Transformer:
    """A decoder's shape. `kv_heads` defaults to `heads`, and `head_size` to `width / heads`.

    Attributes:
        family: "llama", "mistral", "qwen2" and "mixtral" have gated feed-forward layers and
            RMSNorm, and Qwen2 has biases on its queries, keys and values. "gpt2" has plain
            feed-forward layers, LayerNorm, biases throughout and learned `positions`.
        tied: The output layer shares the input embedding's weights.

    >>> llama = Transformer(128256, 4096, 32, 14336, 32, kv_heads=8)
    >>> f"{llama.params:,}", f"{llama.training_flops(8192):,}"
    ('8,030,261,248', '57,912,852,480')
    """

    vocabulary: int
    width: int
    layers: int
    feed_forward: int
    heads: int
    kv_heads: int = 0
    head_size: int = 0
    experts: int = 1
    active_experts: int = 1
    tied: bool = False
    family: str = "llama"
    positions: int = 0
    attention_bias: bool = False
    feed_forward_bias: bool = False

    def __post_init__(self) -> None:
        _keys_of(self.family)
        for name in (*KEYS, *EXPERT_KEYS, "positions"):
            least = int(name not in (*DERIVED, "positions"))
            vars(self)[name] = whole_number(name, getattr(self, name), least)
        if not self.head_size and self.width % self.heads:
            raise ValueError(f"a width of {self.width} does not divide among {self.heads} heads")
        vars(self)["head_size"] = self.head_size or self.width // self.heads
        vars(self)["kv_heads"] = self.kv_heads or self.heads
        if self.heads % self.kv_heads:
            raise ValueError(
                f"{self.heads} heads do not divide among {self.kv_heads} key-value heads"
            )
        if self.active_experts > self.experts:
            raise ValueError(
                f"{self.active_experts} of only {self.experts} experts cannot be active"
            )
        if self.experts > 1 and self.family != "mixtral":
            raise ValueError(f'a {self.family} model has no experts: use the family "mixtral"')

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """The shape in a Llama, Mistral, Qwen2, Mixtral or GPT-2 `config.json`."""
        if not isinstance(config, Mapping):
            raise TypeError(f"config must be a mapping, as json.load gives, got {config!r:.60}")
        family = config.get("model_type")
        fields: dict[str, Any] = {}
        for name, key in _keys_of(family).items():
            value = config.get(key)
            if value is None and key == "n_inner":
                value = 4 * fields["width"]
            # These families' own default for it is not the number of heads.
            needed = name == "kv_heads" and family != "llama" and key not in config
            if value is None and (needed or name not in DERIVED):
                raise ValueError(f"the {family} config has no {key}")
            value = int(value) if isinstance(value, float) and value.is_integer() else value
            if value is not None and (type(value) is not int or value < 1):
                raise ValueError(
                    f"the config's {key} must be a positive whole number, got {value!r}"
                )
            fields[name] = value or 0
        if family == "llama":
            fields["attention_bias"] = bool(config.get("attention_bias"))
            fields["feed_forward_bias"] = bool(config.get("mlp_bias"))
        tied = bool(config.get("tie_word_embeddings", family == "gpt2"))
        return cls(**fields, tied=tied, family=str(family))

    def to_config(self, context: int | None = None) -> dict[str, Any]:
        """The shape as a Hugging Face config."""
        config: dict[str, Any] = {"model_type": self.family}
        config |= {key: getattr(self, name) for name, key in FAMILIES[self.family].items()}
        if self.family == "llama":
            config |= {"attention_bias": self.attention_bias, "mlp_bias": self.feed_forward_bias}
        if context and self.family != "gpt2":
            config["max_position_embeddings"] = context
        return config | {"tie_word_embeddings": self.tied}

    @property
    def params(self) -> int:
        """Every parameter."""
        return self.embedding_params + self._body(self.experts)

    @property
    def active_params(self) -> int:
        """Without the experts that a token skips."""
        return self.embedding_params + self._body(self.active_experts)

    @property
    def non_embedding_params(self) -> int:
        """Without the embeddings and the output layer."""
        return self._body(self.experts)

    @property
    def embedding_params(self) -> int:
        return self.width * (self.vocabulary * (1 if self.tied else 2) + self.positions)

    def count(self, counts: Counts) -> int:
        """Its N under a law. A law's N is what a token passes through, so never idle experts."""
        return self.active_params - self.embedding_params * (counts == "non-embedding")

    def counting(self, counts: Counts) -> Counts:
        """The name of what `count` gives."""
        return "active" if self.experts > 1 and counts == "total" else counts

    def flops_by_part(self, context: int) -> dict[str, int]:
        """Training FLOPs a token: 6 for each weight in a matrix product, and attention's scores."""
        attention, feed_forward = self._matrices(self.active_experts)
        weights = {
            "feed-forward": self.layers * feed_forward,
            "attention projections": self.layers * attention,
            "output layer": self.vocabulary * self.width,
        }
        scores = ATTENTION * self.layers * self.heads * self.head_size
        parts = {part: int(TRAINING) * count for part, count in weights.items()}
        return parts | {"attention scores": scores * whole_number("context", context, 1)}

    def training_flops(self, context: int) -> int:
        """FLOPs a token, as the PaLM paper counts them and utilisation is usually quoted."""
        return sum(self.flops_by_part(context).values())

    def _matrices(self, experts: int) -> tuple[int, int]:
        """One layer's weights in its attention, and in this many experts with their router."""
        attention = 2 * self.width * self.head_size * (self.heads + self.kv_heads)
        one_expert = (2 if self.family == "gpt2" else 3) * self.width * self.feed_forward
        return attention, experts * one_expert + self.width * self.experts * (
            self.family == "mixtral"
        )

    def _body(self, experts: int) -> int:
        gpt2 = self.family == "gpt2"
        norm = self.width * (2 if gpt2 else 1)
        biases = 0
        if gpt2 or self.attention_bias or self.family == "qwen2":
            biases += self.head_size * (self.heads + 2 * self.kv_heads)
        if gpt2 or self.attention_bias:
            biases += self.width
        if gpt2 or self.feed_forward_bias:
            biases += (1 if gpt2 else 2) * self.feed_forward + self.width
        return self.layers * (sum(self._matrices(experts)) + 2 * norm + biases) + norm


def _keys_of(family: Any) -> dict[str, str]:
    if not isinstance(family, str) or family not in FAMILIES:
        raise ValueError(f"the model type {family!r} is not one of {', '.join(FAMILIES)}")
    return FAMILIES[family]
