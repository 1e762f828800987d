#include "cuda/adapters/operand_copy.hpp"

#include <algorithm>
#include <limits>

#include "cuda/adapters/device/repack.hpp"
#include "cuda/common/strided_operands.hpp"
#include "problem/types.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace {

/// Rows that start on cache lines are loaded faster than those that are merely aligned.
constexpr int line_bytes = 128;

}  // namespace

OperandCopy::OperandCopy(const Layout& lines, std::int64_t count, std::int64_t k, const Batch& batch,
                         const CopyForm& form)
    : form_(form) {
  resize(lines, count, k, batch);
  const int element = bytes_of(form.type);
  const std::int64_t row_bytes = padded_columns() * (form.is_split ? 3 : 1) * element;
  pitch_ = round_up(row_bytes, row_bytes < line_bytes / 2 ? max_alignment : line_bytes) / element;
  transposes_ =
      rows_ > 1 && original_.row_stride != 0 && std::abs(original_.row_stride) < std::abs(original_.column_stride);
}

void OperandCopy::resize(const Layout& lines, std::int64_t count, std::int64_t k, const Batch& batch) {
  original_ = form_.is_k_major ? lines : transposed(lines);
  rows_ = form_.is_k_major ? count : k;
  columns_ = form_.is_k_major ? k : count;
  for (std::size_t dimension = 0; dimension < max_batch_rank; ++dimension) {
    distinct_.extents[dimension] = lines.batch_strides[dimension] == 0 ? 1 : batch[dimension];
  }
}

/// The kernel stores pairs.
std::int64_t OperandCopy::padded_columns() const {
  return round_up(columns_, form_.is_split ? repack::piece_length : 2);
}

std::int64_t OperandCopy::tiles_across() const {
  return divide_up(columns_, repack::tile_for(transposes_, bytes_of(original_.type)).columns);
}

std::int64_t OperandCopy::tiles_down() const {
  return divide_up(rows_, repack::tile_for(transposes_, bytes_of(original_.type)).rows);
}

bool OperandCopy::is_possible() const {
  return tiles_across() * tiles_down() * distinct_.count() <= std::numeric_limits<int>::max();
}

std::size_t OperandCopy::bytes() const {
  // The extra line lets the copy start on one.
  return static_cast<std::size_t>(round_up(distinct_.count() * rows_ * pitch_ * bytes_of(form_.type), line_bytes) +
                                  line_bytes);
}

double OperandCopy::seconds(const Hardware& hardware) const {
  constexpr double launch_seconds = 1.8e-6;
  constexpr double bandwidth_share = 0.8;
  const auto read = static_cast<double>(distinct_.count() * rows_ * columns_ * bytes_of(original_.type));
  return launch_seconds + (read + static_cast<double>(bytes())) / (bandwidth_share * hardware.bytes_per_second);
}

Layout OperandCopy::lines() const {
  Layout copy = Layout::row_major(form_.type, pitch_);
  copy.alignment = max_alignment;
  copy.conjugate = original_.conjugate;
  copy.batch_strides = dense_strides(distinct_, rows_ * pitch_);
  return form_.is_k_major ? copy : transposed(copy);
}

std::int64_t OperandCopy::depth() const {
  if (form_.is_split) return 3 * padded_columns();
  return form_.is_k_major ? columns_ : rows_;
}

KernelSource OperandCopy::source() const {
  return {"repack",
          {{"source_type", original_.type},
           {"copy_type", form_.type},
           {"transposes", transposes_},
           {"splits", form_.is_split}}};
}

const void* OperandCopy::launch(const Function& function, ConstMemory original, std::byte* room, int max_blocks,
                                Handle stream) const {
  std::byte* const copy = room + (line_bytes - reinterpret_cast<std::uintptr_t>(room) % line_bytes) % line_bytes;
  const std::int64_t tiles = tiles_across() * tiles_down() * distinct_.count();
  if (tiles == 0) return copy;
  const repack::Parameters parameters{.source = strided(original, original_),
                                      .batch = extents_of(distinct_),
                                      .copy = copy,
                                      .rows = rows_,
                                      .columns = columns_,
                                      .padded_columns = padded_columns(),
                                      .pitch = pitch_,
                                      .tiles_across = static_cast<unsigned>(tiles_across()),
                                      .tiles_down = static_cast<unsigned>(tiles_down()),
                                      .tiles = static_cast<unsigned>(tiles)};
  function.launch({static_cast<int>(std::min<std::int64_t>(tiles, max_blocks)), repack::threads}, &parameters, stream);
  return copy;
}

}  // namespace gemmsmith::detail::cuda
