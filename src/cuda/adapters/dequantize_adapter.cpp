// Widens narrow weights into the workspace, for the products that no main loop decodes: those with activations of f32
// or f64, with unusual groups or types, or with weights that groups cut.
#include <algorithm>
#include <array>
#include <optional>

#include "cuda/catalog.hpp"
#include "cuda/common/formula_launch.hpp"
#include "cuda/common/strided_operands.hpp"
#include "cuda/common/workspace.hpp"
#include "problem/normal_formula.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace {

constexpr int dequantizing_threads = 128;
constexpr int dequantized_run = 8;

bool is_applied_by_copy(const Formula& formula, const Auxiliary& auxiliary) {
  return facts(auxiliary.role).over == Over::b && formula.is_inside_sum(auxiliary.role);
}

/// The matrices of the copy. Without groups a run may change the strides, so there is one for each of the batch.
Batch widened_matrices(const Task& task) {
  const bool has_own_tables = std::ranges::any_of(task.formula.auxiliaries, [&](const Auxiliary& auxiliary) {
    return is_applied_by_copy(task.formula, auxiliary) && auxiliary.layout.batch_strides[0] != 0;
  });
  return (task.grouping == Grouping::n || task.grouping == Grouping::k) && !has_own_tables ? Batch{} : task.batch;
}

/// The copy keeps the weights' direction.
bool follows_k(const Layout& b) {
  return b.row_stride != 0 && (b.column_stride == 0 || std::abs(b.row_stride) <= std::abs(b.column_stride));
}

Layout widened_b(const Task& task) {
  const DType type = is_half(task.a.type) && compute_type(task) == DType::f32 ? task.a.type : compute_type(task);
  const auto [length, lines] = follows_k(task.b) ? std::pair{task.k, task.n} : std::pair{task.n, task.k};
  const std::int64_t leading = round_up(length, std::int64_t{WorkspaceLayout::alignment} / bytes_of(type));
  Layout layout = Layout::row_major(type, leading, dense_strides(widened_matrices(task), leading * lines));
  layout.alignment = max_alignment;
  return follows_k(task.b) ? layout.transposed() : layout;
}

double widened_bytes(const Task& task) {
  const Layout layout = widened_b(task);
  return static_cast<double>(follows_k(task.b) ? layout.column_stride * task.n : layout.row_stride * task.k) *
         static_cast<double>(widened_matrices(task).count()) * bytes_of(layout.type);
}

/// Scaled weights may lie outside the range of f16. The copy then holds each column times a power of two, and the
/// inner product has a scale for each column that undoes it.
bool shifts_scales(const Task& task) {
  return widened_b(task).type == DType::f16 && task.formula.is_inside_sum(Role::b_scale);
}

Table column_factors(const Task& task) {
  Table table = Table::per_column(DType::f32, task.n);
  table.layout.batch_strides = dense_strides(widened_matrices(task), task.n);
  return table;
}

/// Whether the inner product has an auxiliary operand in this one's place.
bool is_passed_on(const Task& task, const Auxiliary& auxiliary) {
  return !is_applied_by_copy(task.formula, auxiliary) || (auxiliary.role == Role::b_scale && shifts_scales(task));
}

struct Regions {
  explicit Regions(const Task& task)
      : copy(layout.reserve(static_cast<std::size_t>(widened_bytes(task)))),
        factors(layout.reserve(shifts_scales(task)
                                   ? sizeof(float) * static_cast<std::size_t>(widened_matrices(task).count() * task.n)
                                   : 0)) {}

  WorkspaceLayout layout;
  WorkspaceLayout::Region copy;
  WorkspaceLayout::Region factors;
};

KernelSource dequantizing_source(const Task& task) {
  constexpr std::uint64_t part = std::uint64_t{1} << 28U;
  return {.name = "dequantize_weights",
          .constants = {{"b_type", task.b.type},
                        {"copy_type", widened_b(task).type},
                        {"compute_type", compute_type(task)},
                        {"packing_low", task.b.packing % part},
                        {"packing_high", task.b.packing / part},
                        {"threads", dequantizing_threads},
                        {"run", dequantized_run},
                        {"follows_k", follows_k(task.b)},
                        {"shifts_scales", shifts_scales(task)}},
          .formula = formula_constants(task)};
}

KernelSource shift_finding_source(const Task& task) {
  return {.name = "find_scale_shifts",
          .constants = {{"b_type", task.b.type}, {"threads", dequantizing_threads}},
          .formula = formula_constants(task)};
}

class DequantizingKernel final : public Kernel {
 public:
  DequantizingKernel(Gpu& gpu, const Task& task, int max_blocks, std::unique_ptr<Kernel> inner)
      : dequantize_(gpu.load(dequantizing_source(task))),
        formula_(gpu, task),
        copy_(widened_b(task)),
        factors_(column_factors(task).layout),
        matrices_(widened_matrices(task)),
        workspace_(task),
        max_blocks_(max_blocks),
        inner_(std::move(inner)) {
    if (shifts_scales(task)) find_shifts_ = gpu.load(shift_finding_source(task));
    for (std::size_t index = 0; index < task.formula.auxiliaries.size(); ++index) {
      const Auxiliary& auxiliary = task.formula.auxiliaries[index];
      if (is_passed_on(task, auxiliary))
        kept_.push_back(is_applied_by_copy(task.formula, auxiliary) ? std::nullopt : std::optional(index));
    }
  }

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    std::byte* const copy = workspace_.copy.in(arguments.workspace);
    std::byte* const factors = workspace_.factors.in(arguments.workspace);
    HostParameters<StridedProduct> all;
    all.own = strided_product(geometry, arguments);
    all.own.c = strided(factors, factors_);
    all.own.d = strided(copy, copy_);
    all.own.matrices = matrices_.count();
    formula_.fill(all.formula, arguments);
    const auto launch = [&](const Function& function, std::int64_t blocks) {
      if (blocks != 0)
        function.launch({static_cast<int>(std::min<std::int64_t>(blocks, max_blocks_)), dequantizing_threads}, &all,
                        arguments.stream);
    };
    const auto [length, lines] =
        follows_k(copy_) ? std::pair{geometry.k, geometry.n} : std::pair{geometry.n, geometry.k};
    if (find_shifts_) launch(*find_shifts_, divide_up(all.own.matrices * geometry.n, dequantizing_threads / 32));
    launch(dequantize_, all.own.matrices * lines * divide_up(length, dequantizing_threads * dequantized_run));

    std::array<AuxiliaryData, max_auxiliaries> auxiliaries{};
    std::ranges::transform(kept_, auxiliaries.begin(), [&](std::optional<std::size_t> index) {
      return index ? arguments.auxiliaries[*index] : AuxiliaryData{factors, 0, &factors_.batch_strides};
    });
    Geometry widened = geometry;
    widened.b = copy_;
    Arguments passed = arguments;
    passed.b = copy;
    passed.auxiliaries = auxiliaries.data();
    passed.workspace = workspace_.layout.rest_of(arguments.workspace);
    inner_->run(widened, passed);
  }

 private:
  Function dequantize_;
  std::optional<Function> find_shifts_;
  FormulaLaunch formula_;
  Layout copy_;
  Layout factors_;
  Batch matrices_;
  Regions workspace_;
  int max_blocks_;
  /// For each auxiliary operand of the inner product, which of the task's it is, or nothing for the factors.
  std::vector<std::optional<std::size_t>> kept_;
  std::unique_ptr<Kernel> inner_;
};

class DequantizeAdapter final : public CudaFamily {
 public:
  using CudaFamily::CudaFamily;

  [[nodiscard]] std::string_view name() const override { return "dequantize"; }
  [[nodiscard]] std::string describe(const Configuration& /*configuration*/) const override { return {}; }

  [[nodiscard]] Features features() const override {
    return dense_features.with(elementwise_features).with({Feature::triangle, Feature::groups, Feature::gather});
  }
  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    constexpr double max_bytes = 0x1p31;
    if (!hardware().features.has_multistage) return "no fast family runs before sm_80";
    if (!is_wide_float(task.a.type) || facts(task.b.type).bits > 8)
      return "it needs floats in A and narrow weights in B";
    if (task.formula.find(Role::b_column_sums) != nullptr) return "the sums of B's columns would be those of the copy";
    if (task.k == 0) return "there is nothing to widen";
    return widened_bytes(task) > max_bytes ? "the copy would take over 2 GiB" : "";
  }

  void list(const Request& request, Candidates& candidates) const override {
    list_around_subproblem(request, Regions(request.task).layout.bytes(), candidates);
  }

  [[nodiscard]] double own_seconds(const Task& task, const Configuration& /*configuration*/,
                                   const Costs& costs) const override {
    const double millions = 1e-6 * widened_bytes(task) / bytes_of(widened_b(task).type);
    return 1e-6 * ((shifts_scales(task) ? 2 : 1) * costs.passes.copy_launch +
                   costs.passes.per_million_widened_weights * millions);
  }

  [[nodiscard]] Task subproblem(const Task& task, const Candidate& /*candidate*/) const override {
    Task inner = task;
    inner.b = widened_b(task);
    inner.b_is_constant = false;
    if (inner.numerics.math != Math::ieee) inner.numerics.math = Math::strict;
    // B's tables come before the inputs of post-ops.
    const auto applied = static_cast<int>(std::erase_if(
        inner.formula.auxiliaries, [&](const Auxiliary& auxiliary) { return !is_passed_on(task, auxiliary); }));
    if (shifts_scales(task)) {
      *std::ranges::find(inner.formula.auxiliaries, Role::b_scale, &Auxiliary::role) =
          normal_auxiliary({"the workspace"}, Role::b_scale, column_factors(task), task.k, task.n, task.batch);
    }
    for (NormalPostOp& post_op : inner.formula.post_ops) post_op.auxiliary -= post_op.auxiliary < 0 ? 0 : applied;
    return inner;
  }

  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& /*candidate*/) const override {
    std::vector sources{dequantizing_source(task)};
    if (shifts_scales(task)) sources.push_back(shift_finding_source(task));
    return sources;
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return std::make_unique<DequantizingKernel>(gpu(), task, candidate.configuration.as<int>(),
                                                candidate.build_inner(task));
  }
};

}  // namespace

std::unique_ptr<Family> make_dequantize_adapter(Gpu& gpu) { return std::make_unique<DequantizeAdapter>(gpu); }

}  // namespace gemmsmith::detail::cuda
