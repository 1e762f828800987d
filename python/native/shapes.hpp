// NumPy's rules for the shapes of a product, and their reduction to the library's matrices and batch.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "python/native/array.hpp"

namespace gemmsmith::python {

/// The matrix that an argument lies over.
enum class Over : std::uint8_t { a, b, out, rows_of_out, columns_of_out };

/// The rows and the columns that share an entry.
using Group = std::array<std::int64_t, 2>;

/// How an argument lies over its matrix. A stride is zero where it is broadcast.
struct Placement {
  Over over = Over::out;
  Group group{1, 1};
  Extents batch_strides{};
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;

  [[nodiscard]] bool follows_m() const { return over != Over::b && over != Over::columns_of_out; }
  bool operator==(const Placement&) const = default;
};

struct Shapes {
  Extents batch;
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t k = 0;
  bool a_is_vector;
  bool b_is_vector;
  Grouping grouping = Grouping::none;
  std::optional<std::int64_t> stored_rows;  ///< Of an A whose rows are gathered.

  /// With `groups`, the ranks of a and b tell which extent is cut. `rows` counts those that are gathered from a.
  Shapes(const Extents& a, const Extents& b, std::optional<std::int64_t> groups, std::optional<std::int64_t> rows);

  /// The shape of an array with one entry for each group. One that is written lacks the batch if that cuts it.
  [[nodiscard]] Extents shape_over(Over over, Group group, bool is_written) const;
  /// The entries of a table along its rows and its columns.
  [[nodiscard]] Group entries_over(Over over, Group group) const;

  /// An array that is written must have the whole shape. Others broadcast.
  [[nodiscard]] Placement place(std::string_view name, const Array& array, Over over, Group group,
                                bool is_written) const;

  /// Leaves as few batch dimensions as the strides allow. If B is shared and more than `least_rank` are left, the
  /// last becomes rows, so that a stack of activations times a layer's weights is one product.
  void simplify(std::span<Placement* const> placements, std::size_t least_rank);
};

}  // namespace gemmsmith::python
