#include "problem/features.hpp"

#include <bit>

#include "problem/task.hpp"

namespace gemmsmith::detail {

std::string_view Features::beyond(const Features& supported) const {
  const unsigned unknown = bits_ & ~supported.bits_;
  if (unknown == 0) return {};
  switch (static_cast<Feature>(std::countr_zero(unknown))) {
    case Feature::pointer_arrays:
      return "it takes no array of pointers";
    case Feature::packing:
      return "it reads no packed operand";
    case Feature::quantization:
      return "it takes no scales or zero points";
    case Feature::epilogue:
      return "it has no epilogue";
    case Feature::extra_outputs:
      return "it writes no output besides D";
    case Feature::triangle:
      return "it cannot keep to a triangle of D";
    case Feature::mirror:
      return "it cannot mirror a triangle of D";
    case Feature::tensor_scales:
      return "it takes no second scale for a tensor";
    case Feature::groups:
      return "it takes no groups";
    case Feature::gather:
      return "it reads no rows through an index";
    case Feature::gate:
      return "it has no gate";
    case Feature::gate_gradient:
      return "it has no gradient of a gate";
    case Feature::output_scale:
      return "it chooses no scales for D";
    case Feature::pieces:
      return "it does not multiply bf16 pieces";
    case Feature::skip_flag:
      break;
  }
  return "it cannot be skipped by a flag on the device";
}

// Each binding names every field of its struct, so a new field does not compile until it has been given its feature.
Features features_of(const Task& task) {
  Features features;
  const auto& [m, n, k, batch, a, b, c, d, grouping, a_stored_rows, b_stored_columns] =
      static_cast<const Geometry&>(task);
  for (const Layout* const layout : {&a, &b, &c, &d}) {
    const auto& [type, row_stride, column_stride, batch_strides, alignment, conjugate, pointer_array, packing] =
        *layout;
    features.add(Feature::pointer_arrays, pointer_array);
    features.add(Feature::packing, packing != 0);
  }
  const auto& [numerics, has_own_c, a_is_constant, b_is_constant, formula, triangle, is_mirrored, is_in_pieces,
               has_skip_flag] = static_cast<const Operation&>(task);
  const auto& [auxiliaries, post_ops, overflow, rounding, is_transposed, gate, gate_gradient,
               output_scale_is_power_of_two] = formula;
  for (const Auxiliary& auxiliary : auxiliaries) features.add(facts(auxiliary.role).feature);
  features.add(Feature::epilogue, !formula.has_nothing_but_auxiliaries());
  features.add(Feature::gate, gate.has_value());
  features.add(Feature::triangle, triangle != Triangle::none);
  features.add(Feature::mirror, is_mirrored);
  features.add(Feature::pieces, is_in_pieces);
  features.add(Feature::skip_flag, has_skip_flag);
  return features;
}

}  // namespace gemmsmith::detail
