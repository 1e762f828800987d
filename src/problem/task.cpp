#include "problem/task.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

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
  if (task.grouping != Grouping::none || task.a_stored_rows != 0 || task.formula.gate)
    refuse("matmul: a triangle of D cannot come with groups, gathered rows or a gate");
  if (task.m <= 1) return;
  task.triangle = problem.d_triangle;
  task.is_mirrored = problem.d_is_mirrored;
}

constexpr std::int64_t max_index = std::numeric_limits<std::int32_t>::max();

void check_groups(const Geometry& geometry) {
  const Grouping grouping = geometry.grouping;
  const std::string_view name = name_of(grouping);
  if (geometry.batch != Batch{geometry.batch[0]})
    refuse("matmul: the batch of a grouped product counts its groups, so it must have one dimension");
  const std::int64_t extent = grouping == Grouping::m ? geometry.m : grouping == Grouping::n ? geometry.n : geometry.k;
  if (std::max(extent, geometry.batch[0]) > max_index)
    refuse("matmul: ", geometry.batch[0], " groups cut ", name, " = ", extent, "; both numbers must fit in s32");
  const auto check_shared = [&](const char* operand, const Layout& layout, Grouping lacks) {
    if (layout.pointer_array) refuse("matmul: a grouped product takes no array of pointers, as ", operand, " is");
    if (grouping != lacks && layout.batch_strides[0] != 0) {
      refuse("matmul: the groups cut ", name, " and so share ", operand, ", but its batch stride is ",
             layout.batch_strides[0], "; make it 0");
    }
  };
  check_shared("A", geometry.a, Grouping::n);
  check_shared("B", geometry.b, Grouping::m);
  check_shared("D", geometry.d, Grouping::k);
  check_shared("C", geometry.c, Grouping::k);
}

std::int64_t stored_rows_of_a(const Problem& problem) {
  if (!problem.a_stored_rows || problem.m == 0) return 0;
  if (*problem.a_stored_rows < 1 || *problem.a_stored_rows > max_index)
    refuse("matmul: rows are to be gathered from an A that has ", *problem.a_stored_rows, "; it needs 1 to 2^31 - 1");
  return *problem.a_stored_rows;
}

/// A mode that concerns none of the operands is strict, so that both share their plans.
Math normal_math(const Task& task) {
  const Math math = task.numerics.math;
  const DType a = task.a.type;
  const DType b = task.b.type;
  if (math == Math::fp8 || math == Math::int8) {
    const bool is_bare = (is_half(a) || a == DType::f32) && task.formula.find(Role::a_scale) == nullptr &&
                         task.formula.find(Role::a_row_sums) == nullptr;
    return is_bare && (math == Math::fp8 ? is_fp8(b) : is_narrow_integer(b)) ? math : Math::strict;
  }
  // Only ieee concerns c64, and types that are widened to f32.
  const bool may_be_ieee = math == Math::ieee && (part_of(a) == DType::f32 || part_of(b) == DType::f32 || a != b);
  return (a == DType::f32 && b == DType::f32) || may_be_ieee ? math : Math::strict;
}

}  // namespace

void check_addressing(const Geometry& geometry) {
  const auto& [m, n, k, batch, a, b, c, d, grouping, a_stored_rows, b_stored_columns] = geometry;
  if (grouping != Grouping::none) check_groups(geometry);
  check_span({"A"}, a, geometry.rows_of_a(), k, batch);
  check_span({"B"}, b, k, geometry.columns_of_b(), batch);
  check_span({"D"}, d, m, n, batch);
  check_span({"C"}, c, m, n, batch);
  if (!geometry.is_empty()) check_writable({"D"}, d, m, n, geometry.batch_of_d());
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
  task.grouping = problem.grouping;
  task.a_stored_rows = stored_rows_of_a(problem);
  task.a = normal_layout({"A"}, problem.a, task.rows_of_a(), task.k, task.batch, default_alignment);
  task.b = normal_layout({"B"}, problem.b, task.k, task.n, task.batch, default_alignment);
  task.d = normal_layout({"D"}, problem.d, task.m, task.n, task.batch, default_alignment);
  task.c = problem.c ? normal_layout({"C"}, *problem.c, task.m, task.n, task.batch, default_alignment) : task.d;
  task.has_own_c = problem.c.has_value();
  task.b_is_constant = problem.b_is_constant;
  task.numerics = problem.numerics;
  // No kernel gains from giving up determinism, and the two modes can then share their tuning results.
  if (task.numerics.reproducibility == Reproducibility::none)
    task.numerics.reproducibility = Reproducibility::deterministic;
  check_types(task);
  check_addressing(task);
  task.formula = normal_formula(problem, task);
  task.numerics.math = normal_math(task);
  if (problem.epilogue.gate && problem.epilogue.gate->is_interleaved)
    task.b.alignment = std::min(task.b.alignment, stride_alignment(problem.b.column_stride / 2, task.b.type));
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
  return bytes(geometry.a, geometry.rows_of_a(), geometry.k) + bytes(geometry.b, geometry.k, geometry.columns_of_b()) +
         bytes(geometry.d, geometry.m, geometry.n);
}

std::pair<std::int64_t, std::int64_t> covered_extents(Role role, const Geometry& geometry) {
  switch (facts(role).over) {
    case Over::a:
      return {geometry.rows_of_a(), geometry.k};
    case Over::b:
      return {geometry.k, geometry.columns_of_b()};
    case Over::d:
      return {geometry.m, geometry.n};
    case Over::rows_of_d:
      return {geometry.m, 1};
    case Over::columns_of_d:
      return {1, geometry.n};
    case Over::nothing:
      break;
  }
  return {1, 1};
}

Footprint footprint_of(const Auxiliary& auxiliary, const Geometry& geometry) {
  const auto [rows, columns] = covered_extents(auxiliary.role, geometry);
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
  describe_mode("grouping", task.grouping);
  if (task.a_stored_rows != 0) text += concat(";stored_rows=", task.a_stored_rows);
  if (task.is_mirrored) text += ";mirrored=1";
  if (task.b_is_constant) text += ";constant=b";
  return text + describe(task.formula, task.batch);
}

}  // namespace gemmsmith::detail
