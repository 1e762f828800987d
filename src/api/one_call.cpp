// Plans and runs in one call.
#include <algorithm>
#include <bit>
#include <memory>

#include "api/device_state.hpp"
#include "gemmsmith/matmul.hpp"
#include "problem/types.hpp"
#include "support/fail.hpp"

namespace gemmsmith {
namespace {

using namespace detail;

/// No more than the device's kernels can use, so that a call shares its plans and tuning results with a plain Problem.
int alignment_of(const Backend& backend, const Layout& layout, ConstMemory memory) {
  if (layout.pointer_array) return layout.alignment == 0 ? 1 : layout.alignment;
  const std::uintptr_t place = backend.place_of("an operand", memory, {}).address;
  const auto useful = static_cast<unsigned>(backend.default_alignment());
  return static_cast<int>(1U << static_cast<unsigned>(std::countr_zero(place | useful)));
}

/// Whether B is A's transpose and nothing else breaks the symmetry of D, so that one triangle is enough.
bool gains_from_symmetry(const Device& device, const Problem& problem, const Operands& operands) {
  // A second pass costs more than it saves on a small product. But tensor cores add the pieces of f32 in an order that
  // is not symmetric, and callers count on a Gram matrix that is.
  const bool has_pieces = part_of(problem.a.type) == DType::f32 && problem.k >= 32 &&
                          !permits_tf32(problem.numerics.math) && problem.numerics.math != Math::ieee;
  const auto m = static_cast<double>(problem.m);
  const double multiply_adds = m * m * static_cast<double>(problem.k) * static_cast<double>(problem.batch.count());
  const bool is_large =
      problem.m >= 1024 && problem.k >= 1024 && multiply_adds >= (bits_of(problem.a.type) < 64 ? 0x1p36 : 0);
  if (problem.m != problem.n || device.kind() != Device::Kind::cuda || !(has_pieces || is_large)) return false;
  Layout b = transposed(problem.b);
  // The stride along an extent of 1 is anything.
  for (std::size_t index = 0; index < max_batch_rank; ++index) {
    if (problem.batch[index] <= 1) b.batch_strides[index] = problem.a.batch_strides[index];
  }
  const bool has_formula = problem.epilogue != Epilogue{} || problem.grouping != Grouping::none ||
                           problem.a_stored_rows || problem.a_quantization != Quantization{} ||
                           problem.b_quantization != Quantization{} || problem.d_quantization != Quantization{};
  return b == problem.a && address(operands.a) == address(operands.b) && operands.beta == 0.0 && !has_formula &&
         !changes_geometry(operands) && problem.d_triangle == Triangle::none && !problem.d_is_mirrored &&
         problem.numerics.reproducibility != Reproducibility::invariant;
}

/// The gates' weights share B's layout, and so its alignment.
void align_gate(const Backend& backend, Layout& b, Gate& gate, const Operands& operands) {
  const Place values = backend.place_of("B", operands.b, {});
  const Place gates = backend.place_of("the gates' B", operands.gate->b, {});
  gate.is_interleaved = b.column_stride == 2 && b.packing == 0 && !b.pointer_array && bits_of(b.type) == 16 &&
                        values == Place{gates.buffer, gates.address + 2};
  const int alignment = alignment_of(backend, b, operands.gate->b);
  b.alignment = gate.is_interleaved ? alignment : std::min(alignment, b.alignment);
}

}  // namespace

void matmul(const Device& device, Problem problem, Operands operands, const Stream& stream, PlanOptions options,
            const Allocator& allocator) {
  const bool has_allocator = allocator.allocate != nullptr;
  if (has_allocator != (allocator.release != nullptr)) {
    refuse("matmul: an allocator needs both its functions, allocate and release");
  }
  const Backend& backend = Access::backend(device);
  problem.a.alignment = alignment_of(backend, problem.a, operands.a);
  problem.b.alignment = alignment_of(backend, problem.b, operands.b);
  if (problem.epilogue.gate && operands.gate != nullptr)
    align_gate(backend, problem.b, *problem.epilogue.gate, operands);
  problem.d.alignment = alignment_of(backend, problem.d, operands.d);
  if (problem.c) {
    problem.c->alignment = alignment_of(backend, *problem.c, operands.c);
  } else {
    problem.d.alignment = std::min(problem.d.alignment, alignment_of(backend, problem.d, operands.c));
  }
  if (operands.workspace.memory.base != nullptr) {
    options.limits.workspace_bytes = std::min(options.limits.workspace_bytes, operands.workspace.bytes);
  }

  if (options.kernel.empty() && gains_from_symmetry(device, problem, operands)) {
    problem.d_triangle = Triangle::lower;
    problem.d_is_mirrored = true;
  }

  options.stream = stream.handle;
  const auto plan = Access::planner(device).plan(problem, options, allocator);
  const std::size_t bytes = plan->candidate.workspace_bytes;
  const auto release = [&](void* memory) {
    if (has_allocator) {
      allocator.release(allocator.context, memory, stream.handle);
    } else {
      backend.release_on(stream.handle, memory);
    }
  };
  std::unique_ptr<void, decltype(release)> scratch(nullptr, release);
  if (bytes != 0 && operands.workspace.memory.base == nullptr) {
    scratch.reset(has_allocator ? allocator.allocate(allocator.context, bytes, stream.handle)
                                : backend.allocate_on(stream.handle, bytes));
    if (!scratch) {
      fail(Status::out_of_memory, "matmul: the allocator has no ", bytes, " bytes of workspace; set a workspace limit");
    }
    operands.workspace = {scratch.get(), bytes};
  }
  plan->run(backend, operands, stream);
}

}  // namespace gemmsmith
