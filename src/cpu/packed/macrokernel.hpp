// One k block of a region of D: packs A and B as it goes, and calls the microkernel for each row of tiles.
#pragma once

#include "cpu/packed/blocked_product.hpp"
#include "cpu/packed/packer.hpp"
#include "cpu/runtime/scratch.hpp"

namespace gemmsmith::detail::cpu {

/// Rows of accumulators, from the corner of a region.
template <class Byte>
struct Rows {
  Byte* data;
  std::int64_t stride;
};

/// One cache line longer than needed, so that consecutive rows fall in different cache sets.
constexpr std::int64_t padded_row_bytes(std::int64_t bytes) { return (bytes + 63) / 64 * 64 + 64; }

struct KBlock {
  const Input& a;
  const Input& b;
  Region region;
  Rows<std::byte> accumulators;  ///< D itself, unless the macrokernel is staged.
  bool is_first = true;          ///< It starts from beta * C.
  bool is_last = true;           ///< It ends with the epilogue.
  /// If not null, what other threads have packed of the region: rows of packed_row_bytes(), and panels without gaps.
  const std::byte* packed_a = nullptr;
  const std::byte* packed_b = nullptr;
};

class Macrokernel {
 public:
  /// What is left of the scratch for packing, beside a block of B and the packer's spare bytes.
  static constexpr std::int64_t room_bytes =
      std::int64_t{packing_scratch_bytes} - Blocking::max_block_bytes - Packer::spare_bytes;

  Macrokernel(const Blocking& blocking, const ElementwiseKernels& elementwise, const BlockedOperands& operands,
              std::byte* scratch);

  void multiply(const KBlock& block) const;

  /// Whether the accumulators must stay outside D until they are complete.
  [[nodiscard]] bool is_staged() const { return is_staged_; }
  /// Micro-panels of A fill it from its start.
  [[nodiscard]] std::byte* room() const { return micropanels_; }
  [[nodiscard]] const Packer& packer() const { return packer_; }

  [[nodiscard]] std::int64_t packed_row_bytes(std::int64_t depth) const {
    return padded_row_bytes(packer_.units(depth) * unit_);
  }
  [[nodiscard]] std::int64_t rows_packed_at_once(std::int64_t row_bytes) const;
  [[nodiscard]] bool reads_a_in_place(const Input& a, std::int64_t depth) const;
  [[nodiscard]] bool reads_b_in_place(const Input& b) const;

 private:
  [[nodiscard]] Rows<const std::byte> addend_of(const KBlock& block) const;
  [[nodiscard]] TileRowKernel widening_kernel(const KBlock& block) const;
  void multiply_block_of_b(const KBlock& block, const Rows<const std::byte>& addend, TileRow tiles,
                           const ColumnRange& columns) const;
  [[nodiscard]] bool is_shallow(TileRowKernel microkernel, const TileRow& tiles) const;
  void multiply_tiles(TileRowKernel microkernel, const TileRow& tiles, std::int64_t row,
                      const ColumnRange& columns) const;
  void multiply_edge_tile(TileRowKernel microkernel, TileRow tile, std::int64_t row, const ColumnRange& columns) const;
  void write_out(const Block<std::byte>& accumulators) const;

  const Blocking& blocking_;
  const Microkernel& kernel_;
  const ElementwiseKernels& elementwise_;
  const BlockedOperands& operands_;
  DType type_;
  std::int64_t unit_;   ///< Bytes.
  std::int64_t panel_;  ///< Columns, a power of two.
  std::byte* block_of_b_;
  Packer packer_;
  std::byte* micropanels_;
  bool is_staged_;
};

}  // namespace gemmsmith::detail::cpu
