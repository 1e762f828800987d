// Quantises a matrix group by group, with no scratch memory. A team reads its group twice, the second time from cache.
//
// variant: from_type, to_type, from_is_packed, scale_type, scale_grid, zero_point_type (or -1), and run: how many
// neighbours a thread takes at once. If several, they are contiguous and aligned in both matrices.
#pragma once

#include "cuda/common/device/access.cuh"
#include "cuda/common/device/epilogue_math.cuh"
#include "cuda/common/device/vector.cuh"
#include "cuda/common/device/warp_scan.cuh"
#include "cuda/convert/device/convert_matrix.hpp"

namespace gemmsmith::detail::cuda {

/// 64-bit division is slow, and seldom needed.
inline long long quotient(long long dividend, long long divisor) {
  if (dividend < divisor) return 0;
  return (dividend >> 32) == 0 ? static_cast<unsigned>(dividend) / static_cast<unsigned>(divisor) : dividend / divisor;
}

/// One group's entries in the tables.
template <int ScaleType, int ZeroPointType, int To = variant::to_type>
struct Grid {
  float scale = 1;
  int zero_point = 0;

  /// `place_in(table)` is the offset of the group's entry.
  template <class PlaceIn>
  void read(const ConversionParameters& parameters, PlaceIn place_in) {
    scale = Elements<ScaleType>(parameters.scales.data).template read<f32>(place_in(parameters.scales));
    if constexpr (ZeroPointType >= 0)
      zero_point =
          Elements<ZeroPointType>(parameters.zero_points.data).template read<s32>(place_in(parameters.zero_points));
  }

  template <class PlaceIn>
  void write(const ConversionParameters& parameters, PlaceIn place_in) const {
    Elements<ScaleType>(parameters.scales.data).write(place_in(parameters.scales), convert<ScaleType, f32>(scale));
    if constexpr (ZeroPointType >= 0)
      Elements<ZeroPointType>(parameters.zero_points.data)
          .write(place_in(parameters.zero_points), static_cast<Stored<ZeroPointType>>(zero_point));
  }

  void choose(float least, float largest) {
    scale = in_f32::choose_scale(To, variant::scale_grid, ZeroPointType < 0 ? 0 : 1, least, largest);
    if constexpr (ZeroPointType >= 0) zero_point = in_f32::choose_zero_point(To, scale, least);
  }

  [[nodiscard]] Stored<To> code_of(float value) const {
#if __CUDA_ARCH__ >= 890
    unsigned short pair = 0;
    [[maybe_unused]] const float quotient = in_f32::scaled_down(To, value, scale);
    if constexpr (To == e4m3) asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(quotient));
    if constexpr (To == e5m2) asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(quotient));
    if constexpr (To == e4m3 || To == e5m2) return static_cast<unsigned char>(pair);
#endif
    return static_cast<Stored<To>>(in_f32::quantize_value(To, value, scale, zero_point));
  }
};

/// The finite values of a group lie from -ends[0] to ends[1]. Both are bits of an f32, which order as integers do.
struct Range {
  unsigned ends[2] = {};

  void take(float value) {
    const unsigned bits = bits_of_float(value);
    const unsigned magnitude = (bits & 0x7FFFFFFFU) < 0x7F800000U ? bits & 0x7FFFFFFFU : 0;
    ends[0] = max(ends[0], bits >> 31U != 0 ? magnitude : 0);
    ends[1] = max(ends[1], bits >> 31U == 0 ? magnitude : 0);
  }

  /// Gives every member the whole team's range. Every thread of the block must call it.
  void merge_team(unsigned team) {
    // NOLINTNEXTLINE(bugprone-dynamic-static-initializers): shared memory is never initialised.
    __shared__ unsigned of_warps[conversion_threads / 32][2];
    for (unsigned distance = 1; distance < min(team, 32U); distance *= 2) {
      for (unsigned& end : ends) end = max(end, __shfl_xor_sync(~0U, end, static_cast<int>(distance)));
    }
    if (team <= 32) return;
    __syncthreads();  // The ranges of the groups before have been read.
    if (threadIdx.x % 32 < 2) of_warps[threadIdx.x / 32][threadIdx.x % 32] = threadIdx.x % 32 == 0 ? ends[0] : ends[1];
    __syncthreads();
    for (unsigned warp = 0; warp < team / 32; ++warp) {
      for (int end = 0; end < 2; ++end)
        ends[end] = max(ends[end], of_warps[threadIdx.x / team * (team / 32) + warp][end]);
    }
  }

  /// For one thread of each share. True in the last to arrive, which then has the whole group's range.
  bool merge_shares(unsigned* counters, unsigned shares) {
    for (int end = 0; end < 2; ++end) atomicMax(counters + end, ends[end]);
    __threadfence();
    if (atomicInc(counters + 2, shares - 1) != shares - 1) return false;
    __threadfence();
    for (int end = 0; end < 2; ++end) ends[end] = atomicExch(counters + end, 0U);
    return true;
  }
};

/// Every lane must call it.
inline int last_end(const ProductCut& cut) {
  const LaneRun run = run_of_lane(cut.count);
  int end = 0;
  for (unsigned index = run.first; index < run.last; ++index) end = max(end, cut.ends[index]);
  return from_lane(max(end, static_cast<int>(largest_of_lanes_before(static_cast<unsigned>(end)))), 31);
}

class GroupShare {
 public:
  using Source = Stored<variant::from_type>;

  GroupShare(const ConversionParameters& parameters, long long item, int cut_end)
      : parameters_(parameters), number_(quotient(item, parameters.groups.shares)) {
    const Groups& groups = parameters.groups;
    const long long any_across = quotient(number_, groups.along_lines);
    matrix_ = quotient(any_across, groups.across_lines);
    const long long along = number_ - any_across * groups.along_lines;
    const long long across = any_across - matrix_ * groups.across_lines;
    row_ = parameters.along_rows ? across : along;
    column_ = parameters.along_rows ? along : across;
    first_run_ = (item - number_ * groups.shares) * groups.team + threadIdx.x % groups.team;
    exists_ = number_ < groups.count &&
              (parameters.cut.ends == nullptr || (parameters.cut.cuts_rows ? row_ : column_) < cut_end);
  }

  [[nodiscard]] long long number() const { return number_; }
  [[nodiscard]] bool exists() const { return exists_; }
  [[nodiscard]] long long place_in(const Strided& table) const {
    return table.batch_offset(parameters_.groups.own_batch, matrix_) + offset_of<false>(table, 0, row_, column_);
  }

  /// Gives each of this thread's runs, and its offset in a destination that is not packed.
  template <class Visitor>
  void for_each_run(Visitor visitor) const {
    const auto& [own_batch, shared_batch, shared_matrices, count, along_lines, across_lines, team, shares, counters] =
        parameters_.groups;
    const bool along_rows = parameters_.along_rows;
    const long long first_row = row_ * parameters_.group_rows;
    const long long first_column = column_ * parameters_.group_columns;
    const long long rows = min(parameters_.group_rows, parameters_.rows - first_row);
    const long long columns = min(parameters_.group_columns, parameters_.columns - first_column);
    const long long lines = along_rows ? rows : columns;
    const long long line_runs = (along_rows ? columns : rows) / variant::run;
    const long long source_start = parameters_.from.batch_offset(own_batch, matrix_);
    const long long destination_start = parameters_.to.batch_offset(own_batch, matrix_);
#pragma unroll 1
    for (long long index = first_run_; exists() && index < shared_matrices * lines * line_runs;
         index += team * shares) {
      const long long any_line = quotient(index, line_runs);
      const long long shared = quotient(any_line, lines);
      const long long along = (index - any_line * line_runs) * variant::run;
      const long long row = first_row + (along_rows ? any_line - shared * lines : along);
      const long long column = first_column + (along_rows ? along : any_line - shared * lines);
      const Source* const source =
          static_cast<const Source*>(parameters_.from.data) + source_start +
          parameters_.from.batch_offset(shared_batch, shared) +
          offset_of<variant::from_is_packed != 0>(parameters_.from, parameters_.from_packing, row, column);
      visitor(Vector<Source, variant::run>::load(source), destination_start +
                                                              parameters_.to.batch_offset(shared_batch, shared) +
                                                              offset_of<false>(parameters_.to, 0, row, column));
    }
  }

 private:
  const ConversionParameters& parameters_;
  long long number_;
  long long matrix_ = 0;
  // In the tables.
  long long row_ = 0;
  long long column_ = 0;
  long long first_run_ = 0;
  bool exists_ = false;
};

template <class ChosenGrid, int From = variant::from_type>
void find_grid(const ConversionParameters& parameters, const GroupShare& share, ChosenGrid& grid) {
  const Groups& groups = parameters.groups;
  Range range;
  share.for_each_run([&](const auto& values, long long /*offset*/) {
#pragma unroll
    for (int index = 0; index < variant::run; ++index) range.take(widened<f32, From>(values.at(index)));
  });
  range.merge_team(groups.team);
  bool writes = share.exists() && threadIdx.x % groups.team == 0;
  if (writes && groups.shares > 1) writes = range.merge_shares(groups.counters + 3 * share.number(), groups.shares);
  grid.choose(-float_of_bits(range.ends[0]), float_of_bits(range.ends[1]));
  if (writes) grid.write(parameters, [&](const Strided& table) { return share.place_in(table); });
}

template <class ChosenGrid, int From = variant::from_type>
void quantize_groups(const ConversionParameters& parameters) {
  using Code = decltype(ChosenGrid().code_of(0));
  const Groups& groups = parameters.groups;
  const unsigned teams = conversion_threads / groups.team;
  const int cut_end = parameters.cut.ends == nullptr ? 0 : last_end(parameters.cut);
#pragma unroll 1
  for (long long first = static_cast<long long>(blockIdx.x) * teams; first < groups.count * groups.shares;
       first += gridDim.x * teams) {
    const GroupShare share(parameters, first + threadIdx.x / groups.team, cut_end);
    ChosenGrid grid;
    if (parameters.pass != ConversionPass::values) {
      find_grid(parameters, share, grid);
    } else if (share.exists()) {
      grid.read(parameters, [&](const Strided& table) { return share.place_in(table); });
    }
    if (parameters.pass == ConversionPass::tables) continue;
    share.for_each_run([&](const auto& values, long long offset) {
      Vector<Code, variant::run> codes{};
#pragma unroll
      for (int index = 0; index < variant::run; ++index)
        codes.set(index, grid.code_of(widened<f32, From>(values.at(index))));
      if constexpr (variant::run == 1) {
        Elements<variant::to_type>(parameters.to.data).write(offset, codes.at(0));
      } else {
        codes.store(static_cast<Code*>(parameters.to.data) + offset);
      }
    });
  }
}

}  // namespace gemmsmith::detail::cuda
