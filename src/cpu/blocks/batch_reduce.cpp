// Block products on the calling thread, without a plan.
#include <cmath>
#include <cstring>

#include "cpu/cpu_kernel.hpp"
#include "cpu/direct/choice.hpp"
#include "cpu/isa.hpp"
#include "cpu/packed/blocked_product.hpp"
#include "cpu/packed/packer.hpp"
#include "cpu/runtime/scratch.hpp"
#include "gemmsmith/cpu.hpp"
#include "support/fail.hpp"
#include "support/integers.hpp"

namespace gemmsmith::cpu {
namespace {

using namespace detail;
using namespace detail::cpu;
using Terms = std::span<const void* const>;

[[noreturn, gnu::noinline]] void refuse_null(const char* name) {
  refuse("batch_reduce: a matrix of ", name, " is a null pointer");
}

void check_pointers(const char* name, Terms matrices) {
  for (const void* const matrix : matrices) {
    if (matrix == nullptr) refuse_null(name);
  }
}

DType accumulator_type_of(const BlockProduct& product) {
  const std::array types{product.a.type, product.b.type, product.c.type};
  const auto count = [&](bool TypeFacts::* fact) {
    return std::ranges::count_if(types, [&](DType type) { return facts(type).*fact; });
  };
  for (const DType type : types) {
    if (bits_of(type) < 8 || type == DType::e8m0 || type == DType::boolean)
      refuse("batch_reduce: it takes no ", name_of(type));
  }
  const bool is_double = count(&TypeFacts::is_double) != 0;
  if (count(&TypeFacts::is_complex) == 3) return is_double ? DType::c128 : DType::c64;
  const bool are_integers = is_integer(types[0]) && is_integer(types[1]);
  const bool fits_s32 = types[2] == DType::s32 && bytes_of(types[0]) <= 2 && bytes_of(types[1]) <= 2;
  if (count(&TypeFacts::is_complex) != 0 || (are_integers && !fits_s32 && types[2] != DType::s64)) {
    refuse("batch_reduce: A is ", name_of(types[0]), ", B is ", name_of(types[1]), " and C is ", name_of(types[2]),
           "; either all are complex or none is, and integers need a C of s64, or of s32 if they have at most 16 bits");
  }
  if (product.alpha.imag() != 0 || product.beta.imag() != 0 ||
      (are_integers && !(is_whole(product.alpha.real()) && is_whole(product.beta.real())))) {
    refuse("batch_reduce: alpha is (", product.alpha.real(), ",", product.alpha.imag(), ") and beta is (",
           product.beta.real(), ",", product.beta.imag(), "), which do not suit ", name_of(types[2]));
  }
  return are_integers ? types[2] : is_double ? DType::f64 : DType::f32;
}

[[gnu::noinline]] void reduce_blocked(const BlockProduct& given, Terms a, Terms b, void* c) {
  const DType accumulator_type = accumulator_type_of(given);
  if (given.a.packing != 0 || given.c.packing != 0 || given.c.conjugate) {
    refuse("batch_reduce: only B can be packed, and only A and B conjugated");
  }
  if (given.b.packing != 0 && given.b.packing != interleaved_packing(4 / bytes_of(given.b.type))) {
    refuse("batch_reduce: a packed B must come from cpu::pack()");
  }
  const auto first = [](Terms terms) { return static_cast<const std::byte*>(terms.empty() ? nullptr : terms[0]); };
  BlockedOperands product{{ConstMatrix(first(a), given.a)},
                          {ConstMatrix(first(b), given.b).transposed()},
                          {static_cast<const std::byte*>(c), given.c},
                          {static_cast<std::byte*>(c), given.c},
                          a.empty() ? 0.0 : given.alpha,
                          given.beta,
                          nullptr,
                          a,
                          b};
  product.triangle = given.c_triangle;
  Region part{0, given.m, 0, given.n, 0, a.empty() ? 0 : given.k};
  if (has_contiguous_columns(given.c) && given.b.packing == 0) {
    std::swap(product.a, product.b);
    std::swap(product.a_terms, product.b_terms);
    std::swap(part.rows, part.columns);
    product.c = product.c.transposed();
    product.d = product.d.transposed();
    product.triangle = opposite(product.triangle);
  }
  product.defer_conjugation();
  const auto [set, kernel] = best_microkernel(product.a.matrix.type, product.b.matrix.type, accumulator_type);
  Blocking blocking = usual_blocking(*kernel, part.depth);
  blocking.packs_a = part.columns > blocking.columns;
  multiply_blocked(blocking, *set->kernels().elementwise, product, part, thread_scratch());
}

[[gnu::noinline]] void reduce_triangle(DirectProblem& problem, const BlockProduct& product, Triangle triangle, Terms a,
                                       Terms b, void* c) {
  auto* const d = static_cast<std::byte*>(c);
  DirectOperands operands{
      nullptr, nullptr, product.beta == 0.0 ? nullptr : d, d, product.alpha.real(), product.beta.real()};
  for (std::size_t term = 0; term < a.size(); ++term) {
    operands.a = static_cast<const std::byte*>(a[term]);
    operands.b = static_cast<const std::byte*>(b[term]);
    multiply_triangle(problem, operands, triangle);
    add_to_d(problem, operands);
  }
}

}  // namespace

void batch_reduce(const BlockProduct& product, Terms a, Terms b, void* c) {
  const KernelSet& kernels = usual_kernels();
  const auto& [m, n, k, left, right, result, alpha, beta, triangle] = product;
  if ((m | n | k) < 0 || a.size() != b.size()) {
    refuse("batch_reduce: m, n and k are ", m, ", ", n, " and ", k, ", with ", a.size(), " matrices of A and ",
           b.size(), " of B; no size may be negative, and the counts must be equal");
  }
  if (triangle != Triangle::none && m != n)
    refuse("batch_reduce: C is ", m, "x", n, ", but only a square matrix has a triangle");
  if (m == 0 || n == 0) [[unlikely]]
    return;
  if (k == 0 || alpha == 0.0) [[unlikely]]
    a = b = {};
  check_pointers("A", a);
  check_pointers("B", b);
  if (c == nullptr) refuse("batch_reduce: C is a null pointer");

  const DType type = result.type;
  const DirectKernels* const direct = direct_kernels_for(*kernels.direct, type);
  if (direct == nullptr || left.type != type || right.type != type || a.empty() || result.conjugate ||
      (left.packing | right.packing | result.packing) != 0 ||
      (!direct->is_complex && (alpha.imag() != 0 || beta.imag() != 0))) [[unlikely]] {
    reduce_blocked(product, a, b, c);
    return;
  }
  const bool is_swapped = is_better_swapped(m, n, result);
  DirectProblem problem = direct_problem(*direct, m, n, k, left, right, result, result, is_swapped);
  problem.alpha_imaginary = alpha.imag();
  problem.beta_imaginary = beta.imag();
  if (is_swapped) std::swap(a, b);
  if (triangle != Triangle::none && is_triangle_faster_direct(problem)) {
    reduce_triangle(problem, product, is_swapped ? opposite(triangle) : triangle, a, b, c);
    return;
  }
  const DirectFunction function = triangle == Triangle::none ? choose_if_faster(problem) : nullptr;
  if (function == nullptr) {
    reduce_blocked(product, is_swapped ? b : a, is_swapped ? a : b, c);
    return;
  }
  function(&problem, a[0], b[0], beta == 0.0 ? nullptr : c, c, alpha.real(), beta.real());
  problem.beta_imaginary = 0;
  for (std::size_t term = 1; term < a.size(); ++term) function(&problem, a[term], b[term], c, c, alpha.real(), 1);
}

void release() { release_thread_scratch(); }

}  // namespace gemmsmith::cpu
