// One configuration of the Hopper family, and what follows from it for a given product.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "cuda/common/tile_order.hpp"
#include "cuda/hopper/device/shape.hpp"
#include "cuda/runtime/gpu.hpp"
#include "problem/task.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// What is done with the tiles of a last, partial wave. A value from 2 up cuts each into that many parts of k.
inline constexpr std::uint8_t unsplit = 0;
inline constexpr std::uint8_t streamed = 1;  ///< With the wave before, they are shared evenly among all workers.

/// The megabytes of A and B that a launch may prefetch to L2 while the kernel before it ends.
inline constexpr std::array<std::uint8_t, 3> prefetch_sizes{0, 2, 5};

/// Only `shape`, at its widest, and `occupancy` are compiled in.
struct Settings {
  Shape shape{};
  std::int16_t workers = 0;
  std::uint8_t occupancy = 1;
  std::uint8_t split = unsplit;
  TileOrder order{};
  std::uint8_t prefetch_megabytes = 0;
  // Of the task.
  Triangle triangle = Triangle::none;
  bool is_ordinary = false;
};

/// Leaves k unsplit if the split does not fit the product.
Schedule make_schedule(const Geometry& geometry, const Settings& settings);

std::uint8_t usual_prefetch(const Geometry& geometry, const Settings& settings, const Schedule& schedule,
                            const Hardware& hardware);

/// Whether a launch of narrow weights fills the GPU with so many small blocks that the next finds room as each ends.
bool is_crowded(const Settings& settings, const Schedule& schedule, const Hardware& hardware);
/// Whether the next kernel may start once this one's first loads are under way, and not its last.
bool admits_next_early(const Task& task, const Settings& settings, const Schedule& schedule, const Hardware& hardware);

/// The workspace holds spare counters, then this many bytes for each of the schedule's slots.
std::size_t slot_bytes(const Shape& shape);
std::size_t workspace_bytes(const Schedule& schedule, const Shape& shape);

/// Whether D's lines are made of whole 16-byte units. Those are what TMA stores, so it would overwrite what follows a
/// ragged line.
bool has_aligned_output(const Geometry& geometry, const Shape& shape);

}  // namespace gemmsmith::detail::cuda::hopper
