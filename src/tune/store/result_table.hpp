// Tuning results, indexed so that the nearest m is quick to find, and their lines in a tuning file.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>

#include "tune/store/results.hpp"

namespace gemmsmith::detail {

/// A TuningKey as a file spells it.
struct SpelledKey {
  std::string_view text;
  std::string_view device;
  std::uint64_t catalog;
};

std::string line_of(const SpelledKey& key, const TuningResult& result);

class ResultTable {
 public:
  /// False if the key is malformed.
  bool insert(const SpelledKey& key, TuningResult result);
  /// False if the line is damaged. The catalog comes last and has a fixed length, so a torn line always is.
  bool insert_line(std::string_view line);
  /// Results of `other` replace ours.
  void absorb(ResultTable other);

  /// A quick test that spares most new shapes the spelling of their key.
  [[nodiscard]] bool may_know(const Task& task) const;
  [[nodiscard]] Lookup find(const SpelledKey& key, double tolerance) const;

 private:
  /// Sorts the results that may serve each other together, by m.
  struct Position {
    std::uint64_t shape = 0;   ///< n and k.
    std::uint64_t bucket = 0;  ///< The device, and the key without m and with only the alignment of each stride.
    std::int64_t m = 0;
    std::uint64_t key = 0;  ///< Without m.
    std::uint64_t catalog = 0;

    auto operator<=>(const Position&) const = default;
  };

  /// Nothing if the key is malformed.
  static std::optional<Position> position_of(const SpelledKey& key);

  std::map<Position, TuningResult> results_;
  std::unordered_set<std::uint64_t> shapes_;
};

}  // namespace gemmsmith::detail
