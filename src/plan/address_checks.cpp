#include "plan/address_checks.hpp"

namespace gemmsmith::detail {

void refuse_address(const Placed& operand) {
  if (operand.place == Place{}) refuse("matmul: ", operand.name, " is a null pointer");
  const std::uintptr_t place = operand.place.address;
  const int least = natural_alignment(operand.layout.type);
  if (place % static_cast<unsigned>(least) != 0) {
    refuse("matmul: ", operand.name, formatted(" is at {:#x}", place), ", but ", name_of(operand.layout.type),
           " elements must be aligned to ", least, " bytes");
  }
  refuse("matmul: ", operand.name, formatted(" is at {:#x}", place), ", but the plan was promised an alignment of ",
         operand.layout.alignment, " bytes; plan with a smaller Layout::alignment, or call matmul()");
}

/// Only the CPU's pointers can be looked at without waiting for the device.
void check_pointer_array(const Placed& operand, const Backend& backend) {
  if (operand.place == Place{}) refuse_address(operand);
  if (operand.place.address % alignof(void*) != 0) {
    refuse("matmul: the array of pointers to ", operand.name, " must be aligned to ", alignof(void*), " bytes");
  }
  if (backend.kind() != Device::Kind::cpu) return;
  const auto* const pointers =
      reinterpret_cast<const void* const*>(operand.place.address);  // NOLINT(performance-no-int-to-ptr)
  for (std::int64_t index = 0; index < operand.batch.count(); ++index) {
    const void* const pointer = pointers[batch_offset(operand.batch, operand.layout.batch_strides, index)];
    if (pointer == nullptr ||
        reinterpret_cast<std::uintptr_t>(pointer) % static_cast<unsigned>(operand.layout.alignment) != 0) {
      refuse("matmul: matrix ", index, " of ", operand.name, " is at ", pointer,
             "; it must be at a nonzero multiple of ", operand.layout.alignment, " bytes");
    }
  }
}

void check_workspace(const Workspace& workspace, const Placed& placed, std::initializer_list<const Placed*> operands) {
  constexpr int workspace_alignment = 16;
  const auto needed = static_cast<std::size_t>(placed.bounds.end);
  if (workspace.memory.base == nullptr || workspace.bytes < needed) {
    refuse("matmul: the workspace has ", workspace.memory.base == nullptr ? 0 : workspace.bytes,
           " bytes, but the plan needs ", needed, "; see Plan::workspace_bytes(), or plan with a workspace limit");
  }
  if (placed.place.address % workspace_alignment != 0) {
    refuse("matmul: the workspace must be aligned to ", workspace_alignment, " bytes");
  }
  check_apart_from_all(placed, operands);
}

}  // namespace gemmsmith::detail
