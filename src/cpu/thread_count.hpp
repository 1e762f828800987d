// How many threads a product may use.
#pragma once

#include <filesystem>

namespace gemmsmith::detail::cpu {

inline constexpr int max_threads = 1024;

/// The processors that this process is allowed to run on, within its quota.
int available_processors();

/// The tightest limit on CPU time among this process's control groups, rounded up to processors, or max_threads. `root`
/// holds the folders proc and sys.
int quota_processors(const std::filesystem::path& root = "/");

}  // namespace gemmsmith::detail::cpu
