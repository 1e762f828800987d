#include "blas/multiply.hpp"

#include <exception>

#include "blas/plain_loops.hpp"
#include "blas/planned.hpp"
#include "gemmsmith/cpu.hpp"

namespace gemmsmith::blas {
namespace {

/// A plan costs as much as this many calls for tiny matrices.
constexpr std::int64_t max_unplanned_count = 12;

/// One matrix, on this thread. It throws, with C untouched, if its kernel needs scratch and there is none.
void multiply_unplanned(const GemmCall& call) {
  const void* const a = call.a.data;
  const void* const b = call.b.data;
  cpu::batch_reduce({call.m, call.n, call.k, call.layout_of(call.input, call.a), call.layout_of(call.input, call.b),
                     call.layout_of(call.output, call.result()), call.alpha, call.beta, call.triangle},
                    {&a, 1}, {&b, 1}, call.c);
}

GemmCall matrix_of(GemmCall call, std::int64_t index) {
  const auto advance = [&]<class Void>(Void*& data, std::int64_t stride, DType type) {
    using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
    if (data == nullptr) return;
    data = call.batching == GemmCall::Batching::pointers
               ? static_cast<Void* const*>(data)[index]
               : static_cast<Byte*>(data) + index * stride * element_bytes(type);
  };
  advance(call.a.data, call.a.batch_stride, call.input);
  advance(call.b.data, call.b.batch_stride, call.input);
  advance(call.c, call.c_batch_stride, call.output);
  call.batching = GemmCall::Batching::none;
  call.count = 1;
  return call;
}

/// A plan refuses a strided batch that overlaps itself, but cannot see behind pointers.
bool hides_overlap(const GemmCall& call) {
  if (call.batching != GemmCall::Batching::pointers || call.k == 0) return false;
  for (std::int64_t index = 0; index < call.count; ++index) {
    if (overwrites_inputs(matrix_of(call, index))) return true;
  }
  return false;
}

void multiply_batch(const Routine& routine, const GemmCall& call) {
  const bool is_worth_a_plan =
      call.count > max_unplanned_count || !is_small(call) || call.m * call.n * call.k * call.count > max_unplanned_work;
  if (is_worth_a_plan && !hides_overlap(call) && try_planned(call)) return;
  for (std::int64_t index = 0; index < call.count; ++index) multiply(routine, matrix_of(call, index));
}

void multiply_matrix(const Routine& routine, const GemmCall& call) {
  if (call.c == nullptr || (call.k != 0 && (call.a.data == nullptr || call.b.data == nullptr))) {
    routine.warn("a matrix is a null pointer");
    return;
  }
  if (!is_small(call) && try_planned(call)) return;
  try {
    multiply_unplanned(call);
  } catch (const std::exception&) {
    multiply_in_plain_loops(call);
  }
}

}  // namespace

void multiply_in_general(const Routine& routine, GemmCall call) noexcept {
  if (call.alpha == 0.0) call.k = 0;
  if (call.k == 0 && call.beta == 1.0) return;
  if (call.batching != GemmCall::Batching::none) {
    multiply_batch(routine, call);
  } else if (call.k == 0) {
    multiply_matrix(routine, call);
  } else {
    const InputCopies copies(call);
    if (!copies.is_complete())
      routine.warn("C overlaps an input, which BLAS forbids, and no memory is left for a copy");
    multiply_matrix(routine, call);
  }
}

}  // namespace gemmsmith::blas
