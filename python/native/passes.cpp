#include "python/native/passes.hpp"

#include <nanobind/stl/vector.h>

#include "gemmsmith/routing.hpp"
#include "gemmsmith/weights.hpp"
#include "python/native/bindings.hpp"
#include "python/native/product.hpp"
#include "workload/refuse.hpp"

namespace gemmsmith::python {
namespace {

using workload::refuse;

View view_beside(const Pass& pass, std::string_view name, nb::handle object) {
  const Array array = array_of(name, object);
  check_same_device(name, array, "the first argument", pass.first.device);
  return view_of(name, array);
}

View moved_to(View view, void* address) {
  view.data = address;
  return view;
}

/// Each of the one or two copies is its values, its scale, its zero point or None, and its group.
Pass quantizing(nb::handle x, const std::vector<nb::tuple>& copies, bool power_of_two) {
  if (copies.empty() || copies.size() > 2) refuse("quantize makes one copy or two, not {}", copies.size());
  Pass pass{.launch{}, .first = aligned_input_of("x", x)};
  std::size_t count = 0;
  pass.addresses[count++] = pass.first.data;
  std::vector<std::pair<View, Quantization>> outputs;
  for (const nb::tuple& copy : copies) {
    const Group group = group_of("group", copy[3]);
    const auto table_of = [&](nb::handle array) -> std::optional<Table> {
      void*& address = pass.addresses[count++];
      if (array.is_none()) return std::nullopt;
      const View view = view_beside(pass, "a table", array);
      address = view.data.base;
      return Table{view.rows, view.columns, view.layout, group[0], group[1]};
    };
    const View values = view_beside(pass, "the values", copy[0]);
    pass.addresses[count++] = values.data.base;
    outputs.emplace_back(values, Quantization{.scale = table_of(copy[1]), .zero_point = table_of(copy[2])});
  }
  pass.launch = [device = open_device(pass.first.device), from = view_of("x", pass.first), outputs, power_of_two](
                    const Pass::Addresses& at, void* stream) {
    const View source = moved_to(from, at[0]);
    const View to = moved_to(outputs[0].first, at[1]);
    const QuantizationOutputs tables{outputs[0].second, at[2], at[3], power_of_two};
    if (outputs.size() == 1) {
      quantize(device, source, to, tables, stream);
    } else {
      quantize(device, source, to, tables, moved_to(outputs[1].first, at[4]),
               {outputs[1].second, at[5], at[6], power_of_two}, stream);
    }
  };
  return pass;
}

/// The routes are in the order of Routes. The first has an entry for each expert, and the rest one for each choice.
Pass routing(nb::handle choices, const std::vector<nb::handle>& routes) {
  Pass pass{.launch{}, .first = aligned_input_of("choices", choices)};
  const View view = view_of("choices", pass.first);
  pass.addresses[0] = pass.first.data;
  std::int64_t experts = 0;
  for (std::size_t index = 0; index < std::min<std::size_t>(routes.size(), 4); ++index) {
    const Array array = array_of("a route", routes[index]);
    if (index == 0) experts = array.shape.at(0);
    pass.addresses[1 + index] = array.data;
  }
  pass.launch = [device = open_device(pass.first.device), view, experts](const Pass::Addresses& at, void* stream) {
    route(device, moved_to(view, at[0]), experts, {at[1], at[2], at[3], at[4]}, stream);
  };
  return pass;
}

Pass combining(nb::handle source, nb::handle indices, nb::handle weights, nb::handle out) {
  Pass pass{.launch{}, .first = aligned_input_of("rows", source)};
  const View from = view_of("rows", pass.first);
  const View places = view_beside(pass, "indices", indices);
  const View to = view_beside(pass, "out", out);
  const auto factors = weights.is_none() ? std::nullopt : std::optional(view_beside(pass, "weights", weights));
  pass.addresses = {from.data.base, places.data.base, factors ? factors->data.base : nullptr, to.data.base};
  pass.launch = [device = open_device(pass.first.device), from, places, factors, to](const Pass::Addresses& at,
                                                                                     void* stream) {
    const auto moved = factors ? std::optional<ConstView>(moved_to(*factors, at[2])) : std::nullopt;
    combine(device, moved_to(from, at[0]), moved_to(places, at[1]), moved, moved_to(to, at[3]), stream);
  };
  return pass;
}

}  // namespace

void Pass::run() const {
  const nb::gil_scoped_release released;
  launch(addresses, first.stream);
}

void define_passes(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<Pass>(module, "Pass").def("run", &Pass::run);
  module.def("quantizing", quantizing);
  module.def("routing", routing);
  module.def("combining", combining, "rows"_a, "indices"_a, "weights"_a.none(), "out"_a);
}

}  // namespace gemmsmith::python
