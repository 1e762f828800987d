#include "cpu/matrix.hpp"

#include <cstring>

#include "core/formats.hpp"

namespace gemmsmith::detail::cpu {
namespace {

template <class To, class From>
void convert_elements(const Matrix& destination, const ConstMatrix& source, std::int64_t rows, std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    To* const to = reinterpret_cast<To*>(destination.data) + row * destination.row_stride;
    const From* const from = reinterpret_cast<const From*>(source.data) + row * source.row_stride;
    for (std::int64_t column = 0; column < columns; ++column) {
      auto value = static_cast<To>(from[column * source.column_stride]);
      if constexpr (is_complex<To>) value = source.conjugate ? std::conj(value) : value;
      to[column * destination.column_stride] = value;
    }
  }
}

}  // namespace

void convert(const Matrix& destination, const ConstMatrix& source, std::int64_t rows, std::int64_t columns) {
  if (source.holds(destination.type) && source.column_stride == 1 && destination.column_stride == 1) {
    const auto row_bytes = static_cast<std::size_t>(columns * bytes_of(source.type));
    for (std::int64_t row = 0; row < rows; ++row) {
      std::memcpy(destination.from(row, 0).data, source.from(row, 0).data, row_bytes);
    }
    return;
  }
  visit_type(destination.type, [&]<class To>(std::type_identity<To>) {
    visit_type(source.type, [&]<class From>(std::type_identity<From>) {
      if constexpr (is_complex<To> == is_complex<From>) convert_elements<To, From>(destination, source, rows, columns);
    });
  });
}

}  // namespace gemmsmith::detail::cpu
