// Packs narrow weights into the workspace, for callers who have not packed them beforehand. The copy is no wider.
#include <algorithm>

#include "cuda/catalog.hpp"
#include "cuda/common/formula_launch.hpp"
#include "cuda/common/scale_tables.hpp"
#include "cuda/common/workspace.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace {

constexpr int pack_threads = weight_page_bytes / 16;

/// Each matrix of the batch has its own copy, since a run may change the strides.
Layout packed_b(const Geometry& geometry) {
  Layout layout = packed_layout(geometry.b.type, weight_packing(facts(geometry.b.type).bits), geometry.k);
  layout.alignment = max_alignment;
  layout.batch_strides = dense_strides(geometry.batch, packed_elements(layout, geometry.k, geometry.n));
  return layout;
}

std::int64_t packed_bytes(const Geometry& geometry) {
  return packed_elements(packed_b(geometry), geometry.k, geometry.n) * geometry.batch.count() *
         facts(geometry.b.type).bits / 8;
}

WorkspaceLayout workspace_for(const Geometry& geometry) {
  return one_region(static_cast<std::size_t>(packed_bytes(geometry)));
}

class PackingKernel final : public Kernel {
 public:
  PackingKernel(Function pack, int max_blocks, std::unique_ptr<Kernel> inner)
      : pack_(pack), max_blocks_(max_blocks), inner_(std::move(inner)) {}

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    const std::int64_t bytes = packed_bytes(geometry);
    std::byte* const weights = WorkspaceLayout::Region{}.in(arguments.workspace);
    Arguments moved = arguments;
    moved.a = arguments.b;
    moved.d = weights;
    const AnyLayoutProduct copy = any_layout_product(transposed(geometry), moved);
    if (bytes != 0)
      pack_.launch({static_cast<int>(std::min<std::int64_t>(bytes / weight_page_bytes, max_blocks_)), pack_threads},
                   &copy, arguments.stream);
    Geometry packed = geometry;
    packed.b = packed_b(geometry);
    moved = arguments;
    moved.b = weights;
    moved.workspace = workspace_for(geometry).rest_of(arguments.workspace);
    inner_->run(packed, moved);
  }

 private:
  Function pack_;
  int max_blocks_;
  std::unique_ptr<Kernel> inner_;
};

class PackAdapter final : public CudaFamily {
 public:
  using CudaFamily::CudaFamily;

  [[nodiscard]] std::string_view name() const override { return "pack"; }
  [[nodiscard]] std::string describe(const Configuration& /*configuration*/) const override { return {}; }

  [[nodiscard]] std::uint64_t packing_for(const Task& task) const override {
    const bool fits = hardware().features.has_multistage && is_half(task.a.type) && has_decoder(task.b.type);
    return fits ? weight_packing(facts(task.b.type).bits) : 0;
  }

  [[nodiscard]] Features features() const override {
    return dense_features.with(elementwise_features).with({Feature::triangle, Feature::groups, Feature::gather});
  }
  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (packing_for(task) == 0) return "it needs sm_80 or newer, a 16-bit A, and narrow weights in B";
    if (task.grouping == Grouping::n || task.grouping == Grouping::k) return "the groups cut B";
    return task.k == 0 || (task.b.packing == packing_for(task) && task.b.alignment == max_alignment)
               ? "there is nothing to pack"
               : "";
  }

  void list(const Request& request, Candidates& candidates) const override {
    list_around_subproblem(request, workspace_for(request.task).bytes(), candidates);
  }

  [[nodiscard]] double own_seconds(const Task& task, const Configuration& /*configuration*/,
                                   const Costs& costs) const override {
    const double millions = 1e-6 * static_cast<double>(packed_bytes(task)) * 8 / facts(task.b.type).bits;
    const PassCosts& passes = costs.passes;
    return 1e-6 * (passes.copy_launch + millions * (task.b.packing == 0 ? passes.per_million_packed_weights
                                                                        : passes.per_million_repacked_weights));
  }

  [[nodiscard]] Task subproblem(const Task& task, const Candidate& /*candidate*/) const override {
    Task inner = task;
    inner.b = packed_b(task);
    inner.b_is_constant = false;
    return inner;
  }

  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& /*candidate*/) const override {
    return {{"pack_weights", {{"type", task.b.type}, {"is_packed", task.b.packing != 0}, {"threads", pack_threads}}}};
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return std::make_unique<PackingKernel>(gpu().load(sources(task, candidate).front()),
                                           candidate.configuration.as<int>(), candidate.build_inner(task));
  }
};

}  // namespace

std::unique_ptr<Family> make_pack_adapter(Gpu& gpu) { return std::make_unique<PackAdapter>(gpu); }

}  // namespace gemmsmith::detail::cuda
