// Zeroed counters for kernels whose blocks cooperate, without a memset before each launch.
#pragma once

#include <cstddef>
#include <unordered_map>
#include <vector>

#include "cuda/runtime/driver.hpp"
#include "support/lock.hpp"

namespace gemmsmith::detail::cuda {

/// Kernels leave their counters at zero, so launches that cannot overlap can share a slice: all those of one stream
/// do. A graph may be replayed on any stream, so what is captured from one stream has its own until the graph is
/// destroyed.
class CounterPool {
 public:
  static constexpr std::size_t slice_words = 2048;
  static constexpr std::size_t slice_bytes = slice_words * sizeof(unsigned);
  static constexpr std::size_t slice_count = 1024;

  /// Allocates and clears the pool, the first time. Call it when building, with the context current.
  void prepare();

  /// slice_words zeros for one launch. If the pool is exhausted, it queues the clearing of `spare`, which has
  /// slice_bytes or is null, and returns that.
  unsigned* acquire(Handle stream, void* spare);

 private:
  struct Slice {
    CounterPool* pool;
    unsigned* words;
  };

  using Capture = std::pair<std::uint64_t, Handle>;  ///< The identity of a capture, and a stream in it.

  Slice* take();
  Slice* slice_for_graph(Handle graph, const Capture& capture);
  Slice* slice_for_stream(Handle stream);

  std::once_flag prepared_;
  ForkSafeMutex mutex_;
  std::vector<Slice> slices_;
  std::vector<Slice*> unused_;
  std::unordered_map<unsigned long long, Slice*> by_stream_;
  Capture last_capture_{};
  Slice* last_captured_ = nullptr;
};

}  // namespace gemmsmith::detail::cuda
