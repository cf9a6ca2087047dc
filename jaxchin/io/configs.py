"""A transformer's shape from a Hugging Face config.json."""

import json

from jaxchin.costs.transformer import Transformer
from jaxchin.io.files import PathLike, read_text


def read_config(path: PathLike) -> Transformer:
    """The shape in a Llama, Mistral, Qwen2, Mixtral or GPT-2 config.json."""
    try:
        return Transformer.from_config(json.loads(read_text(path)))
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} is not a model's config that can be read: {error}") from None
