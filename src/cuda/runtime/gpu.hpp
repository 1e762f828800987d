// One CUDA context: its hardware, its loaded kernels and its counters.
#pragma once

#include <cstddef>
#include <functional>

#include "cuda/runtime/compiler.hpp"
#include "cuda/runtime/counter_pool.hpp"
#include "cuda/runtime/driver.hpp"
#include "cuda/runtime/hardware.hpp"
#include "gemmsmith/plan.hpp"
#include "support/once_map.hpp"

namespace gemmsmith::detail::cuda {

Hardware query_hardware(int device);

struct LaunchShape {
  int blocks = 0;
  int threads = 0;
  int shared_bytes = 0;
  int cluster = 1;
};

/// A loaded kernel with one parameter, a struct. With PDL it may start before the kernel ahead of it in the
/// stream has ended, so it must call wait_for_prior_grids() before it touches global memory.
class Function {
 public:
  Function(std::string_view name, Handle handle, bool uses_pdl) : name_(name), handle_(handle), uses_pdl_(uses_pdl) {}
  void launch(const LaunchShape& shape, const void* parameters, Handle stream) const;

 private:
  [[nodiscard]] KernelResources resources(const LaunchShape& shape) const;

  std::string_view name_;
  Handle handle_;
  bool uses_pdl_;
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
