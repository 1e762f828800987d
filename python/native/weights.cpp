// Packing and quantising.
#include "python/native/weights.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include "python/native/bindings.hpp"
#include "python/native/product.hpp"

namespace gemmsmith::python {
namespace {

/// The strides, the packing and the bytes of a k x n matrix B in the layout that suits the device.
std::tuple<std::array<std::int64_t, 2>, std::uint64_t, std::size_t> best_layout(int device, std::string_view a_type,
                                                                                std::string_view b_type, std::int64_t k,
                                                                                std::int64_t n) {
  constexpr std::int64_t any_m = 256;
  const auto a = parse<DType>(a_type);
  const Layout d = Layout::row_major(bits_of(a) < 8 ? DType::f32 : a, n);
  const Problem problem{.m = any_m, .n = n, .k = k, .a = {.type = a}, .b = {.type = parse<DType>(b_type)}, .d = d};
  const Layout layout = best_layouts(open_device(device), problem, Weights::packed).b;
  return {{layout.row_stride, layout.column_stride}, layout.packing, storage_bytes(layout, k, n)};
}

void repack_array(nb::handle source, nb::handle destination) {
  const Array from = aligned_input_of("the source", source);
  const Array to = array_of("the destination", destination);
  check_same_device("the destination", to, "the source", from.device);
  const nb::gil_scoped_release released;
  repack(open_device(from.device), view_of("the source", from), view_of("the destination", to), from.stream);
}

void quantize_array(nb::handle x, nb::handle values, nb::handle scale, nb::handle zero_point, nb::handle group) {
  const QuantizeCall call(x, values, scale, zero_point, group);
  const nb::gil_scoped_release released;
  quantize(open_device(call.source.device), call.from, call.to, call.outputs, call.source.stream);
}

}  // namespace

QuantizeCall::QuantizeCall(nb::handle x, nb::handle values, nb::handle scale, nb::handle zero_point, nb::handle group)
    : source(aligned_input_of("x", x)),
      from(view_of("x", source)),
      to(view_of("the values", array_of("the values", values))) {
  const Group sizes = group_of("group", group);
  const auto bind = [&](nb::handle array, std::optional<Table>& table, Memory& memory) {
    const View view = view_of("a table", array_of("a table", array));
    table = {view.rows, view.columns, view.layout, sizes[0], sizes[1]};
    memory = view.data;
  };
  bind(scale, outputs.tables.scale, outputs.scale);
  if (!zero_point.is_none()) bind(zero_point, outputs.tables.zero_point, outputs.zero_point);
}

void define_weights(nb::module_& module) {
  using nb::literals::operator""_a;
  module.def("best_layout", best_layout, nb::call_guard<nb::gil_scoped_release>());
  module.def("repack", repack_array);
  module.def("quantize", quantize_array, "x"_a, "values"_a, "scale"_a, "zero_point"_a.none(), "group"_a);
}

}  // namespace gemmsmith::python
