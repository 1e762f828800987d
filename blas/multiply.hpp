// Computes a valid call. BLAS cannot report a failure, so each way of computing falls back on one that needs less.
//
// The way of a small product is inline, so that each routine gets a copy in which its types are constants.
#pragma once

#include "blas/gemm_call.hpp"
#include "blas/overlap.hpp"
#include "blas/reporting.hpp"
#include "cpu/direct/choice.hpp"
#include "cpu/isa.hpp"

namespace gemmsmith::blas {

/// Up to this many multiply-adds a product stays on one thread, where a plan would choose the kernel that
/// cpu::batch_reduce() chooses without the cost of finding the plan.
inline constexpr std::int64_t max_unplanned_work = 300'000;

/// What cpu::batch_reduce() does where a direct kernel is the fastest. Going through that function's general arguments
/// would double the time of a tiny product.
inline bool try_direct(const GemmCall& call) {
  using namespace detail::cpu;
  const KernelSet* const kernels = chosen_kernels.load(std::memory_order_relaxed);
  if (kernels == nullptr || call.input != call.output) return false;
  const Layout c = call.layout_of(call.output, call.result());
  const bool is_swapped = is_better_swapped(call.m, call.n, c);
  DirectProblem problem =
      direct_problem(*direct_kernels_for(*kernels->direct, call.output), call.m, call.n, call.k,
                     call.layout_of(call.input, call.a), call.layout_of(call.input, call.b), c, c, is_swapped);
  problem.alpha_imaginary = call.alpha.imag();
  problem.beta_imaginary = call.beta.imag();
  const DirectFunction function = choose_if_faster(problem);
  if (function == nullptr) return false;
  function(&problem, is_swapped ? call.b.data : call.a.data, is_swapped ? call.a.data : call.b.data,
           call.beta == 0.0 ? nullptr : call.c, call.c, call.alpha.real(), call.beta.real());
  return true;
}

inline bool is_small(const GemmCall& call) {
  const std::int64_t limit = (call.triangle == Triangle::none ? 1 : 2) * max_unplanned_work;
  return (call.m | call.n | call.k) < (1 << 20) && call.m * call.n * call.k <= limit;
}

/// Any call that is not empty.
[[gnu::noinline]] void multiply_in_general(const Routine& routine, GemmCall call) noexcept;

inline void multiply(const Routine& routine, const GemmCall& given) noexcept {
  const GemmCall call = given.in_row_major();
  if (call.m == 0 || call.n == 0) return;
  const bool is_usual = call.k != 0 && call.alpha != 0.0 && call.batching == GemmCall::Batching::none &&
                        call.triangle == Triangle::none && call.a.data != nullptr && call.b.data != nullptr &&
                        call.c != nullptr;
  if (is_usual && is_small(call) && !overwrites_inputs(call) && try_direct(call)) [[likely]]
    return;
  // A copy by members, so that only this branch needs the call in memory.
  multiply_in_general(routine, {call.order,
                                call.input,
                                call.output,
                                call.m,
                                call.n,
                                call.k,
                                call.alpha,
                                {call.a.operation, call.a.data, call.a.leading, call.a.batch_stride},
                                {call.b.operation, call.b.data, call.b.leading, call.b.batch_stride},
                                call.beta,
                                call.c,
                                call.c_leading,
                                call.c_batch_stride,
                                call.batching,
                                call.count,
                                call.triangle});
}

}  // namespace gemmsmith::blas
