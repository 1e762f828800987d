"""The tensor-parallel example, with two gloo ranks that share a tuning file and a kernel cache."""

import os
import socket
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "tensor_parallel.py"


def run_ranks(device, **variables):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    group = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    group |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    ranks = [
        subprocess.Popen(
            [sys.executable, EXAMPLE, device],
            env=os.environ | group | variables | {"RANK": str(rank)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for rank in range(2)
    ]
    try:
        outputs = [rank.communicate(timeout=200)[0] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    for rank, output in enumerate(outputs):
        assert f"rank {rank} agrees; 5 products ran on gemmsmith, 0 on PyTorch" in output, output
    return outputs


def test_two_ranks_tune_into_one_file(device, tmp_path):
    path = tmp_path / "tuning.txt"
    shared = {"GEMMSMITH_TUNING_FILE": str(path), "GEMMSMITH_CACHE_DIR": str(tmp_path / "kernels")}
    brief = {"GEMMSMITH_TUNE": "1", "GEMMSMITH_TUNE_MS": "20", "GEMMSMITH_TUNE_COMPILE_MS": "1"}
    for output in run_ranks(device, **shared, **brief, GEMMSMITH_VERBOSE="1"):
        assert output.count("; tuned, at") == 5, output
    title, *results = path.read_text().splitlines()
    assert title == "# gemmsmith tuning file, version 1"
    assert len({line.split()[0] for line in results}) == 5
    assert device == "cpu" or any((tmp_path / "kernels").iterdir())
