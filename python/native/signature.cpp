#include "python/native/signature.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <string_view>

namespace gemmsmith::python {

// NOLINTNEXTLINE(misc-no-recursion): tuples nest.
void Signature::add(nb::handle value) {
  PyObject* object = value.ptr();
  if (PyUnicode_CheckExact(object)) {
    Py_INCREF(object);
    PyUnicode_InternInPlace(&object);
    add_identity(nb::steal(object));
  } else if (PyLong_Check(object) && !PyBool_Check(object)) {
    int overflow = 0;
    add_kind(Kind::integer);
    add_word(PyLong_AsLongLongAndOverflow(object, &overflow));
    is_complete_ = is_complete_ && overflow == 0;
  } else if (PyTuple_Check(object) || PyList_CheckExact(object)) {
    add_kind(Kind::tuple);
    const Py_ssize_t size = PySequence_Size(object);
    add_word(size);
    const auto item_at = PyTuple_Check(object) ? PyTuple_GetItem : PyList_GetItem;
    for (Py_ssize_t index = 0; index < size; ++index) add(item_at(object, index));
  } else if (PyFloat_CheckExact(object)) {
    add_kind(Kind::real);
    add_word(std::bit_cast<std::int64_t>(PyFloat_AsDouble(object)));
  } else if (PyComplex_CheckExact(object)) {
    add_kind(Kind::complex);
    add_word(std::bit_cast<std::int64_t>(PyComplex_RealAsDouble(object)));
    add_word(std::bit_cast<std::int64_t>(PyComplex_ImagAsDouble(object)));
  } else if (const DLPackExchangeAPI* const api = exchange_api_of(value)) {
    add_tensor(value, *api);
  } else {
    add_identity(value);
  }
}

std::size_t Signature::hash() const {
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(words_.data()), words().size_bytes()});
}

void Signature::add_word(std::int64_t word) {
  if (word_count_ < words_.size()) {
    words_[word_count_++] = word;
  } else {
    is_complete_ = false;
  }
}

void Signature::add_identity(nb::handle object) {
  add_kind(Kind::object);
  add_word(reinterpret_cast<std::intptr_t>(object.ptr()));
  if (kept_ != nullptr) kept_->push_back(nb::borrow(object));
}

void Signature::add_tensor(nb::handle object, const DLPackExchangeAPI& api) {
  DLTensor tensor;
  if (tensor_count_ == max_tensors || api.dltensor_from_py_object_no_sync(object.ptr(), &tensor) != 0) {
    PyErr_Clear();
    is_complete_ = false;
    return;
  }
  std::byte* const address = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  is_complete_ = is_complete_ && tensor.data != nullptr;
  if (tensor_count_ == 0) {
    api_ = &api;
    device_ = tensor.device;
    is_f32_ = tensor.dtype.code == kDLFloat && tensor.dtype.bits == 32;
  }
  const std::span<const Slot> earlier = tensors();
  const auto same_address = std::ranges::find(earlier, address, &Slot::address) - earlier.begin();
  const auto same_object = std::ranges::find(earlier, object.ptr(), &Slot::object) - earlier.begin();
  const int alignment = std::countr_zero(reinterpret_cast<std::uintptr_t>(address) | 16U);
  add_kind(Kind::tensor);
  add_word(std::bit_cast<std::int64_t>(tensor.device));
  add_word(std::bit_cast<std::uint32_t>(tensor.dtype));
  add_word(same_address * std::int64_t{max_tensors} + same_object);
  add_word(2 * alignment + (is_conjugated(object, tensor) ? 1 : 0));
  add_word(tensor.ndim);
  for (int index = 0; index < tensor.ndim; ++index) {
    add_word(tensor.shape[index]);
    add_word(tensor.strides == nullptr ? -1 : tensor.strides[index]);
  }
  tensors_[tensor_count_++] = {object.ptr(), address};
}

}  // namespace gemmsmith::python
