#include "tests/harness/forms.hpp"

#include <fmt/core.h>

namespace gemmsmith::test {
namespace {

Layout layout_of(DType type, char order, std::int64_t rows, std::int64_t columns, const Batch& batch, bool is_padded) {
  const std::int64_t length = order == 'r' ? columns : rows;
  const std::int64_t leading = is_padded ? (length / 32 + 1) * 32 : length;
  BatchStrides strides{};
  std::int64_t stride = leading * (order == 'r' ? rows : columns);
  for (std::size_t dimension = max_batch_rank; dimension-- > 0; stride *= batch[dimension]) strides[dimension] = stride;
  return order == 'r' ? Layout::row_major(type, leading, strides) : Layout::column_major(type, leading, strides);
}

Problem problem_of(const Form& form, Problem extents, bool is_padded) {
  extents.a = layout_of(form.a, form.orders[0], extents.m, extents.k, extents.batch, is_padded);
  extents.b = layout_of(form.b, form.orders[1], extents.k, extents.n, extents.batch, is_padded);
  extents.d = layout_of(form.d, form.orders[2], extents.m, extents.n, extents.batch, is_padded);
  extents.numerics = form.numerics;
  return extents;
}

}  // namespace

Problem Form::padded(std::int64_t m, std::int64_t n, std::int64_t k, const Batch& batch) const {
  return problem_of(*this, {.m = m, .n = n, .k = k, .batch = batch}, true);
}

Problem Form::tight(std::int64_t m, std::int64_t n, std::int64_t k, const Batch& batch) const {
  return problem_of(*this, {.m = m, .n = n, .k = k, .batch = batch}, false);
}

std::string Form::name() const {
  return fmt::format("{}_{}_{}_{}_{}", name_of(a), name_of(b), name_of(d), orders, name_of(numerics.math));
}

const std::vector<Form>& all_forms() {
  using enum DType;
  static const std::vector<Form> forms{
      {.a = bf16, .orders = "rcr", .is_principal = true},
      {.a = bf16, .orders = "rrr"},
      {.a = bf16, .orders = "ccc"},
      {.a = bf16, .d = f32, .orders = "crc"},
      {.a = f16, .d = f32, .orders = "crr"},
      {.a = f16, .orders = "rcc"},
      {.a = f16, .orders = "rrr"},
      {.a = f32, .orders = "rcr", .numerics = {.math = Math::tf32}},
      {.a = f32, .d = bf16, .orders = "rcr", .numerics = {.math = Math::tf32}},
      {.a = f32, .orders = "crr", .numerics = {.math = Math::tf32}},
      {.a = f32, .orders = "rrr", .numerics = {.math = Math::split}},
      {.a = f32, .orders = "ccr", .numerics = {.math = Math::bf16}},
      {.a = f32, .orders = "rrc", .numerics = {.math = Math::f16}},
      {.a = f32, .orders = "rrr"},
      {.a = f32, .orders = "rcr"},
      {.a = f32, .orders = "crr"},
      {.a = f32, .orders = "ccc"},
      {.a = f64, .orders = "rrr"},
      {.a = f64, .orders = "ccr"},
      {.a = f64, .orders = "rcc"},
      {.a = c64, .orders = "rcr"},
      {.a = c128, .orders = "crc"},
      {.a = f32, .b = f16, .d = f64, .orders = "rcr"},
      {.a = c64, .b = c128, .d = c64, .orders = "rrr"},
  };
  return forms;
}

}  // namespace gemmsmith::test
