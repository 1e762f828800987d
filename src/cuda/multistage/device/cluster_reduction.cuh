// Adds up the parts of k that the blocks of one cluster summed, through their shared memory, and writes D. Each block
// owns an equal run of the tile's parcels, so that all of them receive, add and store at once. From sm_90 on.
#pragma once

#include "cuda/common/device/barrier.cuh"
#include "cuda/common/device/formula.cuh"
#include "cuda/multistage/device/variant.cuh"

namespace gemmsmith::detail::cuda::multistage {

template <class Multiplier>
class ClusterReduction {
 public:
  /// A block's rank in its cluster is its part of k. Made before the main loop, it is ready when the kernel before
  /// ends.
  ClusterReduction(const KernelParameters<Parameters>& all, const WorkTile& tile, unsigned char* shared)
      : all_(all), tile_(tile), shared_(shared) {
    if (threadIdx.x == 0) {
      arrived().initialise(1);
      arrived().arrive_expecting((parts() - 1) * owned() * parcel_bytes);
    }
    asm volatile("" : "+r"(first_owner_));  // Or the division would be put off until its use.
  }

  /// Every thread of the cluster must call it once, when its block's stages are free.
  void write(const Multiplier& multiplier) const {
    publish_barriers<true>(false);
    FormulaOutput<variant::c_type, variant::d_type> output(all_.own.product, all_.formula, tile_.matrix,
                                                           all_.own.product.k);
    await_barriers<true>();
    send_parcels(multiplier);
    __syncthreads();
#pragma unroll 1
    for (int slot = warp(); slot < owned(); slot += threads / 32) write_parcel(output, part() * share_ + slot, slot);
  }

 private:
  static constexpr int parcel_bytes = shape.parcel_bytes();
  static constexpr int parcels_of_warp = Multiplier::count / 4;
  /// A parcel lies as vectors of 16 bytes, those of a warp's lanes side by side.
  static constexpr int length = 16 / sizeof(Accumulator);
  static constexpr int vector_stride = 32 * 16;

  [[nodiscard]] int part() const { return static_cast<int>(tile_.part); }
  [[nodiscard]] int parts() const { return static_cast<int>(all_.own.partials.parts); }
  [[nodiscard]] int owned() const { return max(min(share_, shape.parcels() - part() * share_), 0); }
  /// Counts the bytes that other blocks send.
  static Barrier arrived() {
    // NOLINTNEXTLINE(bugprone-dynamic-static-initializers): shared memory has no initialiser.
    __shared__ unsigned long long state;
    return {shared_address(&state)};
  }

  void send_parcels(const Multiplier& multiplier) const {
    int owner = first_owner_;
    int slot = warp() * parcels_of_warp - owner * share_;
#pragma unroll
    for (int parcel = 0; parcel < parcels_of_warp; ++parcel) {
      unsigned char* const place = shared_ + (part() * share_ + slot) * parcel_bytes + 16 * lane();
#pragma unroll
      for (int vector = 0; vector < 4 / length; ++vector) {
        Vector<Accumulator, length> sums;
#pragma unroll
        for (int index = 0; index < length; ++index)
          sums.set(index, multiplier.accumulator(4 * parcel + vector * length + index));
        if (owner == part()) {
          sums.store(reinterpret_cast<Accumulator*>(place + vector * vector_stride));
        } else {
          send(in_block(owner, shared_address(place)) + vector * vector_stride, reinterpret_cast<const uint4&>(sums),
               {in_block(owner, arrived().address)});
        }
      }
      if (++slot == share_) {
        slot = 0;
        ++owner;
      }
    }
  }

  /// Four lanes take the sums that one held, so that each store fills whole runs of a row.
  template <class Output>
  void write_parcel(Output& output, int parcel, int slot) const {
    const StridedProduct& product = all_.own.product;
    const int from_warp = parcel / parcels_of_warp;
    const int within = lane() % 4;
    const int accumulator = parcel % parcels_of_warp * 4 + within;
    int rows[4];
    int columns[4];
    bool is_written[4];
    Stored<variant::c_type> addends[4] = {};
#pragma unroll
    for (int turn = 0; turn < 4; ++turn) {
      const int holder = 8 * turn + lane() / 4;
      rows[turn] = tile_.row + warp_row(from_warp) + Multiplier::row_of(accumulator, holder);
      columns[turn] = tile_.column + warp_column(from_warp) + Multiplier::column_of(accumulator, holder);
      is_written[turn] =
          rows[turn] < product.m && columns[turn] < product.n && is_in_triangle(rows[turn], columns[turn]);
      if (output.reads_c() && is_written[turn])
        addends[turn] = output.addend_at(offset_of<false>(product.c, 0, rows[turn], columns[turn]));
    }
    arrived().wait(0);
    const unsigned char* place = shared_ + slot * parcel_bytes + within / length * vector_stride + 16 * (lane() / 4) +
                                 within % length * sizeof(Accumulator);
    Accumulator sums[4] = {};
#pragma unroll 2
    for (int left = parts(); left != 0; --left, place += share_ * parcel_bytes) {
#pragma unroll
      for (int turn = 0; turn < 4; ++turn)
        sums[turn] = sums[turn] +
                     Vector<Accumulator, 1>::load(reinterpret_cast<const Accumulator*>(place + 8 * 16 * turn)).at(0);
    }
#pragma unroll
    for (int turn = 0; turn < 4; ++turn) {
      if (!is_written[turn]) continue;
      output.store(offset_of<false>(product.d, 0, rows[turn], columns[turn]), rows[turn], columns[turn],
                   output.template result<true>(rows[turn], columns[turn], sums[turn], addends[turn]));
    }
  }

  const KernelParameters<Parameters>& all_;
  const WorkTile& tile_;
  unsigned char* shared_;
  int share_ = static_cast<int>(shape.parcels_of_block(all_.own.partials.parts));
  int first_owner_ = warp() * parcels_of_warp / share_;  ///< Of this warp's parcels.
};

}  // namespace gemmsmith::detail::cuda::multistage
