// Each thread's memory for packed panels.
#pragma once

#include <cstddef>

namespace gemmsmith::detail::cpu {

inline constexpr std::size_t scratch_bytes = std::size_t{4} << 20U;

/// The calling thread's scratch_bytes, page-aligned. They are mapped on first use, which may throw, and unmapped when
/// the thread ends. Their contents last for one job only.
std::byte* thread_scratch();

/// Gives the pages back to the system. The addresses stay valid.
void release_thread_scratch();

}  // namespace gemmsmith::detail::cpu
