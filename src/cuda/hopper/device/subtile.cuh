// A subtile of D in shared memory, laid out as a swizzled box, and the ways into and out of it. All are a warp's work.
#pragma once

#include "cuda/common/device/async_copy.cuh"
#include "cuda/common/device/mma.cuh"
#include "cuda/hopper/device/wgmma.cuh"

namespace gemmsmith::detail::cuda::hopper {

using Output = Stored<variant::d_type>;

struct alignas(2 * sizeof(Output)) OutputPair {
  Output first;
  Output second;
};

/// The part of a strided matrix that a subtile covers. Some of the subtile may lie outside it.
struct Window {
  Output* matrix;
  long long row_stride;
  long long column_stride;
  int first_row;
  int first_column;
  int rows;
  int columns;

  Window(const WorkTile& tile, const Strided& operand, Output* elements, int row, int column)
      : matrix(elements),
        row_stride(operand.row_stride),
        column_stride(operand.column_stride),
        first_row(row),
        first_column(column),
        rows(tile.row_end - row),
        columns(tile.column_end - column) {}

  [[nodiscard]] Output* corner() const { return matrix + first_row * row_stride + first_column * column_stride; }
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

  /// How many of a lane's elements read() gives.
  static constexpr int read_at_once = sizeof(Output) == 2 && columns >= 16 ? 8 : 1;

  /// The lane's elements from `index` on.
  void read(Output (&codes)[read_at_once], int index) const {
    if constexpr (read_at_once == 1) {
      codes[0] = own(index);
    } else {
      unsigned words[4];
      load_matrices<is_transposed>(words, row_of_matrices(index, lane_for_addresses()));
#pragma unroll
      for (int place = 0; place < read_at_once; ++place)
        codes[place] = static_cast<Output>(words[place / 2] >> (place % 2 * 16));
    }
  }

  /// `pair_at` gives the lane's elements `index` and `index + 1`.
  template <class PairAt>
  void fill(PairAt pair_at) const {
    if constexpr (read_at_once > 1) {
      const auto word = [&](int index) {
        const OutputPair both = pair_at(index);
        return reinterpret_cast<const unsigned&>(both);
      };
      const int own_lane = lane_for_addresses();
#pragma unroll
      for (int index = 0; index < values; index += read_at_once) {
#define STORE_MATRICES(form)                                                                      \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" form                                               \
               ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row_of_matrices(index, own_lane)),     \
               "r"(word(index)), "r"(word(index + 2)), "r"(word(index + 4)), "r"(word(index + 6)) \
               : "memory")
        if constexpr (is_transposed) STORE_MATRICES(".trans");
        if constexpr (!is_transposed) STORE_MATRICES("");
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

  /// For an output in any layout. Inlined, it can cost the main loop its uniform registers.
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

  /// Call it once every lane has filled the subtile. The window must be made of runs: see Parameters::has_runs.
  void store_runs(const Window& window) const {
    uint4 runs[runs_per_lane];
#pragma unroll
    for (int turn = 0; turn < runs_per_lane; ++turn) runs[turn] = load_shared(run_at(turn));
    for_each_run(window,
                 [&](int turn, Output* global, bool is_inside) { store_global_if(is_inside, global, runs[turn]); });
  }

  /// Starts to copy an input of D's element size, as a part of the thread's next group of asynchronous copies.
  void load(const Window& window, bool has_runs) const {
    if (!has_runs) {
      load_with_care(*this, window);
      return;
    }
    for_each_run(window, [&](int turn, const Output* global, bool is_inside) {
      copy_16_bytes_of_256_if(is_inside, run_at(turn), global);
    });
  }

 private:
  /// The box's lines are contiguous in D: its rows, or if this is set, its columns.
  static constexpr bool is_transposed = variant::d_is_transposed != 0;
  static constexpr int line_length = is_transposed ? warp_rows : columns;
  static constexpr int line_count = is_transposed ? columns : warp_rows;
  static constexpr int run_length = 16 / sizeof(Output);
  static constexpr int runs_in_line = line_length / run_length;
  static constexpr int runs_per_lane = (line_count * runs_in_line + 31) / 32;

  [[nodiscard]] Output& in_line(int line, int within) const {
    return *reinterpret_cast<Output*>(
        buffer_ + swizzled<line_length * sizeof(Output)>((line * line_length + within) * sizeof(Output)));
  }
  [[nodiscard]] Output& at(int row, int column) const {
    return in_line(is_transposed ? column : row, is_transposed ? row : column);
  }
  [[nodiscard]] Output& own(int index) const { return at(row_of(index), column_of(index)); }
  /// A loop that widens weights has no register in which an address could wait.
  static int lane_for_addresses() {
    return variant::main_loop == mixed_input ? static_cast<int>(thread_anew() % 32) : lane();
  }
  /// The lane's address for ldmatrix and stmatrix.
  [[nodiscard]] unsigned row_of_matrices(int index, int own_lane) const {
    return shared_address(is_transposed ? &at(own_lane / 8 % 2 * 8, 2 * index + own_lane / 16 * 8 + own_lane % 8)
                                        : &at(own_lane % 16, 2 * index + own_lane / 16 * 8));
  }

  // Where the lane's runs of 16 bytes lie. A small subtile has none for some lanes.
  static int line_of_run(int turn) { return lane() / runs_in_line + turn * (32 / runs_in_line); }
  static int start_of_runs() { return lane() % runs_in_line * run_length; }
  [[nodiscard]] unsigned run_at(int turn) const {
    return shared_address(&in_line(line_of_run(turn) % line_count, start_of_runs()));
  }
  static int lines_in(const Window& window) { return min(is_transposed ? window.columns : window.rows, line_count); }
  static int length_of(const Window& window) { return is_transposed ? window.rows : window.columns; }

  static long long line_stride(const Window& window) {
    return is_transposed ? window.column_stride : window.row_stride;
  }
  static bool has_aligned_lines(const Window& window) {
    const auto low_bits = reinterpret_cast<unsigned long long>(window.corner()) |
                          static_cast<unsigned long long>(line_stride(window)) * sizeof(Output);
    return (is_transposed ? window.row_stride : window.column_stride) == 1 && low_bits % 16 == 0;
  }

  /// The largest power of two that divides where each line starts and ends, in bytes. 0 if lines are not contiguous.
  static int widest_word(const Window& window) {
    const auto length = static_cast<unsigned>(min(length_of(window), line_length));
    const auto low_bits =
        static_cast<unsigned>(reinterpret_cast<unsigned long long>(window.corner()) |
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
    const int lines = lines_in(window);
    if (within >= length_of(window)) return;
    Output* place = window.corner() + lane() / across * line_stride(window) + within;
#pragma unroll 2
    for (int line = lane() / across; line < lines; line += 32 / across, place += 32 / across * line_stride(window))
      *reinterpret_cast<Word*>(place) = reinterpret_cast<const Word&>(in_line(line, within));
  }

  /// For lines that may start in the middle of a word. Nothing branches, so all the loads are under way at once.
  void store_halves(const Window& window) const {
    constexpr int across = line_length < 32 ? line_length : 32;
    constexpr int down = 32 / across;
    const int length = length_of(window) - lane() % across;
    const int lines = (is_transposed ? window.columns : window.rows) - lane() / across;
    const unsigned buffer = shared_address(buffer_);
    const unsigned own = (lane() / across * line_length + lane() % across) * sizeof(Output);
    const Output* place = window.corner() + lane() / across * line_stride(window) + lane() % across;
#pragma unroll 8
    for (int line = 0; line < line_count; line += down, place += down * line_stride(window)) {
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

  /// Visits the lane's runs, and tells which are in the window. The tensor cores wait, so addresses are kept cheap
  /// and nothing branches.
  template <class Visitor>
  static void for_each_run(const Window& window, Visitor visitor) {
    const int first_line = is_transposed ? window.first_column : window.first_row;
    const Output* const start =
        window.matrix + ((is_transposed ? window.first_row : window.first_column) + start_of_runs());
    const auto stride = static_cast<int>(line_stride(window) * sizeof(Output));
    const int lines = start_of_runs() < length_of(window) ? lines_in(window) : 0;
#pragma unroll
    for (int turn = 0; turn < runs_per_lane; ++turn) {
      Output* run = nullptr;
      asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(run) : "r"(first_line + line_of_run(turn)), "r"(stride), "l"(start));
      visitor(turn, run, line_of_run(turn) < lines);
    }
  }

  __noinline__ static void load_with_care(Subtile subtile, Window window) {
    if (!has_aligned_lines(window)) {
      subtile.for_each_element(window, [](const Output& global, Output& staged) { staged = global; });
      return;
    }
    const int bytes = min(length_of(window) - start_of_runs(), run_length) * static_cast<int>(sizeof(Output));
    const Output* const start = window.corner() + start_of_runs();
#pragma unroll
    for (int turn = 0; turn < runs_per_lane; ++turn) {
      if (bytes > 0 && line_of_run(turn) < lines_in(window))
        copy_16_bytes(subtile.run_at(turn), start + line_of_run(turn) * line_stride(window), bytes);
    }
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
      Output* place = window.corner() + own_row * window.row_stride + first * window.column_stride;
#pragma unroll 4
      for (int turn = 0; turn < across / 2; ++turn, place += stride) {
        const int row = own_row + turn * rows_on;
        const int column = first + turn * columns_on;
        if (row < window.rows && column < window.columns &&
            is_in_triangle(window.first_row + row, window.first_column + column))
          visitor(*place, at(row, column));
      }
    }
  }

  unsigned char* buffer_;
};

}  // namespace gemmsmith::detail::cuda::hopper
