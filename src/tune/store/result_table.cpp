#include "tune/store/result_table.hpp"

#include <algorithm>
#include <bit>
#include <charconv>

#include "support/format.hpp"
#include "support/integers.hpp"
#include "tune/store/shared_file.hpp"

namespace gemmsmith::detail {
namespace {

constexpr std::size_t catalog_digits = 16;

std::uint64_t hash_text(std::string_view text) { return std::hash<std::string_view>{}(text); }

/// Removes `label` and the number after it from the front of `text`.
template <class Number, class... Base>
bool take_number(std::string_view& text, std::string_view label, Number& number, Base... base) {
  if (!text.starts_with(label)) return false;
  const auto [stop, error] = std::from_chars(text.data() + label.size(), text.data() + text.size(), number, base...);
  text.remove_prefix(static_cast<std::size_t>(stop - text.data()));
  return error == std::errc{};
}

std::uint64_t depth_and_width(std::int64_t n, std::int64_t k) {
  return mix(mix(0, static_cast<std::uint64_t>(n)), static_cast<std::uint64_t>(k));
}

/// `rest` follows k in a key. Strides are the numbers that come after a colon in a field, between commas.
std::uint64_t bucket_of(std::string_view rest, std::uint64_t hash) {
  bool has_strides = false;
  while (!rest.empty()) {
    const char letter = rest.front();
    rest.remove_prefix(1);
    hash = mix(hash, static_cast<unsigned char>(letter));
    has_strides = letter == ':' || (has_strides && letter != ';');
    // The rows that are gathered from grow with m.
    if (std::int64_t rows = 0; letter == ';') take_number(rest, "stored_rows=", rows);
    if (std::int64_t stride = 0; has_strides && (letter == ':' || letter == ',') && take_number(rest, "", stride)) {
      const auto bits = static_cast<std::uint64_t>(stride);
      hash = mix(hash, bits <= 1 ? bits : 2U + static_cast<unsigned>(std::countr_zero(bits | 8U)));
    }
  }
  return hash;
}

}  // namespace

std::string line_of(const SpelledKey& key, const TuningResult& result) {
  return formatted("{} kernel={} us={:.3f} untuned_us={:.3f} device={} catalog={:0{}x}", key.text, result.kernel,
                   result.seconds * 1e6, result.untuned_seconds * 1e6, key.device, key.catalog, catalog_digits);
}

std::optional<ResultTable::Position> ResultTable::position_of(const SpelledKey& key) {
  std::string_view text = key.text;
  Position position{.catalog = key.catalog};
  if (!take_number(text, "m=", position.m)) return {};
  position.key = hash_text(text);
  std::int64_t n = 0;
  std::int64_t k = 0;
  if (!take_number(text, ";n=", n) || !take_number(text, ";k=", k)) return {};
  position.shape = depth_and_width(n, k);
  position.bucket = bucket_of(text, mix(position.shape, hash_text(key.device)));
  return position;
}

bool ResultTable::insert(const SpelledKey& key, TuningResult result) {
  const std::optional<Position> position = position_of(key);
  if (!position) return false;
  result.m = position->m;
  results_.insert_or_assign(*position, std::move(result));
  shapes_.insert(position->shape);
  return true;
}

bool ResultTable::insert_line(std::string_view line) {
  const std::string_view key = take_word(line);
  const auto take = [&](std::string_view label) {
    const std::string_view word = take_word(line);
    return word.starts_with(label) ? word.substr(label.size()) : std::string_view();
  };
  TuningResult result{.kernel = std::string(take("kernel="))};
  const auto take_time = [&](std::string_view label, double& seconds) {
    std::string_view text = take(label);
    const bool is_number = take_number(text, "", seconds) && text.empty();
    seconds /= 1e6;
    return is_number;
  };
  if (!take_time("us=", result.seconds) || !take_time("untuned_us=", result.untuned_seconds)) return false;
  const std::string_view device = take("device=");
  std::string_view digits = take("catalog=");
  std::uint64_t catalog = 0;
  return digits.size() == catalog_digits && take_number(digits, "", catalog, 16) && digits.empty() && line.empty() &&
         !device.empty() && !result.kernel.empty() && insert({key, device, catalog}, std::move(result));
}

void ResultTable::absorb(ResultTable other) {
  other.results_.merge(results_);
  other.shapes_.merge(shapes_);
  *this = std::move(other);
}

bool ResultTable::may_know(const Task& task) const { return shapes_.contains(depth_and_width(task.n, task.k)); }

Lookup ResultTable::find(const SpelledKey& key, double tolerance) const {
  const Position wanted = position_of(key).value_or(Position{});
  if (const auto exact = results_.find(wanted); exact != results_.end()) return {exact->second};
  const auto m = static_cast<double>(wanted.m);
  const auto least = static_cast<std::int64_t>(m / std::max(tolerance, 1.0));
  Lookup found;
  double nearest = tolerance;
  for (auto entry = results_.lower_bound({wanted.shape, wanted.bucket, least}); entry != results_.end(); ++entry) {
    const auto& [position, result] = *entry;
    const double ratio = static_cast<double>(position.m) / m;
    if (position.bucket != wanted.bucket || ratio > std::max(nearest, 1.0)) break;
    found.is_stale |= position.m == wanted.m && position.key == wanted.key;
    if (position.catalog != wanted.catalog || std::max(ratio, 1 / ratio) > nearest) continue;
    nearest = std::max(ratio, 1 / ratio);
    found.result = result;
    found.result->is_exact = false;
  }
  return found;
}

}  // namespace gemmsmith::detail
