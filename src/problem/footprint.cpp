#include "problem/footprint.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "problem/layouts.hpp"
#include "problem/types.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail {
namespace {

/// This file counts in nibbles, the size of the smallest element.
int nibbles_of(const Footprint& footprint) { return facts(footprint.layout.type).bits / 4; }

/// Calls `visit(step, last)` for each dimension that moves: a step in nibbles and the largest index.
template <class Visit>
void for_each_dimension(const Footprint& footprint, Visit visit) {
  const Layout& layout = footprint.layout;
  const auto dimension = [&](std::int64_t stride, std::int64_t extent) {
    if (extent > 1) visit(stride * nibbles_of(footprint), extent - 1);
  };
  dimension(layout.row_stride, footprint.rows);
  dimension(layout.column_stride, footprint.columns);
  for (std::size_t index = 0; index < max_batch_rank; ++index) {
    dimension(layout.batch_strides[index], footprint.batch[index]);
  }
}

/// Decides whether the sum of step * x over some terms can equal a target, each x being an integer within its limits.
class Equation {
 public:
  explicit Equation(std::int64_t target) : target_(target) {}

  void add(std::int64_t step, std::int64_t first, std::int64_t last) {
    if (step == 0) return;
    // Shift and mirror x so that it starts at 0 and the step is positive.
    target_ -= step * (step > 0 ? first : last);
    const Term term{std::abs(step), last - first};
    std::size_t position = 0;
    while (position < count_ && terms_[position].step > term.step) ++position;
    if (position < count_ && terms_[position].step == term.step) {
      terms_[position].last += term.last;
      return;
    }
    for (std::size_t index = count_++; index > position; --index) terms_[index] = terms_[index - 1];
    terms_[position] = term;
  }

  bool may_have_solution() {
    for (std::size_t index = count_; index-- > 0;) {
      reach_[index] = reach_[index + 1] + terms_[index].step * terms_[index].last;
      divisor_[index] = std::gcd(divisor_[index + 1], terms_[index].step);
    }
    return search(0, target_);
  }

 private:
  struct Term {
    std::int64_t step;
    std::int64_t last;
  };
  static constexpr std::size_t capacity = 2 * (max_batch_rank + 2) + 1;

  /// Larger steps go first: when strides nest, the smaller terms then leave one or two values to try for each.
  bool search(std::size_t index, std::int64_t target) {
    if (target < 0 || target > reach_[index]) return false;
    if (index == count_) return true;
    if (target % divisor_[index] != 0) return false;
    const Term& term = terms_[index];
    const std::int64_t least = divide_up(std::max<std::int64_t>(target - reach_[index + 1], 0), term.step);
    for (std::int64_t x = std::min(term.last, target / term.step); x >= least; --x) {
      if (--budget_ < 0 || search(index + 1, target - x * term.step)) return true;
    }
    return false;
  }

  std::int64_t target_;
  std::array<Term, capacity> terms_{};
  std::size_t count_ = 0;
  std::array<std::int64_t, capacity + 1> reach_{};    ///< The largest sum of the terms from here on.
  std::array<std::int64_t, capacity + 1> divisor_{};  ///< The common divisor of the steps from here on.
  std::int64_t budget_ = 1'000'000;
};

}  // namespace

Footprint footprint_at_address(const Layout& layout, std::int64_t rows, std::int64_t columns, const Batch& batch) {
  static_assert(sizeof(void*) == sizeof(double));
  if (layout.pointer_array) return {{.type = DType::f64, .batch_strides = layout.batch_strides}, 1, 1, batch};
  if (layout.packing == 0) return {layout, rows, columns, batch};
  return {Layout::row_major(layout.type, 0, layout.batch_strides), 1, packed_elements(layout, rows, columns), batch};
}

Bounds bounds_of(const Footprint& footprint) {
  Bounds bounds{0, nibbles_of(footprint)};
  for_each_dimension(
      footprint, [&](std::int64_t step, std::int64_t last) { (step < 0 ? bounds.begin : bounds.end) += step * last; });
  return {-divide_up(-bounds.begin, 2), divide_up(bounds.end, 2)};
}

bool overlap(const Footprint& first, const Footprint& second, std::int64_t distance) {
  Equation same_place(2 * distance);
  for_each_dimension(first, [&](std::int64_t step, std::int64_t last) { same_place.add(step, 0, last); });
  for_each_dimension(second, [&](std::int64_t step, std::int64_t last) { same_place.add(-step, 0, last); });
  // The position within the two elements, in the largest unit that divides everything, which keeps the search short.
  const std::int64_t unit = std::gcd<std::int64_t>(std::gcd(nibbles_of(first), nibbles_of(second)), 2 * distance);
  same_place.add(unit, 1 - nibbles_of(second) / unit, nibbles_of(first) / unit - 1);
  return same_place.may_have_solution();
}

bool overlaps_itself(const Footprint& footprint) {
  struct Dimension {
    std::int64_t step;
    std::int64_t last;
  };
  std::array<Dimension, max_batch_rank + 2> dimensions{};
  std::size_t count = 0;
  for_each_dimension(footprint,
                     [&](std::int64_t step, std::int64_t last) { dimensions[count++] = {std::abs(step), last}; });

  // The usual case needs no search: each step is longer than all the shorter ones reach together.
  bool nested = true;
  for (std::size_t outer = 0; outer < count; ++outer) {
    std::int64_t reach = 0;
    for (std::size_t inner = 0; inner < count; ++inner) {
      const bool is_inside = inner != outer && dimensions[inner].step <= dimensions[outer].step;
      if (is_inside) reach += dimensions[inner].step * dimensions[inner].last;
    }
    nested = nested && dimensions[outer].step > reach;
  }
  if (nested) return false;

  // Two distinct elements differ first in some dimension, by at least 1, and in the later ones by anything.
  for (std::size_t first = 0; first < count; ++first) {
    Equation same_address(0);
    same_address.add(dimensions[first].step, 1, dimensions[first].last);
    for (std::size_t later = first + 1; later < count; ++later) {
      same_address.add(dimensions[later].step, -dimensions[later].last, dimensions[later].last);
    }
    if (same_address.may_have_solution()) return true;
  }
  return false;
}

}  // namespace gemmsmith::detail
