#include "cpu/packed/packer.hpp"

#include <cstring>

#include "support/integers.hpp"

namespace gemmsmith::detail::cpu {
namespace {

// What is converted at a time, when a input is read a step at a time.
constexpr std::int64_t chunk_rows = 192;
constexpr std::int64_t chunk_units = 16;

template <class Element, int Steps>
void interleave(std::byte* __restrict to, const std::byte* __restrict from, std::int64_t rows) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for (int step = 0; step < Steps; ++step) {
      reinterpret_cast<Element*>(to)[row * Steps + step] =
          reinterpret_cast<const Element*>(from)[step * chunk_rows + row];
    }
  }
}

}  // namespace

std::uint64_t panel_packing(const Microkernel& kernel) {
  if (kernel.steps_per_unit != 1) return 0;
  std::uint64_t packing = 0;
  for (unsigned bit = 0; 1 << bit < kernel.vectors * kernel.lanes; ++bit)
    packing |= std::uint64_t{9 + bit} << (4 * bit);
  return packing;
}

std::int64_t Packer::units(std::int64_t depth) const {
  if (kernel_.steps_per_unit == 1) return depth;
  return round_up(divide_up(depth, kernel_.steps_per_unit), kernel_.depth_multiple);
}

void Packer::read_rows(const Input& input, const InputBlock& block, DType format, std::byte* to,
                       std::int64_t stride) const {
  input.read_rows(elementwise_, block, format, to, stride);
  const std::int64_t filled = block.depth * bytes_of(format);
  const auto padding = static_cast<std::size_t>(units(block.depth) * unit_ - filled);
  for (std::int64_t row = 0; row < block.rows && padding != 0; ++row)
    std::memset(to + row * stride + filled, 0, padding);
}

bool Packer::has_rows_of_units(const Input& input, DType format) const {
  const ConstMatrix steps = input.matrix.transposed();
  return input.is_as_stored() && steps.type == format && !steps.conjugate &&
         steps.packing == interleaved_packing(kernel_.steps_per_unit) && steps.column_stride == kernel_.steps_per_unit;
}

/// Unless it is in place, the block is at most a chunk.
Packer::Units Packer::units_by_step(const Input& input, const InputBlock& block, DType format) const {
  const int steps = kernel_.steps_per_unit;
  if (has_rows_of_units(input, format) && block.step % steps == 0 &&
      divide_up(block.depth, steps) == units(block.depth)) {
    return {input.matrix.at(block.row, block.step), input.matrix.column_stride * bytes_of(format)};
  }
  const std::int64_t stride = chunk_rows * unit_;
  if (steps == 1) {
    input.read_steps(elementwise_, block, format, spare_, stride);
    return {spare_, stride};
  }
  std::byte* const staged = spare_ + chunk_units * stride;
  input.read_steps(elementwise_, block, format, staged, stride / steps);
  const std::int64_t count = units(block.depth);
  std::memset(staged + block.depth * stride / steps, 0,
              static_cast<std::size_t>((count * steps - block.depth) * stride / steps));
  for (std::int64_t unit = 0; unit < count; ++unit) {
    (steps == 2 ? interleave<std::uint16_t, 2> : interleave<std::uint8_t, 4>)(spare_ + unit * stride,
                                                                              staged + unit * stride, block.rows);
  }
  return {spare_, stride};
}

void Packer::pack_rows(const Input& a, const InputBlock& block, std::byte* to, std::int64_t stride) const {
  const auto format = static_cast<DType>(kernel_.a_format);
  if (a.runs_along_k()) {
    read_rows(a, block, format, to, stride);
    return;
  }
  const bool is_in_place = kernel_.steps_per_unit == 1 && has_rows_of_units(a, format);
  const std::int64_t depth = is_in_place ? block.depth : chunk_units * kernel_.steps_per_unit;
  for (std::int64_t row = 0; row < block.rows; row += chunk_rows) {
    for (std::int64_t step = 0; step < block.depth; step += depth) {
      const InputBlock chunk{block.row + row, std::min(chunk_rows, block.rows - row), block.step + step,
                             std::min(depth, block.depth - step)};
      const Units from = units_by_step(a, chunk, format);
      kernel_.transpose({to + row * stride + step * bytes_of(format), stride, from.data, from.stride,
                         units(chunk.depth), chunk.rows});
    }
  }
}

void Packer::pack_panels(const Input& b, const InputBlock& block, std::byte* to) const {
  const auto format = static_cast<DType>(kernel_.b_format);
  const int steps = kernel_.steps_per_unit;
  const std::int64_t panel_row = panel_ * unit_;
  const std::int64_t panel_bytes = units(block.depth) * panel_row;
  const bool by_step = has_rows_of_units(b, format) || !b.runs_along_k();
  const bool is_in_place = units(block.depth) * steps == block.depth && block.step % steps == 0 &&
                           (by_step ? has_rows_of_units(b, format) : b.is_as_stored() && b.matrix.has_rows_of(format));
  const std::int64_t width = !by_step ? panel_ : is_in_place ? block.rows : chunk_rows;
  const std::int64_t depth = is_in_place ? block.depth : (by_step ? chunk_units : 256) * steps;
  for (std::int64_t row = 0; row < block.rows; row += width) {
    for (std::int64_t step = 0; step < block.depth; step += depth) {
      const InputBlock chunk{block.row + row, std::min(width, block.rows - row), block.step + step,
                             std::min(depth, block.depth - step)};
      std::byte* const corner = to + row / panel_ * panel_bytes + step / steps * panel_row;
      if (by_step) {
        const Units from = units_by_step(b, chunk, format);
        kernel_.cut_into_panels({corner, panel_bytes, from.data, from.stride, units(chunk.depth), chunk.rows});
        continue;
      }
      Units from{spare_, 256 * unit_ + 64};
      if (is_in_place) {
        from = {b.matrix.at(chunk.row, chunk.step), b.matrix.row_bytes()};
      } else {
        read_rows(b, chunk, format, spare_, from.stride);
      }
      kernel_.transpose({corner, panel_row, from.data, from.stride, chunk.rows, units(chunk.depth)});
    }
  }
  const std::int64_t filled = block.rows % panel_;
  if (filled % kernel_.lanes == 0) return;
  std::byte* const last = to + block.rows / panel_ * panel_bytes + (filled - 1) * unit_;
  for (std::int64_t column = 1; (filled - 1 + column) % kernel_.lanes != 0; ++column) {
    for (std::int64_t word = 0; word < unit_; word += 4) {
      for (std::int64_t at = word; at < panel_bytes; at += panel_row)
        std::memcpy(last + at + column * unit_, last + at, 4);
    }
  }
}

}  // namespace gemmsmith::detail::cpu
