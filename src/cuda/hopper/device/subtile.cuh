// A subtile of D in shared memory, laid out as a swizzled box, and the ways into and out of it. All are a warp's work.
#pragma once

#include "cuda/common/device/async_copy.cuh"
#include "cuda/hopper/device/wgmma.cuh"

namespace gemmsmith::detail::cuda::hopper {

using Output = Stored<variant::d_type>;

struct alignas(2 * sizeof(Output)) OutputPair {
  Output first;
  Output second;
};

/// The part of a strided matrix that a subtile covers. Some of the subtile may lie outside it.
struct Window {
  Output* corner;
  long long row_stride;
  long long column_stride;
  int rows;
  int columns;
  /// In a triangle of D, only elements with `triangle * (row - column + diagonal) >= 0` are stored.
  int diagonal;

  Window(const WorkTile& tile, const Strided& operand, Output* matrix, int row, int column)
      : corner(matrix + row * operand.row_stride + column * operand.column_stride),
        row_stride(operand.row_stride),
        column_stride(operand.column_stride),
        rows(tile.row_end - row),
        columns(tile.column_end - column),
        diagonal(triangle == 0 ? 0 : row - column) {}

  [[nodiscard]] Window from(int row, int column) const {
    Window rest = *this;
    rest.corner += row * row_stride + column * column_stride;
    rest.rows -= row;
    rest.columns -= column;
    rest.diagonal += triangle == 0 ? 0 : row - column;
    return rest;
  }
};

class Subtile {
 public:
  static constexpr int columns = shape.subtile_columns();
  /// How many each lane holds, arranged as in Sums.
  static constexpr int values = columns / 2;

  explicit Subtile(unsigned char* buffer) : buffer_(buffer) {}

  /// The one that lies `count` subtiles further on.
  [[nodiscard]] Subtile after(int count) const {
    constexpr int bytes = shape.subtile_bytes();
    return Subtile(buffer_ + count * bytes);
  }

  /// The lane's elements `index` and `index + 1`.
  [[nodiscard]] OutputPair pair(int index) const {
    if constexpr (is_transposed) return {own(index), own(index + 1)};
    return reinterpret_cast<const OutputPair&>(own(index));
  }

  /// `pair_at` gives what pair() is to return.
  template <class PairAt>
  void fill(PairAt pair_at) const {
    if constexpr (sizeof(Output) == 2 && columns >= 16) {
      const auto word = [&](int index) {
        const OutputPair both = pair_at(index);
        return reinterpret_cast<const unsigned&>(both);
      };
      // A loop that widens weights has no register in which this address could wait.
      const int own_lane = variant::main_loop == mixed_input ? static_cast<int>(thread_anew() % 32) : lane();
#pragma unroll
      for (int index = 0; index < values; index += 8) {
#define STORE_MATRICES(form, row, column)                                                                   \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" form                                                         \
               ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(&at(row, 2 * index + (column)))), \
               "r"(word(index)), "r"(word(index + 2)), "r"(word(index + 4)), "r"(word(index + 6))           \
               : "memory")
        if constexpr (is_transposed) STORE_MATRICES(".trans", own_lane / 8 % 2 * 8, own_lane / 16 * 8 + own_lane % 8);
        if constexpr (!is_transposed) STORE_MATRICES("", own_lane % 16, own_lane / 16 * 8);
#undef STORE_MATRICES
      }
    } else {
#pragma unroll
      for (int index = 0; index < values; index += 2) {
        const OutputPair both = pair_at(index);
        if constexpr (is_transposed) {
          own(index) = both.first;
          own(index + 1) = both.second;
        } else {
          reinterpret_cast<OutputPair&>(own(index)) = both;
        }
      }
    }
  }

  void store_by_tma(const TensorMap& map, int row, int column, unsigned long long distance) const {
    fence_for_tma();
    __syncwarp();
    if (lane() == 0)
      store_box(map, {is_transposed ? row : column, is_transposed ? column : row, distance}, shared_address(buffer_));
  }

  /// For an output that no tensor map describes. Inlined, it can cost the main loop its uniform registers.
  __noinline__ static void store_by_threads(Subtile subtile, Window window) {
    asm volatile("" ::: "memory");  // The buffer was written as another type.
    __syncwarp();
    const int word_bytes = triangle == 0 ? widest_word(window) : 0;
    if (word_bytes >= 16) {
      subtile.store_words<uint4>(window);
    } else if (word_bytes == 8) {
      subtile.store_words<uint2>(window);
    } else if (word_bytes == 4) {
      subtile.store_words<unsigned>(window);
    } else if (sizeof(Output) == 2 && word_bytes == 2) {
      subtile.store_halves(window);
    } else {
      subtile.for_each_element(window, [](Output& global, const Output& staged) { global = staged; });
    }
  }

  /// Starts to copy an input of D's element size, as a part of the thread's next group of asynchronous copies.
  void load(const Window& window) const {
    if (window.rows < warp_rows || window.columns < columns || !has_aligned_lines(window)) {
      load_with_care(*this, window);
      return;
    }
    for_each_copy(window, [](unsigned staged, const Output* global, int /*line*/, int /*within*/) {
      copy_16_bytes_of_256(staged, global);
    });
  }

 private:
  /// The box's lines are contiguous in D: its rows, or if this is set, its columns.
  static constexpr bool is_transposed = variant::d_is_transposed != 0;
  static constexpr int line_length = is_transposed ? warp_rows : columns;
  static constexpr int per_copy = 16 / sizeof(Output);

  [[nodiscard]] Output& in_line(int line, int within) const {
    return *reinterpret_cast<Output*>(
        buffer_ + swizzled<line_length * sizeof(Output)>((line * line_length + within) * sizeof(Output)));
  }
  [[nodiscard]] Output& at(int row, int column) const {
    return in_line(is_transposed ? column : row, is_transposed ? row : column);
  }
  [[nodiscard]] Output& own(int index) const { return at(row_of(index), column_of(index)); }

  static long long line_stride(const Window& window) {
    return is_transposed ? window.column_stride : window.row_stride;
  }
  static bool has_aligned_lines(const Window& window) {
    const auto low_bits = reinterpret_cast<unsigned long long>(window.corner) |
                          static_cast<unsigned long long>(line_stride(window)) * sizeof(Output);
    return (is_transposed ? window.row_stride : window.column_stride) == 1 && low_bits % 16 == 0;
  }

  /// The largest power of two that divides where each line starts and ends, in bytes. 0 if lines are not contiguous.
  static int widest_word(const Window& window) {
    const auto length = static_cast<unsigned>(min(is_transposed ? window.rows : window.columns, line_length));
    const auto low_bits =
        static_cast<unsigned>(reinterpret_cast<unsigned long long>(window.corner) |
                              (static_cast<unsigned long long>(line_stride(window)) | length) * sizeof(Output));
    return (is_transposed ? window.row_stride : window.column_stride) == 1
               ? static_cast<int>(low_bits & (0U - low_bits))
               : 0;
  }

  template <class Word>
  void store_words(const Window& window) const {
    constexpr int per_word = sizeof(Word) / sizeof(Output);
    constexpr int across = line_length / per_word;
    const int within = lane() % across * per_word;
    const int lines = is_transposed ? min(window.columns, columns) : min(window.rows, warp_rows);
    if (within >= (is_transposed ? window.rows : window.columns)) return;
    Output* place = window.corner + lane() / across * line_stride(window) + within;
#pragma unroll 2
    for (int line = lane() / across; line < lines; line += 32 / across, place += 32 / across * line_stride(window))
      *reinterpret_cast<Word*>(place) = reinterpret_cast<const Word&>(in_line(line, within));
  }

  /// For lines that may start in the middle of a word. Nothing branches, so all the loads are under way at once.
  void store_halves(const Window& window) const {
    constexpr int across = line_length < 32 ? line_length : 32;
    constexpr int down = 32 / across;
    const int length = (is_transposed ? window.rows : window.columns) - lane() % across;
    const int lines = (is_transposed ? window.columns : window.rows) - lane() / across;
    const unsigned buffer = shared_address(buffer_);
    const unsigned own = (lane() / across * line_length + lane() % across) * sizeof(Output);
    const Output* place = window.corner + lane() / across * line_stride(window) + lane() % across;
#pragma unroll 8
    for (int line = 0; line < (is_transposed ? columns : warp_rows);
         line += down, place += down * line_stride(window)) {
#pragma unroll
      for (int within = 0; within < line_length; within += across) {
        const unsigned offset = own + (line * line_length + within) * sizeof(Output);
        asm volatile(
            "{ .reg .pred inside; .reg .b16 half; setp.ne.u32 inside, %2, 0;\n"
            "ld.shared.b16 half, [%0]; @inside st.global.b16 [%1], half; }" ::"r"(
                buffer + swizzled<line_length * sizeof(Output)>(offset)),
            "l"(place + within), "r"(unsigned{line < lines && within < length})
            : "memory");
      }
    }
  }

  /// Visits the lane's runs of 16 bytes.
  template <class Visitor>
  void for_each_copy(const Window& window, Visitor visitor) const {
    constexpr int across = line_length / per_copy;
    constexpr int lines = is_transposed ? columns : warp_rows;
    const int within = lane() % across * per_copy;
    const Output* const source = window.corner + lane() / across * line_stride(window) + within;
#pragma unroll
    for (int first = 0; first < lines; first += 32 / across) {
      const int line = first + lane() / across;
      if (lines % (32 / across) == 0 || line < lines)
        visitor(shared_address(&in_line(line, within)), source + first * line_stride(window), line, within);
    }
  }

  __noinline__ static void load_with_care(Subtile subtile, Window window) {
    if (!has_aligned_lines(window)) {
      subtile.for_each_element(window, [](const Output& global, Output& staged) { staged = global; });
      return;
    }
    subtile.for_each_copy(window, [&](unsigned staged, const Output* global, int line, int within) {
      const int count = min(max((is_transposed ? window.rows : window.columns) - within, 0), per_copy);
      if (line < (is_transposed ? window.columns : window.rows))
        copy_16_bytes(staged, global, count * static_cast<int>(sizeof(Output)));
    });
  }

  /// Neighbouring lanes follow the window's contiguous dimension.
  template <class Visitor>
  void for_each_element(const Window& window, Visitor visitor) const {
    const bool follows_columns = window.row_stride == 1;
    constexpr int across = columns < 32 ? columns : 32;
    const int own_row = follows_columns ? lane() % warp_rows : lane() / across;
    const int own_column = follows_columns ? lane() / warp_rows : lane() % across;
    const int rows_on = follows_columns ? 0 : 32 / across;
    const int columns_on = follows_columns ? 32 / warp_rows : 0;
    const long long stride = rows_on * window.row_stride + columns_on * window.column_stride;
#pragma unroll 1
    for (int done = 0; done < columns; done += across) {
      const int first = own_column + done;
      Output* place = window.corner + own_row * window.row_stride + first * window.column_stride;
#pragma unroll 4
      for (int turn = 0; turn < across / 2; ++turn, place += stride) {
        const int row = own_row + turn * rows_on;
        const int column = first + turn * columns_on;
        if (row < window.rows && column < window.columns && is_in_triangle(row + window.diagonal, column))
          visitor(*place, at(row, column));
      }
    }
  }

  unsigned char* buffer_;
};

}  // namespace gemmsmith::detail::cuda::hopper
