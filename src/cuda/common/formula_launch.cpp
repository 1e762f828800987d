#include "cuda/common/formula_launch.hpp"

#include <algorithm>
#include <cmath>

#include "cuda/common/strided_operands.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace {

constexpr int lines_per_block = 32;
constexpr int auxiliary_output_threads = lines_per_block * lines_per_block;

Number number_of(double value) { return {value, static_cast<float>(value), whole_parameter(value)}; }

std::vector<KernelSource> auxiliary_output_sources(const Task& task) {
  if (!task.formula.has_early_outputs()) return {};
  return {{.name = "auxiliary_outputs",
           .constants = {{"a_type", task.a.type},
                         {"b_type", task.b.type},
                         {"a_is_packed", task.a.packing != 0},
                         {"b_is_packed", task.b.packing != 0},
                         {"threads", auxiliary_output_threads}},
           .formula = formula_constants(task)}};
}

}  // namespace

std::vector<int> formula_constants(const Task& task) {
  const Formula& formula = task.formula;
  std::vector<int> constants(header_size);
  constants[header_epilogue_type] = static_cast<int>(epilogue_type(task));
  constants[header_overflow] = static_cast<int>(formula.overflow);
  constants[header_is_stochastic] = static_cast<int>(formula.rounding == Rounding::stochastic);
  constants[header_is_transposed] = static_cast<int>(formula.is_transposed);
  constants[header_triangle] = triangle_sign(task.triangle);
  constants[header_is_mirrored] = static_cast<int>(task.is_mirrored);
  static_assert(grouping_k == static_cast<int>(Grouping::k));
  constants[header_grouping] = static_cast<int>(task.grouping);
  constants[header_gate] = formula.gate ? static_cast<int>(formula.gate->activation) : -1;
  constants[header_gate_gradient] = formula.gate_gradient ? static_cast<int>(formula.gate_gradient->activation) : -1;
  if (const std::optional<NormalGate>& gate = formula.either_gate())
    constants[header_gate_clamps] = static_cast<int>(std::isfinite(gate->limit) || gate->offset != 0);
  if (const Auxiliary* const scale = formula.find(Role::output_scale))
    constants[header_scale_grid] =
        static_cast<int>(formula.output_scale_is_power_of_two ? DType::e8m0 : scale->layout.type);
  constants[header_auxiliaries] = static_cast<int>(formula.auxiliaries.size());
  constants[header_post_ops] = static_cast<int>(formula.post_ops.size());
  for (const Auxiliary& auxiliary : formula.auxiliaries) {
    const AuxiliaryShape shape{
        .role = static_cast<int>(auxiliary.role),
        .type = static_cast<int>(auxiliary.layout.type),
        .is_of_a = facts(auxiliary.role).over == Over::a,
        .is_of_b = facts(auxiliary.role).over == Over::b,
        .on_host = auxiliary.on_host,
        .varies_by_row = auxiliary.varies_by_row() && !is_index(auxiliary.role),
        .varies_by_column = auxiliary.varies_by_column() && !is_index(auxiliary.role),
        .has_row_groups = auxiliary.group_rows != 1,
        .has_column_groups = auxiliary.group_columns != 1,
        .is_batched = (auxiliary.layout.batch_strides != BatchStrides{} || auxiliary.layout.pointer_array) &&
                      !is_index(auxiliary.role),
        .is_inside_sum = formula.is_inside_sum(auxiliary.role),
        .has_twin = formula.has_twin(auxiliary.role)};
    shape.append_to(constants);
  }
  for (const NormalPostOp& post_op : formula.post_ops)
    constants.insert(constants.end(), {static_cast<int>(post_op.op), post_op.auxiliary});
  return constants;
}

std::vector<KernelSource> with_auxiliary_outputs(const Task& task, KernelSource own) {
  std::vector<KernelSource> sources = auxiliary_output_sources(task);
  sources.insert(sources.begin(), std::move(own));
  return sources;
}

AnyLayoutProduct any_layout_product(const Geometry& geometry, const Arguments& arguments) {
  return {strided_product(geometry, arguments), geometry.a.packing, geometry.b.packing};
}

FormulaLaunch::FormulaLaunch(Gpu& gpu, const Task& task)
    : formula_(task.formula), stored_lines_(std::max(task.a_stored_rows, task.b_stored_columns)) {
  for (const KernelSource& source : auxiliary_output_sources(task)) auxiliary_outputs_ = gpu.load(source);
}

void FormulaLaunch::fill(HostFormula& filled, const Arguments& arguments) const {
  filled.seed = arguments.seed;
  FormulaEntry* entry = filled.entries;
  const AuxiliaryData* data = arguments.auxiliaries;
  for (const Auxiliary& auxiliary : formula_.auxiliaries) {
    Layout layout = auxiliary.layout;
    layout.batch_strides = *data->batch_strides;
    *entry = {strided(data->memory, layout), auxiliary.group_rows, auxiliary.group_columns, number_of(data->value), {}};
    if (is_index(auxiliary.role)) entry->alpha.whole = stored_lines_ - 1;
    if (formula_.gate) {
      const AuxiliaryData& twin = arguments.gate_auxiliaries[data - arguments.auxiliaries];
      entry->twin_data = strided(twin.memory, layout).data;
      entry->beta = number_of(twin.value);
    }
    ++entry;
    ++data;
  }
  for (const NormalPostOp& post_op : formula_.post_ops)
    *entry++ = {{}, 1, 1, number_of(post_op.alpha), number_of(post_op.beta)};
  if (const std::optional<NormalGate>& gate = formula_.either_gate()) {
    entry[0] = {{}, 1, 1, number_of(gate->alpha), number_of(gate->limit)};
    entry[1] = {{}, 1, 1, number_of(gate->offset), {}};
  }
}

void FormulaLaunch::begin(const Geometry& geometry, const Arguments& arguments) const {
  if (!auxiliary_outputs_) return;
  HostParameters<AnyLayoutProduct> parameters;
  parameters.own = any_layout_product(geometry, arguments);
  fill(parameters.formula, arguments);
  const std::int64_t lines = std::max(formula_.find(Role::a_row_sums) == nullptr ? 0 : geometry.m,
                                      formula_.find(Role::b_column_sums) == nullptr ? 0 : geometry.n);
  const auto blocks = std::clamp<std::int64_t>(divide_up(lines, lines_per_block) * geometry.batch.count(), 1, 4096);
  auxiliary_outputs_->launch({static_cast<int>(blocks), auxiliary_output_threads}, &parameters, arguments.stream);
}

}  // namespace gemmsmith::detail::cuda
