#include "cuda/formula_launch.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "cuda/strided_operands.hpp"

namespace gemmsmith::detail::cuda {
namespace {

static_assert(role_old_d == static_cast<int>(Role::old_d));

constexpr int lines_per_block = 32;
constexpr int side_output_threads = lines_per_block * lines_per_block;

Number number_of(double value) { return {value, static_cast<float>(value)}; }

std::vector<KernelSource> side_output_sources(const Task& task) {
  if (!task.formula.has_early_outputs()) return {};
  return {{.name = "side_outputs",
           .constants = {{"a_type", task.a.type},
                         {"b_type", task.b.type},
                         {"a_is_packed", task.a.packing != 0},
                         {"b_is_packed", task.b.packing != 0},
                         {"threads", side_output_threads}},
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
  constants[header_sides] = static_cast<int>(formula.sides.size());
  constants[header_steps] = static_cast<int>(formula.steps.size());
  for (const Side& side : formula.sides) {
    const SideShape shape{.role = static_cast<int>(side.role),
                          .type = static_cast<int>(side.layout.type),
                          .on_host = side.on_host,
                          .varies_by_row = side.varies_by_row(),
                          .varies_by_column = side.varies_by_column(),
                          .has_row_groups = side.group_rows != 1,
                          .has_column_groups = side.group_columns != 1,
                          .is_batched = side.layout.batch_strides != BatchStrides{} || side.layout.pointer_array,
                          .is_inside_sum = formula.is_inside_sum(side.role)};
    constants.push_back(shape.code());
  }
  for (const Step& step : formula.steps) constants.push_back(static_cast<int>(step.op) + 256 * (step.side + 1));
  return constants;
}

std::vector<KernelSource> with_side_outputs(const Task& task, KernelSource own) {
  std::vector<KernelSource> sources = side_output_sources(task);
  sources.insert(sources.begin(), std::move(own));
  return sources;
}

PackedProduct packed_product(const Geometry& geometry, const Arguments& arguments) {
  return {strided_product(geometry, arguments), geometry.a.packing, geometry.b.packing};
}

FormulaLaunch::FormulaLaunch(Gpu& gpu, const Task& task) : formula_(task.formula) {
  for (const KernelSource& source : side_output_sources(task)) side_outputs_ = gpu.load(source);
}

void FormulaLaunch::fill(HostFormula& filled, const Arguments& arguments) const {
  filled.seed = arguments.seed;
  FormulaEntry* entry = filled.entries;
  const SideData* data = arguments.sides;
  for (const Side& side : formula_.sides) {
    Layout layout = side.layout;
    layout.batch_strides = *data->batch_strides;
    *entry++ = {strided(data->memory, layout), side.group_rows, side.group_columns, number_of(data->value), {}};
    ++data;
  }
  for (const Step& step : formula_.steps) *entry++ = {{}, 1, 1, number_of(step.alpha), number_of(step.beta)};
}

void FormulaLaunch::begin(const Geometry& geometry, const Arguments& arguments) const {
  if (!side_outputs_) return;
  HostParameters<PackedProduct> parameters;
  parameters.own = packed_product(geometry, arguments);
  fill(parameters.formula, arguments);
  const std::int64_t lines = std::max(formula_.find(Role::a_row_sums) == nullptr ? 0 : geometry.m,
                                      formula_.find(Role::b_column_sums) == nullptr ? 0 : geometry.n);
  const auto blocks = std::clamp<std::int64_t>(divide_up(lines, lines_per_block) * geometry.batch.count(), 1, 4096);
  side_outputs_->launch({static_cast<int>(blocks), side_output_threads}, &parameters, arguments.stream);
}

}  // namespace gemmsmith::detail::cuda
