#include "core/task.hpp"

#include <algorithm>
#include <bit>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/footprint.hpp"
#include "core/types.hpp"

namespace gemmsmith::detail {
namespace {

/// The most elements in an operand, and the most bytes that it may span. The margin below 2^63 lets code add a few
/// such values, or round them up to tiles, without overflow.
constexpr std::int64_t max_size = std::int64_t{1} << 56;

void check_extent(const char* name, std::int64_t extent) {
  if (extent < 0) refuse("matmul: ", name, " is ", extent, "; sizes must not be negative");
  if (extent > max_size) refuse("matmul: ", name, " is ", extent, ", which overflows the limit of 2^56");
}

void check_span(const char* name, const Layout& layout, std::int64_t rows, std::int64_t columns, const Batch& batch) {
  // Doubles cannot overflow here, and are exact enough for a limit with this much margin.
  double elements = 1;
  double span = 0;
  const auto add_dimension = [&](std::int64_t extent, std::int64_t stride) {
    elements *= static_cast<double>(std::max<std::int64_t>(extent, 1));
    if (extent > 1) span += static_cast<double>(extent - 1) * std::abs(static_cast<double>(stride));
  };
  add_dimension(rows, layout.row_stride);
  add_dimension(columns, layout.column_stride);
  for (std::size_t index = 0; index < max_batch_rank; ++index) add_dimension(batch[index], layout.batch_strides[index]);
  const int unit = std::max(bytes_of(layout.type), layout.pointer_array ? int{sizeof(void*)} : 0);
  if (std::max(elements, span * unit) > static_cast<double>(max_size)) {
    refuse("matmul: ", name, " (", rows, "x", columns, ", strides ", layout.row_stride, " and ", layout.column_stride,
           ", with its batch) overflows the limit of 2^56 elements or bytes");
  }
}

Layout normal_layout(const char* name, Layout layout, std::int64_t rows, std::int64_t columns, const Batch& batch,
                     int default_alignment) {
  name_of(layout.type);  // Throws for a value outside the enumeration.
  if (layout.alignment < 0 || (layout.alignment != 0 && !std::has_single_bit(unsigned(layout.alignment)))) {
    refuse("matmul: the alignment promised for ", name, " is ", layout.alignment, "; it must be a power of two, or 0");
  }
  const int promised = layout.alignment == 0 ? default_alignment : layout.alignment;
  layout.alignment = std::clamp(promised, natural_alignment(layout.type), max_alignment);
  layout.conjugate = layout.conjugate && facts(layout.type).is_complex;
  for (std::size_t index = 0; index < max_batch_rank; ++index) {
    if (batch[index] <= 1) layout.batch_strides[index] = 0;
    if (layout.pointer_array) continue;
    layout.alignment = std::min(layout.alignment, stride_alignment(layout.batch_strides[index], layout.type));
  }
  if (columns <= 1) layout.column_stride = rows > 1 && layout.row_stride == 1 ? 0 : 1;
  if (rows <= 1) layout.row_stride = layout.column_stride == 1 ? 0 : 1;
  return layout;
}

void check_types(const Task& task) {
  const bool is_complex = facts(task.d.type).is_complex;
  for (const Layout* layout : {&task.a, &task.b, &task.c}) {
    if (facts(layout->type).is_complex != is_complex) {
      refuse("matmul: A is ", name_of(task.a.type), ", B is ", name_of(task.b.type), ", C is ", name_of(task.c.type),
             " and D is ", name_of(task.d.type), "; either all are complex or none is");
    }
  }
  if (task.d.conjugate) refuse("matmul: D is marked conjugate; conjugate the inputs and scalars instead");
}

void describe_layout(std::string& text, const char* name, const Layout& layout, const Batch& batch) {
  text += concat(";", name, "=", name_of(layout.type), layout.conjugate ? "*" : "", "@", layout.alignment, ":",
                 layout.row_stride, ",", layout.column_stride, layout.pointer_array ? ",pointers" : "");
  for (std::size_t index = 0; index < max_batch_rank; ++index) {
    if (batch[index] > 1) text += concat(",", layout.batch_strides[index]);
  }
}

}  // namespace

int stride_alignment(std::int64_t elements, DType type) {
  const std::uint64_t bytes = static_cast<std::uint64_t>(elements) * static_cast<std::uint64_t>(bytes_of(type));
  return static_cast<int>(1U << static_cast<unsigned>(std::countr_zero(bytes | unsigned{max_alignment})));
}

void check_addressing(const Geometry& geometry) {
  const auto& [m, n, k, batch, a, b, c, d] = geometry;
  check_span("A", a, m, k, batch);
  check_span("B", b, k, n, batch);
  check_span("D", d, m, n, batch);
  check_span("C", c, m, n, batch);
  if (geometry.is_empty()) return;
  if (overlaps_itself(footprint_at_address(d, m, n, batch)) || (d.pointer_array && overlaps_itself({d, m, n, {}}))) {
    refuse("matmul: D (", m, "x", n, ", batch of ", batch.count(), ", strides ", d.row_stride, " and ", d.column_stride,
           ") overlaps itself; give each element its own address");
  }
}

Task normalise(const Problem& problem, int default_alignment) {
  check_extent("m", problem.m);
  check_extent("n", problem.n);
  check_extent("k", problem.k);
  for (const std::int64_t extent : problem.batch.extents) check_extent("a batch extent", extent);
  name_of(problem.numerics.math);  // These throw for values outside their enumerations.
  name_of(problem.numerics.accumulation);
  name_of(problem.numerics.reproducibility);

  Task task;
  task.m = problem.m;
  task.n = problem.n;
  task.k = problem.k;
  task.batch = problem.batch;
  task.a = normal_layout("A", problem.a, task.m, task.k, task.batch, default_alignment);
  task.b = normal_layout("B", problem.b, task.k, task.n, task.batch, default_alignment);
  task.d = normal_layout("D", problem.d, task.m, task.n, task.batch, default_alignment);
  task.c = problem.c ? normal_layout("C", *problem.c, task.m, task.n, task.batch, default_alignment) : task.d;
  task.has_own_c = problem.c.has_value();
  task.b_is_constant = problem.b_is_constant;
  task.numerics = problem.numerics;
  if (task.a.type != DType::f32 || task.b.type != DType::f32) task.numerics.math = Math::strict;
  check_types(task);
  check_addressing(task);
  return task;
}

DType compute_type(const Geometry& geometry) {
  const bool is_double = facts(geometry.a.type).is_double || facts(geometry.b.type).is_double ||
                         facts(geometry.c.type).is_double || facts(geometry.d.type).is_double;
  if (facts(geometry.d.type).is_complex) return is_double ? DType::c128 : DType::c64;
  return is_double ? DType::f64 : DType::f32;
}

std::int64_t batch_offset(const Batch& batch, const BatchStrides& strides, std::int64_t index) {
  std::int64_t offset = 0;
  for (std::size_t dimension = max_batch_rank; dimension-- > 0 && index != 0;) {
    offset += index % batch[dimension] * strides[dimension];
    index /= batch[dimension];
  }
  return offset;
}

std::uint64_t hash_of(const Task& task) {
  // Fields that seldom differ alone are left to the comparison that follows a match.
  auto hash = static_cast<std::uint64_t>(task.numerics.math);
  for (const std::int64_t extent : {task.m, task.n, task.k, task.batch.count()}) {
    hash = mix(hash, static_cast<std::uint64_t>(extent));
  }
  for (const Layout* layout : {&task.a, &task.b, &task.d}) {
    hash = mix(hash, static_cast<std::uint64_t>(layout->row_stride) * 31 + static_cast<std::uint64_t>(layout->type));
    hash = mix(hash, static_cast<std::uint64_t>(layout->column_stride) * 31 + unsigned(layout->alignment));
  }
  return hash;
}

std::string describe(const Task& task) {
  std::string text = concat("m=", task.m, ";n=", task.n, ";k=", task.k);
  const char* separator = ";batch=";
  for (const std::int64_t extent : task.batch.extents) {
    if (extent == 1) continue;
    text += concat(separator, extent);
    separator = ",";
  }
  describe_layout(text, "a", task.a, task.batch);
  describe_layout(text, "b", task.b, task.batch);
  if (task.has_own_c) describe_layout(text, "c", task.c, task.batch);
  describe_layout(text, "d", task.d, task.batch);
  const auto describe_mode = [&](const char* name, auto mode) {
    if (mode != decltype(mode){}) text += concat(";", name, "=", name_of(mode));
  };
  describe_mode("math", task.numerics.math);
  describe_mode("accumulation", task.numerics.accumulation);
  describe_mode("reproducibility", task.numerics.reproducibility);
  if (task.b_is_constant) text += ";constant=b";
  return text;
}

}  // namespace gemmsmith::detail
