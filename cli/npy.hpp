// NumPy's .npy files, versions 1 to 3.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::cli {

struct Array {
  DType type = DType::f32;
  std::vector<std::int64_t> shape{};
  bool is_fortran_order = false;
  std::vector<std::byte> data{};

  /// In elements, for each dimension.
  [[nodiscard]] std::vector<std::int64_t> strides() const;
  /// What `data` should hold. Throws if that overflows.
  [[nodiscard]] std::size_t bytes() const;
};

/// An error names the file and the cause.
Array read_npy(const std::filesystem::path& path);

/// Throws unless the format has the type.
void check_npy_type(DType type);
void write_npy(const std::filesystem::path& path, const Array& array);

}  // namespace gemmsmith::cli
