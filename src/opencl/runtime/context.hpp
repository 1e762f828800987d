// One device in one OpenCL context, and the kernels that have been built for it.
#pragma once

#include <functional>
#include <mutex>
#include <span>

#include "gemmsmith/plan.hpp"
#include "opencl/common/source.hpp"
#include "support/once_map.hpp"

namespace gemmsmith::detail::opencl {

struct Argument {
  const void* value = nullptr;
  std::size_t bytes = 0;

  template <class Value>
  static Argument of(const Value& value) {
    return {static_cast<const void*>(&value), sizeof(Value)};
  }
};

class Function {
 public:
  Function(const KernelSource& source, Owned kernel, Handle device);

  /// Whatever is queued later starts after this has ended, even in a queue that is out of order.
  void launch(Handle queue, std::int64_t groups, std::span<const Argument> arguments) const;
  [[nodiscard]] int items() const { return items_; }

  /// Launches it on zeros, which every kernel takes for no work. Some drivers finish compiling only then, and only then
  /// say that it needs more than the device has.
  void try_out(Handle queue, std::size_t parameter_bytes) const;

 private:
  std::string_view name_;
  int items_;
  Owned kernel_;
  Handle device_;
  mutable std::mutex mutex_;  ///< The arguments are part of the kernel object until it has been queued.
};

class Context {
 public:
  /// Both handles may be null, if nothing is to be built.
  Context(Owned context, Handle device, Hardware hardware);

  [[nodiscard]] Handle handle() const { return context_.get(); }
  [[nodiscard]] Handle device() const { return device_; }
  [[nodiscard]] const Hardware& hardware() const { return hardware_; }

  /// From memory, else the disk cache, else the compiler. The function lives as long as this object.
  const Function& load(const KernelSource& source);

 private:
  [[nodiscard]] std::string options() const;
  [[nodiscard]] Owned load_program(const std::string& binary) const;
  [[nodiscard]] Owned compile(const std::string& text, std::string_view name) const;
  [[nodiscard]] std::string binary_of(Handle program) const;
  [[nodiscard]] std::shared_ptr<const Function> load_new(const KernelSource& source) const;

  Owned context_;
  Handle device_;
  Hardware hardware_;
  OnceMap<std::string, std::shared_ptr<const Function>> functions_;
};

/// In a queue that is out of order, makes what is queued next wait for all before it.
void keep_order(Handle queue);

}  // namespace gemmsmith::detail::opencl
