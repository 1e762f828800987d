#include "cpu/packed/macrokernel.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "support/integers.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// With this few columns, a micro-panel's time goes into waiting for A.
constexpr std::int64_t few_columns = 64;

/// alpha or beta in the type of the accumulators.
struct alignas(16) Multiplier {
  std::array<std::byte, sizeof(Scalar)> bytes{};

  Multiplier(Scalar value, DType type) {
    const auto set = [&](auto number) { std::memcpy(bytes.data(), &number, sizeof number); };
    if (is_integer(type)) {
      set(static_cast<std::int64_t>(value.real()));
    } else if (facts(type).is_double) {
      set(value);
    } else {
      set(std::complex<float>(value));
    }
  }
};

/// A few whole words. Two moves that may overlap take less time than a call of memcpy.
template <std::int64_t Piece = 16>
void copy_words(std::byte* to, const std::byte* from, std::int64_t bytes) {
  if (bytes >= Piece) {
    for (std::int64_t done = 0; done < bytes - Piece; done += Piece) std::memcpy(to + done, from + done, Piece);
    std::memcpy(to + bytes - Piece, from + bytes - Piece, Piece);
  } else if constexpr (Piece > 4) {
    copy_words<Piece / 2>(to, from, bytes);
  }
}

}  // namespace

Macrokernel::Macrokernel(const Blocking& blocking, const ElementwiseKernels& elementwise,
                         const BlockedOperands& operands, std::byte* scratch)
    : blocking_(blocking),
      kernel_(*blocking.microkernel),
      elementwise_(elementwise),
      operands_(operands),
      type_(static_cast<DType>(kernel_.accumulator_type)),
      unit_(bytes_of(type_)),
      panel_(panel_columns(kernel_)),
      block_of_b_(scratch),
      packer_(kernel_, elementwise, scratch + Blocking::max_block_bytes),
      micropanels_(scratch + Blocking::max_block_bytes + Packer::spare_bytes),
      is_staged_(!operands.d.has_rows_of(type_) || (operands.beta != 0.0 && !operands.c.has_rows_of(type_)) ||
                 (operands.epilogue != nullptr && operands.epilogue->reads_d())) {}

/// A micro-panel takes only part of a cache line from each column of a column-major A.
std::int64_t Macrokernel::rows_packed_at_once(std::int64_t row_bytes) const {
  const bool is_one_micropanel = operands_.a.runs_along_k() || row_bytes > 16 << 10;
  return is_one_micropanel ? kernel_.rows : round_up(96, kernel_.rows);
}

bool Macrokernel::reads_a_in_place(const Input& a, std::int64_t depth) const {
  return depth != 0 && !blocking_.packs_a && a.is_as_stored() && kernel_.depth_multiple == 1 &&
         a.matrix.has_rows_of(static_cast<DType>(kernel_.a_format)) &&
         packer_.units(depth) * kernel_.steps_per_unit == depth;
}

bool Macrokernel::reads_b_in_place(const Input& b) const {
  return b.matrix.packing != 0 && b.matrix.transposed().packing == panel_packing(kernel_) && b.matrix.type == type_ &&
         b.matrix.column_stride == panel_ && !b.matrix.conjugate && b.is_as_stored();
}

/// What the block's product is added to, if anything. A staged C is converted into the accumulators first.
Rows<const std::byte> Macrokernel::addend_of(const KBlock& block) const {
  const Region& region = block.region;
  const auto& [accumulators, stride] = block.accumulators;
  if (!block.is_first) return {accumulators, stride};
  if (operands_.beta == 0.0) return {nullptr, 0};
  if (!is_staged_) return {operands_.c.at(region.row, region.column), operands_.c.row_bytes()};
  for (std::int64_t row = region.row; row < region.row + region.rows; ++row) {
    const auto columns = written_columns(operands_.triangle, row, row, {region.column, region.column + region.columns});
    if (columns.count() == 0) continue;
    read_run(elementwise_, operands_.c, {row, columns.first, columns.count()}, type_,
             accumulators + (row - region.row) * stride + (columns.first - region.column) * unit_);
  }
  return {accumulators, stride};
}

void Macrokernel::multiply(const KBlock& block) const {
  const Region& region = block.region;
  const Multiplier alpha(operands_.alpha, type_);
  const Multiplier beta(block.is_first ? operands_.beta : 1.0, type_);
  const Rows<const std::byte> addend = addend_of(block);
  TileRow tiles{};
  tiles.depth = packer_.units(region.depth);
  tiles.c_stride = addend.stride;
  tiles.d_stride = block.accumulators.stride;
  tiles.alpha = alpha.bytes.data();
  tiles.beta = beta.bytes.data();
  tiles.conjugates_a = operands_.conjugates_a;
  tiles.conjugates_b = operands_.conjugates_b;
  const bool b_is_in_place = reads_b_in_place(block.b) && region.column % panel_ == 0;
  tiles.panel_stride = b_is_in_place ? block.b.matrix.row_stride * unit_ : tiles.depth * panel_ * unit_;
  // A shallow block has room for more columns, which lets it write longer runs of D.
  const std::int64_t stretch =
      std::clamp<std::int64_t>(packer_.units(blocking_.depth) / std::max<std::int64_t>(tiles.depth, 1), 1, 8);
  const std::int64_t block_columns = even_part(region.columns, blocking_.columns * stretch, panel_);
  for (std::int64_t column = 0; column < region.columns; column += block_columns) {
    const ColumnRange columns{region.column + column, region.column + std::min(column + block_columns, region.columns)};
    if (b_is_in_place) {
      tiles.b = block.b.matrix.at(columns.first, region.step);
    } else if (block.packed_b != nullptr) {
      tiles.b = block.packed_b + column * tiles.depth * unit_;
    } else {
      tiles.b = block_of_b_;
      if (region.depth != 0)
        packer_.pack_panels(block.b, {columns.first, columns.count(), region.step, region.depth}, block_of_b_);
    }
    multiply_block_of_b(block, addend, tiles, columns);
  }
}

/// The kernel that takes the block's whole micro-panels of A as they are stored, if there is one.
TileRowKernel Macrokernel::widening_kernel(const KBlock& block) const {
  const Region& region = block.region;
  if (region.columns > panel_ || !block.a.is_regular || region.depth == 0 || region.depth > max_widening_depth ||
      block.packed_a != nullptr || operands_.triangle != Triangle::none) {
    return nullptr;
  }
  const bool has_whole_runs = (region.step | region.depth | block.a.group()) % widening_run == 0;
  return has_whole_runs ? kernel_.multiply_weights[static_cast<std::size_t>(block.a.matrix.type)] : nullptr;
}

void Macrokernel::multiply_block_of_b(const KBlock& block, const Rows<const std::byte>& addend, TileRow tiles,
                                      const ColumnRange& columns) const {
  const Region& region = block.region;
  const ConstMatrix& a = block.a.matrix;
  const std::int64_t offset = (columns.first - region.column) * unit_;
  const bool a_is_in_place = reads_a_in_place(block.a, region.depth);
  const std::int64_t packed_row = packed_row_bytes(region.depth);
  const std::int64_t group = rows_packed_at_once(packed_row);
  const bool keeps_micropanels = columns.count() != region.columns;
  const bool looks_ahead =
      region.columns <= few_columns && region.depth >= 64 && a.has_rows_of(a.type) && block.a.row_indices == nullptr;
  const TileRowKernel widening = widening_kernel(block);
  const std::int64_t widened_end = widening == nullptr ? 0 : region.rows / kernel_.rows * kernel_.rows;
  const bool packs_a = offset == 0 && !a_is_in_place && block.packed_a == nullptr && region.depth != 0;
  std::int64_t packed_end = packs_a ? widened_end : region.rows;
  tiles.a_stride = a_is_in_place ? a.row_bytes() : packed_row;
  tiles.a = a_is_in_place ? a.at(region.row, region.step) : block.packed_a != nullptr ? block.packed_a : micropanels_;
  for (std::int64_t row = 0; row < region.rows; row += kernel_.rows, tiles.a += kernel_.rows * tiles.a_stride) {
    if (row == packed_end) {
      std::byte* const place = micropanels_ + (keeps_micropanels ? row * packed_row : 0);
      packed_end = std::min(row + group, region.rows);
      packer_.pack_rows(block.a, {region.row + row, packed_end - row, region.step, region.depth}, place, packed_row);
      tiles.a = place;
    }
    tiles.rows = static_cast<int>(std::min<std::int64_t>(kernel_.rows, region.rows - row));
    tiles.c = addend.data == nullptr ? nullptr : addend.data + row * tiles.c_stride + offset;
    tiles.d = block.accumulators.data + row * tiles.d_stride + offset;
    tiles.ahead_bytes = 0;
    if (looks_ahead && row + 2 * kernel_.rows <= region.rows) {
      tiles.ahead = a.at(region.row + row + kernel_.rows, region.step);
      tiles.ahead_stride = a.row_stride * facts(a.type).bits / 8;
      tiles.ahead_bytes = region.depth * facts(a.type).bits / 8;
    }
    if (row < widened_end) {
      const auto weights = block.a.weight_channels({region.row + row, kernel_.rows, region.step, region.depth});
      tiles.weights = &weights;
      multiply_tiles(widening, tiles, region.row + row, columns);
    } else {
      multiply_tiles(kernel_.multiply, tiles, region.row + row, columns);
    }
    if (block.is_last)
      write_out({{region.row + row, columns.first, columns.count()}, tiles.rows, tiles.d, tiles.d_stride});
  }
}

bool Macrokernel::is_shallow(TileRowKernel microkernel, const TileRow& tiles) const {
  return microkernel == kernel_.multiply && kernel_.multiply_shallow != nullptr && tiles.rows == kernel_.rows &&
         tiles.depth >= min_shallow_depth && tiles.depth <= max_shallow_depth && tiles.ahead_bytes == 0;
}

/// One call takes the panels that every row writes in full. Each other panel that any row writes is an edge tile.
void Macrokernel::multiply_tiles(TileRowKernel microkernel, const TileRow& tiles, std::int64_t row,
                                 const ColumnRange& columns) const {
  const int shift = std::countr_zero(static_cast<std::uint64_t>(panel_));
  const ColumnRange by_any = written_columns(operands_.triangle, row, row + tiles.rows - 1, columns);
  const ColumnRange by_all = written_columns(operands_.triangle, row + tiles.rows - 1, row, columns);
  if (by_any.count() == 0) return;
  for (std::int64_t panel = (by_any.first - columns.first) >> shift; columns.first + (panel << shift) < by_any.end;) {
    const std::int64_t first = columns.first + (panel << shift);
    TileRow part = tiles;
    part.b += panel * tiles.panel_stride;
    part.d += (panel << shift) * unit_;
    if (part.c != nullptr) part.c += (panel << shift) * unit_;
    if (panel != 0) part.ahead_bytes = 0;
    part.vectors = kernel_.vectors;
    part.panels = first < by_all.first ? 0 : std::max<std::int64_t>(by_all.end - first, 0) >> shift;
    if (part.panels != 0) {
      (is_shallow(microkernel, part) ? kernel_.multiply_shallow : microkernel)(part);
    } else {
      part.panels = 1;
      multiply_edge_tile(microkernel, part, row, {first, std::min(first + panel_, by_any.end)});
    }
    panel += part.panels;
  }
}

/// Whole vectors would pass the end of a row or cross the diagonal, so the tile goes through a copy.
void Macrokernel::multiply_edge_tile(TileRowKernel microkernel, TileRow tile, std::int64_t row,
                                     const ColumnRange& columns) const {
  const int lane_bits = std::countr_zero(static_cast<unsigned>(kernel_.lanes));
  tile.vectors = static_cast<int>((columns.count() + kernel_.lanes - 1) >> lane_bits);
  if (operands_.triangle == Triangle::none && columns.count() == tile.vectors * kernel_.lanes) {
    microkernel(tile);
    return;
  }
  alignas(64) std::array<std::byte, Microkernel::max_tile_bytes> copy;
  TileRow inner = tile;
  inner.d = copy.data();
  inner.d_stride = inner.c_stride = panel_ * unit_;
  const auto copy_rows = [&](std::byte* to, std::int64_t to_stride, const std::byte* from, std::int64_t from_stride) {
    for (int index = 0; index < tile.rows; ++index, to += to_stride, from += from_stride) {
      const ColumnRange own = written_columns(operands_.triangle, row + index, row + index, columns);
      const std::int64_t start = (own.first - columns.first) * unit_;
      copy_words(to + start, from + start, own.count() * unit_);
    }
  };
  if (tile.c != nullptr) {
    std::memset(copy.data(), 0, static_cast<std::size_t>(tile.rows * inner.c_stride));
    copy_rows(copy.data(), inner.c_stride, tile.c, tile.c_stride);
    inner.c = copy.data();
  }
  microkernel(inner);
  copy_rows(tile.d, tile.d_stride, copy.data(), inner.d_stride);
}

void Macrokernel::write_out(const Block<std::byte>& accumulators) const {
  if (operands_.epilogue == nullptr && !is_staged_) return;
  for_each_written_block(operands_.triangle, accumulators, unit_, [&](const Block<std::byte>& block) {
    if (operands_.epilogue != nullptr) {
      operands_.epilogue->apply(block);
    } else {
      block.for_each_row(
          [&](const Run& run, const std::byte* row) { write_run(elementwise_, operands_.d, run, type_, row); });
    }
  });
}

}  // namespace gemmsmith::detail::cpu
