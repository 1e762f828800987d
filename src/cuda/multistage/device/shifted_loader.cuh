// Copies panels whose rows cp.async cannot take as they lie. It copies the aligned 16-byte pieces around a row, one
// more than the row has, so the row lands shifted into its padding. The warp that copied it then moves it into place.
#pragma once

#include "cuda/multistage/device/panel_rows.cuh"

namespace gemmsmith::detail::cuda::multistage {

/// Has the interface of Loader. Lines past the edge hold any values, which reach no element of D. It reads nothing past
/// a matrix's last element, and before its first only the rest of that piece, which the same allocation holds.
template <bool IsA>
class ShiftedLoader : public PanelRows<IsA> {
  using Rows = PanelRows<IsA>;

 public:
  ShiftedLoader(const Parameters& parameters, const KernelFormula& formula, const WorkTile& tile)
      : Rows(parameters, formula, tile),
        own_lines_left_(is_k_major ? this->rows_left(thread_anew()) : this->columns_left(thread_anew())) {}

  /// Whether the matrix goes on past every piece of the next panel, so that none needs cutting short. Short lines never
  /// count as whole, so that they go through L1.
  [[nodiscard]] bool is_whole() const {
    return this->k_left_ >= variant::depth + Rows::per_copy && this->row_bytes_ > (is_k_major ? 256 : 0);
  }

  template <bool IsWhole>
  void copy_next(unsigned stage) const {
    if (Rows::is_idle()) return;
    constexpr bool is_short = is_k_major ? !IsWhole : Rows::lines <= 64;
    const unsigned thread = thread_anew();
    const bool ends_row = thread % Rows::threads_across == Rows::threads_across - 1;
    const int own_k_left = is_k_major ? this->columns_left(thread) : this->rows_left(thread);
    const int k_left = IsWhole ? 2 * variant::depth : min(own_k_left, 2 * variant::depth);
    const int rows_left = is_k_major ? own_lines_left_ : k_left;
    const int bytes_left = Rows::element_bytes * (is_k_major ? k_left : own_lines_left_);
#pragma unroll
    for (int row = 0; row < rows; row += Rows::threads_down) {
      const bool is_inside = Rows::row_in_matrix(row) < rows_left;
      const auto start = reinterpret_cast<unsigned long>(this->start_of(row) + this->to_matrix(row, 0));
      const auto* const piece = reinterpret_cast<const char*>(start & ~15UL);  // NOLINT(*-int-to-ptr): one instruction.
      const unsigned destination = stage + this->in_stage(row, 0);
      const int bytes = shift_of(row) + bytes_left;
      const bool has_last = is_inside && ends_row;
      if constexpr (IsWhole) {
        copy_if<is_short>(is_inside && bytes > 0, destination, piece, 16);
        copy_if<is_short>(has_last && bytes > 16, destination + 16, piece + 16, 16);
      } else {
        copy_if<is_short>(is_inside, destination, piece, min(max(bytes, 0), 16));
        copy_if<is_short>(has_last, destination + 16, piece + 16, min(max(bytes - 16, 0), 16));
        if constexpr (!is_k_major) {
          clear_if(!is_inside, destination);
          clear_if(!is_inside && ends_row, destination + 16);
        }
      }
    }
  }

  /// Moves the rows into place, once the warp's copies to this stage have landed.
  void align(unsigned char* stage) const {
    if (Rows::is_idle()) return;
    constexpr int together = Rows::copies_down < 2 ? 1 : 2;
    const auto place = [&](int row) { return reinterpret_cast<uint4*>(stage + this->in_stage(row, 0)); };
#pragma unroll
    for (int first = 0; first < rows; first += together * Rows::threads_down) {
      uint4 runs[together];
#pragma unroll
      for (int index = 0, row = first; index < together; ++index, row += Rows::threads_down)
        runs[index] = shifted(place(row)[0], place(row)[1], shift_of(row));
      __syncwarp();
#pragma unroll
      for (int index = 0, row = first; index < together; ++index, row += Rows::threads_down) *place(row) = runs[index];
    }
  }

 private:
  static constexpr bool is_k_major = Rows::is_k_major;
  static constexpr int rows = Rows::rows;
  static_assert(Rows::copies_across == 1 && (is_k_major || !Rows::Place::has_halves));

  /// How many bytes into a piece a row starts. Rows that are eight apart agree, and so do all k-tiles.
  [[nodiscard]] int shift_of(int row) const {
    const auto start = reinterpret_cast<unsigned long>(this->source_ + this->to_matrix(row, 0));
    return static_cast<int>((start + this->row_bytes_ % 16 * (this->stored_row(row) % 8)) % 16);
  }

  /// Reads the first `bytes`, and writes zeros for the rest. Short rows may share their sectors, and without L1 every
  /// block would queue for the same few in L2.
  template <bool UsesL1>
  static void copy_if(bool is_wanted, unsigned destination, const char* piece, int bytes) {
#define COPY(cache)                                                                      \
  asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %3, 0; @wanted cp.async." cache \
               ".shared.global [%0], [%1], 16, %2; }" ::"r"(destination),                \
               "l"(piece), "r"(bytes), "r"(unsigned{is_wanted})                          \
               : "memory")
    if constexpr (UsesL1) {  // NOLINT(bugprone-branch-clone): the instructions differ.
      COPY("ca");
    } else {
      COPY("cg");
    }
#undef COPY
  }

  /// For rows past the end of k. A copy of no bytes would do, but takes more instructions.
  static void clear_if(bool is_wanted, unsigned piece) {
    asm volatile(
        "{ .reg .pred wanted; setp.ne.u32 wanted, %1, 0; @wanted st.shared.v4.u32 [%0], {0, 0, 0, 0}; }" ::"r"(piece),
        "r"(unsigned{is_wanted})
        : "memory");
  }

  /// The 16 bytes that start `shift` bytes into two pieces.
  static uint4 shifted(uint4 low, uint4 high, int shift) {
    unsigned words[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
    for (int index = 0; index < 6; ++index) words[index] = (shift & 8) != 0 ? words[index + 2] : words[index];
#pragma unroll
    for (int index = 0; index < 5; ++index) words[index] = (shift & 4) != 0 ? words[index + 1] : words[index];
    const auto word = [&](int index) { return __funnelshift_r(words[index], words[index + 1], 8 * shift); };
    return {word(0), word(1), word(2), word(3)};
  }

  int own_lines_left_;  ///< From the thread's first copy.
};

}  // namespace gemmsmith::detail::cuda::multistage
