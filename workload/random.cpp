#include "workload/random.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <random>

#include "workload/refuse.hpp"

namespace gemmsmith::workload {
namespace {

/// The standard fixes the engine's numbers, but not those of its distributions.
std::string log_uniform(std::mt19937_64& engine, double bits) {
  return std::to_string(
      static_cast<std::int64_t>(std::exp2(bits * std::ldexp(static_cast<double>(engine() >> 11U), -53))));
}

bool is_within_limits(const Problem& problem, double max_multiply_adds) {
  constexpr double max_bytes = 256e6;
  const auto [m, n, k, matrices] =
      std::array{static_cast<double>(problem.m), static_cast<double>(problem.n), static_cast<double>(problem.k),
                 static_cast<double>(problem.batch.count())};
  return m * n * k * matrices <= max_multiply_adds &&
         (m * k + k * n + m * n) * matrices * bits_of(problem.a.type) / 8 <= max_bytes;
}

}  // namespace

std::vector<Entry> draw_random(const RandomDraw& draw) {
  constexpr std::array types{"f32", "f64", "c64", "c128", "f16", "bf16"};
  constexpr std::array layouts{"row", "col"};
  std::mt19937_64 engine(draw.seed);
  std::vector<Entry> entries;
  for (int misses = 0; entries.size() < draw.count;) {
    SuiteRow row{{"m", log_uniform(engine, 14)},
                 {"n", log_uniform(engine, 14)},
                 {"k", log_uniform(engine, 16)},
                 {"batch", engine() % 2 == 0 ? "1" : log_uniform(engine, 12)},
                 {"a", types[engine() % (draw.has_halves ? 6 : 4)]},
                 {"a_layout", layouts[engine() % 2]},
                 {"b_layout", layouts[engine() % 2]}};
    for (const auto& [column, cell] : draw.fixed) {
      if (!cell.empty()) row[column] = cell;
    }
    if (row.contains("groups")) row["batch"] = "1";
    if (row.contains("triangle")) row["n"] = row["m"];
    Entry entry = entry_of(row);
    if (!is_within_limits(entry.problem, draw.max_multiply_adds)) {
      if (++misses == 10000) refuse("the extents that are given leave no random problem within the limits on size");
      continue;
    }
    misses = 0;
    entry.origin = fmt::format("random problem {}", entries.size() + 1);
    entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace gemmsmith::workload
