// Brings parts of A and B into the forms that a microkernel reads. See TileRow.
#pragma once

#include "cpu/operands/input.hpp"

namespace gemmsmith::detail::cpu {

/// The packing of weights that already are the panels of this microkernel, or 0 if there is none.
std::uint64_t panel_packing(const Microkernel& kernel);

class Packer {
 public:
  static constexpr std::int64_t spare_bytes = std::int64_t{128} << 10;

  /// `spare` is scratch of spare_bytes.
  Packer(const Microkernel& kernel, const ElementwiseKernels& elementwise, std::byte* spare)
      : kernel_(kernel),
        elementwise_(elementwise),
        unit_(bytes_of(static_cast<DType>(kernel.accumulator_type))),
        panel_(std::int64_t{kernel.vectors} * kernel.lanes),
        spare_(spare) {}

  /// How many units hold `depth` steps. Those past the last step are zero.
  [[nodiscard]] std::int64_t units(std::int64_t depth) const;

  void pack_rows(const Input& a, const InputBlock& block, std::byte* to, std::int64_t stride) const;

  /// The spare columns of the last vector repeat the last real one. Zeros there could meet an infinity and raise a
  /// flag.
  void pack_panels(const Input& b, const InputBlock& block, std::byte* to) const;

 private:
  /// Units in memory, whose rows are `stride` bytes apart.
  struct Units {
    const std::byte* data;
    std::int64_t stride;
  };

  void read_rows(const Input& input, const InputBlock& block, DType format, std::byte* to, std::int64_t stride) const;
  [[nodiscard]] Units units_by_step(const Input& input, const InputBlock& block, DType format) const;
  [[nodiscard]] bool has_rows_of_units(const Input& input, DType format) const;

  const Microkernel& kernel_;
  const ElementwiseKernels& elementwise_;
  std::int64_t unit_;   ///< Bytes.
  std::int64_t panel_;  ///< Columns.
  std::byte* spare_;
};

/// The packing that interleaves `steps` rows, as cpu::pack() does.
constexpr std::uint64_t interleaved_packing(int steps) { return steps == 4 ? 0x21 : steps == 2 ? 0x1 : 0; }

}  // namespace gemmsmith::detail::cpu
