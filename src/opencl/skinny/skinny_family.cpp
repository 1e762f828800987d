// The shapes of the kernel for small m.
#include <algorithm>
#include <bit>

#include "opencl/catalog.hpp"
#include "problem/types.hpp"

namespace gemmsmith::detail::opencl {
namespace {

constexpr int own_columns = 4;

bool b_runs_along_k(const Task& task) { return runs_along_k(transposed(task.b)); }

/// Narrow weights take longer runs, so that each load is worth its while.
int run_of(const Task& task) { return b_runs_along_k(task) && facts(task.b.type).bits <= 16 ? 8 : own_columns; }

/// Otherwise the kernel takes one step at a time.
bool has_whole_runs(const Task& task) {
  const std::int64_t b_leading = b_runs_along_k(task) ? task.b.column_stride : task.b.row_stride;
  return task.a.column_stride == 1 && task.a.row_stride % run_of(task) == 0 && b_leading % run_of(task) == 0;
}

class SkinnyFamily final : public OpenclFamily {
 public:
  using OpenclFamily::OpenclFamily;

  [[nodiscard]] std::string_view name() const override { return "skinny"; }

  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (hardware().is_cpu) return "it needs a GPU, whose work-items run side by side";
    return task.m > 32 ? "m is over 32" : OpenclFamily::rejects(task);
  }

  void list(const Request& request, Candidates& candidates) const override {
    const Task& task = request.task;
    const int sum_bytes = bytes_of(compute_type(task));
    const int max_rows = (hardware().is_integrated ? 32 : 64) / sum_bytes;
    const int rows = std::min(static_cast<int>(std::bit_ceil(static_cast<unsigned>(task.m))), max_rows);
    const auto add = [&](int tile_m, int items, int down, bool tuning_only) {
      const Shape shape{tile_m, items / down * own_columns, down * run_of(task), down, items / down};
      if (items > hardware().max_items || down * (tile_m * shape.tile_n + 1) * sum_bytes > hardware().local_bytes)
        return;
      // Each element of A is loaded for a few multiply-adds, and each of B for one in each row.
      const double speed = 0.5 * tile_m / (tile_m + 4) * arithmetic_speed(task) / (has_whole_runs(task) ? 1 : 3);
      list_offer(request, {shape, items, speed, varying_order, tuning_only}, candidates);
    };
    const int usual_down = b_runs_along_k(task) ? 32 : 8;
    for (const int items : {64, 128, 256}) {
      for (const int down : {usual_down / 2, usual_down, 2 * usual_down}) {
        add(rows, items, down, items != (rows * sum_bytes > 32 ? 64 : 128) || down != usual_down);
        if (rows >= 8 && items != 64) add(rows / 2, items, down, true);
      }
    }
  }

  [[nodiscard]] KernelSource source(const Task& task, const Shape& shape) const override {
    return product_source("skinny", shape.items_down * shape.items_across, task, hardware())
        .define("TILE_M", shape.tile_m)
        .define("TILE_N", shape.tile_n)
        .define("ITEMS_K", shape.items_down)
        .define("ITEMS_N", shape.items_across)
        .define("RUN", run_of(task))
        .define("A_ALONG_K", true)
        .define("B_ALONG_K", b_runs_along_k(task));
  }
};

}  // namespace

std::unique_ptr<Family> make_skinny_family(Context& context) { return std::make_unique<SkinnyFamily>(context); }

}  // namespace gemmsmith::detail::opencl
