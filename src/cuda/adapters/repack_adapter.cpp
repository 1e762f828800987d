// The adapter that pads, transposes and converts A and B.
#include <utility>

#include "cuda/adapters/copying_adapter.hpp"
#include "cuda/common/alignment.hpp"
#include "cuda/common/summation_order.hpp"
#include "problem/types.hpp"
#include "support/fail.hpp"

namespace gemmsmith::detail::cuda {
namespace {

/// The narrowest type that a fast family takes, and that holds every value of both inputs.
DType common_type(const Task& task) {
  const DType compute = compute_type(task);
  if (compute != DType::f32) return compute;
  const auto is_held_by = [](DType half, DType type) { return type == half || bytes_of(type) == 1; };
  for (const DType half : {DType::bf16, DType::f16}) {
    if (is_held_by(half, task.a.type) && is_held_by(half, task.b.type)) return half;
  }
  return compute;
}

/// Whether the kernel that would multiply the task in this type takes no array of pointers.
bool needs_strides(const Task& task, DType type, bool has_wgmma) {
  const bool is_cut = task.numerics.reproducibility == Reproducibility::invariant && fixed_part_length(task) != 0;
  return is_cut || (has_wgmma && (bytes_of(type) <= 2 || permits_tf32(task.numerics.math)));
}

/// Whether, and how, A or B is copied so that a fast family takes it in some type.
struct Forms {
  const Task& task;
  bool has_wgmma;

  [[nodiscard]] CopyForm turned(bool is_a, DType type, bool is_k_major) const {
    const Layout lines = lines_of(is_a);
    return {is_unfit(lines, type) || !has_aligned_rows(is_k_major ? lines : transposed(lines)), type, is_k_major};
  }

  /// In its own direction, if that will do.
  [[nodiscard]] CopyForm as_it_lies(bool is_a, DType type) const {
    // A group may start anywhere, which only the longer stride allows.
    if (task.grouping == (is_a ? Grouping::m : Grouping::n) || (is_a && task.a_stored_rows != 0))
      return turned(is_a, type, true);
    if (task.grouping == Grouping::k) return turned(is_a, type, false);
    const Layout lines = lines_of(is_a);
    const bool is_k_major =
        (is_a ? task.m : task.n) < 8 || (task.k >= 8 && std::abs(lines.column_stride) <= std::abs(lines.row_stride));
    return {is_unfit(lines, type) || !has_aligned_rows_or_columns(lines), type, is_k_major};
  }

  [[nodiscard]] Layout lines_of(bool is_a) const { return is_a ? task.a : transposed(task.b); }
  [[nodiscard]] bool is_unfit(const Layout& lines, DType type) const {
    return lines.type != type || (lines.pointer_array && needs_strides(task, type, has_wgmma));
  }
};

class RepackAdapter final : public CudaFamily {
 public:
  using CudaFamily::CudaFamily;

  [[nodiscard]] std::string_view name() const override { return "repack"; }

  [[nodiscard]] Features features() const override {
    return dense_features.with(elementwise_features)
        .with({Feature::triangle, Feature::mirror, Feature::groups, Feature::gather});
  }
  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (!hardware().features.has_multistage) return "no fast family runs before sm_80";
    if (task.a.packing != 0 || is_four_bits(task.a.type) || (is_four_bits(task.b.type) && task.b.packing == 0))
      return "it reads no packed or 4-bit operand";
    if (is_integer(compute_type(task)) && !(is_int8(task.a.type) && is_int8(task.b.type)))
      return "tensor cores take integers of 8 bits only";
    return task.k == 0 ? "there is nothing to copy" : "";
  }

  void list(const Request& request, Candidates& candidates) const override {
    const Task& task = request.task;
    const Forms forms{task, hardware().features.has_wgmma};
    if (task.b.packing != 0) {
      wrap(request, forms.turned(true, task.a.type, true), {false, task.b.type, true}, false, candidates);
      return;
    }
    if ((is_int8(task.a.type) && is_int8(task.b.type)) ||
        (hardware().features.has_fp8_mma && is_fp8(task.a.type) && is_fp8(task.b.type))) {
      wrap(request, forms.turned(true, task.a.type, true), forms.turned(false, task.b.type, true), false, candidates);
      return;
    }

    const DType common = common_type(task);
    const CopyForm least_a = forms.as_it_lies(true, common);
    const CopyForm least_b = forms.as_it_lies(false, common);
    wrap(request, least_a, least_b, false, candidates);
    const auto wrap_other = [&](const CopyForm& a, const CopyForm& b, bool tuning_only) {
      if (!a.is_same_as(least_a) || !b.is_same_as(least_b)) wrap(request, a, b, tuning_only, candidates);
    };
    if (common == DType::f32 && permits_tf32(task.numerics.math)) {
      if (forms.has_wgmma) {
        // WGMMA transposes only 16-bit types, and the kernel only one input of tf32: the larger is left to it.
        const CopyForm a = forms.turned(true, common, true);
        const CopyForm b = forms.turned(false, common, true);
        wrap_other(a, b, false);
        const auto [one_a, one_b] = task.m <= task.n ? std::pair(a, least_b) : std::pair(least_a, b);
        if (a.is_copied && b.is_copied && one_a.is_copied != one_b.is_copied) wrap_other(one_a, one_b, false);
      }
      if (task.numerics.math == Math::tf32) return;
      const DType narrow = task.numerics.math == Math::bf16 ? DType::bf16 : DType::f16;
      wrap(request, forms.as_it_lies(true, narrow), forms.as_it_lies(false, narrow), false, candidates);
    } else if (request.is_exhaustive && part_of(common) == DType::f32) {
      // Spares the ordinary units from transposing every tile as they load it.
      wrap_other(forms.turned(true, common, false), forms.turned(false, common, false), true);
    }
  }

  [[nodiscard]] std::string describe(const Configuration& configuration) const override {
    const auto [a, b, max_blocks, has_fallback] = configuration.as<CopySettings>();
    std::string text(name_of(a.is_copied ? a.type : b.type));
    if (a.is_copied) text += a.is_k_major ? "-arow" : "-acol";
    if (b.is_copied) text += b.is_k_major ? "-bcol" : "-brow";
    return text;
  }

  [[nodiscard]] Task subproblem(const Task& task, const Candidate& candidate) const override {
    return task_of_copies(task, candidate.configuration.as<CopySettings>());
  }

  [[nodiscard]] double own_seconds(const Task& task, const Configuration& configuration,
                                   const Costs& costs) const override {
    const auto settings = configuration.as<CopySettings>();
    return InputCopies(task, settings.a, settings.b).seconds(costs.passes);
  }

  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& candidate) const override {
    const auto settings = candidate.configuration.as<CopySettings>();
    return {InputCopies(task, settings.a, settings.b).source()};
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return make_copying_kernel(gpu(), task, candidate.configuration.as<CopySettings>(), candidate.build_inner(task));
  }

 private:
  /// Lists the candidates that start with these copies.
  void wrap(const Request& request, CopyForm a, CopyForm b, bool tuning_only, Candidates& candidates) const {
    if (!a.is_copied && !b.is_copied) return;
    const Task& task = request.task;
    const CopySettings settings{a, b, max_blocks(request)};
    const Configuration configuration(settings);
    wrap_copies(request, task, settings,
                {.family = this,
                 .configuration = configuration,
                 .seconds = own_seconds(task, configuration, h100_costs),
                 .workspace_bytes = copy_workspace_bytes(task, settings),
                 .tuning_only = tuning_only},
                candidates);
  }
};

}  // namespace

std::unique_ptr<Family> make_repack_adapter(Gpu& gpu) { return std::make_unique<RepackAdapter>(gpu); }

}  // namespace gemmsmith::detail::cuda
