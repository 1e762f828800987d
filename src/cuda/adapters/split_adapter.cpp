// The adapter that cuts f32 inputs into three bf16 pieces, for a family that multiplies pieces.
#include <algorithm>

#include "cuda/adapters/copying_adapter.hpp"
#include "cuda/common/batch_matrices.hpp"
#include "cuda/common/summation_order.hpp"

namespace gemmsmith::detail::cuda {
namespace {

/// The most workspace that the pieces take, unless the caller asked for them by the math mode.
constexpr std::size_t max_piece_bytes = std::size_t{512} << 20U;

struct SplitSettings {
  CopySettings copies;
  int processors;
  std::int64_t pass_length;  ///< The pieces are made for this much of k at a time, and each pass adds to D.
};

Task one_pass(Task task, const SplitSettings& settings) {
  task.k = settings.pass_length;
  return task;
}

class PassesAlongK final : public Kernel {
 public:
  PassesAlongK(std::int64_t length, std::unique_ptr<Kernel> pass) : length_(length), pass_(std::move(pass)) {}

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    Geometry part = geometry;
    Arguments passed = arguments;
    for (std::int64_t first = 0; first == 0 || first < geometry.k; first += length_) {
      part.k = std::min(length_, geometry.k - first);
      passed.a = moved_by(arguments.a, geometry.a, first * geometry.a.column_stride);
      passed.b = moved_by(arguments.b, geometry.b, first * geometry.b.row_stride);
      pass_->run(part, passed);
      part.c = geometry.d;
      passed.c = arguments.d;
      passed.beta = 1;
    }
  }

 private:
  std::int64_t length_;
  std::unique_ptr<Kernel> pass_;
};

class SplitAdapter final : public CudaFamily {
 public:
  explicit SplitAdapter(Gpu& gpu) : CudaFamily(gpu), plain_(make_fma_family(gpu)) {}

  [[nodiscard]] std::string_view name() const override { return "split"; }
  [[nodiscard]] std::string describe(const Configuration& /*configuration*/) const override { return {}; }
  [[nodiscard]] Features features() const override {
    return formula_features.with({Feature::pointer_arrays, Feature::triangle});
  }

  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (!hardware().features.has_wgmma) return "it needs a Hopper GPU";
    if (task.a.type != DType::f32 || task.b.type != DType::f32 || compute_type(task) != DType::f32)
      return "it needs f32";
    if (permits_tf32(task.numerics.math)) return "the math mode permits a faster way";
    if (task.formula.reaches_inside_sum()) return "it takes no scales along k";
    return pieces_reject(task);
  }

  void list(const Request& request, Candidates& candidates) const override {
    constexpr CopyForm pieces{.is_copied = true, .type = DType::bf16, .is_k_major = true, .is_split = true};
    const Task& task = request.task;
    // The copies cannot pay if each element is used only a few times.
    if (std::min(task.m, task.n) < 32 && request.required_order == varying_order && !request.is_exhaustive) return;
    const bool is_asked_for = task.numerics.math == Math::split;
    // Both kernels would clear amax.
    const bool has_fallback = task.numerics.reproducibility != Reproducibility::invariant &&
                              !task.formula.has_early_outputs() && plain_->rejection_of(fallback_task(task)).empty();
    if (!has_fallback && !is_asked_for) return;
    SplitSettings settings{{pieces, pieces, max_blocks(request), has_fallback}, request.limits.processors, task.k};
    if (!is_asked_for && !fit_in_passes(task, settings)) return;

    const Task pass = one_pass(task, settings);
    const Configuration configuration(settings);
    const std::size_t first = candidates.size();
    wrap_copies(request, pass, settings.copies,
                {.family = this,
                 .configuration = configuration,
                 .seconds = own_seconds(task, configuration, h100_costs),
                 .workspace_bytes = copy_workspace_bytes(pass, settings.copies)},
                candidates);
    for (Candidate& candidate : std::span(candidates).subspan(first)) candidate.seconds *= repeats(task, configuration);
  }

  [[nodiscard]] Task subproblem(const Task& task, const Candidate& candidate) const override {
    const auto settings = candidate.configuration.as<SplitSettings>();
    return task_of_copies(one_pass(task, settings), settings.copies);
  }

  [[nodiscard]] double own_seconds(const Task& task, const Configuration& configuration,
                                   const Costs& costs) const override {
    const auto settings = configuration.as<SplitSettings>();
    return InputCopies(one_pass(task, settings), settings.copies.a, settings.copies.b).seconds(costs.passes) +
           (settings.copies.has_fallback ? 1e-6 * costs.passes.guard : 0);
  }
  [[nodiscard]] double repeats(const Task& task, const Configuration& configuration) const override {
    return static_cast<double>(task.k) / static_cast<double>(configuration.as<SplitSettings>().pass_length);
  }

  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& candidate) const override {
    const auto settings = candidate.configuration.as<SplitSettings>();
    const Task pass = one_pass(task, settings);
    std::vector<KernelSource> sources;
    if (settings.copies.has_fallback)
      sources = static_cast<const CudaFamily&>(*plain_).sources(fallback_task(pass), fallback(pass, settings));
    sources.insert(sources.begin(), InputCopies(pass, settings.copies.a, settings.copies.b).source());
    return sources;
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    const auto settings = candidate.configuration.as<SplitSettings>();
    const Task pass = one_pass(task, settings);
    auto kernel = make_copying_kernel(
        gpu(), pass, settings.copies, candidate.build_inner(task),
        settings.copies.has_fallback ? plain_->build(fallback_task(pass), fallback(pass, settings)) : nullptr);
    if (pass.k == task.k) return kernel;
    return std::make_unique<PassesAlongK>(pass.k, std::move(kernel));
  }

 private:
  static Task fallback_task(Task task) {
    task.has_skip_flag = true;
    return task;
  }

  /// It seldom runs, so one tile serves every size, and little is compiled for it.
  [[nodiscard]] Candidate fallback(const Task& task, const SplitSettings& settings) const {
    const Task guarded = fallback_task(task);
    const Request request{
        .task = guarded, .limits = {0, settings.processors}, .is_exhaustive = true, .families = {&plain_, 1}};
    return request.candidates().front();
  }

  /// Shortens the passes until the pieces fit. Sums can wait in D only if it is f32 and there is no epilogue.
  static bool fit_in_passes(const Task& task, SplitSettings& settings) {
    constexpr std::int64_t least_length = 1024;
    const auto passes =
        divide_up(static_cast<std::int64_t>(copy_workspace_bytes(task, settings.copies)), max_piece_bytes);
    if (passes <= 1) return true;
    const bool can_add_to_d = task.is_plain() && task.d.type == DType::f32 && task.c.type == DType::f32 &&
                              !task.a.pointer_array && !task.b.pointer_array;
    const auto fits = [&] {
      return copy_workspace_bytes(one_pass(task, settings), settings.copies) <= max_piece_bytes;
    };
    settings.pass_length = round_up(divide_up(task.k, passes), repack::piece_length);
    if (!fits()) settings.pass_length = round_up(divide_up(task.k, passes + 1), repack::piece_length);
    return can_add_to_d && settings.pass_length >= least_length && fits();
  }

  std::unique_ptr<Family> plain_;
};

}  // namespace

std::unique_ptr<Family> make_split_adapter(Gpu& gpu) { return std::make_unique<SplitAdapter>(gpu); }

}  // namespace gemmsmith::detail::cuda
