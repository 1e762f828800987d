#include "api/areas.hpp"

#include "problem/layouts.hpp"
#include "problem/types.hpp"
#include "support/fail.hpp"

namespace gemmsmith::detail {

void check_areas(const char* operation, const Backend& backend, std::span<Area> areas) {
  for (std::size_t index = 0; index < areas.size(); ++index) {
    Area& area = areas[index];
    const auto [layout, rows, columns, batch] = area.footprint;
    if (layout.pointer_array) refuse(operation, ": ", area.name, " is an array of pointers; pass each matrix apart");
    area.footprint = footprint_at_address(layout, rows, columns, batch);
    area.place = backend.place_of(area.name, area.memory, bounds_of(area.footprint));
    if (area.memory.base == nullptr ||
        area.place.address % static_cast<unsigned>(natural_alignment(layout.type)) != 0) {
      refuse(operation, ": ", area.name, " is null, or not aligned to its ", name_of(layout.type), " elements");
    }
    if (area.is_written) check_writable({area.name, operation}, layout, rows, columns, batch);
    for (const Area& other : areas.first(index)) {
      const auto distance = static_cast<std::int64_t>(other.place.address - area.place.address);
      if ((area.is_written || other.is_written) && other.place.buffer == area.place.buffer &&
          bounds_meet(bounds_of(area.footprint), bounds_of(other.footprint), distance) &&
          overlap(area.footprint, other.footprint, distance)) {
        refuse(operation, ": ", area.name, " overlaps ", other.name, " in memory; give it its own");
      }
    }
  }
}

void launch_pass(const Backend& backend, const Kernel* kernel, const Stream& stream) {
  backend.launch(kernel, {}, {.a{}, .b{}, .c{}, .d{}, .alpha{}, .beta{}, .workspace{}, .stream = stream.handle},
                 stream);
}

}  // namespace gemmsmith::detail
