// Reads the structs of the C interface as their C++ counterparts.
#pragma once

#include <array>
#include <optional>

#include "gemmsmith/gemmsmith.h"
#include "gemmsmith/matmul.hpp"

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
  /// Made only if there are any, as clearing it would take longer than a small product.
  std::optional<std::array<TableData, 2 * max_post_ops>> post_op_inputs_;
};

struct OptionsInput {
  PlanOptions plan;
  Allocator allocator;
};

Problem from_c(const gemmsmith_problem* given);
View from_c(const gemmsmith_view* given);
Quantization from_c(const gemmsmith_quantization& given);
gemmsmith_layout to_c(const Layout& layout);
OptionsInput from_c(const gemmsmith_options* given);

}  // namespace gemmsmith::detail
