#include "plan/prepared.hpp"

#include <cmath>

#include "numerics/host_formats.hpp"
#include "plan/address_checks.hpp"
#include "problem/types.hpp"
#include "support/fail.hpp"
#include "support/integers.hpp"
#include "support/log.hpp"

namespace gemmsmith::detail {
namespace {

bool has_same_places(const Layout& left, const Layout& right) {
  return facts(left.type).bits == facts(right.type).bits && left.row_stride == right.row_stride &&
         left.column_stride == right.column_stride && left.batch_strides == right.batch_strides &&
         left.pointer_array == right.pointer_array;
}

void replace_batch_strides(const char* name, Layout& layout, const Batch& batch,
                           const std::optional<BatchStrides>& strides) {
  if (!strides) return;
  for (std::size_t index = 0; index < max_batch_rank; ++index) {
    if (batch[index] <= 1) continue;
    const std::int64_t stride = (*strides)[index];
    if (!layout.pointer_array && stride_alignment(stride, layout.type) < layout.alignment) {
      refuse("matmul: a batch stride of ", stride, " breaks the alignment of ", layout.alignment, " bytes that ", name,
             " was planned with; plan with a smaller Layout::alignment");
    }
    layout.batch_strides[index] = stride;
  }
}

/// The planned geometry with the changes that one run asks for.
Geometry adjust(const Task& task, const Operands& operands) {
  Geometry geometry = static_cast<const Geometry&>(task);
  geometry.m = operands.m.value_or(task.m);
  if (geometry.m < 0 || geometry.m > task.m) {
    refuse("matmul: the run asks for m = ", geometry.m, ", but the plan takes 0 to ", task.m, "; plan for the largest");
  }
  if (geometry.m != task.m && task.triangle != Triangle::none)
    refuse("matmul: the run asks for m = ", geometry.m, ", but a plan for a triangle takes only its own ", task.m);
  if (operands.alpha == 0.0) geometry.k = 0;
  replace_batch_strides("A", geometry.a, task.batch, operands.a_batch_strides);
  replace_batch_strides("B", geometry.b, task.batch, operands.b_batch_strides);
  replace_batch_strides("D", geometry.d, task.batch, operands.d_batch_strides);
  if (!task.has_own_c) geometry.c = geometry.d;
  replace_batch_strides("C", geometry.c, task.batch, operands.c_batch_strides);
  if (operands.d_batch_strides && (task.formula.gate_gradient || task.formula.find(Role::output_scale) != nullptr)) {
    refuse("matmul: a run cannot change D's batch strides under a gate's gradient or an output scale; plan with ",
           "those that it needs");
  }
  const auto splits_bytes = [](const Layout& layout) {
    return is_four_bits(layout.type) && layout.batch_strides[0] % 2 != 0;
  };
  if (task.grouping != Grouping::none &&
      ((splits_bytes(geometry.a) && !splits_bytes(task.a)) || (splits_bytes(geometry.b) && !splits_bytes(task.b))))
    refuse("matmul: the groups were planned to start on whole bytes, but the run's batch stride of nibbles is odd");
  check_addressing(geometry);
  return geometry;
}

void check_whole(const char* name, double value, int bits) {
  if (!is_whole(value, bits)) {
    refuse("matmul: ", name, " is ", value, ", but must be a whole number of ", bits, " bits here",
           bits == bits_exact_in_double ? "; a product that is integer throughout takes a fraction as a scale" : "");
  }
}

/// The type of the sums was chosen for zero points within their operands' ranges.
void check_range(Role role, double zero_point, DType type) {
  const auto code = static_cast<int>(type);
  if (zero_point < static_cast<double>(least_integer_of(code)) ||
      zero_point > static_cast<double>(largest_integer_of(code)))
    refuse("matmul: ", name_of(role), " is ", zero_point, ", which is outside the range of ", name_of(type));
}

/// Whether an input of the epilogue is D itself. Each element is then read before it is replaced.
bool is_in_place(const Auxiliary& auxiliary, Place place, const Placed& d) {
  const auto same_stride = [](std::int64_t extent, std::int64_t own, std::int64_t theirs) {
    return extent <= 1 || own == theirs;
  };
  const Layout& layout = auxiliary.layout;
  return auxiliary.role == Role::post_op_input && place == d.place && !auxiliary.is_grouped() &&
         facts(layout.type).bits == facts(d.layout.type).bits && layout.batch_strides == d.layout.batch_strides &&
         layout.pointer_array == d.layout.pointer_array &&
         same_stride(d.rows, layout.row_stride, d.layout.row_stride) &&
         same_stride(d.columns, layout.column_stride, d.layout.column_stride);
}

/// An empty k leaves the tables of the inputs unread.
bool is_read(const Auxiliary& auxiliary, const Geometry& geometry) {
  return geometry.k != 0 || !describes_an_input(auxiliary.role);
}

void check_host_value(const Auxiliary& auxiliary, const Geometry& geometry, const std::optional<double>& value) {
  if (is_read(auxiliary, geometry) && auxiliary.on_host != value.has_value()) {
    refuse("matmul: ", name_of(auxiliary.role), " was planned as ", auxiliary.on_host ? "a host scalar" : "an array",
           ", but the run gives ", auxiliary.on_host ? "no number" : "a number");
  }
  if (auxiliary.on_host && is_integer(auxiliary.layout.type))
    check_whole(name_of(auxiliary.role), value.value_or(0), 32);
  if (value && (auxiliary.role == Role::a_zero_point || auxiliary.role == Role::b_zero_point))
    check_range(auxiliary.role, *value, auxiliary.is_of_a() ? geometry.a.type : geometry.b.type);
}

/// With `takes_twins`, a gate's own take the place of the others.
void gather_auxiliaries(const Formula& formula, const Geometry& geometry, const Operands& operands, bool takes_twins,
                        AuxiliaryData* gathered) {
  const std::vector<Auxiliary>& auxiliaries = formula.auxiliaries;
  if (const auto wanted = std::ranges::count(auxiliaries, Role::post_op_input, &Auxiliary::role);
      wanted != 0 && wanted != std::ssize(operands.post_op_inputs)) {
    refuse("matmul: the post-ops take ", wanted, " inputs, but the run gives ", operands.post_op_inputs.size());
  }
  std::size_t post_op_inputs = 0;
  for (const Auxiliary& auxiliary : auxiliaries) {
    const RoleFacts& role = facts(auxiliary.role);
    const TableData data = auxiliary.role == Role::post_op_input             ? operands.post_op_inputs[post_op_inputs++]
                           : takes_twins && formula.has_twin(auxiliary.role) ? role.twin_data(operands)
                                                                             : role.data(operands);
    check_host_value(auxiliary, geometry, data.value);
    *gathered++ = {data.memory, data.value.value_or(0),
                   auxiliary.role == Role::old_d ? &geometry.d.batch_strides : &auxiliary.layout.batch_strides};
  }
}

/// Checks that nothing written overlaps anything else. `others` are the operands that this run touches, or null, with
/// the workspace first and D last. With a gate, `gathered` has a second list of data after the first.
void check_auxiliaries(const Formula& formula, const Geometry& geometry, const Backend& backend,
                       std::initializer_list<const Placed*> others, const AuxiliaryData* gathered) {
  const std::size_t listed = formula.auxiliaries.size();
  const std::size_t count = formula.gate ? 2 * listed : listed;
  const auto auxiliary_at = [&](std::size_t index) -> const Auxiliary& {
    return formula.auxiliaries[index < listed ? index : index - listed];
  };
  const Placed& d = **std::prev(others.end());
  const auto with_placed = [&](std::size_t index, auto use) {
    const Auxiliary& auxiliary = auxiliary_at(index);
    if (index >= listed && !formula.has_twin(auxiliary.role)) return;
    if (auxiliary.on_host || auxiliary.role == Role::old_d || !is_read(auxiliary, geometry)) return;
    const auto [layout, rows, columns, batch] = footprint_of(auxiliary, geometry);
    const Bounds bounds = bounds_of(footprint_at_address(layout, rows, columns, batch));
    use(Placed{name_of(auxiliary.role), backend.place_of(name_of(auxiliary.role), gathered[index].memory, bounds),
               layout, rows, columns, batch, bounds});
  };
  for (std::size_t index = 0; index < count; ++index) {
    with_placed(index, [&](const Placed& own) {
      if (is_output(auxiliary_at(index).role)) {
        check_address(own, backend);
      } else {
        check_input_address(own, backend);
      }
      if (!is_in_place(auxiliary_at(index), own.place, d)) check_apart(d, own);
      if (const Placed* const workspace = *others.begin()) check_apart(*workspace, own);
    });
  }
  for (std::size_t index = 0; index < count; ++index) {
    if (!is_output(auxiliary_at(index).role)) continue;
    with_placed(index, [&](const Placed& written) {
      check_apart_from_all(written, others);
      for (std::size_t other = 0; other < count; ++other) {
        if (other != index) with_placed(other, [&](const Placed& placed) { check_apart(written, placed); });
      }
    });
  }
}

void check_gate_factor(const NormalGate& gate, const Placed& twin, const Placed& b, const Backend& backend) {
  check_input_address(twin, backend);
  const auto element = static_cast<unsigned>(bytes_of(b.layout.type));
  if (gate.is_interleaved &&
      (Place{twin.place.buffer, twin.place.address + element} != b.place || twin.place.address % max_alignment != 0)) {
    refuse("matmul: the plan was promised interleaved gates, but they do not start one element before B, on a 16-byte ",
           "boundary; plan without Gate::is_interleaved, or call matmul()");
  }
}

[[gnu::always_inline]] inline void check_and_launch(const Prepared& plan, const Backend& backend,
                                                    const Geometry& geometry, const OperandBounds& bounds,
                                                    const Operands& operands, const Stream& stream) {
  if ((operands.alpha.imag() != 0 || operands.beta.imag() != 0) && !facts(geometry.d.type).is_complex) {
    refuse("matmul: alpha is (", operands.alpha.real(), ",", operands.alpha.imag(), ") and beta is (",
           operands.beta.real(), ",", operands.beta.imag(), "), but the operands are real");
  }
  const bool reads_inputs = geometry.k != 0;
  const bool reads_c = operands.beta != 0.0;
  const bool d_is_c = operands.c.base == nullptr && !plan.task.has_own_c;
  const Formula& formula = plan.task.formula;
  if (formula.either_gate() && operands.gate == nullptr)
    refuse("matmul: the problem has a gate, but the run gives no GateOperands");
  if (formula.gate && reads_c) refuse("matmul: a gated product has no C, so beta must be 0");
  if (plan.is_integer_throughout) {
    check_whole("alpha", operands.alpha.real(), bits_exact_in_double);
    check_whole("beta", operands.beta.real(), bits_exact_in_double);
  }
  Arguments arguments{.a = operands.a,
                      .b = operands.b,
                      .c = d_is_c ? ConstMemory(operands.d) : operands.c,
                      .d = operands.d,
                      .alpha = reads_inputs ? operands.alpha : 0.0,
                      .beta = operands.beta,
                      .workspace = operands.workspace.memory,
                      .stream = stream.handle,
                      .seed = operands.seed};
  if (geometry.is_empty()) {
    backend.launch(nullptr, geometry, arguments, stream);
    return;
  }

  const Place a_place = place_if(reads_inputs, backend, "A", arguments.a, bounds.a);
  const Place b_place = place_if(reads_inputs, backend, "B", arguments.b, bounds.b);
  const Place c_place = place_if(reads_c, backend, "C", arguments.c, bounds.c);
  const Place d_place = backend.place_of("D", arguments.d, bounds.d);
  const Placed a{"A", a_place, geometry.a, geometry.rows_of_a(), geometry.k, geometry.batch, bounds.a};
  const Placed b{"B", b_place, geometry.b, geometry.k, geometry.n, geometry.batch, bounds.b};
  const Placed c{"C", c_place, geometry.c, geometry.m, geometry.n, geometry.batch, bounds.c};
  const Placed d{"D", d_place, geometry.d, geometry.m, geometry.n, geometry.batch, bounds.d};
  check_address(d, backend);
  if (reads_inputs) {
    check_input_address(a, backend);
    check_input_address(b, backend);
    check_apart(d, a);
    check_apart(d, b);
  }
  if (reads_c) {
    check_input_address(c, backend);
    if (c.place != d.place || !has_same_places(c.layout, d.layout)) check_apart(d, c);
  }
  static constexpr Layout words = Layout::row_major(DType::f32, 0);
  static constexpr Batch single;
  const Bounds used{0, static_cast<std::int64_t>(plan.candidate.workspace_bytes)};
  const Place scratch = place_if(used.end != 0, backend, "the workspace", arguments.workspace, used);
  const Placed workspace{"the workspace", scratch, words, 1, used.end / bytes_of(words.type), single, used};
  const Placed* const read_a = reads_inputs ? &a : nullptr;
  const Placed* const read_b = reads_inputs ? &b : nullptr;
  const Placed* const read_c = reads_c ? &c : nullptr;
  Placed twin = b;
  const Placed* read_twin = nullptr;
  if (formula.gate && reads_inputs) {
    twin.name = "the gates' B";
    arguments.gate_factor = operands.gate->b;
    twin.place = backend.place_of(twin.name, arguments.gate_factor, bounds.b);
    check_gate_factor(*formula.gate, twin, b, backend);
    check_apart(d, twin);
    read_twin = &twin;
  }
  if (used.end != 0) check_workspace(operands.workspace, workspace, {read_a, read_b, read_twin, read_c, &d});
  alignas(AuxiliaryData) std::array<std::byte, 2 * max_auxiliaries * sizeof(AuxiliaryData)>
      auxiliary_storage;  // Too long to clear on each run.
  if (!formula.auxiliaries.empty()) {
    auto* const auxiliaries = reinterpret_cast<AuxiliaryData*>(auxiliary_storage.data());
    gather_auxiliaries(formula, geometry, operands, false, auxiliaries);
    if (formula.gate) {
      gather_auxiliaries(formula, geometry, operands, true, auxiliaries + formula.auxiliaries.size());
      arguments.gate_auxiliaries = auxiliaries + formula.auxiliaries.size();
    }
    check_auxiliaries(formula, geometry, backend,
                      {used.end != 0 ? &workspace : nullptr, read_a, read_b, read_twin, read_c, &d}, auxiliaries);
    arguments.auxiliaries = auxiliaries;
  }
  if (is_logged(Level::calls)) {
    log(Level::calls, "run ", describe(plan.task), " with m=", geometry.m, " alpha=", operands.alpha.real(),
        " beta=", operands.beta.real(), " on ", backend.name(), ": ", plan.candidate.name());
  }
  backend.launch(plan.kernel.get(), geometry, arguments, stream);
}

}  // namespace

OperandBounds::OperandBounds(const Geometry& geometry)
    : a(bounds_of(footprint_at_address(geometry.a, geometry.rows_of_a(), geometry.k, geometry.batch))),
      b(bounds_of(footprint_at_address(geometry.b, geometry.k, geometry.n, geometry.batch))),
      c(bounds_of(footprint_at_address(geometry.c, geometry.m, geometry.n, geometry.batch))),
      d(bounds_of(footprint_at_address(geometry.d, geometry.m, geometry.n, geometry.batch))) {}

void Prepared::run_checked(const Backend& backend, const Operands& operands, const Stream& stream) const {
  if (!changes_geometry(operands) && operands.alpha != 0.0) {
    check_and_launch(*this, backend, task, bounds, operands, stream);
  } else {
    const Geometry geometry = adjust(task, operands);
    check_and_launch(*this, backend, geometry, OperandBounds(geometry), operands, stream);
  }
}

}  // namespace gemmsmith::detail
