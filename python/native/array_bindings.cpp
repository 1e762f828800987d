// Ways for Python to describe an array that DLPack cannot.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "python/native/bindings.hpp"
#include "python/native/shapes.hpp"

namespace gemmsmith::python {
namespace {

void* pointer_of(std::uintptr_t address) { return reinterpret_cast<void*>(address); }  // NOLINT(*-no-int-to-ptr)

}  // namespace

void define_arrays(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<Array>(module, "Array")
      .def(
          "__init__",
          [](Array* self, std::uintptr_t address, std::string_view type, Extents shape, std::optional<Extents> strides,
             int device, std::uintptr_t stream, nb::object owner) {
            Extents own = strides ? std::move(*strides) : contiguous_strides(shape);
            new (self) Array{.data = pointer_of(address),
                             .type = parse<DType>(type),
                             .shape = std::move(shape),
                             .strides = std::move(own),
                             .device = device,
                             .stream = pointer_of(stream),
                             .owner = std::move(owner)};
          },
          "address"_a, "type"_a, "shape"_a, "strides"_a.none(), "device"_a, "stream"_a = 0, "owner"_a = nb::none());
  module.def("from_capsule", [](std::string_view name, const nb::capsule& capsule, std::uintptr_t stream) {
    return array_of_capsule(name, capsule, pointer_of(stream));
  });
  module.def("reinterpret", [](std::string_view name, nb::handle data, std::string_view type, Extents shape,
                               Extents strides, std::uint64_t packing) {
    Array array =
        reinterpreted(name, array_of(name, data), parse<DType>(type), std::move(shape), std::move(strides), packing);
    array.owner = nb::borrow(data);
    return array;
  });
  module.def(
      "result_shape",
      [](const Extents& a, const Extents& b, std::optional<std::int64_t> groups, std::optional<std::int64_t> rows) {
        return Shapes(a, b, groups, rows).shape_over(Over::out, {1, 1}, true);
      },
      "a"_a, "b"_a, "groups"_a = nb::none(), "rows"_a = nb::none());
  module.def("bits_of", [](std::string_view type) { return bits_of(parse<DType>(type)); });
  module.def("transposed_packing",
             [](std::uint64_t packing) { return Layout{.packing = packing}.transposed().packing; });
}

}  // namespace gemmsmith::python
