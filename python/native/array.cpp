#include "python/native/array.hpp"

#include <fmt/format.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>

#include "gemmsmith/weights.hpp"
#include "workload/refuse.hpp"

namespace gemmsmith::python {
namespace {

using nb::dlpack::dltensor;
using workload::refuse;

/// DLPackExchangeAPI of major version 1.
struct ExchangeTable {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  void* older_table;
  std::array<void*, 3> functions_that_transfer_ownership;
  int (*describe)(void* object, dltensor* tensor);
  int (*current_stream)(std::int32_t device_type, std::int32_t device, void** stream);
};

const ExchangeTable& exchange_table_of(std::string_view name, nb::handle object) {
  // The GIL guards these. The type is held, so that no other can take its address.
  static nb::handle last_type;
  static const ExchangeTable* last_table = nullptr;
  const nb::handle type = object.type();
  if (type.is(last_type)) return *last_table;
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  const ExchangeTable* table = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") != 0) {
    table = static_cast<const ExchangeTable*>(nb::borrow<nb::capsule>(capsule).data());
  }
  if (table == nullptr || table->major_version != 1 || table->describe == nullptr) {
    throw nb::type_error(fmt::format("{} is a {}, but must be an array", name, nb::inst_name(object).c_str()).c_str());
  }
  last_table = table;
  std::exchange(last_type, type.inc_ref()).dec_ref();
  return *table;
}

DType type_of(std::string_view name, nb::dlpack::dtype type) {
  using enum nb::dlpack::dtype_code;
  static constexpr std::array<std::pair<nb::dlpack::dtype_code, DType>, 17> types{{
      {Bfloat, DType::bf16},
      {Float, DType::f32},
      {Float, DType::f16},
      {Float, DType::f64},
      {Complex, DType::c64},
      {Complex, DType::c128},
      {UInt, DType::u8},
      {Int, DType::s8},
      {Int, DType::s16},
      {Int, DType::s32},
      {Int, DType::s64},
      {Bool, DType::boolean},
      {Float8_E4M3FN, DType::e4m3},
      {Float8_E5M2, DType::e5m2},
      {Float8_E4M3FNUZ, DType::e4m3fnuz},
      {Float8_E5M2FNUZ, DType::e5m2fnuz},
      {Float8_E8M0FNU, DType::e8m0},
  }};
  for (const auto& [code, own] : types) {
    if (type.code == static_cast<std::uint8_t>(code) && type.bits == bits_of(own) && type.lanes == 1) return own;
  }
  refuse("{} has a dtype that gemmsmith does not take; convert it", name);
}

Array array_of_tensor(std::string_view name, const dltensor& tensor) {
  const int kind = tensor.device.device_type;
  if (kind != nb::device::cpu::value && kind != nb::device::cuda::value) {
    refuse("{} is on a device that is neither the CPU nor an NVIDIA GPU", name);
  }
  Array array{.data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
              .type = type_of(name, tensor.dtype),
              .shape = {tensor.shape, tensor.shape + tensor.ndim},
              .device = kind == nb::device::cpu::value ? on_cpu : tensor.device.device_id};
  array.strides = tensor.strides == nullptr ? contiguous_strides(array.shape)
                                            : Extents(tensor.strides, tensor.strides + tensor.ndim);
  return array;
}

std::string device_name(int device) { return device == on_cpu ? "cpu" : fmt::format("cuda:{}", device); }

}  // namespace

Array array_of(std::string_view name, nb::handle object) {
  if (nb::isinstance<Array>(object)) return nb::cast<const Array&>(object);
  const ExchangeTable& table = exchange_table_of(name, object);
  dltensor tensor;
  if (table.describe(object.ptr(), &tensor) != 0) {
    nb::python_error cause;
    nb::raise_from(cause, PyExc_ValueError, "%s is no dense tensor of a type and on a device that gemmsmith takes",
                   std::string(name).c_str());
  }
  Array array = array_of_tensor(name, tensor);
  if (array.device != on_cpu && table.current_stream(tensor.device.device_type, array.device, &array.stream) != 0) {
    throw nb::python_error();
  }
  // DLPack cannot tell of PyTorch's lazy conjugation.
  if (array.type == DType::c64 || array.type == DType::c128) array.conjugate = nb::cast<bool>(object.attr("is_conj")());
  return array;
}

Array input_of(std::string_view name, nb::handle object) {
  Array array = array_of(name, object);
  const bool is_complex = array.type == DType::c64 || array.type == DType::c128;
  const auto alignment = static_cast<unsigned>(std::max(bits_of(array.type) / (is_complex ? 16 : 8), 1));
  if (reinterpret_cast<std::uintptr_t>(array.data) % alignment == 0 || nb::isinstance<Array>(object)) return array;
  if (PyErr_WarnEx(
          PyExc_UserWarning,
          "gemmsmith copies a tensor in each call, because its elements are not aligned, as happens when an "
          "older safetensors file is mapped. To copy it once: for p in model.parameters(): p.data = p.data.clone()",
          1) != 0) {
    throw nb::python_error();
  }
  nb::object copy = object.attr("clone")();
  array = array_of(name, copy);
  array.owner = std::move(copy);
  return array;
}

Array array_of_capsule(std::string_view name, const nb::capsule& capsule, void* stream) {
  Array array = array_of_tensor(name, *static_cast<const dltensor*>(capsule.data("dltensor")));
  array.stream = stream;
  array.owner = capsule;
  return array;
}

Array reinterpreted(std::string_view name, Array bytes, DType type, Extents shape, Extents strides,
                    std::uint64_t packing) {
  std::int64_t held = std::ranges::count(bytes.shape, 0) == 0 ? 1 : 0;
  for (std::size_t index = bytes.shape.size(); index-- > 0; held *= bytes.shape[index]) {
    if (held != 0 && bytes.shape[index] > 1 && bytes.strides[index] != held) {
      refuse("the data of {} must be contiguous", name);
    }
  }
  held = held * bits_of(bytes.type) / 8;
  if (shape.size() != strides.size()) {
    refuse("{} has the shape {} but the strides {}", name, text_of(shape), text_of(strides));
  }
  Array array = std::move(bytes);
  array.type = type;
  array.shape = std::move(shape);
  array.strides = std::move(strides);
  array.packing = packing;
  const View view = view_of(name, array);
  const std::size_t needed = storage_bytes(view.layout, view.rows, view.columns, view.batch);
  if (std::cmp_less(held, needed)) refuse("{} needs {} bytes, but its data has {}", name, needed, held);
  return array;
}

View view_of(std::string_view name, const Array& array) {
  const std::size_t rank = array.shape.size();
  if (rank < 2 || rank > 2 + max_batch_rank) {
    refuse("{} has the shape {}, but must have 2 to {} dimensions", name, text_of(array.shape), 2 + max_batch_rank);
  }
  View view{array.data,
            array.shape[rank - 2],
            array.shape[rank - 1],
            {.type = array.type,
             .row_stride = array.strides[rank - 2],
             .column_stride = array.strides[rank - 1],
             .conjugate = array.conjugate,
             .packing = array.packing}};
  std::copy_n(array.shape.begin(), rank - 2, view.batch.extents.begin());
  std::copy_n(array.strides.begin(), rank - 2, view.layout.batch_strides.begin());
  return view;
}

Extents contiguous_strides(const Extents& shape) {
  Extents strides(shape.size(), 1);
  for (std::size_t index = shape.size(); index-- > 1;) strides[index - 1] = strides[index] * shape[index];
  return strides;
}

Device open_device(int device) { return device == on_cpu ? Device::cpu() : Device::cuda(device); }

void check_same_device(std::string_view name, const Array& array, std::string_view other_name, int other_device) {
  if (array.device == other_device) return;
  refuse("{} is on {}, but {} is on {}; move it", name, device_name(array.device), other_name,
         device_name(other_device));
}

std::string text_of(const Extents& extents) {
  return fmt::format("({}{})", fmt::join(extents, ", "), extents.size() == 1 ? "," : "");
}

}  // namespace gemmsmith::python
