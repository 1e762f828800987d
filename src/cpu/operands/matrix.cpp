#include "cpu/operands/matrix.hpp"

#include <algorithm>
#include <bit>
#include <complex>
#include <cstring>
#include <utility>

#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::detail::cpu {
namespace {

using CodePiece = Piece<std::array<std::uint64_t, 2>>;

std::size_t index_of(DType type) { return static_cast<std::size_t>(type); }
/// Calls `visit(index, offset)` for each element of a run.
template <class Byte, class Visit>
void for_each_offset(const BasicMatrix<Byte>& matrix, const Run& run, Visit visit) {
  const auto [row, column, count] = run;
  const std::int64_t stride = matrix.column_stride;
  const std::uint64_t packing = matrix.packing;
  const std::int64_t start = matrix.offset(row, 0);
  if (packing == 0) {
    for (std::int64_t index = 0; index < count; ++index) visit(index, start + (column + index) * stride);
  } else {
    for (std::int64_t index = 0; index < count; ++index)
      visit(index, start + packed_offset(packing, 1, column + index, stride));
  }
}

/// Calls `visitor` with the size as a constant, which makes each copy one instruction.
template <std::int64_t Size = 1, class Visitor>
void with_constant_size(int size, Visitor visitor) {
  if (size == Size) {
    visitor(std::integral_constant<std::int64_t, Size>{});
  } else if constexpr (Size < 16) {
    with_constant_size<2 * Size>(size, visitor);
  }
}

/// How many neighbours in a row of a packed matrix are neighbours in memory too.
std::int64_t contiguous_columns(std::uint64_t packing) {
  unsigned bits = 0;
  while (bits < 7 && ((packing >> (4 * bits)) & 0xFU) == 9 + bits) ++bits;
  return std::int64_t{1} << bits;
}

/// For a matrix whose tiles have rows of `width` contiguous elements.
void gather_from_tiles(const ConstMatrix& matrix, const Run& run, std::int64_t width, std::byte* codes) {
  const std::int64_t size = bytes_of(matrix.type);
  const std::byte* const row = matrix.at(run.row, 0);
  const bool is_one_stretch = width == std::int64_t{1} << tile_bits(matrix.packing, 1);
  const int shift = std::countr_zero(static_cast<std::uint64_t>(width));
  for (std::int64_t column = run.column, end = run.column + run.count; column < end;) {
    const std::int64_t count = std::min(width - (column & (width - 1)), end - column);
    const std::int64_t offset = is_one_stretch ? (column >> shift) * matrix.column_stride + (column & (width - 1))
                                               : packed_offset(matrix.packing, 1, column, matrix.column_stride);
    std::memcpy(codes + (column - run.column) * size, row + offset * size, static_cast<std::size_t>(count * size));
    column += count;
  }
}

/// Interleaved gates and values are read this way. Nothing is read beyond the last element.
template <class Element>
void gather_every_other(const std::byte* from, std::int64_t count, std::byte* to) {
  using Lanes = Vector<Element, 16>;
  constexpr int lanes = 16 / sizeof(Element);
  constexpr std::int64_t size = sizeof(Element);
  for (; count > lanes; count -= lanes, from += 32, to += 16) {
    [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
      store(to, Lanes(__builtin_shufflevector(load<Lanes>(from), load<Lanes>(from + 16), 2 * Lane...)));
    }(std::make_integer_sequence<int, lanes>{});
  }
  for (std::int64_t index = 0; index < count; ++index) std::memcpy(to + index * size, from + 2 * index * size, size);
}

/// Nibbles take a byte each.
void gather(const ConstMatrix& matrix, const Run& run, void* to) {
  auto* const codes = static_cast<std::byte*>(to);
  const std::byte* const data = matrix.data;
  if (is_four_bits(matrix.type)) {
    for_each_offset(matrix, run, [=](std::int64_t index, std::int64_t offset) {
      codes[index] = (data[offset >> 1] >> (4 * (offset & 1))) & std::byte{0xF};
    });
  } else if (matrix.packing == 0 && matrix.column_stride == 1) {
    std::memcpy(codes, matrix.at(run.row, run.column), static_cast<std::size_t>(run.count * bytes_of(matrix.type)));
  } else if (const int size = bytes_of(matrix.type);
             matrix.packing == 0 && matrix.column_stride == 2 && (size == 2 || size == 4)) {
    (size == 2 ? gather_every_other<std::uint16_t> : gather_every_other<std::uint32_t>)(matrix.at(run.row, run.column),
                                                                                        run.count, codes);
  } else if (const std::int64_t width = contiguous_columns(matrix.packing); width >= 4) {
    gather_from_tiles(matrix, run, width, codes);
  } else {
    with_constant_size(size, [&](auto bytes) {
      for_each_offset(matrix, run, [=](std::int64_t index, std::int64_t offset) {
        std::memcpy(codes + index * bytes, data + offset * bytes, bytes);
      });
    });
  }
}

void scatter(const Matrix& matrix, const Run& run, const void* from) {
  const auto* const codes = static_cast<const std::byte*>(from);
  std::byte* const data = matrix.data;
  if (is_four_bits(matrix.type)) {
    for_each_offset(matrix, run, [=](std::int64_t index, std::int64_t offset) {
      const std::int64_t shift = 4 * (offset & 1);
      data[offset >> 1] = (data[offset >> 1] & (std::byte{0xF0} >> shift)) | (codes[index] & std::byte{0xF}) << shift;
    });
  } else if (matrix.packing == 0 && matrix.column_stride == 1) {
    std::memmove(matrix.at(run.row, run.column), codes, static_cast<std::size_t>(run.count * bytes_of(matrix.type)));
  } else {
    with_constant_size(bytes_of(matrix.type), [&](auto size) {
      for_each_offset(matrix, run, [=](std::int64_t index, std::int64_t offset) {
        std::memcpy(data + offset * size, codes + index * size, size);
      });
    });
  }
}

Decode decoder(const ElementwiseKernels& elementwise, DType format, DType type) {
  const Decode* const by_type = format == DType::f32   ? elementwise.to_f32
                                : format == DType::s16 ? elementwise.to_s16
                                : format == DType::f64 ? wide_elementwise.to_f64
                                                       : wide_elementwise.to_s64;
  return by_type[index_of(type)];
}

template <class Real>
void conjugate(void* values, std::int64_t count) {
  auto* const parts = static_cast<Real*>(values);
  for (std::int64_t index = 0; index < count; ++index) parts[2 * index + 1] = -parts[2 * index + 1];
}

}  // namespace

void read_run(const ElementwiseKernels& elementwise, const ConstMatrix& matrix, const Run& run, DType format,
              void* values) {
  const std::int64_t parts = facts(format).is_complex ? 2 : 1;
  if (format == matrix.type) {
    gather(matrix, run, values);
  } else if (const Decode decode = decoder(elementwise, part_of(format), part_of(matrix.type));
             matrix.packing == 0 && matrix.column_stride == 1 &&
             (!is_four_bits(matrix.type) || matrix.offset(run.row, run.column) % 2 == 0)) {
    decode(values, matrix.at(run.row, run.column), parts * run.count);
  } else {
    for_each_piece(run, [&](const Run& piece, std::int64_t done) {
      CodePiece storage;
      auto* const codes = reinterpret_cast<std::byte*>(storage.data());
      gather(matrix, piece, codes);
      if (is_four_bits(matrix.type)) {
        codes[piece.count] = std::byte{};
        for (std::int64_t index = 0; index < piece.count; index += 2)
          codes[index / 2] = codes[index] | codes[index + 1] << 4;
      }
      decode(static_cast<std::byte*>(values) + done * bytes_of(format), codes, parts * piece.count);
    });
  }
  if (matrix.conjugate && parts == 2) (format == DType::c64 ? conjugate<float> : conjugate<double>)(values, run.count);
}

void write_run(const ElementwiseKernels& elementwise, const Matrix& matrix, const Run& run, DType format,
               const void* values, bool wraps) {
  if (format == matrix.type) {
    scatter(matrix, run, values);
    return;
  }
  const Encode* const by_type = part_of(format) == DType::f32   ? elementwise.from_f32
                                : part_of(format) == DType::f64 ? wide_elementwise.from_f64
                                                                : wide_elementwise.from_s64;
  const Encode encode = by_type[index_of(part_of(matrix.type))];
  const std::int64_t parts = facts(format).is_complex ? 2 : 1;
  if (matrix.has_rows_of(matrix.type) && !is_four_bits(matrix.type)) {
    encode(matrix.at(run.row, run.column), values, parts * run.count, wraps);
    return;
  }
  for_each_piece(run, [&](const Run& piece, std::int64_t done) {
    CodePiece codes;
    encode(codes.data(), static_cast<const std::byte*>(values) + done * bytes_of(format), parts * piece.count, wraps);
    scatter(matrix, piece, codes.data());
  });
}

TableView::TableView(const Auxiliary& auxiliary, const AuxiliaryData& data, const Batch& batch, std::int64_t index)
    : group_rows(auxiliary.group_rows), group_columns(auxiliary.group_columns), value(data.value) {
  if (!auxiliary.on_host) matrix = matrix_of(address(data.memory), auxiliary.layout, *data.batch_strides, batch, index);
}

TableView TableView::transposed() const {
  TableView result = *this;
  result.matrix = matrix.transposed();
  std::swap(result.group_rows, result.group_columns);
  return result;
}

template <class Value>
void TableView::read(const ElementwiseKernels& elementwise, const Run& run, Value* values) const {
  const std::int64_t row = group_rows == 1 ? run.row : run.row / group_rows;
  if (matrix.column_stride == 0) {
    auto only = static_cast<Value>(value);
    if (matrix.data != nullptr) read_run(elementwise, matrix, {row, 0, 1}, format_of<Value>, &only);
    std::fill_n(values, run.count, only);
  } else if (group_columns == 1) {
    read_run(elementwise, matrix, {row, run.column, run.count}, format_of<Value>, values);
  } else {
    const std::int64_t first = run.column / group_columns;
    Piece<Value> entries;
    read_run(elementwise, matrix, {row, first, (run.column + run.count - 1) / group_columns - first + 1},
             format_of<Value>, entries.data());
    std::int64_t length = group_columns - run.column % group_columns;
    for (std::int64_t done = 0, entry = 0; done < run.count; done += length, length = group_columns) {
      length = std::min(length, run.count - done);
      std::fill_n(values + done, length, entries[static_cast<std::size_t>(entry++)]);
    }
  }
}

template void TableView::read(const ElementwiseKernels&, const Run&, float*) const;
template void TableView::read(const ElementwiseKernels&, const Run&, double*) const;
template void TableView::read(const ElementwiseKernels&, const Run&, std::int16_t*) const;
template void TableView::read(const ElementwiseKernels&, const Run&, std::int64_t*) const;

}  // namespace gemmsmith::detail::cpu
