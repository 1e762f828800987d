import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD

COMMAND = BUILD / "bin" / "gemmsmith"
SUITE = "m,n,k\n" + "".join(f"40,48,{k}\n" for k in range(50, 55))


def results(path="gemmsmith-tuning.txt"):
    return [line for line in Path(path).read_text().splitlines() if line.startswith("m=")]


def multiply(gemmsmith):
    np.save("a.npy", np.ones((20, 30), np.float32))
    np.save("b.npy", np.ones((30, 40), np.float32))
    printed = gemmsmith("run", "a.npy", "b.npy", "-o", "d.npy")
    assert (np.load("d.npy") == 30).all()
    return printed


def test_tuning_resumes_after_a_kill(gemmsmith):
    Path("suite.csv").write_text(SUITE)
    line = [COMMAND, "tune", "suite.csv", "--device", "cpu", "--tuning-file", "t.txt"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        assert any("3/5" in row for row in process.stdout)
        process.send_signal(signal.SIGKILL)
    saved = results("t.txt")
    assert len(saved) >= 3
    printed = gemmsmith("tune", "suite.csv", "--tuning-file", "t.txt", "--seconds", 0.01, "--json", "out.json")
    assert f"{5 - len(saved)} tuned, {len(saved)} already in the file" in printed
    assert results("t.txt")[: len(saved)] == saved
    rows = json.loads(Path("out.json").read_text())
    assert all(row["gain"] >= 1 and row["us"] > 0 for row in rows)
    gemmsmith("explain", "suite.csv", "--tuning-file", "t.txt", "--json", "out.json")
    explained = json.loads(Path("out.json").read_text())
    assert [row["kernel"] for row in explained] == [row["kernel"] for row in rows]
    assert all(row["reason"].startswith("tuned, at") for row in explained)


def test_a_recorded_run_is_tuned_offline_and_then_served(gemmsmith, monkeypatch):
    with monkeypatch.context() as recording:
        recording.setenv("GEMMSMITH_RECORD_FILE", "record.txt")
        recording.setenv("GEMMSMITH_NUM_THREADS", "3")
        multiply(gemmsmith)
        multiply(gemmsmith)
    assert len(results("record.txt")) == 1
    Path("record.txt").write_text(Path("record.txt").read_text() + "m=1;n=")
    assert "record.txt:3: the line is unfinished" in gemmsmith("tune", "record.txt", "--seconds", 0.01)
    monkeypatch.setenv("GEMMSMITH_NUM_THREADS", "3")
    monkeypatch.setenv("GEMMSMITH_TUNING_FILE", "gemmsmith-tuning.txt")
    monkeypatch.setenv("GEMMSMITH_VERBOSE", "1")
    assert "; tuned, at" in multiply(gemmsmith)


def test_a_problem_tuned_by_its_shape_serves_a_one_call_matmul(gemmsmith, monkeypatch):
    gemmsmith("tune", "-m", 20, "-n", 40, "-k", 30, "--seconds", 0.01)
    monkeypatch.setenv("GEMMSMITH_TUNING_FILE", "gemmsmith-tuning.txt")
    monkeypatch.setenv("GEMMSMITH_VERBOSE", "1")
    assert "; tuned, at" in multiply(gemmsmith)


def test_a_misspelt_tuning_file_is_named(gemmsmith):
    assert "absent.txt does not exist" in gemmsmith("explain", "-m", 1, "-n", 1, "-k", 1, "--tuning-file", "absent.txt")


def test_online_tuning_measures_once(gemmsmith, monkeypatch):
    for name, value in {"TUNE": 1, "TUNE_MS": 10, "VERBOSE": 3}.items():
        monkeypatch.setenv(f"GEMMSMITH_{name}", str(value))
    assert "trial of" in multiply(gemmsmith)
    assert "trial of" not in multiply(gemmsmith)
    assert len(results()) == 1


def test_a_tuning_file_is_a_workload_too(gemmsmith):
    gemmsmith("bench", "-m", 9, "-n", 8, "-k", 7, "--tune", "--tuning-file", "old.txt", "--seconds", 0)
    gemmsmith("tune", "old.txt", "--seconds", 0.01)
    assert results()[0].split()[0] == results("old.txt")[0].split()[0]


def test_no_other_file_is_written_to(gemmsmith, monkeypatch):
    Path("suite.csv").write_text(SUITE)
    assert "suite.csv:1: this is no tuning file" in gemmsmith(
        "tune", "suite.csv", "--tuning-file", "suite.csv", status=2
    )
    assert "cannot write" in gemmsmith("tune", "suite.csv", "--tuning-file", "absent/t.txt", status=2)
    assert "is the tuning file" in gemmsmith("bench", "suite.csv", "--tuning-file", "t", "--json", "./t", status=2)
    for name in ("TUNING_FILE", "RECORD_FILE"):
        monkeypatch.setenv(f"GEMMSMITH_{name}", "suite.csv")
    monkeypatch.setenv("GEMMSMITH_TUNE", "1")
    assert multiply(gemmsmith).count("_FILE is ignored") == 2
    assert Path("suite.csv").read_text() == SUITE


def test_a_problem_too_large_to_try_stays_untuned(gemmsmith):
    assert "do not fit in memory" in gemmsmith("tune", "-m", 10**7, "-n", 10**7, "-k", 1, status=2)


@pytest.mark.parametrize("device", ["cuda", "opencl"])
def test_eight_cold_processes_share_the_kernel_cache(gemmsmith, monkeypatch, tmp_path, device):
    if subprocess.run([COMMAND, "info", "--device", device], capture_output=True, check=False).returncode != 0:
        pytest.skip(f"there is no {device} device")
    monkeypatch.setenv("GEMMSMITH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("GEMMSMITH_VERBOSE", "1")
    problem = ["-m", "64", "-n", "64", "-k", "64"]
    line = [COMMAND, "tune", "--compile-only", "--device", device, *problem]
    processes = [subprocess.Popen(line) for _ in range(8)]
    assert [process.wait() for process in processes] == [0] * 8
    assert not Path("gemmsmith-tuning.txt").exists()
    assert "compiled in" not in gemmsmith("bench", *problem, "--seconds", 0, device=device)
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:-100])
    assert "compiled in" in gemmsmith("bench", *problem, "--seconds", 0, device=device)


@pytest.mark.parametrize("name", ["tuning_file_0.1.0.txt", "record_file_0.1.0.txt"])
def test_the_files_of_the_first_release_are_measured_again(gemmsmith, name):
    old = (Path(__file__).parents[1] / "data" / name).read_text()
    # As if this machine had written it.
    gemmsmith("tune", "-m", 1, "-n", 1, "-k", 1, "--seconds", 0.01, "--tuning-file", "own.txt")
    old = old.replace("device=AMD_EPYC", results("own.txt")[0].split()[-2])
    Path("old.txt").write_text(old)
    arguments = ["--tuning-file", "old.txt"] if name.startswith("tuning") else ["old.txt"]
    assert "3 tuned, 0 already in the file" in gemmsmith("tune", *arguments, "--seconds", 0.01)
    assert "0 tuned, 3 already in the file" in gemmsmith("tune", *arguments, "--seconds", 0.01)
    assert all("processors=1 " in line for line in results("old.txt"))
    assert Path("old.txt").read_text().startswith(old)


def test_a_record_file_has_no_limit_on_lines(gemmsmith):
    title, line, *_ = (Path(__file__).parents[1] / "data" / "record_file_0.1.0.txt").read_text().splitlines()
    Path("record.txt").write_text(title + "\n" * 900_000 + line + "\n")
    assert "1 tuned" in gemmsmith("tune", "record.txt", "--seconds", 0.01)


def test_tuning_nothing_is_a_failure(gemmsmith):
    assert "no problem could be tuned" in gemmsmith("tune", "-m", 0, "-n", 4, "-k", 4, status=2)
