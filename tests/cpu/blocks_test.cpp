// axpy, copy and batch_reduce.
#include "oracle/reference.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/forms.hpp"

namespace gemmsmith::test {
namespace {

using enum DType;
using oracle::HostOperand;
using testing::ElementsAre;
using testing::HasSubstr;

std::byte* first_of(HostOperand& operand) { return operand.storage().data() + operand.origin(); }

TEST(CpuVectors, TakeEveryTypeAndIncrement) {
  constexpr std::int64_t count = 303;
  for (const DType type : {f32, f64, c64, c128, f16, bf16, s8, u8, s16, s32, s64}) {
    for (const auto& [x_increment, y_increment] : {std::pair{1, 1}, {-1, 1}, {3, -2}, {0, 2}, {-1, -1}, {2, 1}}) {
      HostOperand x({.type = type, .column_stride = x_increment}, 1, count, {});
      HostOperand y({.type = type, .column_stride = y_increment}, 1, count, {});
      x.fill(oracle::Data::small_integers, 1);
      y.fill(oracle::Data::small_integers, 2);
      const HostOperand before = y;
      const Scalar alpha(3, oracle::format_of(type).is_complex && x_increment != 0 ? -2 : 0);
      cpu::axpy(type, count, alpha, first_of(x), x_increment, first_of(y), y_increment);
      for (oracle::Place place{}; place.column < count; ++place.column) {
        ASSERT_EQ(y.at(place), before.at(place) + alpha * x.at(place)) << name_of(type);
      }
      cpu::copy(type, count, first_of(x), x_increment, first_of(y), y_increment);
      for (oracle::Place place{}; place.column < count; ++place.column) ASSERT_EQ(y.at(place), x.at(place));
      EXPECT_EQ(y.census().changed_guard_bytes, 0);
    }
  }
}

TEST(CpuVectors, BooleansOrIntegersWrapAndAStillYAddsUp) {
  const std::array x{false, true, false, true};
  std::array y{false, false, true, true};
  cpu::axpy(boolean, 4, 1.0, x.data(), 1, y.data(), 1);
  EXPECT_THAT(y, ElementsAre(false, true, true, true));
  const std::array<std::uint8_t, 3> terms{200, 100, 1};
  std::uint8_t sum = 0;
  cpu::axpy(u8, 3, 1.0, terms.data(), 1, &sum, 0);
  EXPECT_EQ(sum, 45);
  EXPECT_THAT(refusal_of([&] { cpu::axpy(u8, 3, 0.5, terms.data(), 1, &sum, 0); }), HasSubstr("alpha"));
  EXPECT_THAT(refusal_of([&] { cpu::axpy(u8, 3, 0x1p53, terms.data(), 1, &sum, 0); }), HasSubstr("alpha"));
}

/// The blocks are stretches of the depth of one product.
std::string fault_of_blocks(const Form& form, std::int64_t m, std::int64_t n, std::int64_t k, bool packs) {
  constexpr std::int64_t blocks = 5;
  const Problem problem = form.padded(m, n, blocks * k);
  oracle::Inputs inputs(problem, 2.0, -1.0);
  const oracle::Reference reference(inputs);
  cpu::BlockProduct product{m, n, k, problem.a, problem.b, problem.d, 2.0, -1.0};
  std::vector<const void*> a;
  std::vector<const void*> b;
  std::vector packed(blocks, std::vector<Scalar>(static_cast<std::size_t>((k + 3) * (n + 1))));
  for (std::int64_t block = 0; block < blocks; ++block) {
    a.push_back(first_of(inputs.a) + block * k * problem.a.column_stride * bits_of(form.a) / 8);
    b.push_back(first_of(inputs.b) + block * k * problem.b.row_stride * bits_of(form.b) / 8);
    if (!packs) continue;
    void* const to = packed[static_cast<std::size_t>(block)].data();
    product.b = cpu::pack(k, n, form.b, b.back(), problem.b.row_stride, form.b, to, n + 1);
    b.back() = to;
  }
  cpu::batch_reduce(product, a, b, first_of(inputs.d));
  return reference.judge(inputs.d).fault;
}

TEST(CpuBatchReduce, AddsUpBlockProducts) {
  for (const Form& form :
       {Form{}, Form{.a = f64, .orders = "ccc"}, Form{.orders = "rcr"}, Form{.a = c64}, Form{.a = f16, .d = f32},
        Form{.a = bf16}, Form{.a = u8, .b = s8, .d = s32}, Form{.a = s64, .orders = "crc"}}) {
    for (const bool packs : {false, true}) {
      if (packs && form.orders[1] != 'r') continue;
      EXPECT_EQ(fault_of_blocks(form, 33, 47, 31, packs), "") << form.name();
      cpu::release();
      EXPECT_EQ(fault_of_blocks(form, 7, 300, 320, packs), "") << form.name();
    }
  }
}

TEST(CpuBatchReduce, PackConvertsAndInterleaves) {
  const std::array<float, 9> from{1, 2, 0, 3, 4, 0, 5, 6, 0};
  std::array<std::int16_t, 12> to{};
  to.fill(-1);
  cpu::pack(3, 2, f32, from.data(), 3, s16, to.data(), 3);
  EXPECT_THAT(to, ElementsAre(1, 3, 2, 4, -1, -1, 5, 0, 6, 0, -1, -1));
  EXPECT_FALSE(cpu::needs_pack(f32));
}

TEST(CpuBatchReduce, OfNoBlocksScalesC) {
  float c = 3;
  cpu::batch_reduce({.m = 1, .n = 1, .k = 1, .beta = 2.0}, {}, {}, &c);
  EXPECT_EQ(c, 6);
  const std::array<const void*, 1> one{&c};
  EXPECT_THAT(refusal_of([&] { cpu::batch_reduce({.m = 1, .n = 1, .k = 1}, one, {}, &c); }), HasSubstr("counts"));
}

}  // namespace
}  // namespace gemmsmith::test
