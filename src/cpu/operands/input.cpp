#include "cpu/operands/input.hpp"

#include <bit>

namespace gemmsmith::detail::cpu {
namespace {

constexpr std::int64_t endless_group = std::int64_t{1} << 60;

template <class Value>
void apply_tables(const ElementwiseKernels& elementwise, const Input& input, const Run& run, void* converted) {
  for_each_piece(run, [&](const Run& piece, std::int64_t done) {
    Value* const values = static_cast<Value*>(converted) + done;
    Piece<Value> entries;
    const auto combine = [&](const std::optional<TableView>& table, auto operation) {
      if (!table) return;
      table->read(elementwise, piece, entries.data());
      std::transform(values, values + piece.count, entries.begin(), values, operation);
    };
    combine(input.zero_point, std::minus<Value>());
    combine(input.scale, std::multiplies<Value>());
  });
}

void convert_rows(const ElementwiseKernels& elementwise, const Input& input, const InputBlock& block, DType format,
                  std::byte* to, std::int64_t stride) {
  for (std::int64_t row = 0; row < block.rows; ++row, to += stride) {
    const Run run{input.stored_row(block.row + row), block.step, block.depth};
    read_run(elementwise, input.matrix, run, format, to);
    if (!input.has_tables()) continue;
    (format == DType::f32   ? apply_tables<float>
     : format == DType::f64 ? apply_tables<double>
     : format == DType::s16 ? apply_tables<std::int16_t>
                            : apply_tables<std::int64_t>)(elementwise, input, run, to);
  }
}

/// Whether the rows are contiguous, and start on whole bytes.
bool has_plain_lines(const Layout& lines, const Batch& batch) {
  // A run may replace the batch strides of nibbles by odd ones, so an alignment of a byte proves nothing.
  const bool starts_on_bytes = lines.row_stride % 2 == 0 && (batch.count() == 1 || lines.pointer_array);
  return lines.column_stride == 1 && lines.packing == 0 && (!is_four_bits(lines.type) || starts_on_bytes);
}

bool is_common_table(const Auxiliary& table) {
  const DType type = table.layout.type;
  return table.on_host || type == DType::f32 || is_half(type) || type == DType::e4m3 || type == DType::e8m0 ||
         type == DType::s32 || is_narrow_integer(type);
}

bool is_decoded(DType type) { return is_narrow_integer(type) || type == DType::e2m1 || type == DType::e4m3; }

Entries entries_of(const std::optional<TableView>& table, std::int64_t first_row, float by_default) {
  if (!table) return {nullptr, type_f32, 0, 0, 0, by_default};
  const ConstMatrix& matrix = table->matrix;
  const int shift = std::countr_zero(static_cast<std::uint64_t>(table->group_rows));
  return {matrix.data,
          static_cast<TypeCode>(matrix.type),
          matrix.offset(first_row >> shift, 0),
          matrix.row_stride,
          matrix.column_stride,
          static_cast<float>(table->value),
          shift,
          first_row & (table->group_rows - 1)};
}

/// Those of the rows that follow the given ones. Unless fetched ahead, they cost a single row a tenth of its time.
NextEntries entries_after(const Entries& entries, const WeightChannels& weights) {
  const auto bytes = [&](std::int64_t count) { return count * bits_of_type(entries.type) / 8; };
  const std::int64_t first = entries.first + (weights.channels >> entries.channel_shift) * entries.channel_stride +
                             weights.first_step / weights.group * entries.group_stride;
  const void* const start = entries.data == nullptr ? weights.data : entries.data;
  return {reinterpret_cast<std::uintptr_t>(start) + static_cast<std::uintptr_t>(bytes(first)),
          bytes(entries.channel_stride), bytes(entries.group_stride)};
}

}  // namespace

void Input::read_rows(const ElementwiseKernels& elementwise, const InputBlock& block, DType format, std::byte* to,
                      std::int64_t stride) const {
  if (is_regular && format == DType::f32 && is_decoded(matrix.type) && (has_tables() || matrix.type != DType::e4m3)) {
    elementwise.dequantize[static_cast<std::size_t>(matrix.type)](weight_channels(block), to, stride);
  } else {
    convert_rows(elementwise, *this, block, format, to, stride);
  }
}

void Input::read_steps(const ElementwiseKernels& elementwise, const InputBlock& block, DType format, std::byte* to,
                       std::int64_t stride) const {
  Input swapped{matrix.transposed()};
  if (scale) swapped.scale = scale->transposed();
  if (zero_point) swapped.zero_point = zero_point->transposed();
  swapped.is_regular = is_regular_across && block.row % 16 == 0;
  swapped.read_rows(elementwise, {block.step, block.depth, block.row, block.rows}, format, to, stride);
}

std::int64_t Input::group() const {
  const auto group_of = [](const std::optional<TableView>& table) {
    return table && table->matrix.column_stride != 0 ? table->group_columns : endless_group;
  };
  return std::min(group_of(scale), group_of(zero_point));
}

WeightChannels Input::weight_channels(const InputBlock& block) const {
  WeightChannels weights{.data = matrix.at(block.row, 0),
                         .stride = matrix.row_stride * (facts(matrix.type).bits / 4) / 2,
                         .channels = block.rows,
                         .first_step = block.step,
                         .depth = block.depth,
                         .group = group(),
                         .scales = entries_of(scale, block.row, 1),
                         .zero_points = entries_of(zero_point, block.row, 0)};
  weights.next_scales = entries_after(weights.scales, weights);
  weights.next_zero_points = entries_after(weights.zero_points, weights);
  return weights;
}

bool is_regular(const Task& task, bool is_a, Direction direction) {
  const bool lines_are_rows = is_a == (direction == Direction::along_k);
  const Layout& factor = is_a ? task.a : task.b;
  const Layout lines = lines_are_rows ? factor : transposed(factor);
  if (!has_plain_lines(lines, task.batch) || (is_a ? task.a_stored_rows : task.b_stored_columns) != 0) return false;
  std::int64_t group = 0;
  for (const Role role : {is_a ? Role::a_scale : Role::b_scale, is_a ? Role::a_zero_point : Role::b_zero_point}) {
    if (!task.formula.is_inside_sum(role)) continue;
    const Auxiliary& auxiliary = *task.formula.find(role);
    const std::int64_t across = lines_are_rows ? auxiliary.group_rows : auxiliary.group_columns;
    if (!is_decoded(lines.type) || !is_common_table(auxiliary) ||
        !std::has_single_bit(static_cast<std::uint64_t>(across)))
      return false;
    if (!(lines_are_rows ? auxiliary.varies_by_column() : auxiliary.varies_by_row())) continue;
    const std::int64_t own = lines_are_rows ? auxiliary.group_columns : auxiliary.group_rows;
    if (own % 16 != 0 || (group != 0 && own != group)) return false;
    group = own;
  }
  return true;
}

}  // namespace gemmsmith::detail::cpu
