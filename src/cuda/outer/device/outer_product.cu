// Sums of a few outer products, whose time goes to writing D. A matrix of D is taken as one array of aligned runs, so
// every warp writes whole sectors however long the rows are. A run lies in the same columns of every band, so a thread
// keeps their elements of B in registers.
//
// variant: type (of all four operands), accumulator_type, terms (at least k), run (at most n)
#include "cuda/common/device/epilogue_math.cuh"
#include "cuda/common/device/pdl.cuh"
#include "cuda/common/device/vector.cuh"
#include "cuda/outer/device/parameters.hpp"

namespace gemmsmith::detail::cuda::outer {
namespace {

using namespace variant;
using Element = Stored<type>;
using Accumulator = Stored<accumulator_type>;

/// That a run can touch.
constexpr int rows_of_run = run == 1 ? 1 : 2;

/// One thread's runs. Offsets fit in 32 bits.
class Item {
 public:
  Item(const Parameters& parameters, unsigned number)
      : product_(parameters.product),
        m_(static_cast<int>(product_.m)),
        n_(static_cast<int>(product_.n)),
        k_(static_cast<int>(product_.k)) {
    const Bands& bands = parameters.bands;
    const unsigned any_chunk = number / bands.runs;
    matrix_ = static_cast<int>(any_chunk / bands.chunks);
    d_ = static_cast<Element*>(product_.d.data) + matrix_ * m_ * n_;
    const auto lead = static_cast<int>(reinterpret_cast<unsigned long>(d_) / sizeof(Element) & (bands.boundary - 1));
    const int index = static_cast<int>(number - any_chunk * bands.runs) * run - lead;
    const int row_in_band = (index < 0 ? index - n_ + 1 : index) / n_;
    const unsigned first_band = (any_chunk - static_cast<unsigned>(matrix_) * bands.chunks) * bands.per_item;
    column_ = index - row_in_band * n_;
    row_ = static_cast<int>(first_band * bands.rows) + row_in_band;
  }

  void compute(const Bands& bands) {
    Accumulator of_b[terms][run];
#pragma unroll
    for (int term = 0; term < terms; ++term) {
#pragma unroll
      for (int number = 0; number < run; ++number)
        of_b[term][number] = term < k_ ? element_of(product_.b, term, column_of(number)) : Accumulator{};
    }
    Factors of_a = factors_at(row_);
#pragma unroll 1
    for (unsigned left = bands.per_item; left != 0 && row_ < m_; --left) {
      Accumulator sums[run] = {};
#pragma unroll
      for (int term = 0; term < terms; ++term) {
#pragma unroll
        for (int number = 0; number < run; ++number) {
          const Accumulator factor = wraps(number) ? of_a.values[rows_of_run - 1][term] : of_a.values[0][term];
          sums[number] = multiply_add(factor, of_b[term][number], sums[number]);
        }
      }
      const int next_row = row_ + static_cast<int>(bands.rows);
      of_a = factors_at(next_row);  // No load can overtake the store.
      store(sums);
      row_ = next_row;
    }
  }

 private:
  struct Factors {
    Accumulator values[rows_of_run][terms];
  };

  /// Whether an element of the run lies in the row after its first.
  [[nodiscard]] bool wraps(int number) const { return number != 0 && column_ + number >= n_; }
  [[nodiscard]] int column_of(int number) const { return column_ + number - (wraps(number) ? n_ : 0); }
  [[nodiscard]] int row_of(int number) const { return row_ + (wraps(number) ? 1 : 0); }
  [[nodiscard]] bool exists(int number) const {
    return static_cast<unsigned>(row_of(number)) < static_cast<unsigned>(m_);
  }

  [[nodiscard]] Accumulator element_of(const Strided& operand, int row, int column) const {
    const int offset = matrix_ * static_cast<int>(operand.batch_strides[0]) +
                       row * static_cast<int>(operand.row_stride) + column * static_cast<int>(operand.column_stride);
    const Element code = Vector<Element, 1>::load(static_cast<const Element*>(operand.data) + offset).at(0);
    return conjugate_if(operand.conjugate, widened<accumulator_type, type>(code));
  }

  [[nodiscard]] Factors factors_at(int row) const {
    Factors factors{};
#pragma unroll
    for (int later = 0; later < rows_of_run; ++later) {
#pragma unroll
      for (int term = 0; term < terms; ++term)
        if (term < k_) factors.values[later][term] = element_of(product_.a, min(max(row + later, 0), m_ - 1), term);
    }
    return factors;
  }

  void store(Accumulator (&sums)[run]) const {
#pragma unroll
    for (Accumulator& sum : sums) sum = scaled_by(scalar<accumulator_type>(product_.alpha), sum);
    if (!is_zero(product_.beta)) {
#pragma unroll
      for (int number = 0; number < run; ++number) {
        const Accumulator addend = element_of(product_.c, min(max(row_of(number), 0), m_ - 1), column_of(number));
        sums[number] = add_scaled(scalar<accumulator_type>(product_.beta), addend, sums[number]);
      }
    }
    Vector<Element, run> results{};
#pragma unroll
    for (int number = 0; number < run; ++number) results.set(number, to_output<type, accumulator_type>(sums[number]));
    Element* const place = d_ + (row_ * n_ + column_);
    if (exists(0) && exists(run - 1)) [[likely]] {
      results.store(place);
      return;
    }
#pragma unroll
    for (int number = 0; number < run; ++number) {
      if (exists(number)) place[number] = results.at(number);
    }
  }

  const StridedProduct& product_;
  int m_;
  int n_;
  int k_;
  int matrix_;
  Element* d_;
  // Of the first element of the run at hand. The row may be negative.
  int row_;
  int column_;
};

}  // namespace

extern "C" __global__ void __launch_bounds__(threads) outer_product(const __grid_constant__ Parameters parameters) {
#pragma unroll 1
  for (unsigned number = blockIdx.x * threads + threadIdx.x; number < parameters.items; number += gridDim.x * threads) {
    Item item(parameters, number);
    take_turn();
    item.compute(parameters.bands);
  }
}

}  // namespace gemmsmith::detail::cuda::outer
