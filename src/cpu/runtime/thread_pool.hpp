// The library's private threads, which start on first need and sleep when idle, or the caller's executor.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gemmsmith::detail::cpu {

/// Independent pieces of work. No job may wait for another, because any number of threads, even one, may run them.
struct Jobs {
  std::int64_t count;
  /// `scratch` is the running thread's thread_scratch().
  void (*run)(const void* context, std::int64_t index, std::byte* scratch) noexcept;
  const void* context;
};

/// Runs every job on at most `threads` threads, the caller's among them, or inside OpenMP on that one alone. It throws
/// only before any job has started.
void run_jobs(const Jobs& jobs, int threads);

template <class Body>
void parallel_for(std::int64_t count, int threads, const Body& body) {
  const auto run = [](const void* context, std::int64_t index, std::byte* scratch) noexcept {
    (*static_cast<const Body*>(context))(index, scratch);
  };
  run_jobs({count, run, &body}, threads);
}

}  // namespace gemmsmith::detail::cpu
