// Reads the structs of the C interface as their C++ counterparts.
#pragma once

#include <array>
#include <optional>

#include "gemmsmith/gemmsmith.h"
#include "gemmsmith/routing.hpp"
#include "gemmsmith/weights.hpp"

namespace gemmsmith::detail {

/// Not copyable, because the operands point into it.
class RunInput {
 public:
  explicit RunInput(const gemmsmith_operands* given);
  RunInput(const RunInput&) = delete;
  RunInput& operator=(const RunInput&) = delete;

  Operands operands;
  Stream stream;

 private:
  explicit RunInput(const gemmsmith_operands& given);

  std::optional<GateOperands> gate_;
  /// Made only if there are any, as clearing it would take longer than a small product.
  std::optional<std::array<TableData, 2 * max_post_ops>> post_op_inputs_;
};

struct OptionsInput {
  PlanOptions plan;
  Allocator allocator;
};

struct QuantizedCopy {
  View to;
  QuantizationOutputs outputs;
};

Problem from_c(const gemmsmith_problem* given);
View from_c(const gemmsmith_view* given);
QuantizedCopy from_c(const gemmsmith_quantized_copy* given);
Routes from_c(const gemmsmith_routes* given);
Layout from_c(const gemmsmith_layout& given);
gemmsmith_layout to_c(const Layout& layout);
OptionsInput from_c(const gemmsmith_options* given);

}  // namespace gemmsmith::detail
