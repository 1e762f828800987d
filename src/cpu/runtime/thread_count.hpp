// How many threads a product may use.
#pragma once

#include <sched.h>

namespace gemmsmith::detail::cpu {

inline constexpr int max_threads = 1024;

/// Those that this thread, the main thread or OpenMP's threads may run on.
cpu_set_t allowed_processors();

/// How many of them the process's quota pays for.
int available_processors();

}  // namespace gemmsmith::detail::cpu
