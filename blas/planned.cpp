#include "blas/planned.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "blas/displaced_blas.hpp"
#include "gemmsmith/gemmsmith.h"

namespace gemmsmith::blas {
namespace {

/// A program that links libgemmsmith.so gets that copy, with its settings and its threads. The C interface keeps the
/// exceptions of each C++ runtime on their own side.
template <class Function>
Function* linked_or_own(const char* name, Function* own) {
  auto* const linked = reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
  return linked == nullptr ? own : linked;
}

gemmsmith_layout batched_layout(const GemmCall& call, DType type, const Operand& operand) {
  const Layout layout = call.layout_of(type, operand);
  gemmsmith_layout batched{};
  batched.type = static_cast<std::int32_t>(type);
  batched.row_stride = layout.row_stride;
  batched.column_stride = layout.column_stride;
  batched.conjugate = static_cast<std::int32_t>(layout.conjugate);
  batched.pointer_array = static_cast<std::int32_t>(call.batching == GemmCall::Batching::pointers);
  batched.batch_strides[0] = batched.pointer_array != 0 ? 1 : operand.batch_stride;
  return batched;
}

}  // namespace

bool try_planned(const GemmCall& call) noexcept {
  static auto* const matmul = linked_or_own("gemmsmith_matmul", gemmsmith_matmul);
  static auto* const get_num_threads = linked_or_own("gemmsmith_get_num_threads", gemmsmith_get_num_threads);

  gemmsmith_problem problem{};
  problem.size = sizeof problem;
  problem.m = call.m;
  problem.n = call.n;
  problem.k = call.k;
  problem.batch_rank = 1;
  problem.batch[0] = call.count;
  problem.a = batched_layout(call, call.input, call.a);
  problem.b = batched_layout(call, call.input, call.b);
  problem.d = batched_layout(call, call.output, call.result());

  problem.d_triangle = static_cast<std::int32_t>(call.triangle);

  const double alpha = call.alpha.real();
  gemmsmith_operands operands{};
  operands.size = sizeof operands;
  operands.a = call.a.data;
  operands.b = call.b.data;
  operands.d = call.c;
  operands.alpha = &alpha;
  operands.alpha_imaginary = call.alpha.imag();
  operands.beta = call.beta.real();
  operands.beta_imaginary = call.beta.imag();

  gemmsmith_options options{};
  options.size = sizeof options;
  if (get_num_threads(&options.max_processors) != GEMMSMITH_SUCCESS) return false;
  if (options.max_processors > 1) options.max_processors = std::min(options.max_processors, displaced_thread_limit());
  return matmul(nullptr, &problem, &operands, &options) == GEMMSMITH_SUCCESS;
}

}  // namespace gemmsmith::blas
