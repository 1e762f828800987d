// Sums of a few outer products, whose time goes to writing D. All of D is taken as one array, so every warp writes
// whole sectors however long the rows are. A and B are small, and come from L1.
//
// variant: type (of all four operands), accumulator_type
#include "cuda/common/device/epilogue_math.cuh"
#include "cuda/common/device/pdl.cuh"
#include "cuda/common/device/vector.cuh"
#include "cuda/outer/device/parameters.hpp"

namespace gemmsmith::detail::cuda::outer {
namespace {

using namespace variant;
using Element = Stored<type>;
using Accumulator = Stored<accumulator_type>;

constexpr int run = run_length(sizeof(Element));
constexpr int count = turns * run;

Position moved(Position place, const Position& step, const StridedProduct& product) {
  const auto carry = [](unsigned& digit, long long base) {
    const bool overflows = digit >= static_cast<unsigned>(base);
    digit -= overflows ? static_cast<unsigned>(base) : 0;
    return overflows ? 1U : 0U;
  };
  place.column += step.column;
  place.row += step.row + carry(place.column, product.n);
  place.matrix += step.matrix + carry(place.row, product.m);
  return place;
}

/// Offsets fit in 32 bits.
int offset_in(const Strided& operand, unsigned matrix, unsigned row, unsigned column) {
  return static_cast<int>(matrix * static_cast<unsigned>(operand.batch_strides[0]) +
                          row * static_cast<unsigned>(operand.row_stride) +
                          column * static_cast<unsigned>(operand.column_stride));
}

Accumulator element_of(const Strided& operand, int offset) {
  const Element code = Vector<Element, 1>::load(static_cast<const Element*>(operand.data) + offset).at(0);
  return conjugate_if(operand.conjugate, widened<accumulator_type, type>(code));
}

void store_run(const Parameters& parameters, unsigned index, const Vector<Element, run>& results) {
  Element* const place = static_cast<Element*>(parameters.product.d.data) + index;
  if (index + run - 1 < parameters.elements && reinterpret_cast<unsigned long>(place) % sizeof results == 0) {
    results.store(place);
  } else {
#pragma unroll
    for (int number = 0; number < run; ++number) {
      if (index + number < parameters.elements) place[number] = results.at(number);
    }
  }
}

void compute(const Parameters& parameters, unsigned first) {
  const StridedProduct& product = parameters.product;
  const auto index_of = [&](int number) { return first + number / run * threads * run + number % run; };
  const unsigned any_row = first / static_cast<unsigned>(product.n);
  const unsigned matrix = product.matrices == 1 ? 0 : any_row / static_cast<unsigned>(product.m);
  Position places[count] = {{matrix, any_row - matrix * static_cast<unsigned>(product.m),
                             first - any_row * static_cast<unsigned>(product.n)}};
  int in_a[count];
  int in_b[count];
#pragma unroll
  for (int number = 0; number < count; ++number) {
    if (number % run != 0) places[number] = moved(places[number - 1], {0, 0, 1}, product);
    if (number % run == 0 && number != 0) places[number] = moved(places[number - run], parameters.step, product);
    const bool exists = index_of(number) < parameters.elements;
    in_a[number] = exists ? offset_in(product.a, places[number].matrix, places[number].row, 0) : 0;
    in_b[number] = exists ? offset_in(product.b, places[number].matrix, 0, places[number].column) : 0;
  }
  take_turn();

  Accumulator sums[count] = {};
#pragma unroll 2
  for (unsigned step = 0; step < static_cast<unsigned>(product.k); ++step) {
#pragma unroll
    for (int number = 0; number < count; ++number)
      sums[number] = multiply_add(element_of(product.a, in_a[number] + offset_in(product.a, 0, 0, step)),
                                  element_of(product.b, in_b[number] + offset_in(product.b, 0, step, 0)), sums[number]);
  }
  const bool reads_c = !is_zero(product.beta);
#pragma unroll
  for (int start = 0; start < count; start += run) {
    Vector<Element, run> results{};
#pragma unroll
    for (int number = start; number < start + run; ++number) {
      Accumulator x = scaled_by(scalar<accumulator_type>(product.alpha), sums[number]);
      const auto [own_matrix, row, column] = places[number];
      if (reads_c && index_of(number) < parameters.elements)
        x = add_scaled(scalar<accumulator_type>(product.beta),
                       element_of(product.c, offset_in(product.c, own_matrix, row, column)), x);
      results.set(number - start, to_output<type, accumulator_type>(x));
    }
    store_run(parameters, index_of(start), results);
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(threads) outer_product(const __grid_constant__ Parameters parameters) {
#pragma unroll 1
  for (unsigned first = blockIdx.x * threads * count; first < parameters.elements; first += gridDim.x * threads * count)
    compute(parameters, first + threadIdx.x * run);
}

}  // namespace gemmsmith::detail::cuda::outer
