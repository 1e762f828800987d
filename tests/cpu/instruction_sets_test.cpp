// Kernels for instruction sets that this CPU may lack, and the check that they make of themselves.
#include "api/device_state.hpp"
#include "cpu/cpu_backend.hpp"
#include "cpu/self_check.hpp"
#include "tests/harness/conformance.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/stand_in.hpp"

namespace gemmsmith::test {
namespace {

using enum DType;
using namespace detail::cpu;
using Facts = InstructionSet::Facts;
using testing::StartsWith;

const Facts portable{"portable", 0, portable_kernels};

class StandIns : public testing::TestWithParam<Form> {};

TEST_P(StandIns, MatchTheReference) {
  const Form& form = GetParam();
  Conformance suite(stand_in_device(), form);
  const Limits alone{.processors = 1};
  for (const std::int64_t m : {1, 2, 3, 4, 5, 33}) {
    for (const std::int64_t n : {7, 16, 31, 47, 65})
      suite.check({form.padded(m, n, 37 + m), 2.0, static_cast<double>(n % 2), alone});
  }
  suite.check({form.padded(17, 70, 1100), 1.0, 1.0, alone}, "x256-");
  suite.check({form.padded(1, 14, 300), 1.0, 1.0, alone});
  suite.check({form.padded(13, 14, 1100), 1.0, 1.0, alone});
  EXPECT_THAT(suite.faults(), testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(In, StandIns,
                         testing::Values(Form{}, Form{.a = f64, .orders = "ccr"}, Form{.a = c64, .orders = "rcr"},
                                         Form{.a = c128, .orders = "crc"}, Form{.a = bf16, .d = f32, .orders = "crr"},
                                         Form{.a = bf16, .orders = "rcr"}, Form{.a = f16, .b = u4, .orders = "rcr"},
                                         Form{.a = u8, .b = s8, .d = s32, .orders = "rcr"},
                                         Form{.a = s8, .d = s32, .orders = "crr"}),
                         [](const auto& one) { return one.param.name(); });

/// The portable set, this CPU's and the stand-ins, whose vectors all differ in length.
class EverySet : public testing::TestWithParam<DType> {
 protected:
  using Shapes = std::initializer_list<std::array<std::int64_t, 3>>;

  /// `make` gives the problem of a form and m, n and k. Each takes the next of some scalars.
  template <class Make>
  static void check_made(const char* orders, Shapes shapes, const Make& make) {
    InstructionSets sets;
    sets.emplace_back(portable);
    const Form form{.a = GetParam(), .orders = orders};
    for (const Device& device : {Device::cpu(), stand_in_device(), detail::Access::make_device(make_backend(sets))}) {
      Conformance suite(device, form);
      for (const auto& [m, n, k] : shapes) {
        Problem problem = make(form, m, n, k);
        problem.b.conjugate = (form.a == c64 || form.a == c128) && m % 2 == 1;
        suite.check({problem, k % 2 == 0 ? -1.0 : 1.0, static_cast<double>(n % 3), {.processors = 1}}, "direct");
      }
      EXPECT_GE(suite.runs(), shapes.size());
      EXPECT_THAT(suite.faults(), testing::IsEmpty());
    }
  }

  static void check(const char* orders, Shapes shapes, Triangle triangle = Triangle::none) {
    check_made(orders, shapes, [&](const Form& form, std::int64_t m, std::int64_t n, std::int64_t k) {
      Problem problem = form.padded(m, n, k);
      problem.d_triangle = triangle;
      return problem;
    });
  }

  /// With leading dimensions of 2048 bytes, whose rows fall in two sets of L1.
  static void check_crowded(const char* orders, Shapes shapes, bool is_b_tight = false) {
    check_made(orders, shapes, [&](const Form& form, std::int64_t m, std::int64_t n, std::int64_t k) {
      Problem problem = form.tight(in(2048), in(2048), in(2048));
      if (is_b_tight) problem.b = form.tight(m, n, k).b;
      problem.m = m;
      problem.n = n;
      problem.k = k;
      return problem;
    });
  }

  /// How many elements fill these bytes.
  static std::int64_t in(std::int64_t bytes) { return bytes * 8 / bits_of(GetParam()); }
};

TEST_P(EverySet, TakesLowRanks) {
  const std::int64_t n = in(528);
  for (const char* orders : {"rrr", "ccr"})
    check(orders, {{3, n, 1}, {2, n + 1, 2}, {5, n + 2, 3}, {4, n, 4}, {3, n + 1, 5}, {5, n + 2, 6}, {1, n + 3, 6}});
  check("rrr", {{1, in(2064), 53}});
}

TEST_P(EverySet, TakesSmallProductsAndBands) {
  for (const char* orders : {"rrr", "rcr", "ccr"})
    check(orders, {{5, 12, 7}, {8, 8, 8}, {7, 14, 9}, {4, 48, 7}, {19, 61, 8}, {2, 2, 5}, {1, 9, 20}, {3, 70, 2}});
  check("rrr", {{101, in(1200) + 1, 9}, {33, in(272) + 1, 130}});
  check("crr", {{200, 3, 30}});
}

TEST_P(EverySet, TakesDotProducts) {
  for (const char* orders : {"rcr", "rcc"})
    check(orders,
          {{1, 1, 301}, {1, 7, 102}, {5, 1, 103}, {2, 3, 303}, {3, 4, 304}, {4, 5, 305}, {5, 6, 306}, {9, 2, 307}});
}

TEST_P(EverySet, TakesRowsThatCrowdTheCache) {
  for (const char* orders : {"rrr", "rcr", "crr", "ccr"}) {
    // Inputs are copied whole, in blocks of columns and of k, and in bands of A.
    check_crowded(orders, {{21, 21, 21}, {14, in(2048) - 3, 70}, {75, 101, 60}});
    // The rows of D are written a few at a time, and short rows of B are transposed in bands.
    check_crowded(orders,
                  {{27, 1, 2}, {27, 3, 4}, {27, 7, 8}, {27, 13, 5}, {27, 22, 5}, {27, 70, 3}, {9, 70, 1}, {9, 70, 3}});
  }
  check_crowded("crr", {{75, 81, 70}}, true);
}

TEST_P(EverySet, TakesInputsThatAreFetchedAhead) {
  check("crr", {{in(21008), 5, 25}, {in(21008), in(96), 25}, {3, in(528), 6000}});
  // Streams of B, in one block of k and in several. Those of A come in bands, beside a B in place and a copied one.
  check("rrr", {{5, in(20016), 21}, {8, in(28016), 15}, {7, in(4400) + 1, 101}});
  for (const char* orders : {"crr", "ccr"}) check(orders, {{2101, in(192), 51}});
  check("crr", {{in(4400) + 1, 7, 102}});
  // Short rows of A, and short columns of B that are a page apart.
  check("rrr", {{8301, in(64), in(512) - 3}});
  check_made("rcr", {{1, 1031, 37}, {2, 1032, 301}}, [](const Form& form, auto m, auto n, auto k) {
    Problem problem = form.padded(m, n, k);
    problem.b.column_stride = in(4096) + 64;
    return problem;
  });
}

TEST_P(EverySet, TakesVectorsInRowsThatCrowdTheCache) {
  for (const char* orders : {"rrr", "rcr", "crr", "ccr"})
    check_crowded(orders, {{1, 75, 23}, {1, 101, 40}, {9, 1, 21}, {29, 1, 10}, {76, 1, 19}, {77, 1, 38}});
}

TEST_P(EverySet, TakesDeepProductsInShortChains) {
  for (const char* orders : {"crr", "ccr"}) check(orders, {{in(1008), in(80), 101}});
  check("rrr", {{11, in(336), 101}});
}

TEST_P(EverySet, TransposesFewRowsAndShortOnes) {
  for (const std::int64_t few : {2, 3, 4, 5, 7, 9, 18}) {
    check("rcr", {{5, 67, few}});
    check("crr", {{131, few, 40}});
    // The rows of C and D are one run.
    check_made("crr", {{133, few, 41}, {134, few, 42}},
               [](const Form& form, std::int64_t m, std::int64_t n, std::int64_t k) { return form.tight(m, n, k); });
  }
}

TEST_P(EverySet, TakesTrianglesInSeveralBlocks) {
  const std::int64_t n = in(1040) + 2;
  for (const auto& [orders, triangle] : {std::pair{"rcr", Triangle::lower}, {"crr", Triangle::upper}})
    check(orders, {{n, n, 33}, {139, 139, 5}, {43, 43, 9}}, triangle);
  // Tight rows are read in place although their length is a power of two, and far ones are copied.
  for (const std::int64_t leading : {32, 512}) {
    check_made("crr", {{32, 32, 300}}, [&](const Form& form, std::int64_t side, std::int64_t, std::int64_t k) {
      Problem problem = form.tight(leading, leading, k);
      problem.m = problem.n = side;
      problem.d_triangle = Triangle::lower;
      return problem;
    });
  }
}

INSTANTIATE_TEST_SUITE_P(In, EverySet, testing::Values(f32, f64, c64, c128),
                         [](const auto& one) { return std::string(name_of(one.param)); });

TEST(SelfCheck, PassesTheStandIns) {
  EXPECT_TRUE(agrees_with_portable({"avx512", 2, avx512_stand_in, true, true}));
  EXPECT_TRUE(agrees_with_portable({"avx512", 2, avx512_stand_in}));
  EXPECT_TRUE(agrees_with_portable({"amx", 3, amx_stand_in}));
}

TEST(SelfCheck, ReachesBothMicrokernelsOfAType) {
  for (const auto microkernel : {&Microkernel::multiply, &Microkernel::multiply_shallow}) {
    KernelSet broken = avx512_stand_in;
    std::ranges::find(broken.microkernels, detail::type_f64, &Microkernel::a_format)->*microkernel =
        [](const TileRow&) {};
    EXPECT_FALSE(agrees_with_portable({"avx512", 2, broken}));
  }
}

TEST(SelfCheck, SetsAsideKernelsThatDiffer) {
  KernelSet broken = amx_stand_in;
  broken.microkernels[1].multiply = broken.microkernels[3].multiply;  // It takes u8 for s8.
  const Problem problem = Form{.a = bf16}.tight(64, 64, 64);
  for (const auto& [kernels, chosen] :
       {std::pair<const KernelSet*, const char*>{&amx_stand_in, "amx"}, {&broken, "portable"}}) {
    InstructionSets sets;
    sets.emplace_back(Facts{"amx", 3, *kernels, false, false, agrees_with_portable});
    sets.emplace_back(portable);
    EXPECT_THAT(Plan(detail::Access::make_device(make_backend(sets)), problem).kernel(), StartsWith(chosen));
  }
}

}  // namespace
}  // namespace gemmsmith::test
