#include "cuda/adapters/copying_adapter.hpp"

#include "cuda/common/batch_matrices.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace {

struct CopyWorkspace : WorkspaceLayout {
  std::size_t copy_bytes;
  Region copies;
  Region skip_flag;

  CopyWorkspace(const Task& task, const CopySettings& settings)
      : copy_bytes(room_for(task, settings)),
        copies(reserve(copy_bytes)),
        skip_flag(reserve(settings.has_fallback ? skip_flag_bytes : 0)) {}

  /// A run may give batch strides to an operand that was planned as a broadcast. A plain product then takes one matrix
  /// at a time. Parts of a formula concern the whole batch, so with one there is room for every matrix.
  static std::size_t room_for(const Task& task, const CopySettings& settings) {
    Geometry largest = static_cast<const Geometry&>(task);
    const auto may_differ = [&](Grouping unshared) {
      return task.grouping == Grouping::none || task.grouping == unshared;
    };
    if (!task.is_plain() && may_differ(Grouping::n)) largest.a.batch_strides = {1, 1, 1, 1};
    if (!task.is_plain() && may_differ(Grouping::m)) largest.b.batch_strides = {1, 1, 1, 1};
    return InputCopies(largest, settings.a, settings.b).bytes();
  }
};

class CopyingKernel final : public Kernel {
 public:
  CopyingKernel(Gpu& gpu, const Task& task, const CopySettings& settings, std::unique_ptr<Kernel> inner,
                std::unique_ptr<Kernel> fallback)
      : planned_(task, settings.a, settings.b),
        workspace_(task, settings),
        copy_(gpu.load(planned_.source())),
        max_blocks_(settings.max_blocks),
        inner_(std::move(inner)),
        fallback_(std::move(fallback)) {}

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    const InputCopies copies = planned_.resized(geometry);
    if (copies.bytes() <= workspace_.copy_bytes) {
      copy_and_multiply(copies, geometry, arguments);
      return;
    }

    Geometry single = geometry;
    single.batch = {};
    for (std::int64_t index = 0; index < geometry.batch.count(); ++index) {
      copy_and_multiply(planned_.resized(single), single, arguments_of_matrix(geometry, arguments, index));
    }
  }

 private:
  void copy_and_multiply(const InputCopies& copies, const Geometry& geometry, const Arguments& arguments) const {
    std::byte* const flag = fallback_ && geometry.k != 0 ? workspace_.skip_flag.in(arguments.workspace) : nullptr;
    Geometry copied = geometry;
    copies.substitute(copied);
    Arguments passed = arguments;
    copies.launch(copy_, passed, workspace_.copies.in(arguments.workspace), flag, max_blocks_);
    passed.workspace = workspace_.rest_of(arguments.workspace);
    passed.skip_flag = {flag, true};
    inner_->run(copied, passed);
    if (flag == nullptr) return;
    passed = arguments;
    passed.skip_flag = {flag, false};
    fallback_->run(geometry, passed);
  }

  InputCopies planned_;
  CopyWorkspace workspace_;
  Function copy_;
  int max_blocks_;
  std::unique_ptr<Kernel> inner_;
  std::unique_ptr<Kernel> fallback_;
};

}  // namespace

std::unique_ptr<Kernel> make_copying_kernel(Gpu& gpu, const Task& task, const CopySettings& settings,
                                            std::unique_ptr<Kernel> inner, std::unique_ptr<Kernel> fallback) {
  return std::make_unique<CopyingKernel>(gpu, task, settings, std::move(inner), std::move(fallback));
}

Task task_of_copies(const Task& task, const CopySettings& settings) {
  Task inner = task;
  InputCopies(task, settings.a, settings.b).substitute(inner);
  inner.a_is_constant = task.a_is_constant && !settings.a.is_copied;
  inner.b_is_constant = task.b_is_constant && !settings.b.is_copied;
  if (part_of(inner.a.type) != DType::f32) inner.numerics.math = Math::strict;
  inner.is_in_pieces = settings.a.is_split;
  inner.has_skip_flag = settings.has_fallback;
  return inner;
}

std::size_t copy_workspace_bytes(const Task& task, const CopySettings& settings) {
  return CopyWorkspace(task, settings).bytes();
}

void wrap_copies(Request request, const Task& task, const CopySettings& settings, const Candidate& own,
                 Candidates& candidates) {
  const auto& [a, b, max_blocks, has_fallback] = settings;
  // The inner kernel would sum the lines of the copies.
  const bool sums_lines =
      task.formula.find(Role::a_row_sums) != nullptr || task.formula.find(Role::b_column_sums) != nullptr;
  if ((sums_lines && (a.type != task.a.type || b.type != task.b.type)) || !InputCopies(task, a, b).is_possible())
    return;
  // A copy that loses bits changes the result, so it has an order of its own. Applying this twice undoes it.
  const bool narrows = bytes_of(a.type) < bytes_of(task.a.type);
  const auto toggled = [&](SummationOrder order) {
    return narrows && order != varying_order
               ? order ^ mix(settings.a.is_split ? 2 : 1, static_cast<std::uint64_t>(settings.a.type))
               : order;
  };
  request.required_order = toggled(request.required_order);
  for (const Candidate& inner : request.delegate(task_of_copies(task, settings), own.workspace_bytes)) {
    // With a fallback, a row's bits depend on whether any other row raises the flag.
    candidates.emplace_back(own.around(inner)).order = has_fallback ? varying_order : toggled(inner.order);
  }
}

}  // namespace gemmsmith::detail::cuda
