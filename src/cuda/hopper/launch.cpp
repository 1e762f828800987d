#include "cuda/hopper/launch.hpp"

#include "core/types.hpp"
#include "cuda/hopper/source.hpp"
#include "cuda/hopper/tensor_map.hpp"
#include "cuda/strided_operands.hpp"

namespace gemmsmith::detail::cuda::hopper {
namespace {

/// `lines` has A's rows, or B's columns, as its rows.
MappedOperand input(ConstMemory memory, const Layout& lines, std::int64_t count, const Geometry& geometry,
                    const OperandTile& tile) {
  return {.data = address(memory),
          .layout = tile.is_k_major ? lines : transposed(lines),
          .rows = tile.is_k_major ? count : geometry.k,
          .columns = tile.is_k_major ? geometry.k : count,
          .batch = geometry.batch,
          .box_rows = tile.box_rows(),
          .box_columns = step_bytes / bytes_of(lines.type),
          .rounds_to_tf32 = lines.type == DType::f32};
}

class HopperKernel final : public Kernel {
 public:
  HopperKernel(Gpu& gpu, const Task& task, const Settings& settings)
      : function_(gpu.load(source_for(task, settings.shape))),
        settings_(settings),
        slots_(make_schedule(task, settings).slot_count()),
        counters_(slots_ == 0 ? nullptr : &gpu.counters()),
        a_is_constant_(task.a_is_constant),
        b_is_constant_(task.b_is_constant) {}

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    const Shape& shape = settings_.shape;
    Parameters parameters{};
    parameters.schedule = schedule_for(geometry);
    parameters.m = static_cast<int>(geometry.m);
    parameters.n = static_cast<int>(geometry.n);
    parameters.alpha = static_cast<float>(arguments.alpha.real());
    parameters.beta = static_cast<float>(arguments.beta.real());
    parameters.is_batched = geometry.batch.count() > 1;
    parameters.reads_c = arguments.beta != 0.0;
    parameters.d_is_mapped = stores_by_copy_engine(geometry);
    parameters.a_is_constant = a_is_constant_;
    parameters.b_is_constant = b_is_constant_;
    parameters.batch = extents_of(geometry.batch);
    parameters.c = strided(arguments.c, geometry.c);
    parameters.d = strided(arguments.d, geometry.d);
    if (geometry.k != 0) {
      encode(input(arguments.a, geometry.a, geometry.m, geometry, shape.a()), parameters.a_map, parameters.a_batch);
      encode(input(arguments.b, transposed(geometry.b), geometry.n, geometry, shape.b()), parameters.b_map,
             parameters.b_batch);
    }
    if (parameters.d_is_mapped) {
      encode(
          {address(arguments.d), geometry.d, geometry.m, geometry.n, geometry.batch, warp_rows, shape.slab_columns()},
          parameters.d_map, parameters.d_batch);
    }
    if (parameters.schedule.split_tiles != 0) {
      parameters.counters = counters_->acquire(arguments.stream, address(arguments.workspace));
      parameters.partial_sums = address(arguments.workspace) + CounterPool::slice_bytes;
    }
    const int blocks = static_cast<int>(parameters.schedule.workers) * shape.cluster();
    function_.launch({blocks, shape.threads(), shape.shared_bytes(), shape.cluster()}, &parameters, arguments.stream);
  }

 private:
  /// A product smaller than the planned one splits differently, and may not outgrow the workspace.
  [[nodiscard]] Schedule schedule_for(const Geometry& geometry) const {
    const Schedule schedule = make_schedule(geometry, settings_);
    if (schedule.slot_count() <= slots_) return schedule;
    Settings whole = settings_;
    whole.split = unsplit;
    return make_schedule(geometry, whole);
  }

  Function function_;
  Settings settings_;
  unsigned slots_;
  CounterPool* counters_;
  bool a_is_constant_;
  bool b_is_constant_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(Gpu& gpu, const Task& task, const Settings& settings) {
  return std::make_unique<HopperKernel>(gpu, task, settings);
}

}  // namespace gemmsmith::detail::cuda::hopper
