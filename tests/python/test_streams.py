"""On a GPU, products follow the framework's stream and take its memory."""

import gemmsmith
import numpy as np
import pytest
import torch

BUSY_CYCLES = 200_000_000


@pytest.mark.parametrize("product", [gemmsmith.matmul, torch.mm])
def test_pytorchs_current_stream(gpu, enabled, product):
    a = torch.zeros(64, 64, dtype=torch.float16, device=gpu)
    product(a, a)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        a.fill_(1)
        assert product(a, a).eq(64).all()


def test_cupys_current_stream(gpu):
    cupy = pytest.importorskip("cupy")
    a = cupy.zeros((64, 64), np.float16)
    a.fill(0)
    gemmsmith.matmul(a, a)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(BUSY_CYCLES)
        a.fill(1)
        assert (gemmsmith.matmul(a, a).get() == 64).all()


def test_workspace_is_pytorchs_and_can_be_captured(gpu):
    a, b = (torch.ones(1001, 1001, dtype=torch.float16, device=gpu) for _ in range(2))
    out = torch.empty_like(a)
    workspace = gemmsmith.Plan(a, b).workspace_bytes
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    gemmsmith.matmul(a, b, out)
    assert torch.cuda.max_memory_allocated() - before >= workspace > 0
    assert torch.cuda.memory_allocated() == before

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        gemmsmith.matmul(a, b, out)
    a.fill_(2)
    graph.replay()
    assert out.eq(2002).all()
