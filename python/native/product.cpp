#include "python/native/product.hpp"

#include <fmt/format.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/complex.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <bit>

#include "workload/refuse.hpp"

namespace gemmsmith::python {
namespace {

using workload::refuse;

enum class Use : std::uint8_t { matrix, table, written, amax };

/// An argument in the forms that the library's structs take.
struct Bound {
  Table table;
  void* memory;
  TableData data;
  PostOp* post_op;
};

struct Role {
  std::string_view name;
  Over over;
  Use use;
  void (*bind)(Problem& problem, Operands& operands, const Bound& bound);
  std::string_view group_keyword{};
};

// The first four are in the order of conform_to()'s batch strides, and the last two belong to post-ops.
// clang-format off
constexpr std::array<Role, 18> roles{{
    {"a", Over::a, Use::matrix, [](auto& problem, auto& operands, auto& bound) {
       problem.a = bound.table.layout; operands.a = bound.memory; }},
    {"b", Over::b, Use::matrix, [](auto& problem, auto& operands, auto& bound) {
       problem.b = bound.table.layout; operands.b = bound.memory; }},
    {"out", Over::out, Use::written, [](auto& problem, auto& operands, auto& bound) {
       problem.d = bound.table.layout; operands.d = bound.memory; }},
    {"c", Over::out, Use::matrix, [](auto& problem, auto& operands, auto& bound) {
       problem.c = bound.table.layout; operands.c = bound.memory; }},
    {"bias", Over::out, Use::table, [](auto& problem, auto& operands, auto& bound) {
       problem.epilogue.bias = bound.table; operands.bias = bound.data; }},
    {"a_scale", Over::a, Use::table, [](auto& problem, auto& operands, auto& bound) {
       problem.a_quantization.scale = bound.table; operands.a_scale = bound.data; }, "a_group"},
    {"a_zero_point", Over::a, Use::table, [](auto& problem, auto& operands, auto& bound) {
       problem.a_quantization.zero_point = bound.table; operands.a_zero_point = bound.data; }, "a_group"},
    {"b_scale", Over::b, Use::table, [](auto& problem, auto& operands, auto& bound) {
       problem.b_quantization.scale = bound.table; operands.b_scale = bound.data; }, "b_group"},
    {"b_zero_point", Over::b, Use::table, [](auto& problem, auto& operands, auto& bound) {
       problem.b_quantization.zero_point = bound.table; operands.b_zero_point = bound.data; }, "b_group"},
    {"out_scale", Over::out, Use::table, [](auto& problem, auto& operands, auto& bound) {
       problem.d_quantization.scale = bound.table; operands.d_scale = bound.data; }, "out_group"},
    {"out_zero_point", Over::out, Use::table, [](auto& problem, auto& operands, auto& bound) {
       problem.d_quantization.zero_point = bound.table; operands.d_zero_point = bound.data; }, "out_group"},
    {"a_group_sums", Over::a, Use::table, [](auto& problem, auto& operands, auto& bound) {
       problem.a_group_sums = bound.table; operands.a_group_sums = bound.data; }, "b_group"},
    {"pre_activation", Over::out, Use::written, [](auto& problem, auto& operands, auto& bound) {
       problem.epilogue.pre_activation = bound.table.layout; operands.pre_activation = bound.memory; }},
    {"a_row_sums", Over::rows_of_out, Use::written, [](auto& problem, auto& operands, auto& bound) {
       problem.epilogue.a_row_sums = bound.table.layout; operands.a_row_sums = bound.memory; }},
    {"b_column_sums", Over::columns_of_out, Use::written, [](auto& problem, auto& operands, auto& bound) {
       problem.epilogue.b_column_sums = bound.table.layout; operands.b_column_sums = bound.memory; }},
    {"amax", Over::out, Use::amax, [](auto& problem, auto& operands, auto& bound) {
       problem.epilogue.amax = true; operands.amax = bound.memory; }},
    {"an operand of post_ops", Over::out, Use::table, [](auto&, auto&, auto& bound) {
       bound.post_op->operand = bound.table; }},
    {"a condition of post_ops", Over::out, Use::table, [](auto&, auto&, auto& bound) {
       bound.post_op->condition = bound.table; }},
}};
// clang-format on
constexpr std::size_t first_post_op_role = roles.size() - 2;

template <class Value>
Value value_of(std::string_view name, nb::handle object, const char* wanted) {
  Value value{};
  if (!nb::try_cast(object, value)) refuse("{} is {:.60}, but must be {}", name, nb::repr(object).c_str(), wanted);
  return value;
}

template <class Enumeration>
Enumeration parsed(std::string_view name, nb::handle object) {
  const auto word = value_of<std::string_view>(name, object, "a name");
  try {
    return parse<Enumeration>(word);
  } catch (const Error& error) {
    refuse("{}: {}", name, error.what());
  }
}

/// `words` are in the order of the enumeration.
template <class Enumeration>
Enumeration chosen(std::string_view name, nb::handle object, std::initializer_list<std::string_view> words) {
  const auto word = value_of<std::string_view>(name, object, "a name");
  const auto* const found = std::ranges::find(words, word);
  if (found == words.end()) refuse("{} is '{}'; use one of {}", name, word, fmt::join(words, ", "));
  return static_cast<Enumeration>(found - words.begin());
}

Group group_for(const Role& role, const nb::dict& keywords, std::int64_t k) {
  if (role.group_keyword.empty()) return {1, 1};
  const nb::object given = keywords.get(role.group_keyword.data(), nb::none());
  const Group group = given.is_none() ? Group{1, 1} : group_of(role.group_keyword, given);
  if (role.name != "a_group_sums") return group;
  return {1, group[0] == 1 ? std::max<std::int64_t>(k, 1) : group[0]};
}

int alignment_of(ConstMemory memory) {
  return 1 << std::countr_zero(reinterpret_cast<std::uintptr_t>(memory.base) | 16U);
}

}  // namespace

Group group_of(std::string_view name, nb::handle value) {
  const auto group = value_of<Group>(name, value, "a pair of sizes");
  if (group[0] < 1 || group[1] < 1) refuse("{} is ({}, {}), but its sizes must be positive", name, group[0], group[1]);
  return group;
}

Product::Product(nb::handle a, nb::handle b, nb::handle out, const nb::dict& keywords, const Product* planned)
    : Product(input_of("a", a), input_of("b", b), out, keywords, planned) {}

Product::Product(const Array& a, const Array& b, nb::handle out, const nb::dict& keywords, const Product* planned)
    : device(a.device), shapes_(a.shape, b.shape) {
  options.stream = a.stream;
  arguments_.reserve(3 + keywords.size());
  add(0, a);
  add(1, b);
  add(2, out);
  for (const auto [key, value] : keywords) {
    const auto name = nb::cast<std::string_view>(key);
    if (name == "post_ops") {
      for (const nb::handle step : value) read_post_op(step);
    } else if (const auto* const role = std::ranges::find(roles, name, &Role::name); role == roles.end()) {
      read_option(name, value, problem, operands, options);
    } else {
      add(static_cast<std::size_t>(role - roles.begin()), value, group_for(*role, keywords, shapes_.k));
    }
  }
  if (!shapes_.batch.empty()) {
    std::vector<Placement*> placements(arguments_.size());
    std::ranges::transform(arguments_, placements.begin(), [](Argument& one) { return &one.placement; });
    // An element's random bits depend on its row, which must then not depend on the strides.
    const bool keeps_rows = problem.epilogue.rounding == Rounding::stochastic;
    shapes_.simplify(placements, keeps_rows ? shapes_.batch.size() : planned ? planned->shapes_.batch.size() : 0);
  }
  assemble();
  if (planned) conform_to(*planned);
}

void read_option(std::string_view name, nb::handle value, Problem& problem, Operands& operands, PlanOptions& options) {
  if (name == "alpha" || name == "beta") {
    (name == "alpha" ? operands.alpha : operands.beta) = value_of<Scalar>(name, value, "a number");
  } else if (name == "math") {
    problem.numerics.math = parsed<Math>(name, value);
  } else if (name == "accumulation") {
    problem.numerics.accumulation = parsed<Accumulation>(name, value);
  } else if (name == "reproducibility") {
    problem.numerics.reproducibility = parsed<Reproducibility>(name, value);
  } else if (name == "overflow") {
    problem.epilogue.overflow = chosen<Overflow>(name, value, {"standard", "saturate", "wrap"});
  } else if (name == "rounding") {
    problem.epilogue.rounding = chosen<Rounding>(name, value, {"nearest_even", "stochastic"});
  } else if (name == "seed") {
    operands.seed = value_of<std::uint64_t>(name, value, "an unsigned integer of 64 bits");
  } else if (name == "b_is_constant") {
    problem.b_is_constant = value_of<bool>(name, value, "True or False");
  } else if (name == "max_processors") {
    options.limits.processors = value_of<std::uint16_t>(name, value, "a count below 65536");
  } else if (name == "max_workspace_bytes") {
    options.limits.workspace_bytes = value_of<std::size_t>(name, value, "a count");
  } else if (name == "kernel") {
    options.kernel = value_of<std::string_view>(name, value, "a name");
  } else if (std::ranges::count(roles, name, &Role::group_keyword) == 0) {
    throw nb::type_error(fmt::format("matmul() has no keyword '{}'", name).c_str());
  }
}

/// A step is its name, then its inputs, then its alpha and beta.
void Product::read_post_op(nb::handle step) {
  const auto parts = nb::cast<nb::tuple>(step);
  PostOp& post_op = problem.epilogue.post_ops.emplace_back(parsed<Op>("post_ops", parts[0]));
  const auto inputs = static_cast<std::size_t>(arity_of(post_op.op).inputs);
  const auto numbers = static_cast<std::size_t>(arity_of(post_op.op).parameters);
  if (parts.size() <= inputs || parts.size() > 1 + inputs + numbers) {
    refuse("post_ops: '{}' takes {} inputs and up to {} parameters, but has {} arguments", name_of(post_op.op), inputs,
           numbers, parts.size() - 1);
  }
  for (std::size_t index = 0; index + 1 < parts.size(); ++index) {
    if (index < inputs) {
      add(first_post_op_role + index, parts[index + 1]);
    } else {
      (index == inputs ? post_op.alpha : post_op.beta) =
          value_of<double>("a parameter of post_ops", parts[index + 1], "a number");
    }
  }
}

/// Beside any float an int is one too, so that a plan takes either.
bool Product::is_whole_bias(std::size_t role, nb::handle number) const {
  const auto is_integer = [](const Argument& matrix) { return matrix.layout.type >= DType::s4; };
  return roles[role].name == "bias" && PyLong_Check(number.ptr()) &&
         std::ranges::all_of(std::span(arguments_).first(3), is_integer);
}

void Product::add(std::size_t role, nb::handle value, Group group) {
  if (roles[role].use != Use::table || !(PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr()))) {
    const bool is_written = roles[role].use == Use::written || roles[role].use == Use::amax;
    add(role, (is_written ? array_of : input_of)(roles[role].name, value), group);
    return;
  }
  arguments_.push_back({.role = role,
                        .post_op = problem.epilogue.post_ops.size() - 1,
                        .layout = {.type = is_whole_bias(role, value) ? DType::s32 : DType::f64},
                        .placement = {.over = roles[role].over, .batch_strides = Extents(shapes_.batch.size())},
                        .number = nb::cast<double>(value)});
}

void Product::add(std::size_t role, const Array& array, Group group) {
  const auto& [name, over, use, bind, group_keyword] = roles[role];
  check_same_device(name, array, "a", device);
  if (use == Use::amax &&
      (array.type != DType::f32 || array.shape.size() > 1 || (!array.shape.empty() && array.shape[0] != 1))) {
    refuse("amax must be a float32 array of the shape () or (1,)");
  }
  arguments_.push_back(
      {.role = role,
       .post_op = problem.epilogue.post_ops.size() - 1,
       .layout = {.type = array.type, .conjugate = array.conjugate, .packing = array.packing},
       .placement = shapes_.place(name, use == Use::amax ? Array{} : array, over, group, use == Use::written),
       .data = array.data,
       .owner = array.owner});
}

void Product::assemble() {
  problem.m = shapes_.m;
  problem.n = shapes_.n;
  problem.k = shapes_.k;
  std::ranges::copy(shapes_.batch, problem.batch.extents.begin());
  post_op_inputs_.clear();
  for (const auto& [role, post_op, layout, placement, data, number, owner] : arguments_) {
    Table table = Table::host_scalar(layout.type);
    if (!number) {
      const auto [rows, columns] = shapes_.entries_over(placement.over, placement.group);
      table = {rows, columns, layout, placement.group[0], placement.group[1]};
      table.layout.row_stride = placement.row_stride;
      table.layout.column_stride = placement.column_stride;
      std::ranges::copy(placement.batch_strides, table.layout.batch_strides.begin());
    }
    const bool is_of_post_op = role >= first_post_op_role;
    const Bound bound{table, data, number ? TableData(*number) : TableData(data),
                      is_of_post_op ? &problem.epilogue.post_ops[post_op] : nullptr};
    roles[role].bind(problem, operands, bound);
    if (is_of_post_op) post_op_inputs_.push_back(bound.data);
  }
  operands.post_op_inputs = post_op_inputs_;
}

void Product::conform_to(const Product& planned) {
  const Shapes& most = planned.shapes_;
  check_same_device("a", {.device = device}, "the plan", planned.device);
  if (shapes_.m > most.m || shapes_.n != most.n || shapes_.k != most.k || shapes_.batch != most.batch) {
    refuse(
        "a and b have m = {}, n = {}, k = {} and the batch {}, but the plan is for m <= {}, n = {}, k = {} and {}{}",
        shapes_.m, shapes_.n, shapes_.k, text_of(shapes_.batch), most.m, most.n, most.k, text_of(most.batch),
        shapes_.batch.size() > most.batch.size() ? "; a stack of matrices counts as rows only if it has no gaps" : "");
  }
  const std::array run_strides{&operands.a_batch_strides, &operands.b_batch_strides, &operands.d_batch_strides,
                               &operands.c_batch_strides};
  for (std::size_t index = 0; index < std::min(arguments_.size(), planned.arguments_.size()); ++index) {
    Argument& own = arguments_[index];
    const Argument& theirs = planned.arguments_[index];
    if (own.placement.follows_m() && shapes_.m <= own.placement.group[0]) {
      own.placement.row_stride = theirs.placement.row_stride;
    }
    if (shapes_.m == 0) own.placement = theirs.placement;  // An empty array has any strides.
    // With fewer rows, the matrices of a batch lie closer together.
    if (own.role < run_strides.size() && !shapes_.batch.empty()) {
      std::ranges::copy(own.placement.batch_strides, run_strides[own.role]->emplace().begin());
      own.placement.batch_strides = theirs.placement.batch_strides;
    }
    if (own.layout != theirs.layout || own.placement != theirs.placement) {
      refuse("{} has another dtype, or other strides, than it had when the plan was made", roles[own.role].name);
    }
  }
  operands.m = std::exchange(shapes_.m, most.m);
  assemble();
  if (problem != planned.problem || options.limits != planned.options.limits ||
      options.kernel != planned.options.kernel) {
    refuse("the keywords describe another problem than the plan's; only arrays, alpha, beta and seed may change");
  }
}

void Product::release_arrays() {
  for (Argument& argument : arguments_) argument.owner.reset();
}

Problem Product::aligned_problem() const {
  Problem aligned = problem;
  if (device == on_cpu) return aligned;
  aligned.a.alignment = alignment_of(operands.a);
  aligned.b.alignment = alignment_of(operands.b);
  aligned.d.alignment = alignment_of(operands.d);
  if (aligned.c) aligned.c->alignment = alignment_of(operands.c);
  return aligned;
}

}  // namespace gemmsmith::python
