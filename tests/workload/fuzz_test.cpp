// The readers of files, on damaged copies of good ones. Each gives a result or an Error, and the sanitizers watch.
#include <unistd.h>

#include <random>

#include "cli/npy.hpp"
#include "jit/disk_cache.hpp"
#include "support/environment.hpp"
#include "tests/harness/tuning.hpp"
#include "workload/hipblaslt.hpp"
#include "workload/tunableop.hpp"

namespace gemmsmith::test {
namespace {

class Fuzzing : public testing::Test {
 protected:
  /// Calls `read` after writing each damaged copy of the file over it. Returns how many were not refused.
  static int fuzz(const std::string& path, const std::function<void()>& read, int usual_count = 1000) {
    const std::string good = TuningScope::text_of(path);
    read();
    const int count = detail::integer_variable("GEMMSMITH_TEST_FILES", 1, 1'000'000'000).value_or(usual_count);
    std::minstd_rand engine(
        static_cast<unsigned>(detail::integer_variable("GEMMSMITH_TEST_SEED", 0, 1'000'000'000).value_or(0)) + 1);
    int accepted = 0;
    for (int round = 0; round < count; ++round) {
      std::string text = good;
      for (auto left = 1 + engine() % 3; left != 0; --left) damage(text, engine);
      std::filesystem::remove(path);  // Truncating it would make some file systems wait for the disk.
      std::ofstream(path, std::ios::binary) << text;
      alarm(20);  // A reader that hangs may also be filling memory. The file stays behind.
      try {
        read();
        ++accepted;
      } catch (const Error& error) {
        EXPECT_STRNE(error.what(), "");
      } catch (const std::exception& error) {
        ADD_FAILURE() << error.what() << " from " << testing::PrintToString(text);
        break;
      }
    }
    alarm(0);
    return accepted;
  }

  /// Reads a workload, and does with it what the command would before it allocates.
  static void use_workload(const std::string& path) {
    for (const workload::Entry& entry : workload::read(path)) {
      explain(Device::cpu(), entry.problem, entry.limits);
      workload::label_of(entry.problem);
      workload::tunableop_signature_of(entry);
      workload::yaml_line_of(entry);
    }
  }

  void fuzz_workload(const std::string& text) const {
    const std::string path = scope.file("workload");
    std::ofstream(path) << text;
    EXPECT_GT(fuzz(path, [&] { use_workload(path); }), 0);
  }

  static Problem fused() {
    Problem problem = Form{.b = DType::u4, .orders = "rcr"}.tight(5, 6, 64, {2});
    problem.b_quantization = {Table::per_block(DType::f16, 64, 6, 32, 1), Table::host_scalar()};
    problem.epilogue = {
        .bias = Table::per_column(DType::f32, 6), .post_ops = {{Op::relu, 0.5}, {Op::sum}}, .amax = true};
    return problem;
  }

  TuningScope scope;

 private:
  static void damage(std::string& text, std::minstd_rand& engine) {
    static const std::vector<std::string> numbers{
        "0",   "1",     "-1", "2147483647", "4294967296",          "36028797018963968",
        "nan", "1e999", "",   "3037000500", "9223372036854775807", "-9223372036854775808"};
    constexpr std::string_view marks = ",;:=@_ \t\r\n\"'#*&!|>-+()[]{}\xFF";
    const auto below = [&](std::size_t limit) { return engine() % std::max<std::size_t>(limit, 1); };
    const std::size_t place = below(text.size());
    const std::size_t digit = text.find_first_of("0123456789", place);
    const std::size_t way = below(10);
    if (way < 4 && digit != std::string::npos) {
      text.replace(digit, text.find_first_not_of("0123456789", digit) - digit, numbers[below(numbers.size())]);
    } else if (way < 7) {
      text.replace(place, below(2), 1, way == 6 ? static_cast<char>(engine()) : marks[below(marks.size())]);
    } else if (way == 7) {
      text.erase(place, below(4) == 0 ? std::string::npos : 1 + below(12));
    } else {
      text.replace(place, below(8), text.substr(below(text.size()), 1 + below(24)));
    }
  }
};

TEST_F(Fuzzing, Arrays) {
  const std::string path = scope.file("array.npy");
  cli::write_npy(path, {.type = DType::f32, .shape = {2, 1, 3}, .data = std::vector<std::byte>(24)});
  const auto read = [&] {
    const cli::Array array = cli::read_npy(path);
    EXPECT_EQ(array.data.size(), array.bytes());
    EXPECT_EQ(array.strides().size(), array.shape.size());
  };
  EXPECT_GT(fuzz(path, read, 300), 0);
}

TEST_F(Fuzzing, Suites) {
  fuzz_workload(
      "m,n,k,batch,a,b,d,a_layout,b_layout,math,scales,epilogue\n16,24,256,2,bf16,u4,bf16,row,col,,group128,bias+silu+"
      "mul\n"
      "3,4,5,1,e4m3,,f32,col,row,strict,block128,\n7,8,9,1,f32,,,,,tf32,,\n");
}

TEST_F(Fuzzing, TunableOpFiles) {
  fuzz_workload(
      "Validator,PT_VERSION,2.9.1\nGemmStridedBatchedTunableOp_Half_NT,nt_8_6_4_B_3_ld_8_6_8,Default,0.1\n"
      "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e5m2_Half_TN,tn_32_5_16_ld_16_16_32_rw_1_bias_Half\n"
      "GemmTunableOp_float_TN,tn_24_10_16,BLAS_PARAMS: - { alpha: 2, beta: 1, stride_a: 0 }\n");
}

TEST_F(Fuzzing, HipblasltFiles) {
  fuzz_workload(
      "- { M: 8, N: 6, K: 4, lda: 8, ldb: 6, ldc: 8, ldd: 8, transB: T, batch_count: 3, stride_a: 32, stride_b: 24,"
      " stride_d: 48, a_type: f16_r, alpha: 1.5, beta: 1, bias_vector: true, activation_type: gelu, use_e: true }\n"
      "- M: 32\n  N: 5\n  K: 16\n  scaleA: 2\n  scaleB: 3\n  a_type: f8_r\n  d_type: f16_r\n");
}

TEST_F(Fuzzing, TuningFiles) {
  const Problem plain = Form{}.tight(8, 9, 10);
  for (const Problem& problem : {plain, fused()}) tuned(Device::cpu(), problem, {.workspace_bytes = 99});
  set_log_sink([](int /*level*/, std::string_view /*line*/) {});
  const auto read = [&] {
    set_tuning_file(scope.file());
    for (const Problem& problem : {plain, Form{}.tight(9, 9, 10), fused()})
      EXPECT_NE(Plan(Device::cpu(), problem, {.limits = {.workspace_bytes = 99}}).kernel(), "");
    use_workload(scope.file());
  };
  EXPECT_GT(fuzz(scope.file(), read), 0);
}

TEST_F(Fuzzing, KernelCacheEntries) {
  const std::string usual = cache_dir();
  set_cache_dir(scope.file("cache"));
  detail::store_binary("key 1", "binary 2");
  const std::string path = std::filesystem::directory_iterator(scope.file("cache"))->path();
  fuzz(path, [&] {
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    EXPECT_EQ(detail::load_binary("key 1").value_or("binary 2"), "binary 2");
  });
  set_cache_dir(usual);
}

}  // namespace
}  // namespace gemmsmith::test
