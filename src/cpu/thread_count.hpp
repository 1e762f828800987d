// How many threads a product may use.
#pragma once

namespace gemmsmith::detail::cpu {

inline constexpr int max_threads = 1024;

/// The processors that this process is allowed to run on.
int available_processors();

}  // namespace gemmsmith::detail::cpu
