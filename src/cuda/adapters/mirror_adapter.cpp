// The adapter that has one triangle of D computed, and then copies it over the other.
#include <algorithm>

#include "cuda/adapters/device/mirror.hpp"
#include "cuda/catalog.hpp"
#include "cuda/common/strided_operands.hpp"
#include "cuda/common/tile_order.hpp"

namespace gemmsmith::detail::cuda {
namespace {

class MirroringKernel final : public Kernel {
 public:
  MirroringKernel(Function mirror, Triangle triangle, int max_blocks, std::unique_ptr<Kernel> inner)
      : mirror_(mirror), triangle_(triangle), max_blocks_(max_blocks), inner_(std::move(inner)) {}

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    constexpr int tiles_in_a_wave = 256;
    inner_->run(geometry, arguments);
    const bool is_turned = std::abs(geometry.d.row_stride) < std::abs(geometry.d.column_stride);
    const int tile = mirror::tile_for(bytes_of(geometry.d.type));
    const mirror::Parameters parameters{.d = strided(arguments.d, is_turned ? transposed(geometry.d) : geometry.d),
                                        .batch = extents_of(geometry.batch),
                                        .extent = geometry.m,
                                        .schedule = order_tiles(geometry, tile, tile, tiles_in_a_wave, triangle_),
                                        .triangle = triangle_sign(triangle_) * (is_turned ? -1 : 1)};
    mirror_.launch({std::min(static_cast<int>(parameters.schedule.whole_tiles), max_blocks_), mirror::threads},
                   &parameters, arguments.stream);
  }

 private:
  Function mirror_;
  Triangle triangle_;
  int max_blocks_;
  std::unique_ptr<Kernel> inner_;
};

class MirrorAdapter final : public CudaFamily {
 public:
  using CudaFamily::CudaFamily;

  [[nodiscard]] std::string_view name() const override { return "mirror"; }
  [[nodiscard]] std::string describe(const Configuration& /*configuration*/) const override { return {}; }
  [[nodiscard]] Features features() const override { return dense_features.with({Feature::triangle, Feature::mirror}); }

  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (!task.is_mirrored) return "there is nothing to mirror";
    if (is_four_bits(task.d.type)) return "it copies whole bytes";
    return task.m > 1 << 20 || divide_up(task.m, 32) * divide_up(task.m, 32) * task.batch.count() > 1 << 30
               ? "D has too many tiles"
               : "";
  }

  void list(const Request& request, Candidates& candidates) const override {
    list_around_subproblem(request, 0, candidates);
  }

  [[nodiscard]] Task subproblem(const Task& task, const Candidate& /*candidate*/) const override {
    Task inner = task;
    inner.is_mirrored = false;
    return inner;
  }

  [[nodiscard]] double own_seconds(const Task& task, const Configuration& /*configuration*/,
                                   const Costs& costs) const override {
    const auto padded = static_cast<double>(round_up(task.m, mirror::tile_for(bytes_of(task.d.type))));
    const double megabytes = 1e-6 * padded * padded * static_cast<double>(task.batch.count() * bytes_of(task.d.type));
    return 1e-6 * (costs.passes.mirror_launch + costs.passes.per_mirrored_megabyte * megabytes);
  }

  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& /*candidate*/) const override {
    return {{"mirror", {{"type", task.d.type}}}};
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return std::make_unique<MirroringKernel>(gpu().load(sources(task, candidate).front()), task.triangle,
                                             candidate.configuration.as<int>(), candidate.build_inner(task));
  }
};

}  // namespace

std::unique_ptr<Family> make_mirror_adapter(Gpu& gpu) { return std::make_unique<MirrorAdapter>(gpu); }

}  // namespace gemmsmith::detail::cuda
