// Variants of the embedded kernel files. None of this needs a device.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "opencl/runtime/hardware.hpp"
#include "problem/task.hpp"

namespace gemmsmith::detail::opencl {

/// Only numbers and the library's own words reach the source, never a caller's text.
class KernelSource {
 public:
  /// The kernel's source is the embedded file <name>.cl, and it runs in groups of `items`. Its first parameter is a
  /// struct of `parameter_bytes`, and each of the others is a buffer or a long.
  KernelSource(std::string_view name, int items, std::size_t parameter_bytes, const Hardware& hardware,
               bool real_is_f64);

  KernelSource& define(std::string_view macro, std::string_view text);
  template <class Value>
    requires std::is_integral_v<Value> || std::is_enum_v<Value>
  KernelSource& define(std::string_view macro, Value value) {
    return define(macro, std::to_string(static_cast<long>(value)));
  }

  [[nodiscard]] std::string_view name() const { return name_; }
  [[nodiscard]] int items() const { return items_; }
  [[nodiscard]] std::size_t parameter_bytes() const { return parameter_bytes_; }
  /// Tells variants apart.
  [[nodiscard]] const std::string& prelude() const { return prelude_; }
  /// The whole program, with the files that it includes in their places.
  [[nodiscard]] std::string text() const;

 private:
  std::string_view name_;
  int items_;
  std::size_t parameter_bytes_;
  std::string prelude_;
};

/// With all that formula.cl and factors.cl need to know of the task, except the runs.
KernelSource product_source(std::string_view name, int items, const Task& task, const Hardware& hardware);

/// Whether sums or the epilogue are in double precision.
bool needs_f64(const Task& task);

}  // namespace gemmsmith::detail::opencl
