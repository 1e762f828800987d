#include "cpu/operands/panels.hpp"

#include <cstring>

#include "support/integers.hpp"

namespace gemmsmith::detail::cpu {
namespace {

// What is converted at a time, when a factor is read a step at a time.
constexpr std::int64_t chunk_lines = 192;
constexpr std::int64_t chunk_units = 16;

template <class Element, int Steps>
void interleave(std::byte* __restrict to, const std::byte* __restrict from, std::int64_t lines) {
  for (std::int64_t line = 0; line < lines; ++line) {
    for (int step = 0; step < Steps; ++step) {
      reinterpret_cast<Element*>(to)[line * Steps + step] =
          reinterpret_cast<const Element*>(from)[step * chunk_lines + line];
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

void Packer::read_lines(const Factor& factor, const Patch& patch, DType format, std::byte* to,
                        std::int64_t stride) const {
  factor.read_lines(lines_, patch, format, to, stride);
  const std::int64_t filled = patch.depth * bytes_of(format);
  const auto padding = static_cast<std::size_t>(units(patch.depth) * unit_ - filled);
  for (std::int64_t line = 0; line < patch.lines && padding != 0; ++line)
    std::memset(to + line * stride + filled, 0, padding);
}

bool Packer::has_rows_of_units(const Factor& factor, DType format) const {
  const ConstMatrix steps = factor.matrix.transposed();
  return !factor.has_tables() && steps.type == format && !steps.conjugate &&
         steps.packing == interleaved_packing(kernel_.steps_per_unit) && steps.column_stride == kernel_.steps_per_unit;
}

/// Unless it is in place, the patch is at most a chunk.
Packer::Units Packer::units_by_step(const Factor& factor, const Patch& patch, DType format) const {
  const int steps = kernel_.steps_per_unit;
  if (has_rows_of_units(factor, format) && divide_up(patch.depth, steps) == units(patch.depth)) {
    return {factor.matrix.at(patch.line, patch.step), factor.matrix.column_stride * bytes_of(format)};
  }
  const std::int64_t stride = chunk_lines * unit_;
  if (steps == 1) {
    factor.read_steps(lines_, patch, format, spare_, stride);
    return {spare_, stride};
  }
  std::byte* const rows = spare_ + chunk_units * stride;
  factor.read_steps(lines_, patch, format, rows, stride / steps);
  const std::int64_t count = units(patch.depth);
  std::memset(rows + patch.depth * stride / steps, 0,
              static_cast<std::size_t>((count * steps - patch.depth) * stride / steps));
  for (std::int64_t unit = 0; unit < count; ++unit) {
    (steps == 2 ? interleave<std::uint16_t, 2> : interleave<std::uint8_t, 4>)(spare_ + unit * stride,
                                                                              rows + unit * stride, patch.lines);
  }
  return {spare_, stride};
}

void Packer::pack_rows(const Factor& a, const Patch& patch, std::byte* to, std::int64_t stride) const {
  const auto format = static_cast<DType>(kernel_.a_format);
  if (a.runs_along_k()) {
    read_lines(a, patch, format, to, stride);
    return;
  }
  const bool is_in_place = kernel_.steps_per_unit == 1 && has_rows_of_units(a, format);
  const std::int64_t depth = is_in_place ? patch.depth : chunk_units * kernel_.steps_per_unit;
  for (std::int64_t line = 0; line < patch.lines; line += chunk_lines) {
    for (std::int64_t step = 0; step < patch.depth; step += depth) {
      const Patch chunk{patch.line + line, std::min(chunk_lines, patch.lines - line), patch.step + step,
                        std::min(depth, patch.depth - step)};
      const Units from = units_by_step(a, chunk, format);
      kernel_.transpose({to + line * stride + step * bytes_of(format), stride, from.data, from.stride,
                         units(chunk.depth), chunk.lines});
    }
  }
}

void Packer::pack_panels(const Factor& b, const Patch& patch, std::byte* to) const {
  const auto format = static_cast<DType>(kernel_.b_format);
  const int steps = kernel_.steps_per_unit;
  const std::int64_t panel_row = panel_ * unit_;
  const std::int64_t panel_bytes = units(patch.depth) * panel_row;
  const bool by_step = has_rows_of_units(b, format) || !b.runs_along_k();
  const bool is_in_place = units(patch.depth) * steps == patch.depth &&
                           (by_step ? has_rows_of_units(b, format) : !b.has_tables() && b.matrix.has_rows_of(format));
  const std::int64_t width = !by_step ? panel_ : is_in_place ? patch.lines : chunk_lines;
  const std::int64_t depth = is_in_place ? patch.depth : (by_step ? chunk_units : 256) * steps;
  for (std::int64_t line = 0; line < patch.lines; line += width) {
    for (std::int64_t step = 0; step < patch.depth; step += depth) {
      const Patch chunk{patch.line + line, std::min(width, patch.lines - line), patch.step + step,
                        std::min(depth, patch.depth - step)};
      std::byte* const corner = to + line / panel_ * panel_bytes + step / steps * panel_row;
      if (by_step) {
        const Units from = units_by_step(b, chunk, format);
        kernel_.cut_into_panels({corner, panel_bytes, from.data, from.stride, units(chunk.depth), chunk.lines});
        continue;
      }
      Units from{spare_, 256 * unit_ + 64};
      if (is_in_place) {
        from = {b.matrix.at(chunk.line, chunk.step), b.matrix.row_bytes()};
      } else {
        read_lines(b, chunk, format, spare_, from.stride);
      }
      kernel_.transpose({corner, panel_row, from.data, from.stride, chunk.lines, units(chunk.depth)});
    }
  }
  const std::int64_t filled = patch.lines % panel_;
  if (filled % kernel_.lanes == 0) return;
  std::byte* const last = to + patch.lines / panel_ * panel_bytes + (filled - 1) * unit_;
  for (std::int64_t column = 1; (filled - 1 + column) % kernel_.lanes != 0; ++column) {
    for (std::int64_t word = 0; word < unit_; word += 4) {
      for (std::int64_t at = word; at < panel_bytes; at += panel_row)
        std::memcpy(last + at + column * unit_, last + at, 4);
    }
  }
}

}  // namespace gemmsmith::detail::cpu
