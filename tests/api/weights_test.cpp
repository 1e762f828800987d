// Chosen layouts, repacking and quantisation, on each device.
#include <cmath>
#include <sstream>

#include "oracle/device_fixture.hpp"
#include "problem/layouts.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/formulas.hpp"
#include "tests/harness/mirrored.hpp"

namespace gemmsmith::test {
namespace {

using enum DType;
using oracle::HostOperand;
using testing::HasSubstr;

class Preparing : public OnEachDevice {
 protected:
  /// Each value must come back to within half a step of its type, each group's range must be used, and zeros stay
  /// zeros.
  void expect_round_trip(DType from, const Layout& layout, const Table& scale,
                         std::optional<DType> zero_point_type = {}) {
    SCOPED_TRACE(name_of(layout.type));
    Mirrored source(device(), Layout::row_major(from, columns, {rows * columns}), rows, columns, 2);
    source.host.fill([](double draw) { return 30 * draw + 10; }, 1);
    for (std::int64_t column = 0; column < columns; ++column) source.host.set({0, 0, column}, 0);
    source.upload();
    Mirrored stored(device(), layout, rows, columns, 2);
    const Table scale_table = batched(scale, 2);
    Table zero_table = scale_table;
    zero_table.layout.type = zero_point_type.value_or(u8);
    Mirrored scales(device(), scale_table.layout, scale.rows, scale.columns, 2);
    Mirrored zeros(device(), zero_table.layout, scale.rows, scale.columns, 2);
    quantize(device(), source.view(), stored.view(),
             {{scale_table, zero_point_type ? std::optional(zero_table) : std::nullopt},
              scales.view().data,
              zeros.view().data});
    const oracle::HostTable found_scales{nullptr, scale_table, scales.download()};
    const oracle::HostTable found_zeros{nullptr, zero_table, zeros.download()};
    stored.download();
    const oracle::Format format = oracle::format_of(layout.type);
    double largest = 0;
    for (std::int64_t index = 0; index < 2 * rows * columns; ++index) {
      const oracle::Place place{index / columns / rows, index / columns % rows, index % columns};
      const double code = stored.host.at(place).real();
      const double unit = found_scales.over(place);
      const double value = source.host.at(place).real();
      const double step = value == 0 ? 0 : unit * format.spacing(std::abs(code));
      ASSERT_NEAR((code - (zero_point_type ? found_zeros.over(place) : 0)) * unit, value, 0.5001 * step) << index;
      largest = std::max(largest, code);
    }
    EXPECT_GE(largest, format.largest() * (scale.layout.type == e8m0 ? 0.5 : 1));
  }

  /// Quantises random values to FP8. The one at `outlier` is the largest, and falls with its row.
  void expect_scales(const Table& table, const Layout& layout, std::int64_t height, std::int64_t width,
                     const oracle::Place& outlier) {
    SCOPED_TRACE(height);
    Mirrored source(device(), layout, height, width);
    source.host.fill(oracle::Data::random, 1);
    source.host.set(outlier, -static_cast<double>(outlier.row));
    source.upload();
    Mirrored copy(device(), Layout::row_major(e4m3, width), height, width);
    Mirrored scales(device(), table.layout, table.rows, table.columns);
    quantize(device(), source.view(), copy.view(), {{table}, scales.view().data});
    expect_quantized(source.host, {table}, scales, copy, height, width);
  }

  static void expect_quantized(const HostOperand& source, const OutputScale& scale, Mirrored& scales, Mirrored& copy,
                               std::int64_t height, std::int64_t width) {
    std::vector<oracle::UnscaledResult> values;
    for (std::int64_t index = 0; index < height * width; ++index) {
      const oracle::Place place{0, index / width, index % width};
      values.push_back({place, {source.at(place).real()}});
    }
    const Problem problem{.d = {.type = e4m3}, .epilogue = {.output_scale = scale}};
    const oracle::HostTable found{nullptr, scale.table, scales.download()};
    const HostOperand& codes = copy.download();
    EXPECT_EQ(oracle::compare("the copy", oracle::scaled_expectations(problem, values, found), codes).fault, "");
    EXPECT_EQ(oracle::fault_of_scales(problem, values, found, codes, {0, height, width}), "");
  }

  static constexpr std::int64_t rows = 70;
  static constexpr std::int64_t columns = 300;
};
RUN_ON_EACH_DEVICE(Preparing);

TEST_P(Preparing, QuantisesPerTensorRowGroupAndBlock) {
  const auto by_rows = [](DType type) { return Layout::row_major(type, columns, {rows * columns}); };
  expect_round_trip(f32, by_rows(e4m3), Table::scalar(f32));
  expect_round_trip(bf16, by_rows(e5m2fnuz), Table::per_row(f32, rows));
  expect_round_trip(f16, by_rows(s8), Table::per_block(f32, rows, columns, 32, 128));
  expect_round_trip(f32, by_rows(e2m1), Table::per_block(e8m0, rows, columns, 1, 32));
  expect_round_trip(f64, by_rows(u8), Table::per_column(f32, columns), s32);
  expect_round_trip(f32, Layout::column_major(u4, rows, {rows * columns}), Table::per_block(bf16, rows, columns, 16, 1),
                    u4);
}

// Both copies come from one call, in the layouts that the products of an FP8 backward pass need.
TEST_P(Preparing, QuantisesTwiceAndToPowersOfTwo) {
  for (const auto& [height, width] : {std::pair<std::int64_t, std::int64_t>{256, 384}, {rows, columns}}) {
    Mirrored source(device(), Layout::row_major(bf16, width), height, width);
    source.host.fill([](double draw) { return draw * std::exp2(6 * draw); }, 1);
    source.upload();
    const std::array tables{Table::per_block(f32, height, width, 1, 128), Table::per_block(f32, height, width, 128, 1)};
    std::array copies{Mirrored(device(), Layout::row_major(e4m3, width), height, width),
                      Mirrored(device(), Layout::column_major(e4m3, height), height, width)};
    std::array scales{Mirrored(device(), tables[0].layout, tables[0].rows, tables[0].columns),
                      Mirrored(device(), tables[1].layout, tables[1].rows, tables[1].columns)};
    for (const bool is_power_of_two : {false, true}) {
      const auto outputs = [&](std::size_t copy) {
        return QuantizationOutputs{{tables[copy]}, scales[copy].view().data, {}, is_power_of_two};
      };
      quantize(device(), source.view(), copies[0].view(), outputs(0), copies[1].view(), outputs(1));
      for (std::size_t copy = 0; copy < 2; ++copy)
        expect_quantized(source.host, {tables[copy], is_power_of_two}, scales[copy], copies[copy], height, width);
    }
  }
}

TEST_P(Preparing, OneScaleCoversAMatrixWhereverItsLargestValueLies) {
  constexpr std::int64_t width = 264;
  // On a GPU these take two launches, a cluster of large blocks, and one of a few small ones. The largest value falls
  // each time, so nothing of one call may be left for the next.
  for (const std::int64_t height : {1100, 300, 70}) {
    expect_scales(Table::scalar(f32), Layout::row_major(bf16, width), height, width, {0, height - 1, width - 1});
    expect_scales(Table::scalar(f32), Layout::row_major(f32, width + 8), height, width, {0, height / 2, 7});
  }
}

TEST_P(Preparing, EachBlockHasAScaleOfItsOwn) {
  constexpr std::int64_t width = 264;
  for (const auto& [height, group_rows, group_columns] :
       {std::array<std::int64_t, 3>{13, 128, 128}, {300, 128, 128}, {70, 32, 32}, {50, 3, 40}}) {
    expect_scales(Table::per_block(f32, height, width, group_rows, group_columns), Layout::row_major(bf16, width + 8),
                  height, width, {0, height - 1, 130});
  }
}

// A scale that was rounded up would turn the largest code into a value beyond f16.
TEST_P(Preparing, TheLargestHalvesComeBackFinite) {
  for (const DType type : {s4, s8, e4m3}) {
    Mirrored source(device(), Layout::row_major(f16, 128), 64, 128);
    for (int row = 0; row < 64; ++row) {
      for (int column = 0; column < 128; ++column)
        source.host.set({0, row, column}, (65504 - 32 * row) * (column % 2 == 0 ? 1.0 : -1.0));
    }
    source.upload();
    Mirrored stored(device(), Layout::row_major(type, 128), 64, 128);
    const Table table = Table::per_row(f16, 64);
    Mirrored scales(device(), table.layout, 64, 1);
    quantize(device(), source.view(), stored.view(), {{table}, scales.view().data});
    stored.download();
    scales.download();
    for (std::int64_t index = 0; index < 128; ++index) {
      const double value = (stored.host.at({0, index / 2, index % 2}) * scales.host.at({0, index / 2, 0})).real();
      ASSERT_LT(std::abs(value), 65520) << name_of(type) << " at " << index;
      ASSERT_GT(std::abs(value), 56000) << name_of(type) << " at " << index;
    }
  }
}

TEST_P(Preparing, AnInfinityBecomesNanInFp8AndSpoilsNoOtherValue) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  constexpr int side = 128;
  const auto value_at = [&](int row, int column) {
    return column != row ? (column % 2 == 0 ? 1.0 : -1.0) : (row % 2 == 0 ? infinity : -infinity);
  };
  Mirrored source(device(), Layout::row_major(bf16, side), side, side);
  for (int index = 0; index < side * side; ++index)
    source.host.set({0, index / side, index % side}, value_at(index / side, index % side));
  source.upload();
  for (const auto& [type, height, width] : {std::tuple{e4m3, 1, side}, {e5m2, side, side}, {e4m3, 2, 8}}) {
    Mirrored stored(device(), Layout::row_major(type, side), side, side);
    const Table table = Table::per_block(f32, side, side, height, width);
    Mirrored scales(device(), table.layout, table.rows, table.columns);
    quantize(device(), source.view(), stored.view(), {{table}, scales.view().data});
    stored.download();
    scales.download();
    for (int index = 0; index < side * side; ++index) {
      const int row = index / side;
      const int column = index % side;
      const double value =
          (stored.host.at({0, row, column}) * scales.host.at({0, row / height, column / width})).real();
      ASSERT_TRUE(row == column ? std::isnan(value) : std::abs(value - value_at(row, column)) < 1e-6)
          << name_of(type) << " at " << row << ", " << column << " is " << value;
    }
  }
}

TEST_P(Preparing, PacksAndUnpacksBitForBit) {
  for (const DType type : {u4, bf16, c128}) {
    const Layout packed = detail::packed_layout(type, 0x5BA932C41, 37);
    Mirrored plain(device(), Layout::row_major(type, 21), 37, 21);
    Mirrored back(device(), Layout::column_major(type, 38), 37, 21);
    Buffer storage(device(), storage_bytes(packed, 37, 21));
    ASSERT_EQ(storage.bytes(), 64U * 32 * static_cast<unsigned>(bits_of(type)) / 8);
    std::vector<std::byte> bytes(storage.bytes(), std::byte{0xFF});
    storage.write(bytes);
    const View view{storage.memory(), 37, 21, packed};
    for (const std::uint64_t seed : {1U, 2U}) {
      plain.host.fill(oracle::Data::random, seed);
      plain.upload();
      repack(device(), plain.view(), view);
      repack(device(), view, back.view());
      back.download();
      for (std::int64_t index = 0; index < 37 * 21; ++index) {
        ASSERT_EQ(back.host.at({0, index / 21, index % 21}), plain.host.at({0, index / 21, index % 21}));
      }
    }
    storage.read(bytes);
    EXPECT_EQ(bytes.back(), std::byte{}) << "the spare elements";
  }
}

TEST_P(Preparing, WeightsPackedOnceServeEveryM) {
  for (const Form& form : {Form{}, Form{.a = bf16, .b = s8}}) {
    const Layout packed = best_layouts(device(), form.tight(1, 75, 130), Weights::packed).b;
    for (const std::int64_t m : {1, 17, 200}) {
      Problem problem = form.tight(m, 75, 130);
      const Layouts best = best_layouts(device(), problem, Weights::packed);
      EXPECT_EQ(best.b, packed);
      EXPECT_EQ(best.a.row_stride * bits_of(form.a) % 128, 0);
      problem.a = best.a;
      problem.b = packed;
      EXPECT_EQ(oracle::DeviceFixture(device(), oracle::Inputs(problem)).check(Plan(device(), problem)).fault, "");
    }
  }
}

TEST_P(Preparing, WeightsThatTheFirstReleasePackedGiveTheirProduct) {
  std::istringstream file(
#include "tests/data/packed_weights_0.1.0.inc"
  );
  constexpr std::int64_t k = 70;
  constexpr std::int64_t n = 19;
  int lines = 0;
  for (std::string type, digits; file >> type; ++lines) {
    SCOPED_TRACE(type);
    Layout layout{.type = parse<DType>(type)};
    file >> layout.row_stride >> layout.column_stride >> layout.packing >> digits;
    std::vector<std::byte> bytes;
    for (std::size_t index = 0; index < digits.size(); index += 2)
      bytes.push_back(static_cast<std::byte>(std::stoi(digits.substr(index, 2), nullptr, 16)));
    ASSERT_EQ(bytes.size(), storage_bytes(layout, k, n));
    Buffer weights(device(), bytes.size());
    weights.write(bytes);
    Mirrored identity(device(), Layout::row_major(type == "f32" ? f32 : bf16, 72), k, k);
    for (std::int64_t index = 0; index < k * k; ++index)
      identity.host.set({0, index / k, index % k}, index / k == index % k ? 1 : 0);
    identity.upload();
    Mirrored d(device(), Layout::row_major(f32, 20), k, n);
    matmul(identity.view(), {weights.memory(), k, n, layout}, d.view(), {.device = device()});
    d.download();
    for (std::int64_t index = 0; index < k * n; ++index)
      ASSERT_EQ(d.host.at({0, index / n, index % n}).real(), (3 * (index / n) + 5 * (index % n)) % 13) << index;
    if (is_emulated(device())) return;
  }
  EXPECT_EQ(lines, 3);
}

TEST(BadWeights, AreRefused) {
  std::array<float, 8> floats{};
  std::array<std::uint8_t, 8> bytes{};
  float scale = 0;
  const View from = row_major(floats.data(), 2, 4);
  const Device& cpu = Device::cpu();
  EXPECT_THAT(refusal_of([&] { repack(cpu, from, from.transposed()); }), HasSubstr("2x4"));
  EXPECT_THAT(refusal_of([&] { repack(cpu, from, from); }), HasSubstr("overlaps"));
  EXPECT_THAT(refusal_of([&] { repack(cpu, from, row_major(bytes.data(), 2, 4)); }), HasSubstr("one type"));
  EXPECT_THAT(refusal_of([&] { quantize(cpu, from, row_major(bytes.data(), 2, 4), {{Table::scalar(f32)}, &scale}); }),
              HasSubstr("needs a zero point"));
}

}  // namespace
}  // namespace gemmsmith::test
