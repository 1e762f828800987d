#include "api/c_structs.hpp"

#include <algorithm>
#include <limits>

#include "core/fail.hpp"

namespace gemmsmith::detail {
namespace {

static_assert(GEMMSMITH_C128 == static_cast<int>(DType::c128) && GEMMSMITH_MATH_F16 == static_cast<int>(Math::f16) &&
              GEMMSMITH_REPRODUCIBILITY_NONE == static_cast<int>(Reproducibility::none) &&
              GEMMSMITH_DEVICE_ERROR == static_cast<int>(Status::device_error));

/// A caller built against a later release passes a longer struct. That is fine while the fields unknown here are zero.
template <class Struct>
const Struct& checked(const char* name, const Struct* given) {
  constexpr std::size_t max_size = 4096;
  if (given == nullptr) refuse(name, " is a null pointer");
  if (given->size < sizeof(Struct) || given->size > max_size) {
    refuse(name, ".size is ", given->size, "; set it to sizeof(", name, ")");
  }
  const auto* bytes = reinterpret_cast<const unsigned char*>(given);
  if (std::any_of(bytes + sizeof(Struct), bytes + given->size, [](unsigned char byte) { return byte != 0; })) {
    fail(Status::unsupported, name, " sets fields that this release of the library does not have; upgrade it");
  }
  return *given;
}

template <class Enumeration>
Enumeration enumerator(const char* field, std::int32_t value) {
  if (value < 0 || value > std::numeric_limits<std::uint8_t>::max()) refuse(value, " is no valid ", field);
  return static_cast<Enumeration>(value);
}

std::optional<BatchStrides> strides_from(const std::int64_t* strides) {
  if (strides == nullptr) return std::nullopt;
  return BatchStrides{strides[0], strides[1], strides[2], strides[3]};
}

Layout layout_from(const gemmsmith_layout& layout) {
  return {.type = enumerator<DType>("element type", layout.type),
          .row_stride = layout.row_stride,
          .column_stride = layout.column_stride,
          .batch_strides = std::to_array(layout.batch_strides),
          .alignment = layout.alignment,
          .conjugate = layout.conjugate != 0,
          .pointer_array = layout.pointer_array != 0};
}

}  // namespace

Problem from_c(const gemmsmith_problem* given) {
  const gemmsmith_problem& input = checked("gemmsmith_problem", given);
  if (input.batch_rank < 0 || input.batch_rank > static_cast<int>(max_batch_rank)) {
    refuse("gemmsmith_problem.batch_rank is ", input.batch_rank, "; it must be from 0 to ", max_batch_rank);
  }
  Problem problem{.m = input.m,
                  .n = input.n,
                  .k = input.k,
                  .a = layout_from(input.a),
                  .b = layout_from(input.b),
                  .d = layout_from(input.d),
                  .numerics = {enumerator<Math>("math mode", input.math),
                               enumerator<Accumulation>("accumulation mode", input.accumulation),
                               enumerator<Reproducibility>("reproducibility mode", input.reproducibility)},
                  .b_is_constant = input.b_is_constant != 0};
  std::copy_n(std::begin(input.batch), input.batch_rank, problem.batch.extents.begin());
  if (input.c != nullptr) problem.c = layout_from(*input.c);
  return problem;
}

RunInput from_c(const gemmsmith_operands* given) {
  const gemmsmith_operands& input = checked("gemmsmith_operands", given);
  if (input.wait_for == nullptr && input.wait_for_count != 0) refuse("gemmsmith_operands.wait_for is a null pointer");
  RunInput run{.operands = {.a = {input.a, input.a_offset},
                            .b = {input.b, input.b_offset},
                            .c = {input.c, input.c_offset},
                            .d = {input.d, input.d_offset},
                            .alpha = {input.alpha, input.alpha_imaginary},
                            .beta = {input.beta, input.beta_imaginary},
                            .workspace = {{input.workspace, input.workspace_offset}, input.workspace_bytes},
                            .a_batch_strides = strides_from(input.a_batch_strides),
                            .b_batch_strides = strides_from(input.b_batch_strides),
                            .c_batch_strides = strides_from(input.c_batch_strides),
                            .d_batch_strides = strides_from(input.d_batch_strides)},
               .stream = input.stream};
  if (input.m != nullptr) run.operands.m = *input.m;
  run.stream.wait_for = {input.wait_for, input.wait_for_count};
  run.stream.completion = input.completion;
  return run;
}

OptionsInput from_c(const gemmsmith_options* given) {
  OptionsInput options;
  if (given == nullptr) return options;
  const gemmsmith_options& input = checked("gemmsmith_options", given);
  if (input.max_workspace_bytes != nullptr) options.plan.limits.workspace_bytes = *input.max_workspace_bytes;
  options.plan.limits.processors = input.max_processors;
  if (input.kernel != nullptr) options.plan.kernel = input.kernel;
  options.plan.tune = input.tune != 0;
  options.plan.stream = input.stream;
  options.allocator = {input.allocate, input.release, input.allocator_context};
  return options;
}

}  // namespace gemmsmith::detail
