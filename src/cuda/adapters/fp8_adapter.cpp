// Under the math mode fp8: quantises A into the workspace, with a scale for each 1x128, and multiplies FP8 by FP8.
#include <algorithm>
#include <array>

#include "cuda/catalog.hpp"
#include "cuda/common/alignment.hpp"
#include "cuda/common/workspace.hpp"
#include "cuda/convert/fast_quantizers.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace {

constexpr std::int64_t activation_group = 128;

/// The layouts of the codes and the scales, and their place in the workspace.
class QuantizedActivations : public WorkspaceLayout {
 public:
  /// Without groups a run may change the batch strides, so each matrix has its own copy.
  explicit QuantizedActivations(const Geometry& geometry)
      : matrices_(geometry.grouping == Grouping::m ? Batch{} : geometry.batch),
        codes_(Layout::row_major(DType::e4m3, round_up(geometry.k, activation_group))) {
    const std::int64_t rows = geometry.rows_of_a();
    const std::int64_t groups = divide_up(geometry.k, activation_group);
    codes_.alignment = max_alignment;
    codes_.batch_strides = dense_strides(matrices_, rows * codes_.row_stride);
    // The scales of a k-tile lie together, unless rows are gathered, which scatters them anyway.
    Layout scales =
        geometry.a_stored_rows != 0 ? Layout::row_major(DType::f32, groups) : Layout::column_major(DType::f32, rows);
    scales.batch_strides = dense_strides(matrices_, rows * groups);
    scales.alignment = sizeof(float);
    if (groups == 1) scales.column_stride = 0;
    scale_ = {.role = Role::a_scale, .layout = scales, .group_columns = groups == 1 ? 1 : activation_group};
    of_codes_ = reserve(static_cast<std::size_t>(matrices_.count() * rows * codes_.row_stride));
    of_scales_ = reserve(static_cast<std::size_t>(matrices_.count() * rows * groups) * sizeof(float));
  }

  [[nodiscard]] const Layout& codes() const { return codes_; }
  [[nodiscard]] const Auxiliary& scale() const { return scale_; }

  [[nodiscard]] Conversion conversion(const Geometry& geometry, ConstMemory a, Memory workspace) const {
    return {.rows = geometry.rows_of_a(),
            .columns = geometry.k,
            .batch = matrices_,
            .from = geometry.a,
            .to = codes_,
            .source = a,
            .destination = of_codes_.in(workspace),
            .scale = scale_,
            .scales = of_scales_.in(workspace)};
  }

 private:
  Batch matrices_;
  Layout codes_;
  Auxiliary scale_;
  Region of_codes_;
  Region of_scales_;
};

std::optional<KernelSource> activation_quantizer(const Task& task) {
  return team_quantizer_source(QuantizedActivations(task).conversion(task, {}, {}));
}

class QuantizingKernel final : public Kernel {
 public:
  QuantizingKernel(const Task& task, Function function, std::unique_ptr<Kernel> inner)
      : activations_(task), count_(task.formula.auxiliaries.size()), function_(function), inner_(std::move(inner)) {}

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    const Conversion conversion = activations_.conversion(geometry, arguments.a, arguments.workspace);
    if (geometry.k != 0) quantize_by_teams(function_, conversion, arguments.stream);
    using List = std::array<AuxiliaryData, max_auxiliaries>;
    const auto with_scale = [&](const AuxiliaryData* given) {
      List list{};
      if (given != nullptr) std::copy_n(given, count_, list.begin());
      list[count_] = {conversion.scales, 0, &activations_.scale().layout.batch_strides};
      return list;
    };
    const List auxiliaries = with_scale(arguments.auxiliaries);
    const List gate_auxiliaries = with_scale(arguments.gate_auxiliaries);
    Geometry quantized = geometry;
    quantized.a = activations_.codes();
    Arguments passed = arguments;
    passed.a = conversion.destination;
    passed.auxiliaries = auxiliaries.data();
    passed.gate_auxiliaries = gate_auxiliaries.data();
    passed.workspace = activations_.rest_of(arguments.workspace);
    inner_->run(quantized, passed);
  }

 private:
  QuantizedActivations activations_;
  std::size_t count_;
  Function function_;
  std::unique_ptr<Kernel> inner_;
};

class Fp8Adapter final : public CudaFamily {
 public:
  using CudaFamily::CudaFamily;

  [[nodiscard]] std::string_view name() const override { return "fp8"; }
  [[nodiscard]] std::string describe(const Configuration& /*configuration*/) const override { return {}; }

  [[nodiscard]] Features features() const override {
    return formula_features.with(elementwise_features)
        .with({Feature::groups, Feature::gather, Feature::gate, Feature::output_scale});
  }
  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (task.numerics.math != Math::fp8) return "it needs the math mode fp8";
    if (!hardware().features.has_fp8_mma) return "FP8 needs sm_89 or newer";
    if (task.grouping == Grouping::k) return "a scale would span several groups";
    return task.k != 0 && !task.is_empty() && has_aligned_rows(task.a) && activation_quantizer(task)
               ? ""
               : "A needs aligned rows whose length is a multiple of 8";
  }

  void list(const Request& request, Candidates& candidates) const override {
    const Task& task = request.task;
    const Candidate own{.family = this,
                        .seconds = own_seconds(task, {}, h100_costs),
                        .workspace_bytes = QuantizedActivations(task).bytes()};
    // Quantising changes the result, so it has an order of its own. Applying this twice undoes it.
    const auto toggled = [](SummationOrder order) {
      return order == varying_order ? order : order ^ hash_bytes("A in FP8");
    };
    Request lent = request;
    lent.required_order = toggled(request.required_order);
    for (const Candidate& inner : lent.delegate(subproblem(task, own), own.workspace_bytes))
      candidates.emplace_back(own.around(inner)).order = toggled(inner.order);
  }

  [[nodiscard]] double own_seconds(const Task& task, const Configuration& /*configuration*/,
                                   const Costs& /*costs*/) const override {
    constexpr double launch_seconds = 2e-6;
    const auto codes = static_cast<double>(QuantizedActivations(task).bytes());
    return launch_seconds + codes * (1 + bytes_of(task.a.type)) / (0.85 * hardware().bytes_per_second);
  }

  [[nodiscard]] Task subproblem(const Task& task, const Candidate& /*candidate*/) const override {
    const QuantizedActivations activations(task);
    Task inner = task;
    inner.a = activations.codes();
    inner.numerics.math = Math::strict;
    inner.formula.auxiliaries.push_back(activations.scale());
    return inner;
  }

  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& /*candidate*/) const override {
    return {activation_quantizer(task).value_or(KernelSource{})};
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return std::make_unique<QuantizingKernel>(task, gpu().load(sources(task, candidate).front()),
                                              candidate.build_inner(task));
  }
};

}  // namespace

std::unique_ptr<Family> make_fp8_adapter(Gpu& gpu) { return std::make_unique<Fp8Adapter>(gpu); }

}  // namespace gemmsmith::detail::cuda
