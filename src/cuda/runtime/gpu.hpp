// One CUDA context: its hardware, its loaded kernels and its counters.
#pragma once

#include <cstddef>
#include <functional>

#include "cuda/runtime/compiler.hpp"
#include "cuda/runtime/counter_pool.hpp"
#include "cuda/runtime/driver.hpp"
#include "gemmsmith/plan.hpp"
#include "support/once_map.hpp"

namespace gemmsmith::detail::cuda {

/// All that listing and estimating need, so both work without a GPU.
struct Hardware {
  int capability;  ///< 90 for an H100.
  int multiprocessors;
  int shared_bytes;  ///< The most that one block may have.
  double l2_bytes;
  double bytes_per_second;
};

/// The GPU that the cost models were fitted on.
inline constexpr Hardware h100{90, 132, 232448, 50 << 20, 3.352e12};

Hardware query_hardware(int device);

struct LaunchShape {
  int blocks = 0;
  int threads = 0;
  int shared_bytes = 0;
  int cluster = 1;
};

/// A loaded kernel with one parameter, a struct. On Hopper and later it may start before the kernel ahead of it in the
/// stream has ended, so it must call wait_for_earlier_kernels() before it touches global memory.
class Function {
 public:
  Function(std::string_view name, Handle handle, bool overlaps) : name_(name), handle_(handle), overlaps_(overlaps) {}
  void launch(const LaunchShape& shape, const void* parameters, Handle stream) const;

 private:
  [[nodiscard]] KernelResources resources(const LaunchShape& shape) const;

  std::string_view name_;
  Handle handle_;
  bool overlaps_;
};

class Gpu {
 public:
  Gpu(Handle context, const Hardware& hardware) : context_(context), hardware_(hardware) {}

  [[nodiscard]] Handle context() const { return context_; }
  [[nodiscard]] const Hardware& hardware() const { return hardware_; }

  /// From memory, else the disk cache, else the compiler. Modules are never unloaded: a captured graph may hold them.
  Function load(const KernelSource& source);

  /// The pool, ready for use.
  CounterPool& counters();

 private:
  Function load_new(const KernelSource& source) const;

  Handle context_;
  Hardware hardware_;
  OnceMap<KernelSource, Function> functions_;
  CounterPool counters_;
};

}  // namespace gemmsmith::detail::cuda
