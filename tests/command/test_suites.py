import json
from pathlib import Path

import pytest

CLEAN = "m,n,k,a,b_layout\n8,9,10,f64,col\n3,4,5,,\n"


def problems(gemmsmith, contents):
    Path("suite.csv").write_bytes(contents.encode())
    gemmsmith("explain", "suite.csv", "--json", "out.json")
    return [[row[key] for key in ("m", "n", "k", "d", "b_layout")] for row in json.loads(Path("out.json").read_text())]


@pytest.mark.parametrize(
    "contents",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "\n# shapes\n" + CLEAN.replace("\n", "\n \n") + ",,,,\n",
        CLEAN.replace(",", " , ").rstrip(),
        CLEAN.upper(),
        CLEAN.replace("\n", ",\n"),
        CLEAN + "3,4,5,f32,row\n",
        CLEAN + CLEAN,
        CLEAN.replace("8,9,10", "8e+00,9.00E+00,1e1"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        'Shapes of the 7" model, by layer,,\n\n' + CLEAN,
        "- March -\n" + CLEAN,
        ",m,n,k,a,b_layout\n0,8.0,9,10,float64,col\n1,3.0,4,5,torch.float32,\n",
        "#;m;n;k;a;b_layout\n1;8,0;9;10;double;col\n2;3;4;5;;\n",
        'name,m,n,k,a,b_layout,remarks\n"q, k",8,9,10,f64,col,"two\nlines, ""quoted"""\nup,3,4,5,,,a 5" disk\n',
        '"k","b_layout","m","a","n"\n"10", "col","8","f64","9"\n5,"",3,"",4\n',
    ],
)
def test_files_as_people_save_them(gemmsmith, contents):
    assert problems(gemmsmith, contents) == [[8, 9, 10, "f64", "col"], [3, 4, 5, "f32", "row"]]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "suite.csv: the file lists no problems"),
        (b"m,n\n1,2\n", "suite.csv:1: the header lacks the column 'k'"),
        *(
            (f"m,n,k,{name}\n".encode(), f"unknown column '{name}'")
            for name in ("bacth", "batch_size", "a layout", "b_layuot", "scale", "epilog", "dtype", "transa", "c")
        ),
        (b"m,n,k,m\n", "'m' twice"),
        (b"m,n,k\n1,2,1.05E+06\n", "k is '1.05e+06'"),
        (b"m;n;k\n1;2;1.000\n", "k is '1.000'"),
        *(
            (line, "the format is unknown. A workload is a suite")
            for line in (b"--reset --dt=f32\n10x30:30x20\n", b"hipblaslt-bench -m 8 -n 9 -k 10\n", b"8,9,10\n")
        ),
        (CLEAN.encode("utf-16"), "UTF-16"),
        (b"m,n,k\n\n1,2\n", "suite.csv:3: k is missing"),
        (b"m,n,k\n1,2,3,4\n", "suite.csv:2: cell 4"),
        (b"m,n,k\n1,2.5,3\n", "n is '2.5'"),
        (b"m,n,k\n1,2,3\n#REF!,2,3\n", "suite.csv:3: m is '#ref!'"),
        (b"m,n,k\n1,-2,3\n", "n is -2"),
        (b"m,n,k\n1,2,99999999999999999999\n", "overflows"),
        (b"m,n,k\n1,1,1\n1,2,999999999999999999\n", "suite.csv:3: "),
        (b'm,n,k\n1,"2,3\n', "quote"),
        (b"m,n,k,a\n1,2,3,f24\n", "f24"),
    ],
)
def test_anything_else_gets_file_line_and_cause(gemmsmith, contents, cause):
    Path("suite.csv").write_bytes(contents)
    assert cause in gemmsmith("explain", "suite.csv", status=2)


def test_an_endless_file_is_refused(gemmsmith):
    assert "larger than the limit" in gemmsmith("explain", "/dev/zero", status=2)


def test_too_many_lines_are_refused(gemmsmith):
    Path("suite.csv").write_text("m,n,k\n" + "1,1,1\n" * 500_000)
    assert "limit of 500000 lines" in gemmsmith("explain", "suite.csv", status=2)


def test_the_workload_is_never_overwritten(gemmsmith):
    Path("suite.csv").write_text(CLEAN)
    assert "is the input" in gemmsmith("bench", "suite.csv", "--json", "./suite.csv", status=2)
    assert Path("suite.csv").read_text() == CLEAN
