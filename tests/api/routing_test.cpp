// route() and combine() against plain loops, on each device.
#include <cmath>

#include "tests/harness/mirrored.hpp"

namespace gemmsmith::test {
namespace {

using enum DType;
using testing::HasSubstr;

class Tokens : public OnEachDevice {
 protected:
  [[nodiscard]] Mirrored array(std::int64_t length) const { return {device(), Layout::row_major(s32, 0), 1, length}; }

  static std::vector<std::int64_t> numbers_in(Mirrored& array) {
    const oracle::HostOperand& host = array.download();
    std::vector<std::int64_t> numbers;
    numbers.reserve(static_cast<std::size_t>(host.columns()));
    for (std::int64_t index = 0; index < host.columns(); ++index)
      numbers.push_back(std::llround(host.at({0, 0, index}).real()));
    return numbers;
  }

  /// `expert_of` takes a uniform number from 0 to 1.
  void expect_routes(const Layout& layout, std::int64_t tokens, std::int64_t top_k, std::int64_t experts,
                     const std::function<double(double)>& expert_of) const {
    SCOPED_TRACE(testing::Message() << tokens << " tokens, " << experts << " experts");
    Mirrored choices(device(), layout, tokens, top_k);
    choices.host.fill([&](double draw) { return std::floor(expert_of((draw + 1) / 2)); }, 1);
    choices.upload();
    const auto count = static_cast<std::size_t>(tokens * top_k);
    std::vector<std::vector<std::int64_t>> by_expert(static_cast<std::size_t>(experts));
    for (std::int64_t choice = 0; choice < tokens * top_k; ++choice) {
      const double expert = choices.host.at({0, choice / top_k, choice % top_k}).real();
      if (expert >= 0 && expert < static_cast<double>(experts))
        by_expert[static_cast<std::size_t>(expert)].push_back(choice);
    }
    std::vector<std::int64_t> ends;
    std::vector<std::int64_t> row_tokens(count, -1);
    std::vector<std::int64_t> choice_rows(count, -1);
    std::vector<std::int64_t> row_choices(count, -1);
    std::size_t row = 0;
    for (const std::vector<std::int64_t>& own : by_expert) {
      for (const std::int64_t choice : own) {
        row_tokens[row] = choice / top_k;
        row_choices[row] = choice;
        choice_rows[static_cast<std::size_t>(choice)] = static_cast<std::int64_t>(row++);
      }
      ends.push_back(static_cast<std::int64_t>(row));
    }
    for (const bool wants_choices : {true, false}) {
      std::array found{array(experts), array(tokens * top_k), array(tokens * top_k), array(tokens * top_k)};
      for (Mirrored& output : found) {
        output.host.fill([](double /*draw*/) { return -7; }, 1);
        output.upload();
      }
      route(device(), choices.view(), experts,
            {found[0].view().data, found[1].view().data, found[2].view().data,
             wants_choices ? found[3].view().data : Memory()});
      EXPECT_EQ(numbers_in(found[0]), ends);
      EXPECT_EQ(numbers_in(found[1]), row_tokens);
      EXPECT_EQ(numbers_in(found[2]), choice_rows);
      EXPECT_EQ(numbers_in(found[3]), wants_choices ? row_choices : std::vector<std::int64_t>(count, -7));
      if (is_emulated(device())) break;
    }
  }

  void expect_sums(const Layout& from, std::optional<DType> weight_type, const Layout& to, std::int64_t tokens,
                   std::int64_t top_k, std::int64_t columns) const {
    SCOPED_TRACE(testing::Message() << tokens << "x" << columns << " in " << name_of(to.type));
    constexpr std::int64_t source_rows = 50;
    Mirrored source(device(), from, source_rows, columns);
    Mirrored indices(device(), Layout::row_major(s32, top_k), tokens, top_k);
    Mirrored weights(device(), Layout::row_major(weight_type.value_or(f32), top_k + 1), tokens, top_k);
    Mirrored result(device(), to, tokens, columns);
    source.host.fill(oracle::Data::random, 1);
    weights.host.fill([&](double draw) { return weight_type ? draw : 1; }, 2);
    indices.host.fill([](double draw) { return std::floor((0.5 + 0.6 * draw) * source_rows); }, 3);
    const auto source_of = [&](std::int64_t token, std::int64_t term) {
      const std::int64_t row = std::llround(indices.host.at({0, token, term}).real());
      return row >= 0 && row < source_rows ? std::optional(row) : std::nullopt;
    };
    for (std::int64_t index = 0; index < tokens * top_k; ++index) {
      if (!source_of(index / top_k, index % top_k)) weights.host.set({0, index / top_k, index % top_k}, std::nan(""));
    }
    for (Mirrored* const input : {&source, &indices, &weights}) input->upload();
    combine(device(), source.view(), indices.view(),
            weight_type ? std::optional<ConstView>(weights.view()) : std::nullopt, result.view());
    result.download();
    const double unit = to.type == f64 ? 0x1p-52 : 0x1p-23;
    for (std::int64_t index = 0; index < tokens * columns; ++index) {
      const oracle::Place place{0, index / columns, index % columns};
      double sum = 0;
      for (std::int64_t term = 0; term < top_k; ++term) {
        if (const auto row = source_of(place.row, term))
          sum += (weights.host.at({0, place.row, term}) * source.host.at({0, *row, place.column})).real();
      }
      const double summing = static_cast<double>(top_k * top_k) * unit;
      ASSERT_NEAR(result.host.at(place).real(), sum,
                  summing + oracle::format_of(to.type).spacing(std::abs(sum) + summing) / 2)
          << index;
    }
  }
};
RUN_ON_EACH_DEVICE(Tokens);

TEST_P(Tokens, RouteSortsChoicesByExpertAndThenByToken) {
  expect_routes(Layout::row_major(s64, 8), 1, 8, 128, [](double draw) { return 128 * draw; });
  expect_routes(Layout::row_major(s64, 2), 33, 2, 8, [](double draw) { return 8 * draw * draw; });
  expect_routes(Layout::row_major(s64, 8), 3001, 8, 257, [](double draw) { return 257 * draw * draw; });
  expect_routes(Layout::column_major(s32, 700), 700, 3, max_experts, [](double draw) { return max_experts * draw; });
  expect_routes(Layout::row_major(s32, 4), 5000, 4, 1, [](double /*draw*/) { return 0; });
  expect_routes(Layout::row_major(s32, 4), 0, 4, 5, [](double /*draw*/) { return 0; });
}

TEST_P(Tokens, RouteGivesNoRowToTheExpertsOfOtherRanks) {
  expect_routes(Layout::row_major(s32, 9), 500, 6, 16, [](double draw) { return 40 * draw - 8; });
  // The low 32 bits of these name an expert.
  expect_routes(Layout::row_major(s64, 4), 90, 4, 16, [](double draw) { return draw < 0.5 ? 32 * draw : 0x1p32 + 3; });
}

TEST_P(Tokens, CombineAddsUpWeightedRows) {
  expect_sums(Layout::row_major(bf16, 2048), f32, Layout::row_major(bf16, 2048), 9, 8, 2048);
  expect_sums(Layout::row_major(bf16, 301), f32, Layout::row_major(bf16, 303), 70, 3, 301);
  expect_sums(Layout::row_major(bf16, 8), f32, Layout::row_major(bf16, 8), 4, 0, 8);
  expect_sums(Layout::row_major(f16, 72), std::nullopt, Layout::row_major(f32, 72), 600, 1, 72);
  expect_sums(Layout::column_major(f64, 50), bf16, Layout::column_major(f64, 40), 37, 40, 19);
}

TEST(BadRouting, IsRefused) {
  std::array<std::int32_t, 12> numbers{};
  std::array<float, 8> floats{};
  const View choices = row_major(numbers.data(), 2, 1);
  const Routes routes{&numbers[2], &numbers[4], &numbers[6]};
  const Device& cpu = Device::cpu();
  EXPECT_THAT(refusal_of([&] { route(cpu, choices, 0, routes); }), HasSubstr("0 experts"));
  EXPECT_THAT(refusal_of([&] { route(cpu, choices, max_experts + 1, routes); }), HasSubstr("4096"));
  EXPECT_THAT(refusal_of([&] { route(cpu, choices, 3, routes); }), HasSubstr("overlaps"));
  EXPECT_THAT(refusal_of([&] { route(cpu, choices, 2, {&numbers[2]}); }), HasSubstr("row_tokens is null"));
  EXPECT_THAT(refusal_of([&] { route(cpu, row_major(floats.data(), 2, 1), 2, routes); }), HasSubstr("s32 or s64"));
  const View from = row_major(floats.data(), 2, 2);
  const View to = row_major(&floats[4], 2, 2);
  EXPECT_THAT(refusal_of([&] { combine(cpu, from, choices, std::nullopt, from); }), HasSubstr("overlaps"));
  EXPECT_THAT(refusal_of([&] { combine(cpu, from, choices, from, to); }), HasSubstr("a weight for each index"));
  EXPECT_THAT(refusal_of([&] { combine(cpu, from, choices.transposed(), std::nullopt, to); }), HasSubstr("2x2"));
}

}  // namespace
}  // namespace gemmsmith::test
