"""Programs of several ranks."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import torch

EXAMPLE = Path(__file__).parents[2] / "examples" / "tensor_parallel.py"
KINDS = ["float", "int4", "int8", "fp8", "nvfp4", "fp8 training", "blocks", "Conv1D"]


def run_ranks(count, *arguments, **variables):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    group = {
        "WORLD_SIZE": str(count),
        "LOCAL_WORLD_SIZE": str(count),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
    }
    group |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    with contextlib.ExitStack() as stack:
        logs = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(count)]
        ranks = [
            subprocess.Popen(
                [sys.executable, *arguments],
                env=os.environ | group | variables | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
                stdout=log,
                stderr=log,
            )
            for rank, log in enumerate(logs)
        ]
        for rank in ranks:
            stack.callback(rank.kill)
        # The others would wait for a rank that has failed.
        deadline = time.monotonic() + 200
        while None in (codes := [rank.poll() for rank in ranks]) and not any(codes) and time.monotonic() < deadline:
            time.sleep(0.05)
        for log in logs:
            log.seek(0)
        outputs = [log.read() for log in logs]
    assert codes == [0] * count, "\n".join(output[-4000:] for output in outputs)
    return outputs


def test_two_ranks_tune_into_one_file(device, tmp_path):
    path = tmp_path / "tuning.txt"
    shared = {"GEMMSMITH_TUNING_FILE": str(path), "GEMMSMITH_CACHE_DIR": str(tmp_path / "kernels")}
    brief = {"GEMMSMITH_TUNE": "1", "GEMMSMITH_TUNE_MS": "20", "GEMMSMITH_TUNE_COMPILE_MS": "1"}
    for rank, output in enumerate(run_ranks(2, EXAMPLE, device, **shared, **brief, GEMMSMITH_VERBOSE="1")):
        assert f"rank {rank} agrees; 5 products ran on gemmsmith, 0 on PyTorch" in output, output
        assert output.count("; tuned, at") == 5, output
    title, *results = path.read_text().splitlines()
    assert title == "# gemmsmith tuning file, version 1"
    assert len({line.split()[0] for line in results}) == 5
    assert device == "cpu" or any((tmp_path / "kernels").iterdir())


def check_sharded(count, device, folder, *kinds):
    for output in run_ranks(count, Path(__file__).with_name("sharded_ranks.py"), device, folder, *kinds):
        assert "all agree" in output


def test_converted_models_train_and_are_saved_on_two_ranks(tmp_path):
    check_sharded(2, "cpu", tmp_path, *KINDS)


def test_fsdp_takes_another_way_with_one_rank(tmp_path):
    check_sharded(1, "cpu", tmp_path, "int4")


@pytest.mark.parametrize("kind", KINDS)
def test_converted_models_train_and_are_saved_with_nccl(gpu, tmp_path, kind):
    check_sharded(min(torch.cuda.device_count(), 2), gpu, tmp_path, kind)  # It takes one rank for each GPU.
