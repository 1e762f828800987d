// A framework's array, as the library needs to know it.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/matmul.hpp"

namespace gemmsmith::python {

namespace nb = nanobind;

using Extents = std::vector<std::int64_t>;

/// Devices are numbered as CUDA numbers its GPUs, and this is the CPU.
inline constexpr int on_cpu = -1;

struct Array {
  void* data = nullptr;  ///< Null in one that only describes an array.
  DType type = DType::f32;
  Extents shape{};
  Extents strides{};  ///< In elements.
  int device = on_cpu;
  void* stream = nullptr;  ///< The framework's current one, on that device.
  bool conjugate = false;
  std::uint64_t packing = 0;
  nb::object owner{};  ///< Keeps the memory of a temporary copy alive.
};

/// Takes an Array, or a tensor whose type has DLPack's table of C functions, as PyTorch's has. `name` is for errors.
Array array_of(std::string_view name, nb::handle object);

/// The same for one that is only read. A tensor whose elements are not aligned is copied, with a warning.
Array input_of(std::string_view name, nb::handle object);

/// Reads a DLPack capsule without consuming it.
Array array_of_capsule(std::string_view name, const nb::capsule& capsule, void* stream);

/// Another array over the memory of a contiguous one, which must hold all of it.
Array reinterpreted(std::string_view name, Array bytes, DType type, Extents shape, Extents strides,
                    std::uint64_t packing);

/// The last two dimensions are a matrix, and up to four before them its batch.
View view_of(std::string_view name, const Array& array);

Extents contiguous_strides(const Extents& shape);
Device open_device(int device);
void check_same_device(std::string_view name, const Array& array, std::string_view other_name, int other_device);

/// As Python prints a shape.
std::string text_of(const Extents& extents);

}  // namespace gemmsmith::python
