"""The documentation's examples compile or run, its links lead somewhere, and its figures are the measured ones."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ.get("GEMMSMITH_BUILD", ROOT / "build")).resolve()
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])

PYTHON_CONTEXT = """
import gemmsmith, torch
a, b, x, w = (torch.randn(shape) for shape in ((3, 4), (4, 5), (8, 256), (32, 256)))
bias, other_bias, gate = torch.randn(32), torch.randn(32), torch.randn(8, 32)
model = torch.nn.Sequential(torch.nn.Linear(256, 32))
open("shapes.csv", "w").write("m,n,k\\n8,8,8\\n")
"""


def blocks(language):
    found = [
        block for page in PAGES for block in re.findall(f"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
    ]
    assert found
    return found


def output_of(*line, **keywords):
    done = subprocess.run(line, capture_output=True, text=True, check=False, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_cpp_compiles():
    functions = (f"void example_{index}() {{\n{block}}}\n" for index, block in enumerate(blocks("cpp")))
    options = ("-std=c++20", "-fsyntax-only", f"-I{ROOT / 'include'}", "-include", HERE / "context.hpp")
    output_of("c++", *options, "-x", "c++", "-", input="".join(functions))


def test_python_runs(tmp_path):
    pytest.importorskip("torch")
    variables = {**os.environ, "PYTHONPATH": str(BUILD / "python"), "GEMMSMITH_TUNE_MS": "10"}
    output_of(sys.executable, "-c", PYTHON_CONTEXT + "".join(blocks("python")), cwd=tmp_path, env=variables)


def test_the_commands_have_those_options():
    calls = re.findall(r"gemmsmith (info|run|bench|verify|tune|explain)\b([^#\n]*)", "".join(blocks("sh")))
    assert len(calls) > 10
    for command, rest in calls:
        known = re.findall(r"-[\w-]+", output_of(BUILD / "bin" / "gemmsmith", command, "--help"))
        assert set(re.findall(r"(?<= )-[\w-]+", rest)) <= set(known), command + rest


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], file


def test_the_figures_are_those_of_the_results(tmp_path):
    output_of(sys.executable, "-B", ROOT / "bench" / "publish" / "publish.py", "--docs", tmp_path)
    written, kept = ((folder / "performance.md").read_text() for folder in (tmp_path, ROOT / "docs"))
    assert written == kept, "run bench/publish/publish.py"
