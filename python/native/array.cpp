#include "python/native/array.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "gemmsmith/weights.hpp"
#include "workload/refuse.hpp"

namespace gemmsmith::python {
namespace {

using workload::refuse;

DType type_of(std::string_view name, DLDataType type) {
  static constexpr std::array<std::pair<DLDataTypeCode, DType>, 17> types{{
      {kDLBfloat, DType::bf16},
      {kDLFloat, DType::f32},
      {kDLFloat, DType::f16},
      {kDLFloat, DType::f64},
      {kDLComplex, DType::c64},
      {kDLComplex, DType::c128},
      {kDLUInt, DType::u8},
      {kDLInt, DType::s8},
      {kDLInt, DType::s16},
      {kDLInt, DType::s32},
      {kDLInt, DType::s64},
      {kDLBool, DType::boolean},
      {kDLFloat8_e4m3fn, DType::e4m3},
      {kDLFloat8_e5m2, DType::e5m2},
      {kDLFloat8_e4m3fnuz, DType::e4m3fnuz},
      {kDLFloat8_e5m2fnuz, DType::e5m2fnuz},
      {kDLFloat8_e8m0fnu, DType::e8m0},
  }};
  for (const auto& [code, own] : types) {
    if (type.code == code && type.bits == bits_of(own) && type.lanes == 1) return own;
  }
  refuse("{} has a dtype that gemmsmith does not take; convert it", name);
}

Array array_of_tensor(std::string_view name, const DLTensor& tensor) {
  const DLDeviceType kind = tensor.device.device_type;
  if (kind != kDLCPU && kind != kDLCUDA) {
    refuse("{} is on a device that is neither the CPU nor an NVIDIA GPU", name);
  }
  Array array{.data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
              .type = type_of(name, tensor.dtype),
              .shape = {tensor.shape, tensor.shape + tensor.ndim},
              .device = kind == kDLCPU ? on_cpu : tensor.device.device_id};
  array.strides = tensor.strides == nullptr ? contiguous_strides(array.shape)
                                            : Extents(tensor.strides, tensor.strides + tensor.ndim);
  return array;
}

std::string device_name(int device) { return device == on_cpu ? "cpu" : fmt::format("cuda:{}", device); }

}  // namespace

const DLPackExchangeAPI* exchange_api_of(nb::handle object) {
  // The GIL guards this. The types are held, so that no other can take the address of one.
  static std::vector<std::pair<PyObject*, const DLPackExchangeAPI*>> known;
  constexpr std::size_t max_known = 32;
  const nb::handle type = object.type();
  for (const auto& [known_type, api] : known) {
    if (known_type == type.ptr()) return api;
  }
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  const DLPackExchangeAPI* api = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") != 0) {
    api = static_cast<const DLPackExchangeAPI*>(nb::borrow<nb::capsule>(capsule).data());
    if (api->header.version.major != DLPACK_MAJOR_VERSION || api->dltensor_from_py_object_no_sync == nullptr) {
      api = nullptr;
    }
  }
  if (known.size() < max_known) known.emplace_back(type.inc_ref().ptr(), api);
  return api;
}

void* current_stream(const DLPackExchangeAPI& api, DLDevice device) {
  void* stream = nullptr;
  if (device.device_type != kDLCPU && api.current_work_stream(device.device_type, device.device_id, &stream) != 0) {
    throw nb::python_error();
  }
  return stream;
}

bool is_conjugated(nb::handle object, const DLTensor& tensor) {
  return tensor.dtype.code == kDLComplex && nb::cast<bool>(object.attr("is_conj")());
}

Array array_of(std::string_view name, nb::handle object) {
  if (nb::isinstance<Array>(object)) return nb::cast<const Array&>(object);
  const DLPackExchangeAPI* const api = exchange_api_of(object);
  if (api == nullptr) {
    throw nb::type_error(fmt::format("{} is a {}, but must be an array", name, nb::inst_name(object).c_str()).c_str());
  }
  DLTensor tensor;
  if (api->dltensor_from_py_object_no_sync(object.ptr(), &tensor) != 0) {
    nb::python_error cause;
    nb::raise_from(cause, PyExc_ValueError, "%s is no dense tensor of a type and on a device that gemmsmith takes",
                   std::string(name).c_str());
  }
  Array array = array_of_tensor(name, tensor);
  array.stream = current_stream(*api, tensor.device);
  array.conjugate = is_conjugated(object, tensor);
  return array;
}

Array aligned_input_of(std::string_view name, nb::handle object) {
  Array array = array_of(name, object);
  const bool is_complex = array.type == DType::c64 || array.type == DType::c128;
  const auto alignment = static_cast<unsigned>(std::max(bits_of(array.type) / (is_complex ? 16 : 8), 1));
  if (reinterpret_cast<std::uintptr_t>(array.data) % alignment == 0 || nb::isinstance<Array>(object)) return array;
  nb::object copy = object.attr("clone")();
  array = array_of(name, copy);
  array.owner = std::move(copy);
  return array;
}

Array array_of_capsule(std::string_view name, const nb::capsule& capsule, void* stream) {
  Array array = array_of_tensor(name, *static_cast<const DLTensor*>(capsule.data("dltensor")));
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

void check_indices(std::string_view name, const Array& array) {
  if (array.type != DType::s32 || array.shape.size() != 1 || (array.shape[0] > 1 && array.strides[0] != 1)) {
    refuse("{} is {} of the shape {}, but must be a contiguous vector of int32", name, name_of(array.type),
           text_of(array.shape));
  }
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
