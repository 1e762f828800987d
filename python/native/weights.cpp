// Packing.
#include "gemmsmith/weights.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include "python/native/bindings.hpp"
#include "python/native/shapes.hpp"

namespace gemmsmith::python {
namespace {

/// The strides, the packing and the bytes of a k x n matrix B in the layout that suits the device.
std::tuple<std::array<std::int64_t, 2>, std::uint64_t, std::size_t> best_layout(
    int device, std::string_view a_type, std::string_view b_type, std::int64_t k, std::int64_t n, std::string_view math,
    std::optional<std::string_view> scale_type, Group group) {
  constexpr std::int64_t any_m = 256;
  const auto a = parse<DType>(a_type);
  const Layout d = Layout::row_major(bits_of(a) < 8 ? DType::f32 : a, n);
  Problem problem{.m = any_m, .n = n, .k = k, .a = {.type = a}, .b = {.type = parse<DType>(b_type)}, .d = d};
  problem.numerics.math = parse<Math>(math);
  if (scale_type) problem.b_quantization.scale = Table::per_block(parse<DType>(*scale_type), k, n, group[0], group[1]);
  if (scale_type && (problem.b.type == DType::u4 || problem.b.type == DType::u8)) {
    problem.b_quantization.zero_point = Table::per_block(DType::u8, k, n, group[0], group[1]);
  }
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

}  // namespace

void define_weights(nb::module_& module) {
  using nb::literals::operator""_a;
  module.def("best_layout", best_layout, "device"_a, "a_type"_a, "b_type"_a, "k"_a, "n"_a, "math"_a,
             "scale_type"_a.none(), "group"_a, nb::call_guard<nb::gil_scoped_release>());
  module.def("repack", repack_array);
}

}  // namespace gemmsmith::python
