"""A tensor-parallel MLP with DTensor. Each rank's share of each product runs on gemmsmith.

    torchrun --standalone --nproc-per-node 2 examples/tensor_parallel.py [cpu|cuda]

With GEMMSMITH_TUNE=1 the ranks tune into one file, and those of one host share the kernel cache.
"""

import copy
import os
import sys

import gemmsmith
import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
has_gpu_each = device == "cuda" and torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
if device == "cuda":  # Ranks may share a GPU.
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
distributed.init_process_group("nccl" if has_gpu_each else "gloo")
mesh = init_device_mesh(device, (distributed.get_world_size(),))

torch.manual_seed(0)
whole = nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256)).to(device)
styles = {"0": ColwiseParallel(), "2": RowwiseParallel()}
sharded = parallelize_module(copy.deepcopy(whole), mesh, styles, src_data_rank=None)  # Each rank has made the weights.
x = torch.randn(32, 256).to(device)

expected = whole(x)
expected.square().mean().backward()
with gemmsmith.torch.enable():
    actual = sharded(x)
    actual.square().mean().backward()

torch.testing.assert_close(actual, expected)
for ours, theirs in zip(sharded.parameters(), whole.parameters(), strict=True):
    share = distribute_tensor(theirs.grad, mesh, ours.placements, src_data_rank=None)
    torch.testing.assert_close(ours.grad.to_local(), share.to_local(), rtol=1e-4, atol=1e-8)
here, declined = gemmsmith.torch.counters()
print(f"rank {distributed.get_rank()} agrees; {here.total()} products ran on gemmsmith, {declined.total()} on PyTorch")
distributed.destroy_process_group()
