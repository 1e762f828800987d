// What Linux's control groups leave this process, as in a container. `root` holds the folders proc and sys.
#pragma once

#include <cstdint>
#include <string>

namespace gemmsmith::detail {

inline constexpr std::int64_t no_quota = INT64_MAX;

/// The tightest limit on CPU time, rounded up to processors.
std::int64_t quota_processors(const std::string& root = {});

/// The tightest limit on memory, less what its group has in use and cannot drop.
std::int64_t quota_bytes_left(const std::string& root = {});

}  // namespace gemmsmith::detail
