#include "cuda/adapters/copying_adapter.hpp"

#include <optional>

#include "problem/types.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace {

/// The copies of one product, which lie at the start of the workspace.
struct Copies {
  std::optional<OperandCopy> a;
  std::optional<OperandCopy> b;

  Copies(const Geometry& geometry, const CopySettings& settings) {
    if (settings.a.is_copied) a.emplace(geometry.a, geometry.m, geometry.k, geometry.batch, settings.a);
    if (settings.b.is_copied) b.emplace(transposed(geometry.b), geometry.n, geometry.k, geometry.batch, settings.b);
  }

  [[nodiscard]] std::size_t a_bytes() const { return a ? a->bytes() : 0; }
  [[nodiscard]] std::size_t bytes() const { return a_bytes() + (b ? b->bytes() : 0); }

  void substitute(Geometry& geometry) const {
    if (a) geometry.a = a->lines();
    if (b) geometry.b = transposed(b->lines());
    if (a) geometry.k = a->depth();
  }
};

/// A run may give batch strides to an operand that was planned as a broadcast. A plain product then takes one matrix at
/// a time. Parts of a formula concern the whole batch, so with one there is room for every matrix.
std::size_t room_for(const Task& task, const CopySettings& settings) {
  Geometry largest = static_cast<const Geometry&>(task);
  if (!task.is_plain()) largest.a.batch_strides = largest.b.batch_strides = {1, 1, 1, 1};
  return Copies(largest, settings).bytes();
}

Arguments arguments_of_matrix(const Geometry& geometry, Arguments arguments, std::int64_t index) {
  const auto move = [&](auto& memory, const Layout& layout) {
    const int unit = layout.pointer_array ? int{sizeof(void*)} : bytes_of(layout.type);
    memory = address(memory) + batch_offset(geometry.batch, layout.batch_strides, index) * unit;
  };
  move(arguments.a, geometry.a);
  move(arguments.b, geometry.b);
  if (arguments.beta != 0.0) move(arguments.c, geometry.c);
  move(arguments.d, geometry.d);
  return arguments;
}

class CopyingKernel final : public Kernel {
 public:
  CopyingKernel(Gpu& gpu, const Task& task, const CopySettings& settings, std::unique_ptr<Kernel> inner)
      : settings_(settings), planned_(task, settings), room_(room_for(task, settings)), inner_(std::move(inner)) {
    if (planned_.a) copy_a_ = gpu.load(planned_.a->source());
    if (planned_.b) copy_b_ = gpu.load(planned_.b->source());
  }

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    const Copies copies = resized(geometry);
    if (copies.bytes() <= room_) {
      copy_and_multiply(copies, geometry, arguments);
      return;
    }

    Geometry single = geometry;
    single.batch = {};
    for (std::int64_t index = 0; index < geometry.batch.count(); ++index) {
      copy_and_multiply(resized(single), single, arguments_of_matrix(geometry, arguments, index));
    }
  }

 private:
  [[nodiscard]] Copies resized(const Geometry& geometry) const {
    Copies copies = planned_;
    if (copies.a) copies.a->resize(geometry.a, geometry.m, geometry.k, geometry.batch);
    if (copies.b) copies.b->resize(transposed(geometry.b), geometry.n, geometry.k, geometry.batch);
    return copies;
  }

  void copy_and_multiply(const Copies& copies, Geometry geometry, Arguments arguments) const {
    std::byte* const start = address(arguments.workspace);
    if (copies.a && copy_a_)
      arguments.a = copies.a->launch(*copy_a_, arguments.a, start, settings_.max_blocks, arguments.stream);
    if (copies.b && copy_b_)
      arguments.b =
          copies.b->launch(*copy_b_, arguments.b, start + copies.a_bytes(), settings_.max_blocks, arguments.stream);
    arguments.workspace = start + room_;
    copies.substitute(geometry);
    inner_->run(geometry, arguments);
  }

  CopySettings settings_;
  Copies planned_;
  std::size_t room_;
  std::optional<Function> copy_a_;
  std::optional<Function> copy_b_;
  std::unique_ptr<Kernel> inner_;
};

}  // namespace

Task CopyingAdapter::subproblem(const Task& task, const Candidate& candidate) const {
  const auto settings = candidate.configuration.as<CopySettings>();
  Task inner = task;
  Copies(task, settings).substitute(inner);
  inner.a_is_constant = task.a_is_constant && !settings.a.is_copied;
  inner.b_is_constant = task.b_is_constant && !settings.b.is_copied;
  if (inner.a.type != DType::f32) inner.numerics.math = Math::strict;
  return inner;
}

std::vector<KernelSource> CopyingAdapter::sources(const Task& task, const Candidate& candidate) const {
  const Copies copies(task, candidate.configuration.as<CopySettings>());
  std::vector<KernelSource> sources;
  if (copies.a) sources.push_back(copies.a->source());
  if (copies.b) sources.push_back(copies.b->source());
  return sources;
}

std::unique_ptr<Kernel> CopyingAdapter::build(const Task& task, const Candidate& candidate) const {
  return std::make_unique<CopyingKernel>(gpu(), task, candidate.configuration.as<CopySettings>(),
                                         candidate.inner->family->build(subproblem(task, candidate), *candidate.inner));
}

void CopyingAdapter::wrap(Request request, CopyForm a, CopyForm b, bool tuning_only, Candidates& candidates) const {
  const Task& task = request.task;
  // The inner kernel would sum the lines of the copies.
  const bool sums_lines =
      task.formula.find(Role::a_row_sums) != nullptr || task.formula.find(Role::b_column_sums) != nullptr;
  if ((!a.is_copied && !b.is_copied) || (sums_lines && (a.type != task.a.type || b.type != task.b.type))) return;
  const CopySettings settings{a, b, max_blocks(request)};
  const Copies copies(task, settings);
  const std::size_t room = room_for(task, settings);
  if (!(copies.a ? copies.a->is_possible() : true) || !(copies.b ? copies.b->is_possible() : true)) return;
  const Candidate own{.family = this, .configuration = Configuration(settings)};
  const double seconds =
      (copies.a ? copies.a->seconds(hardware()) : 0) + (copies.b ? copies.b->seconds(hardware()) : 0);
  // A copy that loses bits changes the result, so it has an order of its own. Applying this twice undoes it.
  const bool narrows = bytes_of(a.type) < bytes_of(request.task.a.type);
  const auto toggled = [&](SummationOrder order) {
    return narrows && order != varying_order ? order ^ mix(a.is_split ? 2 : 1, static_cast<std::uint64_t>(a.type))
                                             : order;
  };
  request.required_order = toggled(request.required_order);
  for (const Candidate& inner : request.delegate(subproblem(request.task, own), room)) {
    candidates.push_back({.family = this,
                          .configuration = own.configuration,
                          .seconds = seconds + inner.seconds,
                          .workspace_bytes = room + inner.workspace_bytes,
                          .order = toggled(inner.order),
                          .tuning_only = tuning_only || inner.tuning_only,
                          .inner = std::make_shared<const Candidate>(inner)});
  }
}

}  // namespace gemmsmith::detail::cuda
