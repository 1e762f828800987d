import json
from pathlib import Path

import pytest

SIGNATURES = [
    "GemmTunableOp_float_TN,tn_24_10_16_ld_16_16_24",
    "GemmAndBiasTunableOp_BFloat16_TN,tn_24_10_16_ld_16_32_24",
    "GemmStridedBatchedTunableOp_Half_NT,nt_8_6_4_B_3_ld_8_6_8",
    "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e5m2_Half_TN,tn_32_5_16_ld_16_16_32_rw_1_bias_None",
]
UNTUNED = "".join(f"{line}\n" for line in SIGNATURES)
RESULTS = "Validator,PT_VERSION,2.9.1\nValidator,GCN_ARCH_NAME,gfx942:sramecc+:xnack-\n" + UNTUNED.replace(
    "\n", ",Gemm_Rocblas_-1140855908,inf\n"
)
YAML = (
    "- { function: matmul, M: 24, N: 10, K: 16, lda: 16, ldb: 16, ldc: 24, ldd: 24, transA: T, transB: N, alpha: 1.0,"
    " a_type: f32_r, b_type: f32_r, c_type: f32_r, d_type: f32_r, bias_type: f32_r, compute_type: c_f32_r, iters: 9 }\n"
    "- { M: 24, N: 10, K: 16, ldb: 32, transA: t, a_type: bf16_r, bias_type: bf16_r, activation: None }\n"
    "- { M: 8, N: 6, K: 4, transB: T, batch_count: 3, stride_a: 32, stride_b: 24, stride_d: 0, a_type: f16_r }\n"
    "- { M: 32, N: 5, K: 16, transA: T, scaleA: 2, scaleB: 2, a_type: f8_r, b_type: bf8_r, d_type: f16_r }\n"
)


def signatures(gemmsmith, contents):
    Path("workload").write_bytes(contents.encode())
    return gemmsmith("explain", "workload", "--format", "tunableop").splitlines()


@pytest.mark.parametrize("clean", [UNTUNED, RESULTS, YAML])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text + "\ufeff" + text,
        lambda text: "\n# from the night run\n" + text.replace("\n", " \n\t\n  ").rstrip(),
        lambda text: text.replace(",", " , "),
        str.upper,
    ],
)
def test_files_as_people_save_them(gemmsmith, clean, save):
    assert signatures(gemmsmith, save(clean)) == SIGNATURES


def test_moved_and_quoted_cells_and_yaml_in_block_style(gemmsmith):
    moved = "".join(",".join(reversed(line.split(","))) + "\n" for line in RESULTS.splitlines())
    assert signatures(gemmsmith, moved) == SIGNATURES
    quoted = "".join('"' + line.replace(",", '","') + '",\n' for line in RESULTS.splitlines())
    assert signatures(gemmsmith, quoted) == SIGNATURES
    block = "---\n" + YAML.replace("{ ", "").replace(" }", "").replace(", ", "\n  ").replace(": T", ': "T"')
    assert signatures(gemmsmith, block) == SIGNATURES


def test_the_older_keys_mean_tight_operands(gemmsmith):
    old = "GemmTunableOp_float_TN,tn_24_10_16,Default,0\nGemmStridedBatchedTunableOp_Half_NT,nt_8_6_4_B_3,Default,0\n"
    assert signatures(gemmsmith, old) == [SIGNATURES[0], SIGNATURES[2]]


def test_logged_parameters_add_what_the_key_omits(gemmsmith):
    Path("w.csv").write_text(
        f"{SIGNATURES[1]},BLAS_PARAMS: - {{ function: matmul, M: 24, alpha: 2.0000, activation: GELU }}\n"
        "GemmTunableOp_c10::complex<float>_NN,nn_2_2_2,Default,1,BLAS_PARAMS: - { alpha: (1.5, -2.0), beta: (0, 0) }\n"
    )
    first, second = gemmsmith("explain", "w.csv", "--format", "yaml").splitlines()
    assert "alpha: 2," in first
    assert "activation_type: gelu" in first
    assert "alpha: 1.5, alphai: -2," in second


def test_what_a_format_cannot_hold_becomes_a_comment(gemmsmith):
    printed = gemmsmith("explain", "-m", 2, "-n", 2, "-k", 2, "--b-dtype", "f16", "--format", "tunableop")
    assert printed.startswith("# 2x2x2 f32*f16")


@pytest.mark.parametrize("command", [["verify"], ["bench", "--seconds", 0], ["tune", "--seconds", 0.01]])
@pytest.mark.parametrize("contents", [RESULTS, YAML])
def test_every_command_runs_them(gemmsmith, command, contents):
    Path("workload").write_text(contents)
    gemmsmith(*command, "workload", "--json", "out.json")
    rows = json.loads(Path("out.json").read_text())
    assert [(row["m"], row["n"], row["batch"]) for row in rows] == [(10, 24, 1), (10, 24, 1), (6, 8, 3), (5, 32, 1)]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("Validator,PT_VERSION,2.4.0\n", "w: the file lists no problems"),
        (UNTUNED + "ConvTunableOp_float_NN,nn_1_1_1\n", "w:5: 'ConvTunableOp_float_NN' is no operation"),
        ("GemmTunableOp_Quarter_NN,nn_1_1_1\n", "w:1: 'GemmTunableOp_Quarter_NN' has the unknown type 'quarter'"),
        ("GemmTunableOp_Half_NN\n", "has no cell of parameters"),
        ("GemmTunableOp_Half_NN;nn_1_1_1\n", "separated by commas"),
        ("GemmTunableOp_Half_NN,tn_1_1_1\n", "transposes"),
        ("GemmTunableOp_Half_NN,nn_1_1\n", "lacks K"),
        ("GemmTunableOp_Half_NN,nn_1_1_1_1\n", "'1' left over"),
        ("GemmTunableOp_Half_NN,nn_1_*_1\n", "wildcard for N"),
        ("GemmTunableOp_Half_NN,nn_4_4_4_ld_3_4_4\n", "lda is 3, but a column has 4"),
        ("GemmTunableOp_Half_NN,nn_4_-4_4\n", "N is -4"),
        ("GemmTunableOp_Half_NN,nn_9999999999_9999999999_1\n", "overflows"),
        (YAML + "- { M: 1, N: 1, a_type: f16_r }\n", "w:5: K is missing"),
        (YAML + "- { M: 1, N: [1\n", "not valid YAML"),
        ("- { M: 1, N: [1, 2], K: 1 }\n", "w:1: N is '[...]'"),
        ("- { M: 1, N: 1, K: 1, a_type: f6_r }\n", "a_type is 'f6_r'"),
        ("- { M: 1, N: 1, K: 1, m: 2 }\n", "given twice"),
        ("- M: 1\n  N: 1\n, K: 1\n", "w:3: this is not valid YAML: a stray comma"),
        ("- &x { M: 1, N: 1, K: 1, a_type: f16_r }\n- { <<: *x, M: 2 }\n", "w:2: the merge key '<<'"),
        ("- 7\n", "w:1: each problem must be"),
        ("[" * 100_000, "not valid YAML"),
    ],
    ids=lambda value: value[-40:],
)
def test_anything_else_gets_file_line_and_cause(gemmsmith, contents, cause):
    Path("w").write_text(contents)
    assert cause in gemmsmith("explain", "w", status=2)
