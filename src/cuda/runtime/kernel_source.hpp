// The text that is compiled for a variant of a kernel.
#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <vector>

namespace gemmsmith::detail::cuda {

/// One variant of a kernel file. Only numbers reach the generated source, never a caller's text.
struct KernelSource {
  struct Constant {
    std::string_view name;
    int value;

    template <class Value>
    Constant(std::string_view constant_name, Value constant_value)
        : name(constant_name), value(static_cast<int>(constant_value)) {}
    // A file always gets the same names in the same order.
    auto operator<=>(const Constant& other) const { return value <=> other.value; }
    bool operator==(const Constant& other) const { return value == other.value; }
  };

  /// The kernel's name. Its source is the embedded file <name>.cu.
  std::string_view name;
  /// Defined in the namespace `variant` ahead of the file.
  std::vector<Constant> constants;
  /// Writes instruction wrappers that the constants determine and that templates cannot express. May be null.
  std::string (*generate)(const KernelSource&) = nullptr;
  /// Unless empty, the array variant::formula, which formula_arguments.hpp describes.
  std::vector<int> formula{};

  [[nodiscard]] int constant(std::string_view constant_name) const;
  /// The whole translation unit.
  [[nodiscard]] std::string text() const;
  /// For log lines and errors.
  [[nodiscard]] std::string label() const;
  bool operator<(const KernelSource& other) const;
};

}  // namespace gemmsmith::detail::cuda
