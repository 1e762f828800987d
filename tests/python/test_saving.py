"""Each way to save a converted model gives it back, and a float model refuses its quantised layers."""

import contextlib
import gc
import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import gemmsmith
import numpy as np
import pytest
import torch
from gemmsmith.torch import QuantizedLinear, convert
from models import SCHEMES, TOKENS, kinds, language_model, logits, relative_error
from torch import nn

#: Written by version 0.1.0, each with inputs and the results that it gave.
RELEASE = Path(__file__).parents[1] / "data" / "python"
FAMILIES = pytest.mark.parametrize("family", ["llama", "gpt2"])


@pytest.fixture(autouse=True)
def quick_collections():
    """Accelerate collects garbage after each file, and would visit every object of PyTorch and transformers."""
    gc.freeze()
    yield
    gc.unfreeze()


def converted(family="llama", weights="int4", seed=0, **keywords):
    return convert(language_model(family, seed), weights, group_size=32, **keywords)


def skeleton(family):
    with pytest.importorskip("accelerate").init_empty_weights():
        return converted(family)


@pytest.mark.parametrize("weights", [None, *SCHEMES])
@FAMILIES
def test_save_pretrained(device, tmp_path, family, weights):
    model = converted(family, weights, skip=["1.mlp"], include=["lm_head"]).to(device, torch.bfloat16)
    expected = logits(model)
    for folder, size in ((tmp_path / "shards", "8KB"), (tmp_path / "again", "1GB")):
        model.save_pretrained(folder, max_shard_size=size)
        loaded, notes = type(model).from_pretrained(folder, output_loading_info=True, device_map=device)
        assert not any(notes.values())
        assert kinds(loaded) == kinds(model)
        for name, buffer in model.named_buffers():  # Rotary frequencies are not saved, and to() has rounded them.
            loaded.get_buffer(name).data = buffer
        # A float model is saved as a stock one, whose products round in their own way.
        assert relative_error(logits(loaded), expected) <= (0 if weights else 2**-5)
        model = loaded
    assert relative_error(logits(model.float()), expected) < 0.1


def test_from_pretrained_with_another_head_or_after_converting_a_part(tmp_path):
    model = language_model()
    convert(model.model.layers[1], "int4")
    model.save_pretrained(tmp_path)
    assert torch.equal(
        type(model).from_pretrained(tmp_path).model.layers[1].mlp.up_proj.weight,
        model.model.layers[1].mlp.up_proj.weight,
    )
    base = type(model.model).from_pretrained(tmp_path)
    assert len(kinds(base)) == 7
    with torch.no_grad():
        assert relative_error(base(TOKENS)[0], model.model(TOKENS)[0]) < 1e-5


def test_from_pretrained_in_another_process(tmp_path):
    model = converted()
    model.save_pretrained(tmp_path)
    torch.save((TOKENS, logits(model)), tmp_path / "expected.pt")
    program = """if True:
        import os, sys, torch
        def load():
            from transformers import LlamaForCausalLM
            return LlamaForCausalLM.from_pretrained(sys.argv[1])
        def check():
            tokens, expected = torch.load(sys.argv[1] + "/expected.pt")
            torch.testing.assert_close(load()(tokens).logits, expected)
        if (child := os.fork()) == 0:
            import gemmsmith  # Before transformers.
            check()
            os._exit(0)
        try:
            load()
            sys.exit("it loaded without gemmsmith")
        except RuntimeError as error:
            assert "mismatch" in str(error)
        import gemmsmith  # After it.
        check()
        assert os.waitpid(child, 0)[1] == 0"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)


def by_state_dict(model, target, folder):
    torch.save(model.state_dict(), folder / "state.pt")
    target.load_state_dict(torch.load(folder / "state.pt"), strict=bool(kinds(target)))


def by_safetensors(model, target, folder):
    safetensors = pytest.importorskip("safetensors.torch")
    safetensors.save_model(model, folder / "model.safetensors")
    safetensors.load_model(target, folder / "model.safetensors", strict=bool(kinds(target)))


def by_distributed_checkpoint(model, target, folder):
    from torch.distributed import checkpoint
    from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict

    checkpoint.save(get_model_state_dict(model), checkpoint_id=folder)
    wrapped = torch.compile(target, backend="eager")  # Its keys have a prefix.
    checkpoint.load(state := get_model_state_dict(wrapped), checkpoint_id=folder)
    set_model_state_dict(wrapped, state)


def by_accelerate_state(model, target, folder):
    accelerate = pytest.importorskip("accelerate")
    for one, action in ((model, "save_state"), (target, "load_state")):
        accelerator = accelerate.Accelerator(cpu=True)
        accelerator.prepare(one)
        getattr(accelerator, action)(folder)


def by_accelerate_shards(model, target, folder):
    accelerate = pytest.importorskip("accelerate")
    accelerate.Accelerator(cpu=True).save_model(model, folder, max_shard_size="13KB")
    accelerate.load_checkpoint_in_model(target, str(folder))


@pytest.mark.filterwarnings("ignore:torch.distributed is")
@pytest.mark.parametrize(
    "way", [by_state_dict, by_safetensors, by_distributed_checkpoint, by_accelerate_state, by_accelerate_shards]
)
@FAMILIES
def test_other_ways(tmp_path, family, way):
    from torch.distributed.checkpoint import CheckpointException

    model, target = converted(family), converted(family, seed=1)
    way(model, target, tmp_path)
    assert torch.equal(logits(target), logits(model))
    with pytest.raises((RuntimeError, CheckpointException), match=r"[Ss]ize mismatch"):
        way(model, language_model(family), tmp_path)


@pytest.mark.parametrize(
    ("family", "saved", "is_on_meta"),
    [
        ("qwen2", "int4", True),
        ("qwen2", "fp8", False),
        ("llama", None, False),
        ("llama", None, True),
        ("mixtral", "int8", True),
        ("mixtral", "mxfp4", False),
    ],
)
def test_accelerate_loads_any_weights_by_a_device_map(tmp_path, family, saved, is_on_meta):
    accelerate = pytest.importorskip("accelerate")
    safetensors = pytest.importorskip("safetensors.torch")
    state = converted(family, saved).state_dict()
    shards = {key: f"{place % 2}.safetensors" for place, key in enumerate(state)}  # They part each layer's keys.
    for file in set(shards.values()):
        safetensors.save_file({key: state[key] for key in state if shards[key] == file}, tmp_path / file)
    (tmp_path / "model.index.json").write_text(json.dumps({"weight_map": shards}))
    with accelerate.init_empty_weights() if is_on_meta else contextlib.nullcontext():
        target = converted(family, "int8", seed=1)
    options = {"offload_state_dict": saved in ("int8", "mxfp4")}  # It sets the tensors aside, and assigns them last.
    loaded = accelerate.load_checkpoint_and_dispatch(target, str(tmp_path), device_map={"": "cpu"}, **options)
    expected = converted(family, saved or "int8")
    assert torch.equal(logits(loaded), logits(expected))
    assert kinds(loaded) == kinds(expected)


@pytest.mark.parametrize("place", ["cpu", "disk"])
def test_accelerate_offloads(device, tmp_path, place):
    accelerate = pytest.importorskip("accelerate")
    model = converted()
    expected, options = logits(model), {"execution_device": torch.device(device)}
    accelerate.cpu_offload(model, **options) if place == "cpu" else accelerate.disk_offload(model, tmp_path, **options)
    for _ in range(2):
        with torch.no_grad():
            assert relative_error(model(TOKENS).logits.cpu(), expected) < 1e-5


@FAMILIES
def test_a_float_state_is_quantised_as_it_is_loaded(family):
    state, expected = language_model(family).state_dict(), logits(converted(family))
    for target, assign in ((converted(family, seed=1), False), (skeleton(family), True)):
        target.load_state_dict(state, assign=assign)
        assert torch.equal(logits(target), expected)


def test_to_empty_makes_room_for_a_distributed_checkpoint():
    model, x = convert(nn.Sequential(nn.Linear(64, 8)), "int4"), torch.randn(2, 64)
    target = convert(nn.Sequential(nn.Linear(64, 8, device="meta")), "int4").to_empty(device="cpu")
    with pytest.raises(RuntimeError, match="no weights yet"):
        target(x)
    for key, tensor in (state := target.state_dict()).items():
        tensor.copy_(model.state_dict()[key])
    target.load_state_dict(state)
    assert torch.equal(target(x), model(x))


@FAMILIES
def test_a_whole_model_pickles(device, family):
    model = converted(family).to(device)
    torch.save(model, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), map_location="cpu", weights_only=False)
    assert torch.equal(logits(loaded.to(device)), logits(model))
    assert b"gemmsmith.torch._" not in file.getvalue()


def test_layers_of_the_release(device):
    for name, saved in torch.load(RELEASE / "layers.pt", map_location=device).items():
        layer = QuantizedLinear(*saved["weight"].shape[::-1], activation=saved["activation"], device=device)
        layer.load_state_dict(saved["state"])
        assert torch.equal(layer.dequantize(), saved["weight"]), name
        assert relative_error(layer(saved["x"]), saved["y"]) < (1e-3 if "fp8" in name else 1e-5), name
        again = layer.state_dict()
        assert again.keys() == saved["state"].keys() | {"weight"}
        assert all(torch.equal(again[key].double(), tensor.double()) for key, tensor in saved["state"].items()), name


@pytest.mark.parametrize("is_on_meta", [False, True])
def test_models_of_the_release(is_on_meta):
    for name, saved in torch.load(RELEASE / "models.pt").items():
        with pytest.importorskip("accelerate").init_empty_weights() if is_on_meta else torch.device("cpu"):
            model = convert(language_model(saved["family"], **saved["config"]), saved["weights"])
        model.load_state_dict(saved["state"], assign=is_on_meta)
        assert ("lm_head" in kinds(model)) == (saved["weights"] is not None)
        assert relative_error(model(saved["tokens"]).logits, saved["logits"]) < 1e-5, name


def test_pickles_of_the_release():
    saved = torch.load(RELEASE / "pickled_model.pt", weights_only=False)
    assert relative_error(saved["model"](saved["x"]), saved["y"]) < 1e-5
    for name, one in pickle.loads((RELEASE / "packed.pickle").read_bytes()).items():
        np.testing.assert_allclose(gemmsmith.matmul(one["a"], one["b"]), one["d"], atol=1e-5, err_msg=name)
