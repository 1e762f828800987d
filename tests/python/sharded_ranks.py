"""One rank of test_distributed.py: converted models under DDP, FSDP2 and tensor parallelism, against whole ones."""

import copy
import sys

import torch
from gemmsmith.torch import QuantizedLinear, QuantizedWeight, convert
from gemmsmith.torch._formats.stored import Stored
from models import relative_error
from torch import distributed, nn
from torch.distributed import checkpoint
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict, set_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

device, folder, *kinds = sys.argv[1:]
distributed.init_process_group("nccl" if device == "cuda" else "gloo")
mesh = init_device_mesh(device, (distributed.get_world_size(),))
dequantizations, dequantize = [], Stored.dequantize
Stored.dequantize = lambda self, dtype: dequantizations.append(self.shape) or dequantize(self, dtype)


class Mlp(nn.Module):
    """Half of its hidden width ends inside a group of weights, and its odd output is sharded unevenly."""

    def __init__(self):
        super().__init__()
        self.gate, self.up, self.down = nn.Linear(64, 192), nn.Linear(64, 192, bias=False), nn.Linear(192, 67)

    def forward(self, x):
        return self.down(nn.functional.silu(self.gate(x)) * self.up(x))


def make(kind, seed=0):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(16, 64), Mlp(), nn.Linear(67, 64))
    if kind == "Conv1D":
        from transformers.pytorch_utils import Conv1D

        model[2], kind = nn.Sequential(nn.Linear(67, 192), Conv1D(64, 192)), "int4"
    if kind == "blocks":
        weight = (torch.randn(192, 64) * 32).to(torch.float8_e4m3fn)
        model[1].up, kind = QuantizedLinear.from_fp8(weight, torch.rand(2, 1) / 256, quantize_input=False), None
    if kind == "fp8 training":
        return convert(model.to(device), training="fp8", include=["1"])
    return convert(model.to(device), kind, skip=["0"] if kind else [])


def with_ddp(model):
    return nn.parallel.DistributedDataParallel(model)


def with_fsdp(model, **options):
    fully_shard(model[1], mesh=mesh, **options)
    return fully_shard(model, mesh=mesh, **options)


def with_tensor_parallelism(model):
    return parallelize_module(
        model, mesh, {"1.gate": ColwiseParallel(), "1.up": ColwiseParallel(), "1.down": RowwiseParallel()}
    )


def whole(tensor):
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


def check(kind, shard):
    reference, x = make(kind), torch.randn(8, 16).to(device)
    model = shard(copy.deepcopy(reference))
    # Each rank quantises its own share of a row of x, so FP8's rounding differs.
    tolerance = 0.1 if "fp8" in str(kind) and shard is with_tensor_parallelism else 1e-4
    narrow = [getattr(one, "_local_tensor", one) for one in model.parameters() if not one.requires_grad]
    assert all(isinstance(one, QuantizedWeight) for one in narrow)
    assert len(narrow) == sum(not one.requires_grad for one in reference.parameters())
    dequantizations.clear()
    optimizers = [torch.optim.SGD(one.parameters(), 0.1, foreach=False) for one in (model, reference)]
    for _ in range(2):
        outputs = [one(x) for one in (model, reference)]
        assert relative_error(*outputs) < tolerance
        for output in outputs:
            output.square().mean().backward()
        for ours, theirs in zip(model.parameters(), reference.parameters(), strict=True):
            assert not theirs.requires_grad or relative_error(whole(ours.grad), theirs.grad) < tolerance
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert not dequantizations

    path = f"{folder}/{kind}-{shard.__name__}"
    checkpoint.save(get_model_state_dict(model), checkpoint_id=path)
    full = get_model_state_dict(model, options=StateDictOptions(full_state_dict=True))
    for target, state in ((shard(make(kind, 1)), None), (make(kind, 2), None), (shard(make(kind, 3)), full)):
        options = StateDictOptions(full_state_dict=state is not None)
        if state is None:
            checkpoint.load(state := get_model_state_dict(target), checkpoint_id=path)
        set_model_state_dict(target, state, options=options)
        with torch.no_grad():
            assert relative_error(target(x), model(x)) < tolerance


for kind in (None if name == "float" else name for name in kinds):
    for shard in (with_ddp, with_fsdp, with_tensor_parallelism):
        print(kind, shard.__name__, flush=True)
        check(kind, shard)

x = torch.randn(8, 16).to(device)
mixed = with_fsdp(make("int4"), mp_policy=MixedPrecisionPolicy(torch.bfloat16))(x)
assert mixed.dtype is torch.bfloat16
assert relative_error(mixed, make("int4")(x)) < 0.02
print("all agree")
distributed.destroy_process_group()
