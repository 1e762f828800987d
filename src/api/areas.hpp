// What the calls besides products share: the checks of their operands' addresses, and their launch.
#pragma once

#include <span>

#include "backend/backend.hpp"
#include "problem/footprint.hpp"

namespace gemmsmith::detail {

/// An operand that is not empty, at its address.
struct Area {
  const char* name;
  ConstMemory memory;
  Footprint footprint;
  bool is_written;
  Place place{};
};

/// Throws unless each is aligned to its elements, and none that is written overlaps itself or another.
void check_areas(const char* operation, const Backend& backend, std::span<Area> areas);

/// Runs a kernel that holds its own operands. If it is null, only the stream's events are served.
void launch_pass(const Backend& backend, const Kernel* kernel, const Stream& stream);

}  // namespace gemmsmith::detail
