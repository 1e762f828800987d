// The limit that `ulimit -f` sets.
#pragma once

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstddef>

namespace gemmsmith::detail {

/// A write beyond the limit raises SIGXFSZ, which ends the program, so the library asks first.
inline bool fits_file_size_limit(std::size_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur;
}

inline bool can_append(int descriptor, std::size_t bytes) {
  struct stat status{};
  return fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
         fits_file_size_limit(static_cast<std::size_t>(status.st_size) + bytes);
}

}  // namespace gemmsmith::detail
