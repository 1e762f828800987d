// Settings of the whole process. Each starts from the GEMMSMITH_* variable named beside it, which is read once.
// A change applies to plans made after it.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "gemmsmith/export.h"

namespace gemmsmith {

GEMMSMITH_API std::string_view version();

/// GEMMSMITH_NUM_THREADS: the most CPU threads that one product uses. Zero restores the default.
GEMMSMITH_API void set_num_threads(int count);
GEMMSMITH_API int num_threads();

/// GEMMSMITH_ISA: the newest instruction set that CPU kernels may use. Empty lifts the cap.
GEMMSMITH_API void set_isa(std::string_view name);

/// GEMMSMITH_CACHE_DIR: where compiled kernels are kept. Empty keeps them in memory only.
GEMMSMITH_API void set_cache_dir(std::string_view path);
GEMMSMITH_API std::string cache_dir();

/// GEMMSMITH_VERBOSE: 0 logs warnings only; 1 adds each new plan and compilation; 2 adds cache hits and each call;
/// 3 adds each tuning trial.
GEMMSMITH_API void set_verbose(int level);

/// Receives each log line, from any thread, in place of standard error. An empty function restores that.
GEMMSMITH_API void set_log_sink(std::function<void(int level, std::string_view line)> sink);

}  // namespace gemmsmith
