#include "python/native/shapes.hpp"

#include <algorithm>

#include "workload/refuse.hpp"

namespace gemmsmith::python {
namespace {

using workload::refuse;

/// Of the dimension that is `place` from the end, counting from 1. Missing dimensions have the extent 1.
std::int64_t extent_from_end(const Extents& shape, std::size_t place) {
  return place <= shape.size() ? shape[shape.size() - place] : 1;
}

/// Whether the user's arrays have a dimension for the matrix's rows, and one for its columns.
std::pair<bool, bool> dimensions_of(const Shapes& shapes, Over over) {
  return {over == Over::b || (over != Over::columns_of_out && !shapes.a_is_vector),
          over == Over::a || (over != Over::rows_of_out && !shapes.b_is_vector)};
}

Grouping grouping_of(const Extents& a, const Extents& b, std::int64_t groups) {
  if (a.size() == 2 && b.size() == 2) return Grouping::k;
  if (a.size() == 2 && b.size() == 3 && b[0] == groups) return Grouping::m;
  if (a.size() == 3 && b.size() == 2 && a[0] == groups) return Grouping::n;
  refuse("a has the shape {} and b has {}; with {} offsets, one must be a matrix, and the other a matrix or {} of them",
         text_of(a), text_of(b), groups, groups);
}

/// Whether the groups share an output, each writing its own slice.
bool is_cut(Grouping grouping, Over over) {
  return (grouping == Grouping::m && over != Over::columns_of_out) ||
         (grouping == Grouping::n && over != Over::rows_of_out);
}

}  // namespace

Shapes::Shapes(const Extents& a, const Extents& b, std::optional<std::int64_t> groups, std::optional<std::int64_t> rows)
    : a_is_vector(a.size() == 1), b_is_vector(b.size() == 1) {
  if (a.empty() || b.empty()) refuse("{} has no dimensions; it must be a vector or a matrix", a.empty() ? "a" : "b");
  m = extent_from_end(a, 2);
  k = a.back();
  n = b_is_vector ? 1 : b.back();
  if (const std::int64_t depth = extent_from_end(b, b_is_vector ? 1 : 2); depth != k) {
    refuse("a has the shape {} and b has {}; a's {} columns must equal b's {} rows", text_of(a), text_of(b), k, depth);
  }
  for (std::size_t place = std::max(a.size(), b.size()); place > 2; --place) {
    const std::int64_t of_a = extent_from_end(a, place);
    const std::int64_t of_b = extent_from_end(b, place);
    if (of_a != of_b && of_a != 1 && of_b != 1) {
      refuse("a has the shape {} and b has {}; their batch dimensions do not broadcast", text_of(a), text_of(b));
    }
    batch.push_back(of_a == 1 ? of_b : of_a);
  }
  if (groups) {
    grouping = grouping_of(a, b, *groups);
    batch = {*groups};
  }
  if (rows) {
    if (a_is_vector) refuse("a is a vector, so it has no rows for a_rows to name");
    stored_rows = std::exchange(m, *rows);
  }
}

Group Shapes::entries_over(Over over, Group group) const {
  const auto groups = [](std::int64_t extent, std::int64_t size) { return extent == 0 ? 0 : (extent - 1) / size + 1; };
  return {groups(over == Over::b                ? k
                 : over == Over::columns_of_out ? 1
                 : over == Over::a              ? stored_rows.value_or(m)
                                                : m,
                 group[0]),
          groups(over == Over::a             ? k
                 : over == Over::rows_of_out ? 1
                                             : n,
                 group[1])};
}

Extents Shapes::shape_over(Over over, Group group, bool is_written) const {
  const auto [has_rows, has_columns] = dimensions_of(*this, over);
  const auto [rows, columns] = entries_over(over, group);
  Extents shape;
  shape.reserve(batch.size() + 2);
  if (!is_written || !is_cut(grouping, over)) shape = batch;
  if (has_rows) shape.push_back(rows);
  if (has_columns) shape.push_back(columns);
  return shape;
}

Placement Shapes::place(std::string_view name, const Array& array, Over over, Group group, bool is_written) const {
  const Extents wanted = shape_over(over, group, is_written);
  if (is_written && array.shape != wanted) {
    refuse("{} has the shape {}, but must have {}", name, text_of(array.shape), text_of(wanted));
  }
  Extents strides(wanted.size());
  for (std::size_t place = 1; place <= array.shape.size(); ++place) {
    const std::int64_t extent = extent_from_end(array.shape, place);
    if (place > wanted.size() || (extent != 1 && extent != extent_from_end(wanted, place))) {
      refuse("{} has the shape {}, which does not broadcast to {}", name, text_of(array.shape), text_of(wanted));
    }
    // A packed matrix's strides lead from tile to tile, and must stay as they are.
    if (extent != 1 || (array.packing != 0 && place <= 2)) {
      strides[wanted.size() - place] = extent_from_end(array.strides, place);
    }
  }
  const auto [has_rows, has_columns] = dimensions_of(*this, over);
  if (is_written && is_cut(grouping, over)) strides.insert(strides.begin(), 0);
  Placement placement{.over = over,
                      .group = group,
                      .row_stride = has_rows ? strides[batch.size()] : 0,
                      .column_stride = has_columns ? strides.back() : 0};
  strides.resize(batch.size());
  placement.batch_strides = std::move(strides);
  return placement;
}

void Shapes::simplify(std::span<Placement* const> placements, std::size_t least_rank) {
  const auto erase = [&](std::size_t index) {
    batch.erase(batch.begin() + static_cast<std::ptrdiff_t>(index));
    for (Placement* const one : placements) {
      one->batch_strides.erase(one->batch_strides.begin() + static_cast<std::ptrdiff_t>(index));
    }
  };
  const bool is_empty = std::ranges::count(batch, 0) != 0;
  for (std::size_t index = batch.size(); index-- > 0;) {
    const auto continues_next = [&](const Placement* one) {
      return one->batch_strides[index] == one->batch_strides[index + 1] * batch[index + 1];
    };
    if (batch[index] == 1) {
      erase(index);
    } else if (index + 1 < batch.size() && (is_empty || std::ranges::all_of(placements, continues_next))) {
      batch[index + 1] *= batch[index];
      erase(index);
    }
  }
  const auto continues_rows = [&](const Placement* one) {
    if (!one->follows_m()) return one->batch_strides.back() == 0 && one->over == Over::b;
    return one->group[0] == 1 && (m == 1 || one->batch_strides.back() == one->row_stride * m);
  };
  if (batch.size() > least_rank && std::ranges::all_of(placements, continues_rows)) {
    for (Placement* const one : placements) {
      if (m == 1 && one->follows_m()) one->row_stride = one->batch_strides.back();
    }
    m *= batch.back();
    erase(batch.size() - 1);
  }
  if (batch.size() > max_batch_rank) {
    refuse("a and b have {} batch dimensions that their strides keep apart, but the limit is {}; copy them",
           batch.size(), max_batch_rank);
  }
}

}  // namespace gemmsmith::python
