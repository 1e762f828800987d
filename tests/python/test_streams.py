"""On a GPU, products follow the framework's stream and take its memory."""

import gc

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
    gc.collect()  # Or what earlier tests left may be freed between the two readings.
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


def test_a_green_context_keeps_its_order(gpu, enabled):
    from torch.cuda.green_contexts import GreenContext

    x, w = (torch.ones(512, 512, device=gpu, dtype=torch.bfloat16) for _ in range(2))
    layer = gemmsmith.torch.FusedLinear(512, 512, False, gpu, torch.bfloat16).requires_grad_(False)
    layer.weight.fill_(1)
    context = GreenContext.create(num_sms=32, device_id=0)
    for product in (lambda: x @ w, lambda: layer(x), lambda: gemmsmith.matmul(x, w, alpha=1)):
        product()
        for _ in range(2):  # The first turn loads the kernels.
            x.zero_()
            torch.cuda.synchronize()
            context.set_context()
            try:
                torch.cuda._sleep(BUSY_CYCLES)
                x.fill_(1)
                y = product()
                torch.cuda.current_stream().synchronize()
            finally:
                context.pop_context()
            torch.cuda.synchronize()
            assert y.eq(512).all()


@pytest.mark.parametrize("scheme", ["int4", "fp8"])
def test_a_layers_scratch_is_pytorchs(gpu, scheme):
    layer = gemmsmith.torch.QuantizedLinear.from_linear(
        torch.nn.Linear(1024, 1024, dtype=torch.bfloat16), scheme
    ).cuda()
    driver = pytest.importorskip("cuda.bindings.driver")
    x = torch.randn(4096, 1024, device=gpu, dtype=torch.bfloat16, requires_grad=True)
    layer(x).sum().backward()
    graph = torch.cuda.CUDAGraph(keep_graph=True)
    with torch.cuda.graph(graph), torch.no_grad():
        layer(x)
    nodes = driver.cuGraphGetNodes(graph.raw_cuda_graph(), 16)
    kinds = [driver.cuGraphNodeGetType(node)[1].name for node in nodes[1][: nodes[2]]]
    assert kinds
    assert "CU_GRAPH_NODE_TYPE_MEM_ALLOC" not in kinds


def test_a_product_does_without_a_workspace_that_it_cannot_have(gpu, enabled):
    a, b = (torch.ones(3001, 3001, dtype=torch.float16, device=gpu) for _ in range(2))
    out = torch.mm(a, b, out=torch.empty_like(a)).zero_()
    assert gemmsmith.Plan(a, b).workspace_bytes > 30e6
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-9)
    try:
        torch.mm(a, b, out=out)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert out.eq(3000).all()  # 3001 in float16.
