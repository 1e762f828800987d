// Compiles the embedded kernel files with NVRTC. None of this needs a GPU.
#pragma once

#include <compare>
#include <cstdint>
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

struct Compilation {
  std::string binary;
  std::string report;  ///< What ptxas said of registers, spills and lost performance.
};

/// Comes before the usual places, but not before GEMMSMITH_NVRTC.
void look_for_nvrtc_in(const std::string& folder);

/// Changes with the source of any CUDA kernel.
std::uint64_t source_identity();

/// Names the compiler and its version. Throws Status::unavailable if NVRTC is not installed.
const std::string& compiler_name();

/// `text` may include the embedded files. `label` names it in an error. `capability` is 90 for an H100.
Compilation compile(const std::string& text, const std::string& label, int capability);
inline Compilation compile(const KernelSource& source, int capability) {
  return compile(source.text(), source.label(), capability);
}

/// What the disk cache knows the binary by.
std::string cache_key(const KernelSource& source, int capability);

}  // namespace gemmsmith::detail::cuda
