// Packing of operands that already have the compute type and one unit stride. `Simd` is as in strip.hpp.
#pragma once

#include <cstdint>

#include "cpu/microkernel.hpp"

namespace gemmsmith::detail::cpu {

/// Packs steps [first_step, depth) of one panel, an element at a time.
template <class Simd, int PanelWidth>
void pack_remainder(const Packing& packing, std::int64_t first_lane, std::int64_t first_step, std::int64_t width_stride,
                    std::int64_t depth_stride) {
  using Element = typename Simd::Element;
  Element* const packed = static_cast<Element*>(packing.packed) + first_lane * packing.depth;
  for (int lane = 0; lane < PanelWidth; ++lane) {
    const std::int64_t source_lane = first_lane + lane < packing.width ? first_lane + lane : packing.width - 1;
    const Element* const source = static_cast<const Element*>(packing.source) + source_lane * width_stride;
    for (std::int64_t step = first_step; step < packing.depth; ++step) {
      packed[step * PanelWidth + lane] = source[step * depth_stride];
    }
  }
}

template <class Simd, int PanelWidth>
void pack_from_contiguous_width(const Packing& packing) {
  using Element = typename Simd::Element;
  // A few steps at a time across all panels, so that the source is read as that many sequential streams.
  constexpr std::int64_t streams = 8;
  const std::int64_t depth = packing.depth;
  const std::int64_t stride = packing.stride;
  const std::int64_t whole_width = packing.width / PanelWidth * PanelWidth;
  auto* const packed = static_cast<Element*>(packing.packed);
  const auto* const source = static_cast<const Element*>(packing.source);
  for (std::int64_t first = 0; first < depth; first += streams) {
    const std::int64_t last = first + streams < depth ? first + streams : depth;
    for (std::int64_t lane = 0; lane < whole_width; lane += PanelWidth) {
      for (std::int64_t step = first; step < last; ++step) {
        const Element* const from = source + step * stride + lane;
        __builtin_prefetch(from + streams * stride);
        __builtin_memcpy(packed + lane * depth + step * PanelWidth, from, sizeof(Element) * PanelWidth);
      }
    }
  }
  if (whole_width < packing.width) pack_remainder<Simd, PanelWidth>(packing, whole_width, 0, 1, stride);
}

template <class Simd, int PanelWidth>
void pack_from_contiguous_depth(const Packing& packing) {
  using Element = typename Simd::Element;
  constexpr int lanes = Simd::lanes;
  const std::int64_t depth = packing.depth;
  const std::int64_t stride = packing.stride;
  const std::int64_t whole_depth = depth / lanes * lanes;
  for (std::int64_t first_lane = 0; first_lane < packing.width; first_lane += PanelWidth) {
    const bool is_whole = first_lane + PanelWidth <= packing.width;
    for (int group = 0; is_whole && group < PanelWidth; group += lanes) {
      Element* const packed = static_cast<Element*>(packing.packed) + first_lane * depth + group;
      const Element* const source = static_cast<const Element*>(packing.source) + (first_lane + group) * stride;
      for (std::int64_t step = 0; step < whole_depth; step += lanes) {
        typename Simd::Vector square[lanes];
#pragma GCC unroll 16
        for (int index = 0; index < lanes; ++index) {
          __builtin_prefetch(source + (index + lanes) * stride + step, 0, 2);
          square[index] = Simd::load(source + index * stride + step);
        }
        Simd::transpose(square);
#pragma GCC unroll 16
        for (int index = 0; index < lanes; ++index) Simd::store(packed + (step + index) * PanelWidth, square[index]);
      }
    }
    pack_remainder<Simd, PanelWidth>(packing, first_lane, is_whole ? whole_depth : 0, stride, 1);
  }
}

}  // namespace gemmsmith::detail::cpu
