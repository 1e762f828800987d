#include "oracle/output_scales.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace gemmsmith::oracle {
namespace {

/// Of the divisions in f32 that make a scale and apply it.
constexpr double dividing_error = 0x1p-21;

/// The next smaller scale that could have been chosen, or 0 if there is none.
double scale_below(double scale, DType type, bool is_power_of_two) {
  if (scale <= 0x1p-126) return 0;
  if (is_power_of_two || type == DType::e8m0) return scale / 2;
  return scale - format_of(type == DType::f64 ? DType::f32 : type).spacing(scale);
}

/// Each block's largest magnitude, in a table like the scales'. It is negative where nothing was written.
HostOperand largest_codes(const Table& table, const Batch& batch, const HostOperand& d, const Place& written) {
  HostOperand largest(Layout::row_major(DType::f32, table.columns, {0, 0, 0, table.rows * table.columns}), table.rows,
                      table.columns, {1, 1, 1, batch.count()});
  largest.fill([](double /*draw*/) { return -1; }, 1);
  for (std::int64_t line = 0; line < batch.count() * written.row; ++line) {
    for (Place place{line / written.row, line % written.row, 0}; place.column < written.column; ++place.column) {
      const Place entry{place.matrix, table.rows == 1 ? 0 : place.row / table.group_rows,
                        table.columns == 1 ? 0 : place.column / table.group_columns};
      const double magnitude = std::abs(d.at(place).real());
      if (magnitude > largest.at(entry).real()) largest.set(entry, magnitude);
    }
  }
  return largest;
}

}  // namespace

std::vector<Expectation> scaled_expectations(const Problem& problem, const std::vector<UnscaledResult>& results,
                                             const HostTable& scales) {
  const Storing storing{problem.d.type, DType::f32, Overflow::saturate};
  std::vector<Expectation> expectations;
  expectations.reserve(results.size());
  for (const auto& [place, x] : results) {
    const double scale = scales.over(place);
    const double dividing = std::isfinite(x.value) ? dividing_error * std::abs(x.value) : 0;
    const bool is_lost = std::isinf(x.value) && (problem.d.type == DType::e4m3 || problem.d.type == DType::e5m2);
    expectations.push_back(
        storing.expect(place, is_lost ? std::nan("") : x.value / scale, (x.error + dividing) / scale));
  }
  return expectations;
}

std::string fault_of_scales(const Problem& problem, const std::vector<UnscaledResult>& results, const HostTable& scales,
                            const HostOperand& d, const Place& written) {
  const DType type = scales.table.layout.type;
  const bool is_power_of_two = problem.epilogue.output_scale.value_or(OutputScale{}).is_power_of_two;
  const double top = format_of(problem.d.type).largest();
  for (const auto& [place, x] : results) {
    const double scale = scales.over(place);
    // A little is clipped near the largest f16 and bf16, so that what is read back into those types stays finite.
    const bool may_be_clipped = !std::isfinite(x.value) || scale == format_of(type).largest() || scale * top > 16384;
    if (!may_be_clipped && std::abs(x.value) - x.error > scale * top * (1 + dividing_error))
      return fmt::format("the scale {} clips D[{}, {}], which is {}", scale, place.row, place.column, x.value);
  }
  const Batch batch = problem.grouping == Grouping::m || problem.grouping == Grouping::n ? Batch{} : problem.batch;
  const HostOperand largest = largest_codes(scales.table, batch, d, written);
  const std::int64_t columns = largest.columns();
  for (std::int64_t index = 0; index < batch.count() * largest.rows() * columns; ++index) {
    const Place entry{index / columns / largest.rows(), index / columns % largest.rows(), index % columns};
    const double code = largest.at(entry).real();
    const double scale = scales.values.at(entry).real();
    if (code < 0 || (code == 0 && scale == 1)) continue;
    const double least_code = top * scale_below(scale, type, is_power_of_two) / scale * (1 - dividing_error);
    const bool is_on_grid = scale > 0 && (!is_power_of_two || scale == std::exp2(std::ilogb(scale)));
    if (!is_on_grid || code < rounded(problem.d.type, least_code).real()) {
      return fmt::format("scale [{}, {}] of matrix {} is {}, and the largest magnitude of its block {}", entry.row,
                         entry.column, entry.matrix, scale, code);
    }
  }
  return {};
}

}  // namespace gemmsmith::oracle
