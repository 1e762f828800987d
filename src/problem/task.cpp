#include "problem/task.hpp"

#include <algorithm>
#include <cmath>

#include "problem/footprint.hpp"
#include "problem/normal_formula.hpp"
#include "problem/types.hpp"
#include "support/fail.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail {
namespace {

void check_types(const Task& task) {
  const bool is_complex = facts(task.d.type).is_complex;
  for (const Layout* layout : {&task.a, &task.b, &task.c, &task.d}) {
    if (facts(layout->type).is_complex != is_complex) {
      refuse("matmul: A is ", name_of(task.a.type), ", B is ", name_of(task.b.type), ", C is ", name_of(task.c.type),
             " and D is ", name_of(task.d.type), "; either all are complex or none is");
    }
    if (layout->type == DType::e8m0 || layout->type == DType::boolean) {
      refuse("matmul: ", name_of(layout->type), " is a type for tables; A, B, C and D cannot have it");
    }
  }
  if (task.d.conjugate) refuse("matmul: D is marked conjugate; conjugate the inputs and scalars instead");
  if (task.a.packing != 0 || task.c.packing != 0 || task.d.packing != 0) refuse("matmul: only B can be packed");
}

void set_triangle(Task& task, const Problem& problem) {
  name_of(problem.d_triangle);  // Throws for a value outside the enumeration.
  if (problem.d_triangle == Triangle::none) {
    if (problem.d_is_mirrored) refuse("matmul: D is to be mirrored, but no triangle of it is named");
    return;
  }
  if (task.m != task.n) refuse("matmul: D is ", task.m, "x", task.n, ", but only a square matrix has a triangle");
  if (std::ranges::any_of(task.formula.auxiliaries, is_output, &Auxiliary::role))
    refuse("matmul: a triangle of D cannot come with a pre-activation, amax, or sums of rows or columns");
  if (task.m <= 1) return;
  task.triangle = problem.d_triangle;
  task.is_mirrored = problem.d_is_mirrored;
}

}  // namespace

void check_addressing(const Geometry& geometry) {
  const auto& [m, n, k, batch, a, b, c, d] = geometry;
  check_span({"A"}, a, m, k, batch);
  check_span({"B"}, b, k, n, batch);
  check_span({"D"}, d, m, n, batch);
  check_span({"C"}, c, m, n, batch);
  if (!geometry.is_empty()) check_writable({"D"}, d, m, n, batch);
}

Task normalise(const Problem& problem, int default_alignment) {
  check_extent({"m"}, problem.m);
  check_extent({"n"}, problem.n);
  check_extent({"k"}, problem.k);
  for (const std::int64_t extent : problem.batch.extents) check_extent({"a batch extent"}, extent);
  name_of(problem.numerics.math);  // These throw for values outside their enumerations.
  name_of(problem.numerics.accumulation);
  name_of(problem.numerics.reproducibility);

  Task task;
  task.m = problem.m;
  task.n = problem.n;
  task.k = problem.k;
  task.batch = problem.batch;
  task.a = normal_layout({"A"}, problem.a, task.m, task.k, task.batch, default_alignment);
  task.b = normal_layout({"B"}, problem.b, task.k, task.n, task.batch, default_alignment);
  task.d = normal_layout({"D"}, problem.d, task.m, task.n, task.batch, default_alignment);
  task.c = problem.c ? normal_layout({"C"}, *problem.c, task.m, task.n, task.batch, default_alignment) : task.d;
  task.has_own_c = problem.c.has_value();
  task.b_is_constant = problem.b_is_constant;
  task.numerics = problem.numerics;
  // Only ieee concerns c64, and types that are widened to f32.
  const bool may_be_ieee =
      task.numerics.math == Math::ieee &&
      (part_of(task.a.type) == DType::f32 || part_of(task.b.type) == DType::f32 || task.a.type != task.b.type);
  if ((task.a.type != DType::f32 || task.b.type != DType::f32) && !may_be_ieee) task.numerics.math = Math::strict;
  // No kernel gains from giving up determinism, and the two modes can then share their tuning results.
  if (task.numerics.reproducibility == Reproducibility::none)
    task.numerics.reproducibility = Reproducibility::deterministic;
  check_types(task);
  check_addressing(task);
  task.formula = normal_formula(problem, task);
  set_triangle(task, problem);
  return task;
}

DType compute_type(const Task& task) {
  const bool is_double = facts(task.a.type).is_double || facts(task.b.type).is_double || facts(task.c.type).is_double ||
                         facts(task.d.type).is_double;
  if (facts(task.d.type).is_complex) return is_double ? DType::c128 : DType::c64;
  if (!is_integer(task.a.type) || !is_integer(task.b.type) || task.formula.has_scales_along_k()) {
    return is_double ? DType::f64 : DType::f32;
  }
  // A zero point is taken to lie in the range of its operand's type.
  const auto largest = [&](DType type, Role zero_point) {
    const bool is_centred = type != DType::u4 && type != DType::u8 && task.formula.find(zero_point) == nullptr;
    const double values = std::ldexp(1.0, facts(type).bits);
    return is_centred ? values / 2 : values - 1;
  };
  // Kernels that sum in s32 take factors of 16 bits, which an s16 less its zero point may not fit.
  const auto widens = [&](DType type, Role zero_point) { return type == DType::s16 && task.formula.find(zero_point); };
  if (widens(task.a.type, Role::a_zero_point) || widens(task.b.type, Role::b_zero_point)) return DType::s64;
  const double term = largest(task.a.type, Role::a_zero_point) * largest(task.b.type, Role::b_zero_point);
  return term * static_cast<double>(std::max<std::int64_t>(task.k, 1)) < 0x1p31 ? DType::s32 : DType::s64;
}

DType epilogue_type(const Task& task) {
  const DType compute = compute_type(task);
  const bool writes_wide_integers = task.d.type == DType::s32 || task.d.type == DType::s64;
  if (!is_integer(compute)) return writes_wide_integers ? DType::f64 : compute;
  if (is_integer(task.c.type) && is_integer(task.d.type) && !task.formula.has_float_stage()) {
    // Post-ops stay in floats where those are exact, since alpha and beta may then be fractions.
    const bool outgrows_f64 = task.d.type == DType::s64 || task.c.type == DType::s64 || facts(task.a.type).bits > 16 ||
                              facts(task.b.type).bits > 16;
    if (task.formula.post_ops.empty() || (writes_wide_integers && outgrows_f64)) return DType::s64;
  }
  const bool keeps_low_bits = writes_wide_integers || task.formula.overflow == Overflow::wrap;
  return keeps_low_bits || facts(task.c.type).is_double || facts(task.d.type).is_double ? DType::f64 : DType::f32;
}

double compulsory_bytes(const Geometry& geometry) {
  const auto bytes = [&](const Layout& layout, std::int64_t rows, std::int64_t columns) {
    const auto& [first, second, third, fourth] = layout.batch_strides;
    const std::int64_t matrices = (first | second | third | fourth) == 0 ? 1 : geometry.batch.count();
    return static_cast<double>(rows * columns * matrices) * facts(layout.type).bits / 8;
  };
  return bytes(geometry.a, geometry.m, geometry.k) + bytes(geometry.b, geometry.k, geometry.n) +
         bytes(geometry.d, geometry.m, geometry.n);
}

Footprint footprint_of(const Auxiliary& auxiliary, const Geometry& geometry) {
  const auto [rows, columns] = covered_extents(auxiliary.role, geometry.m, geometry.n, geometry.k);
  return {auxiliary.role == Role::old_d ? geometry.d : auxiliary.layout,
          auxiliary.varies_by_row() ? divide_up(rows, auxiliary.group_rows) : 1,
          auxiliary.varies_by_column() ? divide_up(columns, auxiliary.group_columns) : 1, geometry.batch};
}

Task transposed(const Task& task) {
  Task swapped = task;
  static_cast<Geometry&>(swapped) = transposed(static_cast<const Geometry&>(task));
  std::swap(swapped.a_is_constant, swapped.b_is_constant);
  swapped.formula.transpose();
  if (task.triangle != Triangle::none)
    swapped.triangle = task.triangle == Triangle::upper ? Triangle::lower : Triangle::upper;
  return swapped;
}

std::uint64_t hash_of(const Task& task) {
  // Fields that seldom differ alone are left to the comparison that follows a match.
  auto hash = static_cast<std::uint64_t>(task.numerics.math);
  for (const std::int64_t extent : {task.m, task.n, task.k, task.batch.count()}) {
    hash = mix(hash, static_cast<std::uint64_t>(extent));
  }
  for (const Auxiliary& auxiliary : task.formula.auxiliaries)
    hash = mix(hash, static_cast<std::uint64_t>(auxiliary.role));
  for (const NormalPostOp& post_op : task.formula.post_ops) hash = mix(hash, static_cast<std::uint64_t>(post_op.op));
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
  text += ";a=" + describe(task.a, task.batch);
  text += ";b=" + describe(task.b, task.batch);
  if (task.has_own_c) text += ";c=" + describe(task.c, task.batch);
  text += ";d=" + describe(task.d, task.batch);
  const auto describe_mode = [&](const char* name, auto mode) {
    if (mode != decltype(mode){}) text += concat(";", name, "=", name_of(mode));
  };
  describe_mode("math", task.numerics.math);
  describe_mode("accumulation", task.numerics.accumulation);
  describe_mode("reproducibility", task.numerics.reproducibility);
  describe_mode("triangle", task.triangle);
  if (task.is_mirrored) text += ";mirrored=1";
  if (task.b_is_constant) text += ";constant=b";
  return text + describe(task.formula, task.batch);
}

}  // namespace gemmsmith::detail
