#include "cpu/packed/blocked_product.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "cpu/operands/panels.hpp"
#include "cpu/runtime/scratch.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cpu {
namespace {

constexpr std::int64_t cache_line = 64;

// The thread's scratch holds a block of B and the packer's spare bytes. The rest is shared between the strips of A for
// one slice and, where D cannot hold them, the sums of a region.
constexpr std::int64_t shared_bytes = std::int64_t{scratch_bytes} - Blocking::max_block_bytes - Packer::spare_bytes;

/// With this few columns, a strip's time goes into waiting for A.
constexpr std::int64_t few_columns = 64;

/// The size of equal parts that are multiples of `step` and at most `limit`, itself such a multiple.
std::int64_t even_part(std::int64_t total, std::int64_t limit, std::int64_t step) {
  return total <= limit ? total : round_up(divide_up(total, divide_up(total, limit)), step);
}

/// alpha or beta in the type of the sums.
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

/// Rows of sums, from the corner of a region.
template <class Byte>
struct Rows {
  Byte* data;
  std::int64_t stride;
};

class Driver {
 public:
  Driver(const Blocking& blocking, const LineKernels& lines, const Product& product, std::byte* scratch)
      : blocking_(blocking),
        kernel_(*blocking.microkernel),
        lines_(lines),
        product_(product),
        type_(static_cast<DType>(kernel_.sum_type)),
        unit_(bytes_of(type_)),
        panel_(std::int64_t{kernel_.vectors} * kernel_.lanes),
        block_(scratch),
        packer_(kernel_, lines, block_ + Blocking::max_block_bytes),
        strips_(block_ + Blocking::max_block_bytes + Packer::spare_bytes),
        is_staged_(!product.d.has_rows_of(type_) || (product.beta != 0.0 && !product.c.has_rows_of(type_)) ||
                   (product.finisher != nullptr && product.finisher->reads_d())) {}

  /// Splits the part into regions that fit the scratch.
  void run(const Part& part) const {
    const std::int64_t columns =
        is_staged_ ? even_part(part.columns, round_up(2048 / unit_, blocking_.columns), panel_) : part.columns;
    const std::int64_t stage_row = is_staged_ ? round_up(columns * unit_, cache_line) + cache_line : 0;
    const std::int64_t strip_row = packed_row_bytes(std::min<std::int64_t>(blocking_.depth, part.depth));
    // A strip is kept only if a later block will use it. The shorter way through the test spares small products a
    // division.
    const std::int64_t kept_row = columns > blocking_.columns ? strip_row : 0;
    const std::int64_t room = shared_bytes - (kept_row == 0 ? strip_group(strip_row) : kernel_.rows) * strip_row;
    const std::int64_t rows =
        part.rows <= 16 || kept_row + stage_row == 0
            ? part.rows
            : even_part(part.rows, room / (kept_row + stage_row) / kernel_.rows * kernel_.rows, kernel_.rows);
    for (std::int64_t row = 0; row < part.rows; row += rows) {
      for (std::int64_t column = 0; column < part.columns; column += columns) {
        const Part region{part.row + row,
                          std::min(rows, part.rows - row),
                          part.column + column,
                          std::min(columns, part.columns - column),
                          part.step,
                          part.depth};
        multiply_region(region,
                        is_staged_ ? Rows<std::byte>{strips_ + shared_bytes - rows * stage_row, stage_row}
                                   : Rows<std::byte>{product_.d.at(region.row, region.column), product_.d.row_bytes()});
      }
    }
  }

 private:
  /// One pass over a region.
  struct Slice {
    const Factor& a;
    const Factor& b;
    Part part;
    Rows<const std::byte> c;
    Rows<std::byte> sums;
    Scalar beta;
    bool is_last;
  };

  /// One line longer than needed, so that the rows of a strip fall in different cache sets.
  [[nodiscard]] std::int64_t packed_row_bytes(std::int64_t depth) const {
    return round_up(packer_.units(depth) * unit_, cache_line) + cache_line;
  }

  /// How many rows are packed at a time. A strip takes only part of a cache line from each column of a column-major A.
  [[nodiscard]] std::int64_t strip_group(std::int64_t row_bytes) const {
    const bool is_one_strip = product_.a.runs_along_k() || row_bytes > 16 << 10;
    return is_one_strip ? kernel_.rows : round_up(96, kernel_.rows);
  }

  void multiply_region(const Part& region, const Rows<std::byte>& sums) const {
    Rows<const std::byte> c{nullptr, 0};
    if (product_.beta != 0.0 && is_staged_) {
      c = {sums.data, sums.stride};
      for (std::int64_t row = 0; row < region.rows; ++row) {
        read_run(lines_, product_.c, {region.row + row, region.column, region.columns}, type_,
                 sums.data + row * sums.stride);
      }
    } else if (product_.beta != 0.0) {
      c = {product_.c.at(region.row, region.column), product_.c.row_bytes()};
    }
    if (product_.a_terms.size() <= 1) {
      add_term({product_.a, product_.b, region, c, sums, product_.beta, true});
      return;
    }
    Factor a = product_.a;
    Factor b = product_.b;
    for (std::size_t term = 0; term < product_.a_terms.size(); ++term) {
      a.matrix.data = static_cast<const std::byte*>(product_.a_terms[term]);
      b.matrix.data = static_cast<const std::byte*>(product_.b_terms[term]);
      add_term({a, b, region, c, sums, term == 0 ? product_.beta : 1.0, term + 1 == product_.a_terms.size()});
      c = {sums.data, sums.stride};
    }
  }

  void add_term(Slice slice) const {
    const std::int64_t end = slice.part.step + slice.part.depth;
    const std::int64_t depth =
        even_part(slice.part.depth, blocking_.depth, std::max(16 * kernel_.steps_per_unit, widening_run));
    const bool is_last_term = slice.is_last;
    do {
      slice.part.depth = std::min(depth, end - slice.part.step);
      slice.is_last = is_last_term && slice.part.step + depth >= end;
      multiply_slice(slice);
      slice.part.step += depth;
      slice.c = {slice.sums.data, slice.sums.stride};
      slice.beta = 1.0;
    } while (slice.part.step < end);
  }

  void multiply_slice(const Slice& slice) const {
    const Part& part = slice.part;
    const Multiplier alpha(product_.alpha, type_);
    const Multiplier beta(slice.beta, type_);
    Strip strip{};
    strip.depth = packer_.units(part.depth);
    strip.c_stride = slice.c.stride;
    strip.d_stride = slice.sums.stride;
    strip.alpha = alpha.bytes.data();
    strip.beta = beta.bytes.data();
    const ConstMatrix b = slice.b.matrix.transposed();
    const bool b_is_in_place = b.packing != 0 && b.packing == panel_packing(kernel_) && b.type == type_ &&
                               !b.conjugate && !slice.b.has_tables();
    const std::int64_t block_columns = even_part(part.columns, blocking_.columns, panel_);
    for (std::int64_t column = 0; column < part.columns; column += block_columns) {
      const std::int64_t columns = std::min(block_columns, part.columns - column);
      strip.b = b_is_in_place ? b.at(part.step, part.column + column) : block_;
      strip.panel_stride = b_is_in_place ? b.column_stride * unit_ : strip.depth * panel_ * unit_;
      if (part.depth != 0 && !b_is_in_place) {
        packer_.pack_panels(slice.b, {part.column + column, columns, part.step, part.depth}, block_);
      }
      multiply_block(slice, strip, column, columns);
    }
  }

  /// The kernel that takes the slice's whole strips of A as they are stored, if there is one.
  [[nodiscard]] StripKernel widening_kernel(const Slice& slice) const {
    const Part& part = slice.part;
    if (part.columns > panel_ || !slice.a.is_regular || part.depth == 0 || part.depth > max_widening_depth)
      return nullptr;
    const bool has_whole_runs = (part.step | part.depth | slice.a.group()) % widening_run == 0;
    return has_whole_runs ? kernel_.multiply_weights[static_cast<std::size_t>(slice.a.matrix.type)] : nullptr;
  }

  void multiply_block(const Slice& slice, Strip strip, std::int64_t column, std::int64_t columns) const {
    const Part& part = slice.part;
    const ConstMatrix& a = slice.a.matrix;
    const bool a_is_in_place = part.depth != 0 && !blocking_.packs_a && !slice.a.has_tables() &&
                               kernel_.depth_multiple == 1 && a.has_rows_of(static_cast<DType>(kernel_.a_format)) &&
                               strip.depth * kernel_.steps_per_unit == part.depth;
    strip.a_stride = a_is_in_place ? a.row_bytes() : packed_row_bytes(part.depth);
    const std::int64_t group = strip_group(packed_row_bytes(std::min<std::int64_t>(blocking_.depth, part.depth)));
    const bool keeps_strips = columns != part.columns;
    const bool looks_ahead = part.columns <= few_columns && part.depth >= 64 && a.has_rows_of(a.type);
    const StripKernel widening = widening_kernel(slice);
    const std::int64_t widened_end = widening == nullptr ? 0 : part.rows / kernel_.rows * kernel_.rows;
    std::int64_t packed_end = column == 0 && !a_is_in_place && part.depth != 0 ? widened_end : part.rows;
    strip.a = a_is_in_place ? a.at(part.row, part.step) : strips_;
    for (std::int64_t row = 0; row < part.rows; row += kernel_.rows, strip.a += kernel_.rows * strip.a_stride) {
      if (row == packed_end) {
        std::byte* const place = strips_ + (keeps_strips ? row * strip.a_stride : 0);
        packed_end = std::min(row + group, part.rows);
        packer_.pack_rows(slice.a, {part.row + row, packed_end - row, part.step, part.depth}, place, strip.a_stride);
        strip.a = place;
      }
      strip.rows = static_cast<int>(std::min<std::int64_t>(kernel_.rows, part.rows - row));
      strip.c = slice.c.data == nullptr ? nullptr : slice.c.data + row * strip.c_stride + column * unit_;
      strip.d = slice.sums.data + row * strip.d_stride + column * unit_;
      strip.ahead_bytes = 0;
      if (looks_ahead && row + 2 * kernel_.rows <= part.rows) {
        strip.ahead = a.at(part.row + row + kernel_.rows, part.step);
        strip.ahead_stride = a.row_stride * facts(a.type).bits / 8;
        strip.ahead_bytes = part.depth * facts(a.type).bits / 8;
      }
      if (row < widened_end) {
        const WeightLines weights = slice.a.weight_lines({part.row + row, kernel_.rows, part.step, part.depth});
        strip.weights = &weights;
        multiply_strip(widening, strip, columns);
      } else {
        multiply_strip(kernel_.multiply, strip, columns);
      }
      if (slice.is_last) finish({{part.row + row, part.column + column, columns}, strip.rows, strip.d, strip.d_stride});
    }
  }

  /// Multiplies a strip by the block's whole panels, then by what is left of one.
  void multiply_strip(StripKernel multiply, Strip strip, std::int64_t columns) const {
    strip.vectors = kernel_.vectors;
    strip.panels = columns >> std::countr_zero(static_cast<std::uint64_t>(panel_));
    if (strip.panels != 0) multiply(strip);
    const std::int64_t done = strip.panels * panel_ * unit_;
    const std::int64_t bytes = columns * unit_ - done;
    if (bytes == 0) return;

    if (strip.panels != 0) strip.ahead_bytes = 0;
    const auto vector_bytes = static_cast<int>(kernel_.lanes * unit_);
    strip.vectors = (static_cast<int>(bytes) + vector_bytes - 1) / vector_bytes;
    strip.b += strip.panels * strip.panel_stride;
    strip.panels = 1;
    strip.d += done;
    if (strip.c != nullptr) strip.c += done;
    if (bytes == strip.vectors * vector_bytes) {
      multiply(strip);
      return;
    }
    // Whole vectors would pass the end of the rows, so the tile goes through a copy.
    alignas(cache_line) std::array<std::byte, Microkernel::max_tile_bytes> copy;
    Strip inner = strip;
    inner.d = copy.data();
    inner.d_stride = inner.c_stride = panel_ * unit_;
    for (int row = 0; row < strip.rows && strip.c != nullptr; ++row) {
      std::byte* const to = inner.d + row * inner.d_stride;
      std::memset(to + (strip.vectors - 1) * vector_bytes, 0, static_cast<std::size_t>(vector_bytes));
      std::memcpy(to, strip.c + row * strip.c_stride, static_cast<std::size_t>(bytes));
      inner.c = copy.data();
    }
    multiply(inner);
    for (int row = 0; row < strip.rows; ++row) {
      std::memcpy(strip.d + row * strip.d_stride, inner.d + row * inner.d_stride, static_cast<std::size_t>(bytes));
    }
  }

  void finish(const Block<std::byte>& sums) const {
    if (product_.finisher != nullptr) {
      product_.finisher->finish(sums);
    } else if (is_staged_) {
      sums.for_each_row([&](const Run& run, const std::byte* row) { write_run(lines_, product_.d, run, type_, row); });
    }
  }

  const Blocking& blocking_;
  const Microkernel& kernel_;
  const LineKernels& lines_;
  const Product& product_;
  DType type_;
  std::int64_t unit_;   ///< Bytes.
  std::int64_t panel_;  ///< Columns, a power of two.
  std::byte* block_;
  Packer packer_;
  std::byte* strips_;
  bool is_staged_;  ///< The sums stay in the scratch until they are complete.
};

}  // namespace

void multiply_blocked(const Blocking& blocking, const LineKernels& lines, const Product& product, const Part& part,
                      std::byte* scratch) {
  Driver(blocking, lines, product, scratch).run(part);
}

}  // namespace gemmsmith::detail::cpu
