// Checks of where a run's operands lie: their alignment, and that nothing written overlaps anything else.
#pragma once

#include <initializer_list>

#include "backend/backend.hpp"
#include "problem/footprint.hpp"
#include "problem/types.hpp"
#include "support/fail.hpp"

namespace gemmsmith::detail {

/// An operand at its address.
struct Placed {
  const char* name;
  Place place;
  const Layout& layout;
  std::int64_t rows;
  std::int64_t columns;
  const Batch& batch;
  const Bounds& bounds;
};

/// An operand that a run does not touch may be anything, so it is not looked at.
inline Place place_if(bool is_used, const Backend& backend, const char* name, ConstMemory memory,
                      const Bounds& bounds) {
  return is_used ? backend.place_of(name, memory, bounds) : Place{};
}

[[noreturn]] void refuse_address(const Placed& operand);
void check_pointer_array(const Placed& operand, const Backend& backend);
/// `placed` is the part of the workspace that the plan uses. Null `operands` are skipped.
void check_workspace(const Workspace& workspace, const Placed& placed, std::initializer_list<const Placed*> operands);

[[gnu::always_inline]] inline void check_address(const Placed& operand, const Backend& backend) {
  if (operand.layout.pointer_array) [[unlikely]] {
    check_pointer_array(operand, backend);
    return;
  }
  const auto low_bits = static_cast<std::uintptr_t>(operand.layout.alignment - 1);
  if (operand.place == Place{} || (operand.place.address & low_bits) != 0) refuse_address(operand);
}

/// The CPU reads elements at any address, as those of a mapped file may be, unless the plan was promised more.
[[gnu::always_inline]] inline void check_input_address(const Placed& operand, const Backend& backend) {
  const Layout& layout = operand.layout;
  if ((operand.place.address & static_cast<std::uintptr_t>(layout.alignment - 1)) != 0 && !layout.pointer_array &&
      backend.kind() == Device::Kind::cpu && layout.alignment <= natural_alignment(layout.type)) [[unlikely]] {
    return;
  }
  check_address(operand, backend);
}

[[gnu::always_inline]] inline void check_apart(const Placed& written, const Placed& other) {
  const auto distance = static_cast<std::int64_t>(other.place.address - written.place.address);
  if (!bounds_meet(written.bounds, other.bounds, distance) || written.layout.pointer_array) return;
  if (written.place.buffer != other.place.buffer) return;
  if (overlap({written.layout, written.rows, written.columns, written.batch},
              footprint_at_address(other.layout, other.rows, other.columns, other.batch), distance)) {
    refuse("matmul: ", written.name, " overlaps ", other.name, " in memory; give ", written.name, " its own");
  }
}

inline void check_apart_from_all(const Placed& written, std::initializer_list<const Placed*> others) {
  for (const Placed* const other : others) {
    if (other != nullptr) check_apart(written, *other);
  }
}

}  // namespace gemmsmith::detail
