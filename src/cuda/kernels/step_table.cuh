// A scale or zero point that a main loop applies, fetched a step ahead of its use. A step is 128 of k.
#pragma once

#include "cuda/kernels/formula.cuh"

namespace gemmsmith::detail::cuda {

inline constexpr int table_step = 128;

/// The entries over some of A's rows, or of B's columns. There are `PerStep` for each line in a step, so the groups
/// must be that part of a step or, if `PerStep` is 1, any multiple of one. Offsets must fit in 32 bits. A table that
/// the formula lacks, or applies to the finished sum, is empty.
template <int Role, int Lines, int PerStep = 1, bool IsPresent = applies<Role, true>()>
class StepTable {
 public:
  static constexpr bool is_present = false;

  template <class LineOf>
  StepTable(const Sides& /*sides*/, long long /*k*/, LineOf /*line_of*/) {}
  void prefetch(unsigned /*first_step*/, unsigned /*last_step*/, unsigned /*every*/) const {}
  void fetch(unsigned /*step*/) {}
};

template <int Role, int Lines, int PerStep>
class StepTable<Role, Lines, PerStep, true> {
  static constexpr int side = side_of<Role>();
  static constexpr bool is_of_a = Role % 2 == 0;
  static constexpr bool on_host = shape_of<side>.on_host;
  static constexpr bool varies_along_k = is_of_a ? shape_of<side>.varies_by_column : shape_of<side>.varies_by_row;

 public:
  static constexpr bool is_present = true;
  static constexpr int type = on_host ? s32 : shape_of<side>.type;

  /// `line_of` gives the row or column for each index below `Lines`, inside the matrix. `k` is not 0.
  template <class LineOf>
  StepTable(const Sides& sides, long long k, LineOf line_of)
      : entry_(sides.formula.entries[side]),
        elements_(sides.elements<side>()),
        last_part_(static_cast<unsigned>((k - 1) / (table_step / PerStep))) {
#pragma unroll
    for (int line = 0; line < Lines; ++line) {
      offsets_[line] =
          static_cast<int>(is_of_a ? sides.offset<side>(line_of(line), 0) : sides.offset<side>(0, line_of(line)));
    }
  }

  /// Starts the entries of these steps on their way to L2. `every` neighbouring lanes that have the same lines take
  /// turns.
  void prefetch(unsigned first_step, unsigned last_step, unsigned every) const {
    if constexpr (varies_along_k) {
#pragma unroll 1
      for (unsigned part = first_step * PerStep; part < last_step * PerStep; part += every) {
#pragma unroll
        for (const int offset : offsets_) {
          const long long place = elements_.first + (offset + along_k(part + threadIdx.x % every));
          asm volatile(
              "prefetch.global.L2 [%0];" ::"l"(elements_.base + (elements_.is_four_bits ? place >> 1 : place)));
        }
      }
    }
  }

  /// A step past the last gets the last one's entries.
  void fetch(unsigned step) {
#pragma unroll
    for (int part = 0; part < PerStep; ++part) {
#pragma unroll
      for (int line = 0; line < Lines; ++line) {
        if constexpr (on_host) {
          codes_[line][part] = number<s32>(entry_.alpha);
        } else {
          codes_[line][part] = elements_.code(offsets_[line] + along_k(step * PerStep + part));
        }
      }
    }
  }

  [[nodiscard]] Stored<type> code(int line, int part = 0) const { return codes_[line][part]; }

 private:
  [[nodiscard]] int along_k(unsigned part) const {
    if constexpr (!varies_along_k) return 0;
    unsigned index = min(part, last_part_);
    const auto group = static_cast<unsigned>(is_of_a ? entry_.group_columns : entry_.group_rows);
    if (variant::has_long_groups != 0 && PerStep == 1) index /= group / table_step;
    return static_cast<int>(index) *
           static_cast<int>(is_of_a ? entry_.strided.column_stride : entry_.strided.row_stride);
  }

  const FormulaEntry& entry_;
  Elements<shape_of<side>.type> elements_;
  unsigned last_part_;
  int offsets_[Lines];
  Stored<type> codes_[Lines][PerStep];
};

}  // namespace gemmsmith::detail::cuda
