import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import BUILD

SHAPE = ("-m", 20, "-n", 30, "-k", 40)


def results():
    return json.loads(Path("out.json").read_text())


def test_info_lists_the_cpu_and_says_what_became_of_cuda(gemmsmith):
    output = gemmsmith("info", "--threads", 3, device=None)
    assert "threads          3" in output
    assert "cuda:0" in output or "unavailable: " in output


@pytest.mark.parametrize("layouts", [("row", "row"), ("row", "col"), ("col", "row")])
def test_bench_reports_times_and_errors_beside_a_peer(gemmsmith, test_blas, layouts):
    options = ("--a-layout", layouts[0], "--b-layout", layouts[1], "--batch", 2, "--seconds", 0)
    output = gemmsmith("bench", *SHAPE, *options, "--vs", test_blas["plain"], "--json", "out.json")
    [row] = results()
    assert (row["m"], row["n"], row["k"], row["batch"]) == (20, 30, 40, 2)
    assert row["kernel"] in output
    assert min(row["us"], row["peer_us"], row["floor_us"]) > 0
    assert row["ratio_low"] <= row["ratio"] <= row["ratio_high"]
    assert 0 < max(row["error"], row["peer_error"], row["distance_to_peer"]) < 1e-6


def test_bench_shows_the_error_of_a_wrong_peer(gemmsmith, test_blas):
    gemmsmith("bench", *SHAPE, "--seconds", 0, "--vs", test_blas["wrong"], "--json", "out.json")
    [row] = results()
    assert row["error"] < 1e-6
    assert min(row["peer_error"], row["distance_to_peer"]) > 0.01


def test_bench_says_when_no_peer_takes_a_problem(gemmsmith, test_blas):
    assert "no peer takes" in gemmsmith("bench", *SHAPE, "--dtype", "bf16", "--seconds", 0, "--vs", test_blas["plain"])


@pytest.mark.parametrize(
    "options",
    [
        "--groups 5 --stored-rows 7 --epilogue bias+clamped_swiglu --b-dtype e2m1 --b-layout col --scales mxfp4",
        "--groups 3 --grouping k --dtype e4m3 --d-dtype f32 --scales run128",
        "--groups 3 --epilogue swiglu_gradient",
        "--dtype e4m3 --scales block128 --epilogue geglu+quantize",
    ],
)
def test_layers_of_experts_are_verified_and_timed_without_a_peer(gemmsmith, test_blas, options):
    assert "1 passed, 0 failed" in gemmsmith("verify", *SHAPE, *options.split())
    gemmsmith("bench", *SHAPE, *options.split(), "--seconds", 0, "--vs", test_blas["plain"], "--json", "out.json")
    [row] = results()
    assert row["us"] > row["floor_us"] > 0
    assert row["grouping"] == ("k" if "--grouping" in options else "m" if "--groups" in options else "none")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--groups 2 --batch 2", "either a batch or groups"),
        ("--grouping k", "needs a number of groups"),
        ("--epilogue relu+swiglu", "only bias can come before swiglu"),
        ("--epilogue quantize", "an output scale needs FP8"),
    ],
)
def test_impossible_layers_of_experts_are_refused(gemmsmith, options, cause):
    assert cause in gemmsmith("explain", *SHAPE, *options.split(), status=2)


def test_output_that_cannot_be_written_is_an_error():
    line = [BUILD / "bin" / "gemmsmith", "explain", *map(str, SHAPE), "--device", "cpu", "--format", "yaml"]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(line, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 2
    assert "could not be written" in done.stderr


def test_text_in_the_plot_stays_text(gemmsmith, test_blas):
    shutil.copy(test_blas["plain"], "<b>&.so")
    gemmsmith("bench", *SHAPE, "--seconds", 0, "--vs", "./<b>&.so", "--plot", "out.svg")
    assert "<b>&" in "".join(ElementTree.parse("out.svg").getroot().itertext())


def test_bench_can_time_every_kernel_or_a_named_one(gemmsmith):
    gemmsmith("explain", *SHAPE, "--json", "out.json")
    names = [candidate["kernel"] for candidate in results()[0]["candidates"]]
    gemmsmith("bench", *SHAPE, "--seconds", 0, "--every-kernel", "--json", "out.json")
    assert [timed["kernel"] for timed in results()[0]["kernels"]] == names
    gemmsmith("bench", *SHAPE, "--seconds", 0, "--kernel", names[-1], "--json", "out.json")
    assert results()[0]["kernel"] == names[-1]


def test_bench_times_the_untuned_choice_beside_the_tuned_one(gemmsmith, test_blas, monkeypatch):
    monkeypatch.setenv("GEMMSMITH_TUNE_MS", "20")
    text = gemmsmith("bench", *SHAPE, "--seconds", 0, "--tune", "--vs", test_blas["plain"], "--json", "out.json")
    assert "untuned speed over" in text
    assert results()[0]["untuned_ratio"] > 0


def test_verify_checks_every_candidate(gemmsmith):
    gemmsmith("explain", *SHAPE, "--json", "out.json")
    count = len(results()[0]["candidates"])
    assert "1 passed, 0 failed" in gemmsmith("verify", *SHAPE, "--json", "out.json")
    assert results()[0]["kernels_checked"] == count


def test_saturating_is_not_reported_as_an_error(gemmsmith):
    problem = "m=20;n=24;k=64;a=s8@1:64,1;b=u8@1:24,1;d=s8@1:24,1;d_scale=host on=cpu"
    Path("record.txt").write_text(f"# gemmsmith record file, version 1\n{problem}\n")
    assert float(re.search(r"largest error (\S+): ok", gemmsmith("verify", "record.txt"))[1]) < 0.01


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "name a workload file"),
        (("-m", 1, "-n", 1), "k is missing"),
        ((*SHAPE, "--dtype", "f7"), "f7"),
        ((*SHAPE, "--threads", 0), "--threads"),
        ((*SHAPE, "--vs", "absent.so"), "the peer 'absent.so' did not load"),
        ((*SHAPE, "--vs", "cublas"), "does not run on cpu"),
        ((*SHAPE, "--vs", "absent.so", "--json", "out", "--plot", "out"), "the same file"),
        (("-m", 10**7, "-n", 10**7, "-k", 1), "GiB of memory"),
        (("absent.csv",), "absent.csv: No such file"),
    ],
)
def test_bad_options_exit_with_2(gemmsmith, arguments, cause):
    assert cause in gemmsmith("bench", *arguments, status=2)


def test_a_missing_gpu_is_named(gemmsmith):
    assert "driver" in gemmsmith("bench", *SHAPE, device="cuda:4096", status=2)


def test_random_problems_follow_their_seed(gemmsmith):
    def drawn(*options):
        gemmsmith("explain", "--random", 40, *options, "--json", "out.json")
        return [
            (row["m"], row["n"], row["k"], row["batch"], row["a"]) for row in json.loads(Path("out.json").read_text())
        ]

    first = drawn("--seed", 7)
    assert first == drawn("--seed", 7) != drawn("--seed", 8)
    assert {row[4] for row in first} == {"f32", "f64", "c64", "c128"}
    assert {row[2:5:2] for row in drawn("-k", 5, "--dtype", "bf16")} == {(5, "bf16")}


def test_a_random_bench_lists_its_worst_rows(gemmsmith, test_blas):
    options = ("--random", 12, "-n", 3, "-k", 3, "--batch", 1, "--dtype", "f32", "--seconds", 0)
    printed = gemmsmith("bench", *options, "--vs", test_blas["plain"])
    assert printed.split("The worst rows:")[1].split("speed over")[0].count("x3x3 f32") == 10
