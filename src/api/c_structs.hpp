// Reads the structs of the C interface as their C++ counterparts.
#pragma once

#include "gemmsmith/gemmsmith.h"
#include "gemmsmith/matmul.hpp"

namespace gemmsmith::detail {

struct RunInput {
  Operands operands;
  Stream stream;
};

struct OptionsInput {
  PlanOptions plan;
  Allocator allocator;
};

Problem from_c(const gemmsmith_problem* given);
RunInput from_c(const gemmsmith_operands* given);
OptionsInput from_c(const gemmsmith_options* given);

}  // namespace gemmsmith::detail
