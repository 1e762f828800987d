#include "python/native/product.hpp"

#include <fmt/format.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/complex.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <bit>

#include "python/native/roles.hpp"
#include "python/native/workspace.hpp"
#include "workload/refuse.hpp"

namespace gemmsmith::python {
namespace {

using workload::refuse;

std::size_t first_post_op_role() { return roles().size() - 2; }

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

template <class Enumeration>
Enumeration chosen(std::string_view name, nb::handle object,
                   std::initializer_list<std::pair<std::string_view, Enumeration>> choices) {
  const auto word = value_of<std::string_view>(name, object, "a name");
  std::vector<std::string_view> words;
  for (const auto& [choice, value] : choices) {
    if (choice == word) return value;
    words.push_back(choice);
  }
  refuse("{} is '{}'; use one of {}", name, word, fmt::join(words, ", "));
}

bool is_integer(DType type) {
  using enum DType;
  return std::ranges::count(std::array{s4, u4, s8, u8, s16, s32, s64}, type) != 0;
}

Group group_for(const Role& role, const nb::dict& keywords, std::int64_t k) {
  if (role.group_keyword.empty()) return {1, 1};
  const nb::object given = keywords.get(role.group_keyword.data(), nb::none());
  const Group group = given.is_none() ? Group{1, 1} : group_of(role.group_keyword, given);
  if (role.name != "a_group_sums") return group;
  return {1, group[0] == 1 ? std::max<std::int64_t>(k, 1) : group[0]};
}

/// The length of a vector of indices, if the keyword is given.
std::optional<std::int64_t> count_of(const char* name, const nb::dict& keywords) {
  if (!keywords.contains(name)) return std::nullopt;
  const Array indices = array_of(name, keywords[name]);
  check_indices(name, indices);
  return indices.shape[0];
}

Gate gate_of(std::string_view name, nb::handle value) {
  const auto [activation, alpha, limit, offset] =
      value_of<std::tuple<nb::object, std::optional<double>, double, double>>(name, value, "a name and three numbers");
  return {parsed<Op>(name, activation), alpha, limit, offset};
}

std::uintptr_t address_in(ConstMemory memory) { return reinterpret_cast<std::uintptr_t>(memory.base); }

int alignment_of(ConstMemory memory) { return 1 << std::countr_zero(address_in(memory) | 16U); }

}  // namespace

Group group_of(std::string_view name, nb::handle value) {
  const auto group = value_of<Group>(name, value, "a pair of sizes");
  if (group[0] < 1 || group[1] < 1) refuse("{} is ({}, {}), but its sizes must be positive", name, group[0], group[1]);
  return group;
}

Product::Product(nb::handle a, nb::handle b, nb::handle out, const nb::dict& keywords, const Product* planned)
    : Product(array_of("a", a), array_of("b", b), out, keywords, planned) {}

Product::Product(const Array& a, const Array& b, nb::handle out, const nb::dict& keywords, const Product* planned)
    : device(a.device), shapes_(a.shape, b.shape, count_of("offsets", keywords), count_of("a_rows", keywords)) {
  options.stream = a.stream;
  arguments_.reserve(3 + keywords.size());
  add(0, a);
  add(1, b);
  add(2, out);
  for (const auto [key, value] : keywords) {
    const auto name = nb::cast<std::string_view>(key);
    if (name == "post_ops") {
      for (const nb::handle step : value) read_post_op(step);
    } else if (const auto role = std::ranges::find(roles(), name, &Role::name); role == roles().end()) {
      read_option(name, value);
    } else {
      add(static_cast<std::size_t>(role - roles().begin()), value, group_for(*role, keywords, shapes_.k));
    }
  }
  check_twins();
  if (!shapes_.batch.empty() && shapes_.grouping == Grouping::none && !shapes_.stored_rows) {
    std::vector<Placement*> placements(arguments_.size());
    std::ranges::transform(arguments_, placements.begin(), [](Argument& one) { return &one.placement; });
    // An element's random bits depend on its row, which must then not depend on the strides.
    const bool keeps_rows = problem.epilogue.rounding == Rounding::stochastic;
    shapes_.simplify(placements, keeps_rows ? shapes_.batch.size() : planned ? planned->shapes_.batch.size() : 0);
  }
  assemble();
  if (planned) conform_to(*planned);
}

void Product::read_option(std::string_view name, nb::handle value) {
  if (name == "alpha" || name == "beta") {
    (name == "alpha" ? operands.alpha : operands.beta) = value_of<Scalar>(name, value, "a number");
  } else if (name == "math") {
    problem.numerics.math = parsed<Math>(name, value);
  } else if (name == "accumulation") {
    problem.numerics.accumulation = parsed<Accumulation>(name, value);
  } else if (name == "reproducibility") {
    problem.numerics.reproducibility = parsed<Reproducibility>(name, value);
  } else if (name == "overflow") {
    problem.epilogue.overflow = chosen<Overflow>(
        name, value, {{"standard", Overflow::standard}, {"saturate", Overflow::saturate}, {"wrap", Overflow::wrap}});
  } else if (name == "rounding") {
    problem.epilogue.rounding =
        chosen<Rounding>(name, value, {{"nearest_even", Rounding::nearest_even}, {"stochastic", Rounding::stochastic}});
  } else if (name == "gate") {
    problem.epilogue.gate = gate_of(name, value);
  } else if (name == "gate_gradient") {
    problem.epilogue.gate_gradient = {.gate = gate_of(name, value)};
  } else if (name == "power_of_two") {
    if (value_of<bool>(name, value, "True or False")) problem.epilogue.output_scale = {.is_power_of_two = true};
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
  } else if (std::ranges::count(roles(), name, &Role::group_keyword) == 0) {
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
      add(first_post_op_role() + index, parts[index + 1]);
    } else {
      (index == inputs ? post_op.alpha : post_op.beta) =
          value_of<double>("a parameter of post_ops", parts[index + 1], "a number");
    }
  }
}

void Product::check_twins() const {
  for (const Argument& argument : arguments_) {
    const Role& role = roles()[argument.role];
    if (role.twin.empty()) continue;
    const auto twin =
        std::ranges::find(arguments_, role.twin, [](const Argument& one) { return roles()[one.role].name; });
    if (twin == arguments_.end()) refuse("{} is given, so {} must be too", role.name, role.twin);
    if (twin->layout != argument.layout || twin->placement != argument.placement ||
        twin->number.has_value() != argument.number.has_value()) {
      refuse("{} must have the dtype, the shape and the strides of {}", role.name, role.twin);
    }
  }
}

/// Beside any float an int is one too, so that a plan takes either.
bool Product::is_whole_bias(std::size_t role, nb::handle number) const {
  return roles()[role].name == "bias" && PyLong_Check(number.ptr()) &&
         std::ranges::all_of(std::span(arguments_).first(3),
                             [](const Argument& matrix) { return is_integer(matrix.layout.type); });
}

void Product::add(std::size_t role, nb::handle value, Group group) {
  if (roles()[role].use != Use::table || !(PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr()))) {
    add(role, array_of(roles()[role].name, value), group);
    return;
  }
  arguments_.push_back({.role = role,
                        .post_op = problem.epilogue.post_ops.size() - 1,
                        .layout = {.type = is_whole_bias(role, value) ? DType::s32 : DType::f64},
                        .placement = {.over = roles()[role].over, .batch_strides = Extents(shapes_.batch.size())},
                        .number = nb::cast<double>(value)});
}

void Product::add(std::size_t role, const Array& array, Group group) {
  const auto& [name, over, use, attach, describe, group_keyword, twin] = roles()[role];
  check_same_device(name, array, "a", device);
  if (use == Use::amax &&
      (array.type != DType::f32 || array.shape.size() > 1 || (!array.shape.empty() && array.shape[0] != 1))) {
    refuse("amax must be a float32 array of the shape () or (1,)");
  }
  arguments_.push_back({.role = role,
                        .post_op = problem.epilogue.post_ops.size() - 1,
                        .layout = {.type = array.type, .conjugate = array.conjugate, .packing = array.packing},
                        .placement = shapes_.place(name, use == Use::amax || use == Use::indices ? Array{} : array,
                                                   over, group, use == Use::written),
                        .data = array.data,
                        .owner = array.owner});
}

void Product::assemble() {
  problem.m = shapes_.m;
  problem.n = shapes_.n;
  problem.k = shapes_.k;
  problem.grouping = shapes_.grouping;
  problem.a_stored_rows = shapes_.stored_rows;
  std::ranges::copy(shapes_.batch, problem.batch.extents.begin());
  for (const auto& [role, post_op, layout, placement, data, number, owner] : arguments_) {
    if (roles()[role].describe == nullptr) continue;
    Table table = Table::host_scalar(layout.type);
    if (!number) {
      const auto [rows, columns] = shapes_.entries_over(placement.over, placement.group);
      table = {rows, columns, layout, placement.group[0], placement.group[1]};
      table.layout.row_stride = placement.row_stride;
      table.layout.column_stride = placement.column_stride;
      std::ranges::copy(placement.batch_strides, table.layout.batch_strides.begin());
    }
    roles()[role].describe(problem, table,
                           role >= first_post_op_role() ? &problem.epilogue.post_ops[post_op] : nullptr);
  }
  bind(operands, attachments_, [&](std::size_t index) { return arguments_[index].data; });
}

std::vector<void*> Product::addresses() const {
  std::vector<void*> addresses(arguments_.size());
  std::ranges::transform(arguments_, addresses.begin(), &Argument::data);
  return addresses;
}

void Product::attach_argument(std::size_t index, void* memory, Operands& to, Attachments& attachments) const {
  const Argument& argument = arguments_[index];
  if (const auto attach = roles()[argument.role].attach) {
    attach(to, attachments.gate, memory, argument.number);
  } else {
    attachments.post_op_inputs.push_back(argument.number ? TableData(*argument.number) : TableData(memory));
  }
}

void Product::compute(nb::handle allocate) const {
  WorkspaceSource(allocate, device).lend([&](const Allocator& allocator) {
    matmul(open_device(device), problem, operands, options.stream, options, allocator);
  });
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
      refuse("{} has another dtype, or other strides, than it had when the plan was made", roles()[own.role].name);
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
  const ConstMemory gates = attachments_.gate.b;
  if (auto& gate = aligned.epilogue.gate) {
    gate->is_interleaved = problem.b.column_stride == 2 && problem.b.packing == 0 && bits_of(problem.b.type) == 16 &&
                           address_in(operands.b) == address_in(gates) + 2;
  }
  if (device == on_cpu) return aligned;
  aligned.a.alignment = alignment_of(operands.a);
  aligned.b.alignment = alignment_of(operands.b);
  if (const auto& gate = aligned.epilogue.gate) {
    aligned.b.alignment = std::min(alignment_of(gates), gate->is_interleaved ? 16 : aligned.b.alignment);
  }
  aligned.d.alignment = alignment_of(operands.d);
  if (aligned.c) aligned.c->alignment = alignment_of(operands.c);
  return aligned;
}

}  // namespace gemmsmith::python
