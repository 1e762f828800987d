#include "backend/trial_queue.hpp"

#include <unistd.h>

#include <algorithm>

#include "backend/backend.hpp"
#include "support/control_groups.hpp"
#include "support/stopwatch.hpp"

namespace gemmsmith::detail {

void TrialQueue::write(Memory destination, std::span<const std::byte> source) { backend_.write(destination, source); }
void TrialQueue::read(std::span<std::byte> destination, ConstMemory source) { backend_.read(destination, source); }

std::size_t TrialQueue::max_bytes() const {
  return static_cast<std::size_t>(std::min(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), quota_bytes_left()) / 2);
}

std::size_t TrialQueue::cold_sets(const Geometry& geometry, std::size_t set_bytes) const {
  // A skinny product meets its weights once in each pass of a model, so they come from main memory. The operands of
  // any other were mostly written just before, and have left only the core's own caches.
  const bool streams_weights = std::min(geometry.m, geometry.n) <= 32 && set_bytes >= (1U << 20U);
  const long cache = sysconf(streams_weights ? _SC_LEVEL3_CACHE_SIZE : _SC_LEVEL2_CACHE_SIZE);
  const auto bytes = static_cast<std::size_t>(std::clamp(2 * cache, 1L << 20U, 128L << 20U));
  return std::min<std::size_t>(bytes / set_bytes + 1, 128);
}

TrialQueue::Sampler TrialQueue::sampler(const Launch& launch, std::size_t sets, std::size_t calls) {
  return [this, launch, sets, calls] {
    const auto run = [&](std::size_t count) {
      for (std::size_t done = 0; done < count; ++done) launch(next_set_++ % sets);
      backend_.synchronize(stream());
    };
    if (calls > 1) run(1);  // It wakes the threads, which only a short product would notice.
    const Stopwatch watch;
    run(calls);
    return watch.seconds() / static_cast<double>(calls);
  };
}

}  // namespace gemmsmith::detail
