// Tuning: measuring kernels and remembering the fastest. As in settings.hpp, each setting holds for the whole process
// and starts from the variable named beside it.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "gemmsmith/export.h"
#include "gemmsmith/plan.hpp"

namespace gemmsmith {

/// GEMMSMITH_TUNE=1: tune each new problem when it is first planned, unless one with a nearby m has been.
GEMMSMITH_API void set_online_tuning(bool is_on);

/// How one problem is searched.
struct TuningOptions {
  /// GEMMSMITH_TUNE_MS: the time for trials. Zero stands for about a second, or 50 runs of a long product.
  int milliseconds = 0;
  /// GEMMSMITH_TUNE_SAMPLES: the most timings of one candidate, each of which is at least one run.
  int samples = 100;
  /// GEMMSMITH_TUNE_WARMUP_MS: how long the device works before the first timing.
  int warmup_milliseconds = 20;
  /// GEMMSMITH_TUNE_COMPILE_MS: no compilation starts after this time.
  int compile_milliseconds = 1500;
  /// GEMMSMITH_TUNE_ROTATE_MIB: the size of the operand sets that trials rotate through. Zero keeps one set, and so
  /// warm caches. If absent, it follows from the device's caches.
  std::optional<int> rotating_mebibytes{};
  /// GEMMSMITH_TUNE_CHECK: whether a candidate must agree with the general kernel before it can win.
  bool checks_results = true;
};
GEMMSMITH_API void set_tuning_options(const TuningOptions& options);
GEMMSMITH_API TuningOptions tuning_options();

/// GEMMSMITH_TUNING_FILE: where results are read from and added to. The file is read now, in place of all results
/// known so far, and need not exist. Empty keeps new results in memory only.
GEMMSMITH_API void set_tuning_file(std::string_view path);
GEMMSMITH_API std::string tuning_file();

/// GEMMSMITH_RECORD_FILE: each distinct problem that is planned is added to this file, which `gemmsmith tune` reads.
/// Empty stops recording.
GEMMSMITH_API void set_record_file(std::string_view path);

/// Compiles, in parallel and into the kernel cache, the kernels that plans for these problems would take. Times
/// nothing.
GEMMSMITH_API void precompile(const Device& device, std::span<const Problem> problems, const Limits& limits = {});

}  // namespace gemmsmith
