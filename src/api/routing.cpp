#include "gemmsmith/routing.hpp"

#include <limits>
#include <vector>

#include "api/areas.hpp"
#include "api/device_state.hpp"
#include "problem/layouts.hpp"
#include "problem/routing.hpp"
#include "problem/types.hpp"
#include "support/fail.hpp"

namespace gemmsmith {
namespace {

using namespace detail;

/// Brings a view to normal form, and lists it among the areas unless it is empty.
template <class Void>
BasicView<Void> single_matrix(const char* operation, const char* words, BasicView<Void> view, bool is_written,
                              std::vector<Area>& areas) {
  const Subject name{words, operation};
  check_extent(name, view.rows);
  check_extent(name, view.columns);
  if (view.batch != Batch{} || view.layout.packing != 0) refuse(name, " must be a single matrix that is not packed");
  view.layout = normal_layout(name, view.layout, view.rows, view.columns, {}, 1);
  check_span(name, view.layout, view.rows, view.columns, {});
  if (view.rows != 0 && view.columns != 0)
    areas.push_back({words, view.data, {view.layout, view.rows, view.columns, {}}, is_written});
  return view;
}

}  // namespace

void route(const Device& device, const ConstView& choices, std::int64_t experts, const Routes& routes,
           const Stream& stream) {
  std::vector<Area> areas;
  const Routing routing{single_matrix("route", "the matrix of choices", choices, false, areas), experts, routes};
  if (choices.layout.type != DType::s32 && choices.layout.type != DType::s64)
    refuse("route: the choices are ", name_of(choices.layout.type), "; they must be s32 or s64");
  if (experts < 1 || experts > max_experts)
    refuse("route: there are ", experts, " experts; it takes from 1 to ", max_experts);
  const std::int64_t count = choices.rows * choices.columns;
  if (count > std::numeric_limits<std::int32_t>::max())
    refuse("route: there are ", count, " choices; their number must fit in s32, so route fewer tokens at a time");
  const auto add_output = [&](const char* name, Memory memory, std::int64_t length) {
    if (length != 0) areas.push_back({name, memory, {Layout::row_major(DType::s32, 0), 1, length, {}}, true});
  };
  add_output("group_ends", routes.group_ends, experts);
  add_output("row_tokens", routes.row_tokens, count);
  add_output("choice_rows", routes.choice_rows, count);
  if (routes.row_choices.base != nullptr) add_output("row_choices", routes.row_choices, count);
  const Backend& backend = Access::backend(device);
  check_areas("route", backend, areas);
  launch_pass(backend, backend.router(routing).get(), stream);
}

void combine(const Device& device, const ConstView& from, const ConstView& indices,
             const std::optional<ConstView>& weights, const View& to, const Stream& stream) {
  std::vector<Area> areas;
  const auto of_floats = [&](const char* name, const auto& view, bool is_written) {
    const auto normal = single_matrix("combine", name, view, is_written, areas);
    if (!is_wide_float(view.layout.type) || facts(view.layout.type).is_complex)
      refuse("combine: ", name, " is ", name_of(view.layout.type), "; it must be f16, bf16, f32 or f64");
    return normal;
  };
  const Combination combination{
      .from = of_floats("the source", from, false),
      .indices = single_matrix("combine", "the matrix of indices", indices, false, areas),
      .weights = weights ? std::optional(of_floats("the matrix of weights", *weights, false)) : std::nullopt,
      .to = of_floats("the destination", to, true)};
  if (indices.layout.type != DType::s32)
    refuse("combine: the indices are ", name_of(indices.layout.type), "; they must be s32");
  if (from.columns != to.columns || indices.rows != to.rows) {
    refuse("combine: the source has ", from.columns, " columns and the indices ", indices.rows,
           " rows, but the destination is ", to.rows, "x", to.columns);
  }
  if (weights && (weights->rows != indices.rows || weights->columns != indices.columns)) {
    refuse("combine: the weights are ", weights->rows, "x", weights->columns, ", but the indices ", indices.rows, "x",
           indices.columns, "; give a weight for each index");
  }
  const Backend& backend = Access::backend(device);
  check_areas("combine", backend, areas);
  launch_pass(backend, to.rows == 0 || to.columns == 0 ? nullptr : backend.combiner(combination).get(), stream);
}

}  // namespace gemmsmith
