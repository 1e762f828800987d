#include <algorithm>
#include <array>
#include <utility>

#include "backend/staging_adapter.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail {
namespace {

/// The workspace holds the product in f32, then the quantiser's ranges, then what the product itself needs.
struct Staging {
  StagedMatrix product;
  Conversion conversion;
  int scale_index;  ///< Among the auxiliary operands.

  explicit Staging(const Task& task)
      : product(task, DType::f32),
        conversion{.rows = task.m,
                   .columns = task.n,
                   .batch = task.batch_of_d(),
                   .from = product.layout,
                   .to = task.d,
                   .scale = *task.formula.find(Role::output_scale),
                   .scale_is_power_of_two = task.formula.output_scale_is_power_of_two,
                   .grouping = task.grouping == Grouping::k ? Grouping::none : task.grouping,
                   .groups = task.batch[0]},
        scale_index(task.formula.index_of(Role::output_scale)) {
    conversion.lay_out_ranges(*task.formula.find(Role::output_scale));
  }

  [[nodiscard]] std::size_t bytes() const {
    return product.bytes +
           static_cast<std::size_t>(round_up(conversion.range_count * std::int64_t{sizeof(Range)}, 256));
  }
};

Task unscaled_product(const Task& task) {
  const Staging staging(task);
  Task product = task;
  product.d = staging.product.layout;
  product.has_own_c = !task.formula.gate;
  if (task.formula.gate) product.c = product.d;
  Formula& formula = product.formula;
  formula.output_scale_is_power_of_two = false;
  // The inputs of post-ops come before it, so they keep their numbers.
  formula.auxiliaries.erase(formula.auxiliaries.begin() + staging.scale_index);
  for (Auxiliary& auxiliary : formula.auxiliaries) {
    if (auxiliary.role == Role::old_d) auxiliary.role = Role::post_op_input;
  }
  return product;
}

class QuantizingKernel final : public Kernel {
 public:
  QuantizingKernel(const Task& task, std::unique_ptr<Kernel> product, const QuantizerLoader& load_quantizer)
      : staging_(task),
        auxiliaries_(std::ssize(task.formula.auxiliaries)),
        ends_index_(task.formula.index_of(Role::group_ends)),
        is_gated_(task.formula.gate.has_value()),
        product_(std::move(product)),
        quantizer_(task.is_empty() ? Quantizer() : load_quantizer(staging_.conversion)) {}

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    std::array<std::array<AuxiliaryData, max_auxiliaries>, 2> data;
    const auto without_scale = [&](const AuxiliaryData* given, AuxiliaryData* kept) -> const AuxiliaryData* {
      if (given == nullptr) return nullptr;
      std::copy(given + staging_.scale_index + 1, given + auxiliaries_, std::copy_n(given, staging_.scale_index, kept));
      return kept;
    };
    Geometry into_workspace = geometry;
    into_workspace.d = staging_.product.layout;
    if (is_gated_) into_workspace.c = into_workspace.d;
    Arguments unscaled = arguments;
    unscaled.d = arguments.workspace;
    unscaled.workspace = advanced(arguments.workspace, staging_.bytes());
    unscaled.auxiliaries = without_scale(arguments.auxiliaries, data[0].data());
    unscaled.gate_auxiliaries = without_scale(arguments.gate_auxiliaries, data[1].data());
    product_->run(into_workspace, unscaled);

    Conversion conversion = staging_.conversion;
    conversion.rows = geometry.m;
    conversion.columns = geometry.n;
    conversion.source = arguments.workspace;
    conversion.destination = arguments.d;
    const ConstMemory scales = arguments.auxiliaries[staging_.scale_index].memory;
    // NOLINTNEXTLINE(*-const-cast): one struct serves inputs and outputs.
    conversion.scales = {const_cast<void*>(scales.base), scales.offset};
    conversion.ranges = advanced(arguments.workspace, staging_.product.bytes);
    if (ends_index_ >= 0) conversion.group_ends = arguments.auxiliaries[ends_index_].memory;
    quantizer_(conversion, arguments.stream);
  }

 private:
  Staging staging_;
  std::int64_t auxiliaries_;
  int ends_index_;
  bool is_gated_;  ///< Such a product has no C.
  std::unique_ptr<Kernel> product_;
  Quantizer quantizer_;
};

class OutputScaleAdapter final : public StagingAdapter {
 public:
  OutputScaleAdapter(const PassCosts& costs, QuantizerLoader load_quantizer)
      : costs_(costs), load_quantizer_(std::move(load_quantizer)) {}

  [[nodiscard]] std::string_view name() const override { return "quantize"; }
  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    return task.formula.find(Role::output_scale) == nullptr ? "there is no output scale" : "";
  }

  void list(const Request& request, Candidates& candidates) const override {
    const Staging staging(request.task);
    // The staged matrix is written, read for its ranges and read again, and D is a quarter of its size.
    const double passes = 3.25 * static_cast<double>(staging.product.bytes) / costs_.bytes_per_second;
    const Candidate own{.family = this, .seconds = costs_.launch_seconds + passes, .workspace_bytes = staging.bytes()};
    for (const Candidate& product : products_for(request, unscaled_product(request.task), staging.bytes()))
      candidates.push_back(own.around(product));
  }

  [[nodiscard]] Task subproblem(const Task& task, const Candidate& /*candidate*/) const override {
    return unscaled_product(task);
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return std::make_unique<QuantizingKernel>(task, candidate.build_inner(task), load_quantizer_);
  }

 private:
  PassCosts costs_;
  QuantizerLoader load_quantizer_;
};

}  // namespace

std::unique_ptr<Family> make_output_scale_adapter(const PassCosts& costs, QuantizerLoader load_quantizer) {
  return std::make_unique<OutputScaleAdapter>(costs, std::move(load_quantizer));
}

}  // namespace gemmsmith::detail
