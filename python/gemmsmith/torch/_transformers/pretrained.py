"""from_pretrained(): a checkpoint's name in, a model on our layers out."""

import copy
import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal

import transformers
from transformers.utils import cached_file

from gemmsmith.torch._conversion.convert import convert
from gemmsmith.torch._formats.readers import QUANT_METHOD
from gemmsmith.torch._formats.rounding import Scheme, Weights
from gemmsmith.torch._transformers import quantizer as _registers_quantizer  # noqa: F401

_HUB_KEYWORDS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")


def _take_quantization(name: str, config: Any, hub: dict[str, Any]) -> dict[str, Any] | None:
    """Out of the model's configuration, or from the file in which ModelOpt or AutoGPTQ keeps it."""
    found = [vars(one).pop("quantization_config", None) for one in (config, config.get_text_config(decoder=True))]
    if source := found[0] or found[1]:
        source = source if isinstance(source, dict) else source.to_dict()
        return {"quant_method": "modelopt"} | source if "quant_algo" in source else source
    for file, method in (("hf_quant_config.json", "modelopt"), ("quantize_config.json", "gptq")):
        if path := cached_file(
            name,
            file,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
            **hub,
        ):
            source = json.loads(Path(path).read_bytes())
            return {"quant_method": method} | source.get("quantization", source)  # type: ignore[no-any-return]
    return None


def _class_for(config: Any) -> Any:
    names = config.architectures or ()
    is_remote = getattr(config, "auto_map", None) and not type(config).__module__.startswith("transformers.")
    known = None if is_remote or not names else getattr(transformers, names[0], None)
    return known or transformers.AutoModelForCausalLM


def from_pretrained(
    name_or_folder: str | os.PathLike[str],
    weights: Weights | None = None,
    *,
    group_size: int = 128,
    activations: Literal["int8"] | None = None,
    skip: Collection[str] = (),
    include: Collection[str] = (),
    model_class: Any = None,
    **keywords: Any,
) -> Any:
    """Loads a transformers model onto our layers: a quantised checkpoint as it is, or a float one as convert() would.

    It reads GPTQ, AWQ, FP8, compressed-tensors, ModelOpt's NVFP4 and MXFP4, and never holds the float model.
    `model_class` is by default the checkpoint's own architecture. Other keywords, such as `device_map` and `dtype`, go
    to transformers. A tensor that is missing or misshapen is an error, but for the head of another `model_class`.
    """
    name, hub = os.fspath(name_or_folder), {key: keywords[key] for key in _HUB_KEYWORDS if key in keywords}
    config = copy.deepcopy(keywords.pop("config", None))
    if config is None:
        config = transformers.AutoConfig.from_pretrained(
            name, trust_remote_code=keywords.get("trust_remote_code"), **hub
        )
    for key in [key for key in keywords if key not in (*hub, "dtype", "torch_dtype") and hasattr(config, key)]:
        setattr(config, key, keywords.pop(key))
    source = _take_quantization(name, config, hub)
    if source is not None and weights is not None:
        raise ValueError(f"{name} is already quantised, with {source.get('quant_method')}; leave weights out")
    if source is not None or weights is not None:
        scheme = Scheme(weights or "int8", group_size, activations)
        scheme.check()
        config.quantization_config = {
            "quant_method": QUANT_METHOD,
            "source": source,
            "scheme": weights and tuple(scheme),
            "activations": activations,
            "skip": skip or (source or {}).get("skip", ()),
            "include": include,
            "checks_patterns": bool(skip),
        }
    kind = model_class or _class_for(config)
    wants_notes = keywords.pop("output_loading_info", False)
    model, notes = kind.from_pretrained(name, config=config, output_loading_info=True, **keywords)
    is_own_head = model_class is None or type(model).__name__ in (config.architectures or ())
    body = f"{model.base_model_prefix}." if model.base_model is not model else ""
    if missing := sorted(key for key in notes["missing_keys"] if is_own_head or key.startswith(body)):
        raise ValueError(f"the checkpoint lacks {', '.join(missing[:5])}{' and more' if missing[5:] else ''}")
    if source is None and weights is None:
        convert(model, activations=activations, skip=skip, include=include)
    return (model, notes) if wants_notes else model
