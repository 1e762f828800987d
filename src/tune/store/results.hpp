// The tuning results that the process knows, and the file that keeps them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "backend/backend.hpp"

namespace gemmsmith::detail {

/// Everything that a tuned choice depends on.
struct TuningKey {
  const Backend& backend;
  const Task& task;
  Limits limits;  ///< `processors` is not 0.

  /// The task and its limits, as one word.
  [[nodiscard]] std::string text() const;
};

struct TuningResult {
  std::int64_t m = 0;
  std::string kernel{};
  double seconds = 0;
  double untuned_seconds = 0;
  bool is_exact = true;  ///< Otherwise it was found for another m, other strides, no workspace limit or a varying B.
};

struct Lookup {
  std::optional<TuningResult> result{};
  bool is_stale = false;  ///< There is no result, but one with another catalog.
};

/// The result for the key, else that for the nearest m within a factor of `tolerance`. A tolerance of 0 admits only the
/// first.
Lookup find_result(const TuningKey& key, double tolerance);

/// Keeps a result, and adds it to the tuning file.
void remember(const TuningKey& key, const TuningResult& result);

/// Takes in what other processes have added to the tuning file.
void refresh_results();

/// Changes whenever a new plan might differ from a cached one, or must be recorded.
unsigned tuning_revision();
void advance_tuning_revision();

}  // namespace gemmsmith::detail
