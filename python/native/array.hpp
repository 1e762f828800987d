// A framework's array, as the library needs to know it.
#pragma once

#include <dlpack/dlpack.h>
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

/// The table of C functions that the object's type has, as PyTorch's tensors do, or null.
const DLPackExchangeAPI* exchange_api_of(nb::handle object);
void* current_stream(const DLPackExchangeAPI& api, DLDevice device);
/// DLPack cannot tell of PyTorch's lazy conjugation.
bool is_conjugated(nb::handle object, const DLTensor& tensor);

/// Takes an Array, or a tensor whose type has that table. `name` is for errors.
Array array_of(std::string_view name, nb::handle object);

/// The same for the source of a conversion, which is copied if its elements are not aligned.
Array aligned_input_of(std::string_view name, nb::handle object);

/// Reads a DLPack capsule without consuming it.
Array array_of_capsule(std::string_view name, const nb::capsule& capsule, void* stream);

/// Another array over the memory of a contiguous one, which must hold all of it.
Array reinterpreted(std::string_view name, Array bytes, DType type, Extents shape, Extents strides,
                    std::uint64_t packing);

/// The last two dimensions are a matrix, and up to four before them its batch.
View view_of(std::string_view name, const Array& array);

/// It must be a tight vector of int32.
void check_indices(std::string_view name, const Array& array);

Extents contiguous_strides(const Extents& shape);
Device open_device(int device);
void check_same_device(std::string_view name, const Array& array, std::string_view other_name, int other_device);

/// As Python prints a shape.
std::string text_of(const Extents& extents);

}  // namespace gemmsmith::python
