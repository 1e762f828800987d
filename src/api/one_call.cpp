// Plans and runs in one call.
#include <algorithm>
#include <bit>
#include <memory>

#include "api/device_state.hpp"
#include "gemmsmith/matmul.hpp"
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
  problem.d.alignment = alignment_of(backend, problem.d, operands.d);
  if (problem.c) {
    problem.c->alignment = alignment_of(backend, *problem.c, operands.c);
  } else {
    problem.d.alignment = std::min(problem.d.alignment, alignment_of(backend, problem.d, operands.c));
  }
  if (operands.workspace.memory.base != nullptr) {
    options.limits.workspace_bytes = std::min(options.limits.workspace_bytes, operands.workspace.bytes);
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
