"""PyTorch's own operators under enable()."""

import collections
import contextlib
import copy
import itertools
import os
import random
import runpy
import types

import gemmsmith
import pytest
import torch
from gemmsmith.torch import counters, disable, enable
from torch import nn
from torch.nn.functional import ScalingType

FP8 = torch.float8_e4m3fn


def integers(*shape, device, dtype=torch.float32):
    return torch.randint(-3, 4, shape).to(device, dtype)


def took(**calls):
    assert counters(reset=True) == (collections.Counter(calls), collections.Counter())


def test_switching_and_nesting():
    a = torch.ones(2, 2)

    def is_on():
        counters(reset=True)
        assert (a @ a).eq(2).all()
        return counters().gemmsmith["mm"] == 1

    with enable():
        with enable():
            assert is_on()
        with disable():
            assert not is_on()
        assert is_on()
    assert not is_on()
    enable()
    assert is_on()
    disable()
    assert not is_on()


FORMS = {
    "mm": [(16, 24), (24, 8)],
    "bmm": [(2, 16, 24), (2, 24, 8)],
    "mv": [(16, 24), (24,)],
    "addmm": [(16, 8), (16, 24), (24, 8)],
    "baddbmm": [(2, 16, 8), (2, 16, 24), (2, 24, 8)],
    "addmv": [(16,), (16, 24), (24,)],
    "addbmm": [(16, 8), (3, 16, 8), (3, 8, 8)],
    "_addmm_activation": [(8,), (16, 24), (24, 8)],
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form(device, enabled, name):
    operands = [integers(*shape, device=device, dtype=torch.float16) for shape in FORMS[name]]
    scalars = {"alpha": 2, "beta": -3} if len(operands) == 3 else {}
    function = getattr(torch, name)
    with disable():
        expected = function(*(operand.cpu().float() for operand in operands), **scalars).to(device)

    def check(result, dtype=torch.float16, operator=name):
        torch.testing.assert_close(result, expected.to(dtype), rtol=0, atol=0)
        took(**{operator: 1})

    check(function(*operands, **scalars))
    for out in (operands[0].new_empty(0), torch.full_like(expected, torch.nan, dtype=torch.float16)):
        assert function(*operands, **scalars, out=out) is out
        check(out)
    if name.endswith("mm") and name != "addbmm":
        check(function(*operands, out_dtype=torch.float32, **scalars), torch.float32)
        check(function(*operands, out_dtype=torch.float32, **scalars, out=torch.empty_like(expected)), torch.float32)
    if hasattr(torch.Tensor, f"{name}_"):
        getattr(operands[0], f"{name}_")(*operands[1:], **scalars)
        check(operands[0], operator=f"{name}_")


def test_gelu_is_the_one_that_pytorch_takes_on_the_device(device):
    """At -3 the exact and the approximate GELU differ by 10%."""
    operands = [
        torch.full(shape, value, device=device) for shape, value in (((8,), -4.0), ((8, 8), 0.125), ((8, 8), 1.0))
    ]
    expected = torch._addmm_activation(*operands, use_gelu=True)
    with enable():
        torch.testing.assert_close(torch._addmm_activation(*operands, use_gelu=True), expected, rtol=0.03, atol=0)


def test_int_mm(device, enabled):
    a, b = (torch.randint(-128, 128, shape, dtype=torch.int8, device=device) for shape in ((24, 32), (32, 16)))
    results = torch._int_mm(a, b), torch._int_mm(a, b, out=a.new_empty(24, 16, dtype=torch.int32))
    took(_int_mm=2)
    for result in results:
        torch.testing.assert_close(result.cpu(), a.cpu().int() @ b.cpu().int())


@pytest.mark.parametrize("groups", [(256, 256, 256), (1, 256, 1), (1, 128, 128), (1, 128, 1), (128, 128, 1)], ids=str)
def test_scaled_mm(device, enabled, groups):
    rows, depth, columns = groups
    a, b = integers(256, 256, device=device, dtype=FP8), integers(256, 256, device=device, dtype=FP8).t()
    scale_a, scale_b = (2 ** integers(256 // x, 256 // y, device=device) for x, y in ((rows, depth), (depth, columns)))
    bias = integers(256, device=device, dtype=torch.bfloat16)
    result = torch._scaled_mm(a, b, scale_a, scale_b, bias, out_dtype=torch.float32)
    took(_scaled_mm=1)
    wide_a = a.cpu().double() * scale_a.cpu().repeat_interleave(rows, 0).repeat_interleave(depth, 1)
    wide_b = b.cpu().double() * scale_b.cpu().repeat_interleave(depth, 0).repeat_interleave(columns, 1)
    with disable():
        assert torch.equal(result.cpu().double(), wide_a @ wide_b + bias.cpu())


@pytest.mark.parametrize("groups", [(256, 384, 256), (1, 384, 1), (1, 128, 128), (1, 128, 1), (128, 128, 1)], ids=str)
def test_scaled_mm_v2(device, enabled, groups):
    def factor(lines, depth):
        """Its values and what they stand for, as 256 x k, and its scales and recipe as PyTorch takes them."""
        values, scale = (
            integers(256, 384, device=device, dtype=FP8),
            2 ** integers(256 // lines, 384 // depth, device=device),
        )
        wide = values.cpu().double() * scale.cpu().repeat_interleave(lines, 0).repeat_interleave(depth, 1)
        if depth == 384:
            return values, wide, scale, ScalingType.RowWise if lines == 1 else ScalingType.TensorWise
        if lines == 1:
            return values, wide, scale.t().contiguous().t(), ScalingType.BlockWise1x128
        return values, wide, nn.functional.pad(scale, (0, 1)).t(), ScalingType.BlockWise128x128

    rows, depth, columns = groups
    (a, wide_a, *of_a), (b, wide_b, scale_b, recipe_b) = factor(rows, depth), factor(columns, depth)
    arguments = (a, b.t(), *of_a, scale_b.view(1, -1) if depth == 384 else scale_b, recipe_b)
    results = [nn.functional.scaled_mm(*arguments, output_dtype=torch.bfloat16) for _ in range(2)]
    took(_scaled_mm_v2=2)
    with disable():
        if device == "cuda" and torch.cuda.get_device_capability() == (9, 0):
            results.append(nn.functional.scaled_mm(*arguments, output_dtype=torch.bfloat16))
        for result in results:
            assert torch.equal(result.cpu(), (wide_a @ wide_b.t()).bfloat16())


GROUPED = {
    "m": ((64, 32), (3, 32, 48)),
    "k": ((32, 64), (64, 48)),
    "n": ((3, 48, 32), (32, 64)),
    "batch": ((3, 16, 32), (3, 32, 20)),
}


def offsets_for(form, device):
    return None if form == "batch" else torch.tensor([16, 48, 64], dtype=torch.int32, device=device)


@pytest.mark.parametrize("form", GROUPED)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_grouped_mm(device, form, dtype):
    a, b = (integers(*shape, device=device, dtype=dtype) for shape in GROUPED[form])
    arguments = (a, b.mT.contiguous().mT, offsets_for(form, device))
    expected = torch._grouped_mm(*arguments)
    with enable():
        counters(reset=True)
        actual = torch._grouped_mm(*arguments)
        took(_grouped_mm=1)
    assert torch.equal(actual, expected)
    assert actual.stride() == expected.stride()


@pytest.mark.parametrize("form", ["m", "k", "n"])
def test_scaled_grouped_mm(device, form):
    a, b = (integers(*shape, device=device) for shape in GROUPED[form])
    groups, offsets = (3,) if form == "k" else (), offsets_for(form, device)
    scale_a, scale_b = (2 ** integers(*groups, *x.shape[:-1], device=device) for x in (a, b.mT))
    if form == "k":
        expected = torch._grouped_mm(a, b, offsets) * scale_a[..., None] * scale_b[:, None]
        scale_a, scale_b = scale_a.flatten(), scale_b.flatten()
    else:
        expected = torch._grouped_mm(a * scale_a[..., None], b * scale_b[..., None, :], offsets)
    a, b, recipe = a.to(FP8), b.to(FP8).mT.contiguous().mT, ScalingType.RowWise
    with enable():
        counters(reset=True)
        results = [torch._scaled_grouped_mm(a, b, scale_a, scale_b, offsets, out_dtype=torch.bfloat16)]
        results.append(nn.functional.scaled_grouped_mm(a, b, scale_a, recipe, scale_b, recipe, offs=offsets))
        took(_scaled_grouped_mm=1, _scaled_grouped_mm_v2=1)
    if device == "cuda" and torch.cuda.get_device_capability() == (9, 0):
        results.append(torch._scaled_grouped_mm(a, b, scale_a, scale_b, offsets, out_dtype=torch.bfloat16))
    for result in results:
        assert torch.equal(result, expected.bfloat16())


def test_online_tuning_leaves_a_call_to_pytorch_if_that_wins_clearly(device, enabled, monkeypatch):
    from gemmsmith.torch._enable import rival, timing

    shares, race = iter([0.5, 0.95]), timing.race
    monkeypatch.setattr(timing, "race", lambda *arguments: None not in race(*arguments) and [next(shares), 1])
    monkeypatch.setattr(rival, "is_tuning_online", lambda: True)
    monkeypatch.setattr(rival, "_pytorch_wins", {})
    a, total = torch.ones(13, 13, device=device), torch.zeros(13, 13, device=device)
    for _ in range(3):
        assert (a @ a).eq(13).all()
        assert (a[:7] @ a).eq(13).all()
        total.addmm_(a, a)
        torch.addmm(total, a, a, out=total)
    assert total.eq(6 * 13).all()
    assert counters() == ({"mm": 4, "addmm_": 3, "addmm": 3}, {("mm", "PyTorch is faster"): 2})
    gemmsmith.configure(online_tuning=False)  # It drops what was recorded.


def test_a_few_slow_calls_do_not_decide_a_race_on_the_cpu(monkeypatch):
    from gemmsmith.torch._enable import timing

    durations, clock = itertools.cycle([4e-4, 4e-4, 12e-4]), types.SimpleNamespace(now=0)
    monkeypatch.setattr(timing, "time", types.SimpleNamespace(perf_counter=lambda: clock.now))

    def call():
        clock.now += next(durations)

    assert timing.race([timing.Contender(call)], torch.device("cpu")) == [pytest.approx(4e-4)]


def test_profile(device, tmp_path, capsys):
    model, x = nn.Sequential(nn.Linear(32, 32), nn.Linear(32, 32)).to(device), torch.randn(8, 32, device=device)
    total, whole = torch.zeros(8, 8, device=device), torch.ones(2, 2, dtype=torch.int64)
    converted = gemmsmith.torch.convert(copy.deepcopy(model))
    with gemmsmith.torch.profile() as profile:
        model(x).sum().backward()
        total.addmm_(x, x.t())
        whole @ whole
        with torch.inference_mode():
            model(x)
            converted(x)
    torch.testing.assert_close(total, x @ x.t())
    calls = collections.Counter()
    for product in profile.products:
        calls[product.operator, product.reason, product.seconds is None, product.pytorch_seconds is None] += (
            product.calls
        )
    assert calls == {
        ("addmm", None, False, False): 4,
        ("mm", None, False, False): 3,
        ("addmm_", None, False, False): 1,
        ("mm", "dtype", True, False): 1,
        ("gemmsmith.linear", None, False, True): 2,
    }
    assert "mm int64 2x2 2x2 on cpu; left to PyTorch: dtype" in capsys.readouterr().out
    profile.save(path := tmp_path / "problems.txt")
    recorded = path.read_text()
    gemmsmith.matmul(x[:5], x.t())
    assert path.read_text() == recorded
    assert len(recorded.splitlines()) >= 5
    assert recorded.startswith("# gemmsmith record file")


@pytest.mark.parametrize("out_dtype", [FP8, torch.float32], ids=str)
def test_scale_result_means_what_it_does_to_this_pytorch(device, out_dtype):
    a, one, two = torch.ones(16, 16, device=device).to(FP8), *(torch.tensor(x, device=device) for x in (1.0, 2.0))
    expected = torch._scaled_mm(a, a.t(), one, one, scale_result=two, out_dtype=out_dtype)
    with enable():
        actual = torch._scaled_mm(a, a.t(), one, one, scale_result=two, out_dtype=out_dtype)
    assert torch.equal(actual.float(), expected.float())


def test_special_values_and_views(device, enabled):
    ones, nans = (torch.full((17, 17), value, device=device) for value in (1.0, torch.nan))
    assert torch.addmm(nans, ones, ones, beta=0).eq(17).all()
    assert torch.addmm(ones, nans, ones, alpha=0, beta=2).eq(2).all()
    assert torch.addmm(ones, ones[:, :0], ones[:0], beta=6).eq(6).all()
    assert torch.mm(ones[:1, :1].expand(17, 17), torch._neg_view(ones)).eq(-17).all()
    assert torch.mm((ones * 1j).conj(), ones + 0j).eq(-17j).all()
    took(addmm=3, mm=2)


def unaligned(tensor):
    data = bytearray(b"\0" + tensor.flatten().view(torch.uint8).numpy().tobytes())
    return torch.frombuffer(data, dtype=tensor.dtype, offset=1).view(tensor.shape)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.float16, torch.cfloat], ids=str)
@pytest.mark.parametrize(("m", "n", "k"), [(9, 9, 9), (1, 130, 70), (3, 70, 130), (150, 131, 67)])
def test_tensors_mapped_from_a_file_at_an_odd_offset_are_not_copied(enabled, dtype, m, n, k):
    a, b, bt, c = (integers(*shape, device="cpu", dtype=dtype) for shape in ((m, k), (k, n), (n, k), (n,)))
    for product in (
        lambda a, b, bt, c: a @ b,
        lambda a, b, bt, c: a @ bt.t(),
        lambda a, b, bt, c: torch.addmm(c, a, b),
        lambda a, b, bt, c: gemmsmith.matmul(a, bt.t(), c=c) if dtype.is_complex else gemmsmith.matmul(a, b, bias=c),
    ):
        operands = [unaligned(tensor) for tensor in (a, b, bt, c)]
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            result = product(*operands)
        assert "aten::clone" not in {event.name for event in profile.events()}
        assert torch.equal(result, product(a, b, bt, c))
    assert not counters().pytorch
    if not dtype.is_complex:
        assert torch.equal(*(gemmsmith.quantize(x, "s8").values for x in (b, unaligned(b))))


def test_a_repeated_call_follows_its_arguments(device, enabled):
    """The second call of a signature is replayed, so whatever else differs must be part of the signature."""
    for _ in range(2):
        a, b, c = (integers(8, 8, device=device, dtype=torch.complex64) for _ in range(3))
        for arguments in ((c, a, b), (c, a, a), (a, a, a), (c, a.conj(), b), (c, a.t(), b), (c[0], a, b)):
            for scalars in ({}, {"alpha": 2}, {"beta": 2}, {"alpha": 2j}, {"alpha": 0.5}):
                with disable():
                    expected = torch.addmm(*arguments, **scalars)
                assert torch.equal(torch.addmm(*arguments, **scalars), expected)
        out = torch.empty_like(a).resize_(0)
        assert torch.equal(torch.mm(a, b, out=out), a @ b)


def test_it_stands_beside_another_python_kernel():
    calls, a = [], torch.ones(2, 3, 3)
    with torch.library._scoped_library("aten", "IMPL") as other:
        other.impl("bmm", lambda a, b: calls.append(a.dtype) or (a[..., None] * b[:, None]).sum(2), "CPU")
        counters(reset=True)
        with enable():
            assert (a @ a).eq(3).all() and (a.long() @ a.long()).eq(3).all()
        assert (a @ a).eq(3).all()
    assert (counters().gemmsmith, calls) == ({"bmm": 1}, [torch.int64, torch.float32])


@pytest.mark.parametrize(("version", "is_taken"), [("2.11.0a0+git1234", True), ("3.0.0.dev1", True), ("2.9.1", False)])
def test_versions(monkeypatch, version, is_taken):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)(version))
    monkeypatch.setattr(os, "register_at_fork", lambda **handlers: None)
    with contextlib.nullcontext() if is_taken else pytest.raises(ImportError, match=r"2\.11 or newer"):
        assert "FRAMEWORK" in runpy.run_path(gemmsmith._frameworks.torch.__file__)


def test_what_it_cannot_take_goes_to_pytorch(enabled):
    a = torch.ones(3, 3)
    assert (a.long() @ a.long()).eq(3).all()
    with pytest.raises(RuntimeError, match="mat1 and mat2 shapes cannot be multiplied"):
        torch.mm(a, a[:2])
    with pytest.raises(RuntimeError, match="batch2"):
        torch.bmm(a.expand(2, 3, 3), a[None])
    with pytest.raises(RuntimeError, match="same dtype"):
        torch.mm(a, a.double())
    with pytest.warns(UserWarning, match="was resized"):
        assert torch.mm(a, a, out=torch.empty(2, 2)).eq(3).all()
    assert counters().gemmsmith == {}
    assert counters().pytorch == {
        ("mm", "dtype"): 2,
        ("mm", "shapes, devices or overlap"): 1,
        ("bmm", "shapes, devices or overlap"): 1,
        ("mm", "out has another shape"): 1,
    }


def test_what_only_the_general_kernel_accepts_goes_to_pytorch(gpu, enabled, monkeypatch):
    """No tensor core takes this type, so PyTorch refuses it too."""
    monkeypatch.setattr(gemmsmith._settings, "_has_tuned", False)
    a, b = (torch.ones(256, 256, device=gpu).to(torch.float8_e4m3fnuz) for _ in range(2))
    scale_a, scale_b = torch.ones(256, 2, device=gpu), torch.ones(2, 2, device=gpu)
    explanation = gemmsmith.explain(a, b.t(), a_scale=scale_a, a_group=(1, 128), b_scale=scale_b, b_group=(128, 128))
    assert all(name.startswith("general") for name in explanation.candidates)
    for _ in range(2):
        with pytest.raises((RuntimeError, ValueError)):
            torch._scaled_mm(a, b.t(), scale_a, scale_b, out_dtype=torch.float32)
    assert counters() == ({}, {("_scaled_mm", "no fast kernel"): 2})


def test_an_unmeasured_gpu_takes_only_calls_on_which_we_have_an_edge(gpu, enabled, monkeypatch):
    monkeypatch.setattr(gemmsmith._settings, "_has_tuned", False)
    monkeypatch.setattr("gemmsmith.torch._enable.launch._is_measured", lambda device: False)
    a, b = (integers(1032, 1032, device=gpu, dtype=torch.float16) for _ in range(2))
    exact = a.cpu().double() @ b.cpu().double()
    counters(reset=True)
    assert torch.equal((a @ b).cpu().double(), exact)
    assert counters(reset=True) == ({}, {("mm", "not measured on this GPU"): 1})
    unaligned, gram, tiny = a[:, 1:] @ b[1:], a @ a.t(), a.view(-1, 2, 2) @ b.view(-1, 2, 2)
    took(mm=2, bmm=1)
    assert torch.equal(unaligned.cpu().double(), exact - a[:, :1].cpu().double() * b[:1].cpu().double())
    assert torch.equal(gram, gram.t())
    assert torch.equal(tiny, (a.view(-1, 2, 2, 1) * b.view(-1, 1, 2, 2)).sum(2))


def gradients(model, x):
    return torch.autograd.grad(model(x).square().sum(), [x, *model.parameters()])


def test_backward_and_autocast(device):
    model = nn.Sequential(nn.Linear(32, 48), nn.GELU(), nn.Linear(48, 16, bias=False)).to(device)
    x = torch.randn(4, 8, 32, device=device, requires_grad=True)
    for dtype, tolerance in ((None, 1e-5), (torch.bfloat16, 2e-2)):
        with torch.autocast(device, dtype, enabled=dtype is not None):
            expected = gradients(model, x)
            counters(reset=True)
            with enable():
                actual = gradients(model, x)
                took(addmm=1, mm=5)
                assert model(x).dtype is (dtype or torch.float32)
        for ours, theirs in zip(actual, expected, strict=True):
            torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * theirs.abs().max().item())


def test_inductor_calls_the_out_forms(device, enabled):
    model = nn.Sequential(nn.Linear(32, 48, bias=False), nn.Linear(48, 16, bias=False)).to(device)
    x = torch.randn(8, 32, device=device)
    with torch.no_grad():
        with disable():
            expected = model(x)
        compiled = torch.compile(copy.deepcopy(model), fullgraph=True)
        compiled(x)
        counters(reset=True)
        torch.testing.assert_close(compiled(x), expected)
    took(mm=2)


def test_dynamo_leaves_the_overrides_alone(enabled):
    graphs = []

    @torch.compiler.disable(recursive=False)
    def eager(a):
        return torch.addmm(a, a, a)

    def keep(graph, inputs):
        graphs.append(graph)
        return graph

    assert torch.compile(lambda a: eager(a), backend=keep)(torch.ones(3, 3)).eq(4).all()
    assert graphs == []
    took(addmm=1)


def test_training_step_in_a_cuda_graph(gpu, enabled):
    model = nn.Linear(64, 41, device=gpu, dtype=torch.bfloat16)
    x = torch.zeros(32, 64, device=gpu, dtype=torch.bfloat16, requires_grad=True)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # Its kernels are compiled during the capture.
        captured = gradients(model, x)
    x.data.normal_()
    graph.replay()
    torch.testing.assert_close(captured, gradients(model, x))
    took(addmm=2, mm=4)


@pytest.mark.skipif(not hasattr(torch.Tensor, "has_names"), reason="this PyTorch has no named tensors")
@pytest.mark.filterwarnings("ignore:Named tensors")
@pytest.mark.parametrize("name", ["mm", "bmm", "mv", "addmm", "addmv", "addmm_", "addmv_", "linear"])
def test_named_tensors_get_pytorchs_results_names_and_errors(device, name):
    shapes = [(16, 24), (8, 24), (8,)] if name == "linear" else FORMS[name.rstrip("_")]
    function = nn.functional.linear if name == "linear" else getattr(torch, name, None) or getattr(torch.Tensor, name)
    tensors, draw = [integers(*shape, device=device) for shape in shapes], random.Random(0)
    tensors.append(function(*map(torch.clone, tensors)))

    def outcome(names, has_out):
        *inputs, out = (tensor.clone().rename(*own) for tensor, own in zip(tensors, names, strict=True))
        inputs[-1].requires_grad_(not has_out)
        result = function(*inputs, **({"out": out} if has_out else {}))
        assert result is out or not has_out
        gradients = [] if has_out else torch.autograd.grad(result.sum(), inputs[-1])
        return [(one.names, one.rename(None).tolist()) for one in (result, *gradients)]

    expected = {}
    for has_out in (False, not name.endswith(("_", "linear"))) * 50:
        names = tuple(tuple(draw.sample([None] * 6 + ["a", "b", "c"], tensor.dim())) for tensor in tensors)
        with contextlib.suppress(RuntimeError):
            expected[names, has_out] = outcome(names, has_out)
    assert sum(any(one[0][0]) for one in expected.values()) > 5
    counters(reset=True)
    with enable():
        assert {case: outcome(*case) for case in expected} == expected
        assert counters().gemmsmith["addmm" if name == "linear" else name] >= len(expected)
        square = torch.ones(2, 2, names=("a", "b"), device=device)
        for b, out in ((square.t(), None), (square, square.t().clone())):
            with pytest.raises(RuntimeError, match="'a'"):
                torch.mm(square, b, out=out)
        assert square.names == ("a", "b")
    assert {case: outcome(*case) for case in expected} == expected
