#include "cuda/multistage/launch.hpp"

#include <algorithm>

#include "cuda/common/formula_launch.hpp"
#include "cuda/common/scale_tables.hpp"
#include "cuda/common/strided_operands.hpp"
#include "cuda/common/tile_order.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda::multistage {
namespace {

class MultistageKernel final : public Kernel {
 public:
  MultistageKernel(Gpu& gpu, const Task& task, const Settings& settings)
      : function_(gpu.load(source_for(task, settings))),
        formula_(gpu, task),
        settings_(settings),
        resident_blocks_(gpu.hardware().multiprocessors * settings.blocks_per_multiprocessor),
        counters_(settings.parts == 1 ? nullptr : &gpu.counters()) {}

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    const Shape& shape = settings_.shape;
    HostParameters<Parameters> all;
    Parameters& parameters = all.own = {};
    parameters.product = strided_product(geometry, arguments);
    parameters.schedule = order_tiles(geometry, shape.tile.m, shape.tile.n, resident_blocks_);
    parameters.schedule.steps = static_cast<unsigned>(divide_up(geometry.k, shape.tile.depth));
    parameters.parts = static_cast<unsigned>(settings_.parts);
    if (counters_ != nullptr) {
      parameters.counters = counters_->acquire(arguments.stream, address(arguments.workspace));
      parameters.partial_sums = address(arguments.workspace) + CounterPool::slice_bytes;
    }
    const int blocks =
        std::min(static_cast<int>(parameters.schedule.whole_tiles) * settings_.parts, settings_.max_blocks);
    formula_.fill(all.formula, arguments);
    formula_.begin(geometry, arguments);
    function_.launch({blocks, shape.threads(), shape.shared_bytes()}, &all, arguments.stream);
  }

 private:
  Function function_;
  FormulaLaunch formula_;
  Settings settings_;
  int resident_blocks_;
  CounterPool* counters_;
};

}  // namespace

std::int64_t tile_count(const Geometry& geometry, const Tile& tile) {
  return divide_up(geometry.m, tile.m) * divide_up(geometry.n, tile.n) * geometry.batch.count();
}

std::size_t workspace_bytes(const Geometry& geometry, const Settings& settings) {
  if (settings.parts == 1) return 0;
  const Tile& tile = settings.shape.tile;
  return CounterPool::slice_bytes +
         static_cast<std::size_t>(tile_count(geometry, tile) * tile.m * tile.n * settings.shape.sum_bytes());
}

KernelSource source_for(const Task& task, const Settings& settings) {
  const Shape& shape = settings.shape;
  KernelSource source{.name = "multistage_product",
                      .constants = {{"a_type", task.a.type},
                                    {"b_type", task.b.type},
                                    {"c_type", task.c.type},
                                    {"d_type", task.d.type},
                                    {"sum_type", compute_type(task)},
                                    {"unit", shape.unit},
                                    {"weight_bits", shape.weight_bits},
                                    {"tile_m", shape.tile.m},
                                    {"tile_n", shape.tile.n},
                                    {"warp_m", shape.tile.warp_m},
                                    {"warp_n", shape.tile.warp_n},
                                    {"depth", shape.tile.depth},
                                    {"stages", shape.tile.stages},
                                    {"a_is_k_major", shape.a_is_k_major},
                                    {"b_is_k_major", shape.b_is_k_major},
                                    {"conjugates_a", task.a.conjugate},
                                    {"conjugates_b", task.b.conjugate},

                                    {"sums_in_f16", settings.sums_in_f16},
                                    {"has_tall_f64_mma", settings.has_tall_f64_mma},
                                    {"blocks_per_multiprocessor", settings.blocks_per_multiprocessor}},
                      .formula = formula_constants(task)};
  add_table_constants(task.formula, source.constants);
  return source;
}

std::unique_ptr<Kernel> make_kernel(Gpu& gpu, const Task& task, const Settings& settings) {
  return std::make_unique<MultistageKernel>(gpu, task, settings);
}

}  // namespace gemmsmith::detail::cuda::multistage
