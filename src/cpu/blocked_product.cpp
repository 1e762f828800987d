#include "cpu/blocked_product.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/arithmetic.hpp"
#include "cpu/scratch.hpp"

namespace gemmsmith::detail::cpu {
namespace {

constexpr std::int64_t cache_line = 64;

// The thread's scratch holds, in this order: a block of B, the strips of A for one slice, and a staged region of D.
constexpr std::int64_t strips_bytes = std::int64_t{2304} << 10;
constexpr std::int64_t stage_bytes = std::int64_t{1024} << 10;
static_assert(Blocking::max_block_bytes + strips_bytes + stage_bytes <= std::int64_t{scratch_bytes});

/// The size of equal parts that are multiples of `step` and at most `limit`, itself such a multiple.
std::int64_t even_part(std::int64_t total, std::int64_t limit, std::int64_t step) {
  return total <= limit ? total : round_up(divide_up(total, divide_up(total, limit)), step);
}

/// alpha or beta in the compute type.
struct alignas(16) Factor {
  std::array<std::byte, sizeof(Scalar)> bytes{};

  Factor(Scalar value, DType type) {
    if (facts(type).is_double) {
      std::memcpy(bytes.data(), &value, sizeof value);
    } else {
      const std::complex<float> narrow(value);
      std::memcpy(bytes.data(), &narrow, sizeof narrow);
    }
  }
};

class Driver {
 public:
  Driver(const Blocking& blocking, std::byte* scratch)
      : blocking_(blocking),
        kernel_(*blocking.microkernel),
        type_(blocking.compute),
        element_(bytes_of(type_)),
        panel_(std::int64_t{kernel_.vectors} * kernel_.lanes),
        block_(scratch),
        strips_(block_ + Blocking::max_block_bytes),
        stage_(strips_ + strips_bytes) {}

  /// Splits the product into regions that fit the scratch.
  void run(const Product& product) const {
    const bool c_is_direct = product.beta == 0.0 || (product.c.holds(type_) && product.c.column_stride == 1);
    const bool is_direct = c_is_direct && product.d.holds(type_) && product.d.column_stride == 1;
    const std::int64_t columns =
        is_direct ? product.n : std::min<std::int64_t>(product.n, 2 * std::int64_t{blocking_.columns});
    std::int64_t max_rows =
        strips_bytes / (packed_row_length(std::min<std::int64_t>(blocking_.depth, product.k)) * element_);
    if (!is_direct) max_rows = std::min(max_rows, stage_bytes / (columns * element_));
    const std::int64_t rows = even_part(product.m, max_rows / kernel_.rows * kernel_.rows, kernel_.rows);

    for (std::int64_t row = 0; row < product.m; row += rows) {
      for (std::int64_t column = 0; column < product.n; column += columns) {
        Product region = product;
        region.m = std::min(rows, product.m - row);
        region.n = std::min(columns, product.n - column);
        region.d = product.d.from(row, column);
        if (product.k != 0) region.a = product.a.from(row, 0);
        if (product.k != 0) region.b = product.b.from(0, column);
        if (product.beta != 0.0) region.c = product.c.from(row, column);
        if (is_direct) {
          multiply_region(region);
        } else {
          multiply_staged(region);
        }
      }
    }
  }

 private:
  /// One line longer than needed, so that the rows of a strip fall in different cache sets.
  [[nodiscard]] std::int64_t packed_row_length(std::int64_t depth) const {
    return (round_up(depth * element_, cache_line) + cache_line) / element_;
  }

  /// For a C or D that the microkernel cannot address. The sums stay in the compute type until they are complete.
  void multiply_staged(Product region) const {
    const Matrix output = region.d;
    region.d = {stage_, type_, region.n, 1};
    if (region.beta != 0.0) convert(region.d, region.c, region.m, region.n);
    region.c = region.d.as_const();
    multiply_region(region);
    convert(output, region.d.as_const(), region.m, region.n);
  }

  void multiply_region(Product region) const {
    const std::int64_t k = region.k;
    const std::int64_t depth = even_part(k, blocking_.depth, 16);
    region.k = depth;
    multiply_slice(region);
    region.c = region.d.as_const();
    region.beta = 1.0;
    for (std::int64_t done = depth; done < k; done += depth) {
      region.k = std::min(depth, k - done);
      region.a = region.a.from(0, depth);
      region.b = region.b.from(depth, 0);
      multiply_slice(region);
    }
  }

  void multiply_slice(const Product& slice) const {
    const Factor alpha(slice.alpha, type_);
    const Factor beta(slice.beta, type_);
    const bool a_is_plain = slice.a.holds(type_);
    const bool uses_panels = a_is_plain && slice.a.row_stride == 1 && slice.a.column_stride != 1;
    const bool a_is_in_place = slice.k == 0 || (a_is_plain && slice.a.column_stride == 1 && !blocking_.packs_a);
    const Matrix packed_rows{strips_, type_, packed_row_length(slice.k), 1};
    const ConstMatrix a_rows = a_is_in_place && slice.k != 0 ? slice.a : packed_rows.as_const();
    // Panels are packed many at a time, as each takes only part of a cache line from every column of A.
    const std::int64_t group = uses_panels ? 16 * kernel_.rows : kernel_.rows;

    Strip strip{};
    strip.depth = slice.k;
    strip.a_stride = uses_panels ? kernel_.rows : a_rows.row_stride;
    strip.c_stride = slice.c.row_stride;
    strip.d_stride = slice.d.row_stride;
    strip.alpha = alpha.bytes.data();
    strip.beta = beta.bytes.data();
    const std::int64_t block_columns = even_part(slice.n, blocking_.columns, panel_);
    for (std::int64_t column = 0; column < slice.n; column += block_columns) {
      const std::int64_t columns = std::min(block_columns, slice.n - column);
      if (slice.k != 0) pack_b(slice.b.from(0, column), slice.k, columns);
      std::int64_t packed_end = column == 0 && !a_is_in_place ? 0 : slice.m;
      for (std::int64_t row = 0; row < slice.m; row += kernel_.rows) {
        std::byte* const a_panel = strips_ + row * slice.k * element_;
        if (row == packed_end) {
          const std::int64_t rows = std::min(group, slice.m - row);
          packed_end += rows;
          if (uses_panels) {
            kernel_.pack_a_from_contiguous_width(
                {a_panel, slice.a.from(row, 0).data, rows, slice.k, slice.a.column_stride});
          } else {
            convert(packed_rows.from(row, 0), slice.a.from(row, 0), rows, slice.k);
          }
        }
        strip.a = uses_panels ? a_panel : a_rows.from(row, 0).data;
        strip.c = slice.beta == 0.0 ? nullptr : slice.c.from(row, column).data;
        strip.d = slice.d.from(row, column).data;
        multiply_strip(strip, uses_panels, std::min<std::int64_t>(kernel_.rows, slice.m - row), columns);
      }
    }
  }

  void pack_b(const ConstMatrix& b, std::int64_t depth, std::int64_t columns) const {
    if (b.holds(type_) && b.column_stride == 1) {
      kernel_.pack_b_from_contiguous_width({block_, b.data, columns, depth, b.row_stride});
    } else if (b.holds(type_) && b.row_stride == 1) {
      kernel_.pack_b_from_contiguous_depth({block_, b.data, columns, depth, b.column_stride});
    } else {
      for (std::int64_t column = 0; column < columns; column += panel_) {
        const Matrix panel{block_ + column * depth * element_, type_, panel_, 1};
        const std::int64_t width = std::min(panel_, columns - column);
        convert(panel, b.from(0, column), depth, width);
        if (width < panel_) repeat_last_column(panel, depth, width);
      }
    }
  }

  void repeat_last_column(const Matrix& panel, std::int64_t rows, std::int64_t width) const {
    ConstMatrix last = panel.from(0, width - 1).as_const();
    last.column_stride = 0;
    convert(panel.from(0, width), last, rows, panel_ - width);
  }

  /// Multiplies `rows` rows by the packed block: its whole panels, then what is left of one.
  void multiply_strip(Strip strip, bool uses_panels, std::int64_t rows, std::int64_t columns) const {
    const auto& by_vectors = kernel_.multiply[uses_panels ? 0 : 1][rows - 1];
    strip.b = block_;
    strip.panels = columns / panel_;
    by_vectors[kernel_.vectors - 1](strip);
    const std::int64_t done = strip.panels * panel_;
    const std::int64_t width = columns - done;
    if (width == 0) return;

    const auto multiply = by_vectors[divide_up(width, kernel_.lanes) - 1];
    const ConstMatrix c{static_cast<const std::byte*>(strip.c), type_, strip.c_stride, 1};
    const Matrix d = Matrix{static_cast<std::byte*>(strip.d), type_, strip.d_stride, 1}.from(0, done);
    strip.b = block_ + done * strip.depth * element_;
    strip.panels = 1;
    if (width % kernel_.lanes == 0) {
      if (strip.c != nullptr) strip.c = c.from(0, done).data;
      strip.d = d.data;
      multiply(strip);
      return;
    }
    // Whole vectors would pass the end of the rows, so the tile goes through a copy.
    alignas(cache_line) std::array<std::byte, Microkernel::max_rows * Microkernel::max_vectors * cache_line> copy;
    const Matrix tile{copy.data(), type_, panel_, 1};
    if (strip.c != nullptr) {
      convert(tile, c.from(0, done), rows, width);
      repeat_last_column(tile, rows, width);
      strip.c = tile.data;
    }
    strip.d = tile.data;
    strip.c_stride = strip.d_stride = panel_;
    multiply(strip);
    convert(d, tile.as_const(), rows, width);
  }

  const Blocking& blocking_;
  const Microkernel& kernel_;
  DType type_;
  std::int64_t element_;  ///< Bytes.
  std::int64_t panel_;    ///< Columns.
  std::byte* block_;
  std::byte* strips_;
  std::byte* stage_;
};

}  // namespace

void multiply_blocked(const Blocking& blocking, const Product& product, std::byte* scratch) {
  Driver(blocking, scratch).run(product);
}

}  // namespace gemmsmith::detail::cpu
