// Block products on the calling thread, without a plan.
#include <cmath>
#include <cstring>

#include "cpu/catalog.hpp"
#include "cpu/epilogue/cpu_kernel.hpp"
#include "cpu/operands/panels.hpp"
#include "cpu/runtime/scratch.hpp"
#include "gemmsmith/cpu.hpp"
#include "support/fail.hpp"
#include "support/integers.hpp"

namespace gemmsmith::cpu {
namespace {

using namespace detail;
using namespace detail::cpu;
using Terms = std::span<const void* const>;

constexpr std::int64_t max_direct_elements = 128 * 128;

[[noreturn, gnu::noinline]] void refuse_null(const char* name) {
  refuse("batch_reduce: a matrix of ", name, " is a null pointer");
}

void check_pointers(const char* name, Terms matrices) {
  for (const void* const matrix : matrices) {
    if (matrix == nullptr) refuse_null(name);
  }
}

DType sum_type_of(const BlockProduct& product) {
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

std::pair<const InstructionSet*, const Microkernel*> best_microkernel(DType a, DType b, DType sum_type) {
  for (const InstructionSet& set : detected_sets()) {
    const Microkernel* const kernel = set.microkernel(a, b, sum_type);
    if (kernel != nullptr && set.obstacle().empty()) return {&set, kernel};
  }
  fail(Status::unsupported, "batch_reduce: no kernel sums in ", name_of(sum_type));
}

[[gnu::noinline]] void reduce_blocked(const BlockProduct& given, Terms a, Terms b, void* c) {
  const DType sum_type = sum_type_of(given);
  if (given.a.packing != 0 || given.c.packing != 0 || given.c.conjugate) {
    refuse("batch_reduce: only B can be packed, and only A and B conjugated");
  }
  if (given.b.packing != 0 && given.b.packing != interleaved_packing(4 / bytes_of(given.b.type))) {
    refuse("batch_reduce: a packed B must come from cpu::pack()");
  }
  const auto first = [](Terms terms) { return static_cast<const std::byte*>(terms.empty() ? nullptr : terms[0]); };
  Product product{{ConstMatrix(first(a), given.a)},
                  {ConstMatrix(first(b), given.b).transposed()},
                  {static_cast<const std::byte*>(c), given.c},
                  {static_cast<std::byte*>(c), given.c},
                  a.empty() ? 0.0 : given.alpha,
                  given.beta,
                  nullptr,
                  a,
                  b};
  Part part{0, given.m, 0, given.n, 0, a.empty() ? 0 : given.k};
  if (has_contiguous_columns(given.c) && given.b.packing == 0) {
    std::swap(product.a, product.b);
    std::swap(product.a_terms, product.b_terms);
    std::swap(part.rows, part.columns);
    product.c = product.c.transposed();
    product.d = product.d.transposed();
  }
  const auto [set, kernel] = best_microkernel(product.a.matrix.type, product.b.matrix.type, sum_type);
  Blocking blocking = usual_blocking(*kernel, part.depth);
  blocking.packs_a = part.columns > blocking.columns;
  multiply_blocked(blocking, *set->kernels().lines, product, part, thread_scratch());
}

}  // namespace

void batch_reduce(const BlockProduct& product, Terms a, Terms b, void* c) {
  const KernelSet& kernels = usual_kernels();
  const auto& [m, n, k, left, right, result, alpha, beta] = product;
  if ((m | n | k) < 0 || a.size() != b.size()) {
    refuse("batch_reduce: m, n and k are ", m, ", ", n, " and ", k, ", with ", a.size(), " matrices of A and ",
           b.size(), " of B; no size may be negative, and the counts must be equal");
  }
  if (m == 0 || n == 0) [[unlikely]]
    return;
  if (k == 0 || alpha == 0.0) [[unlikely]]
    a = b = {};
  check_pointers("A", a);
  check_pointers("B", b);
  if (c == nullptr) refuse("batch_reduce: C is a null pointer");

  const DType type = result.type;
  const DirectChooser choose = type == DType::f32 ? kernels.direct_f32 : kernels.direct_f64;
  const bool by_rows = right.column_stride == 1 && result.column_stride == 1;
  const bool is_direct = type <= DType::f64 && left.type == type && right.type == type && !a.empty() &&
                         (left.packing | right.packing | result.packing) == 0 && alpha.imag() == 0 &&
                         beta.imag() == 0 && (by_rows || (left.row_stride == 1 && result.row_stride == 1)) &&
                         std::max(m, n) <= max_direct_elements && k <= 256 &&
                         k * (by_rows ? n : m) <= max_direct_elements;
  if (!is_direct || choose == nullptr) [[unlikely]] {
    reduce_blocked(product, a, b, c);
    return;
  }
  const DirectShape shape = by_rows ? DirectShape{m,
                                                  n,
                                                  k,
                                                  left.row_stride,
                                                  left.column_stride,
                                                  right.row_stride,
                                                  result.row_stride,
                                                  result.row_stride}
                                    : DirectShape{n,
                                                  m,
                                                  k,
                                                  right.column_stride,
                                                  right.row_stride,
                                                  left.column_stride,
                                                  result.column_stride,
                                                  result.column_stride};
  if (!by_rows) std::swap(a, b);
  const DirectKernel function = choose(shape.m, shape.n);
  function(&shape, a[0], b[0], beta.real() == 0 ? nullptr : c, c, alpha.real(), beta.real());
  for (std::size_t term = 1; term < a.size(); ++term) function(&shape, a[term], b[term], c, c, alpha.real(), 1);
}

bool needs_pack(DType type) {
  if (bits_of(type) > 16 || bits_of(type) < 8) return false;
  const Microkernel* const kernel =
      best_microkernel(type == DType::s8 ? DType::u8 : type, type, is_integer(type) ? DType::s32 : DType::f32).second;
  return kernel->b_format == static_cast<TypeCode>(type);
}

Layout pack(std::int64_t k, std::int64_t n, DType from_type, const void* from, std::int64_t from_leading, DType to_type,
            void* to, std::int64_t to_leading) {
  if (k < 0 || n < 0 || (k > 1 && from_leading < n) || to_leading < n) {
    refuse("pack: the matrix is ", k, "x", n, " with leading dimensions ", from_leading, " and ", to_leading,
           "; no size may be negative, and no leading dimension below n");
  }
  for (const DType type : {from_type, to_type}) {
    if (bits_of(type) < 8 || (from_type != to_type && facts(type).is_complex)) {
      refuse("pack: it cannot turn ", name_of(from_type), " into ", name_of(to_type));
    }
  }
  const int steps = std::max(4 / bytes_of(to_type), 1);
  const Layout layout{
      .type = to_type, .row_stride = to_leading * steps, .column_stride = steps, .packing = interleaved_packing(steps)};
  if (k == 0 || n == 0) return layout;
  if (from == nullptr || to == nullptr) refuse("pack: a matrix is a null pointer");
  const LineKernels& lines = *usual_kernels().lines;
  const ConstMatrix source(static_cast<const std::byte*>(from), Layout::row_major(from_type, from_leading));
  const DType format = from_type == to_type      ? to_type
                       : is_integer(from_type)   ? DType::s64
                       : from_type == DType::f64 ? DType::f64
                                                 : DType::f32;
  for (std::int64_t row = 0; row < round_up(k, steps); ++row) {
    const Matrix line(Matrix(static_cast<std::byte*>(to), layout).at(row, 0),
                      {.type = to_type, .column_stride = steps});
    for_each_piece({row, 0, n}, [&](const Run& run, std::int64_t /*done*/) {
      Piece<std::array<std::uint64_t, 2>> values;
      if (row < k) {
        read_run(lines, source, run, format, values.data());
      } else {
        values = {};
      }
      write_run(lines, line, run, format, values.data());
    });
  }
  return layout;
}

void release() { release_thread_scratch(); }

}  // namespace gemmsmith::cpu
