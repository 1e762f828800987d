// Log lines, sent to the caller's sink or to standard error.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "support/fail.hpp"

namespace gemmsmith::detail {

enum class Level : std::uint8_t { warning, plans, calls, trials };

extern std::atomic<int> verbosity;

void write_log(Level level, const std::string& line);

/// Ask this first wherever an argument of log() costs anything to make.
inline bool is_logged(Level level) { return static_cast<int>(level) <= verbosity.load(std::memory_order_relaxed); }

template <class... Parts>
void log(Level level, const Parts&... parts) {
  if (is_logged(level)) write_log(level, concat(parts...));
}

template <class... Parts>
void warn(const Parts&... parts) {
  write_log(Level::warning, concat(parts...));
}

}  // namespace gemmsmith::detail
