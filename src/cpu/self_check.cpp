#include "cpu/self_check.hpp"

#include <random>
#include <vector>

#include "cpu/catalog.hpp"
#include "cpu/operands/matrix.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// Of A, B and D.
using Types = std::array<DType, 3>;

Problem in_rows(const Types& types, std::int64_t m, std::int64_t n, std::int64_t k) {
  const auto [a, b, d] = types;
  return {
      .m = m, .n = n, .k = k, .a = Layout::row_major(a, k), .b = Layout::row_major(b, n), .d = Layout::row_major(d, n)};
}

/// Whole numbers: the full range of a narrow integer, and otherwise small ones.
std::vector<std::byte> make_operand(DType type, std::int64_t count, std::minstd_rand& engine) {
  const DType part = part_of(type);
  std::vector<std::int64_t> values(static_cast<std::size_t>(part == type ? count : 2 * count));
  for (std::int64_t& value : values) value = static_cast<std::int64_t>(engine() % (is_integer(type) ? 256 : 7)) - 3;
  std::vector<std::byte> bytes(static_cast<std::size_t>(count * bytes_of(type)));
  write_run(*portable_kernels.elementwise, {bytes.data(), Layout::row_major(part, 0)}, {0, 0, std::ssize(values)},
            DType::s64, values.data(), true);
  return bytes;
}

bool all_candidates_agree(Families families, const Problem& problem, double alpha, double beta) {
  std::minstd_rand engine;
  const std::vector a = make_operand(problem.a.type, problem.m * problem.k, engine);
  const std::vector b = make_operand(problem.b.type, problem.k * problem.n, engine);
  const std::vector c = make_operand(problem.d.type, problem.m * problem.n, engine);
  const Task task = normalise(problem, 1);
  std::vector<std::byte> first;
  for (const Candidate& candidate : Request{.task = task, .limits = {0, 1}, .families = families}.candidates()) {
    std::vector d = c;
    candidate.family->build(task, candidate)
        ->run(task, {a.data(), b.data(), d.data(), d.data(), alpha, beta, {}, nullptr});
    if (first.empty()) first = d;
    if (d != first) return false;
  }
  return true;
}

}  // namespace

bool agrees_with_portable(const InstructionSet::Facts& facts) {
  InstructionSet::Facts trusted = facts;
  trusted.proves_itself = nullptr;
  InstructionSets sets;
  sets.emplace_back(trusted);
  sets.emplace_back(InstructionSet::Facts{"portable", 0, portable_kernels});
  const auto families = make_catalog(sets);

  using enum DType;
  constexpr std::array<Types, 17> all_types{{{f32, f32, f32},
                                             {f64, f64, f64},
                                             {c64, c64, c64},
                                             {c128, c128, c128},
                                             {f16, f16, f16},
                                             {bf16, bf16, bf16},
                                             {u8, s8, s32},
                                             {s8, u8, s32},
                                             {s8, s8, s32},
                                             {u8, u8, s32},
                                             {s8, s4, s32},
                                             {s32, s16, s64},
                                             {f32, u4, f32},
                                             {f32, s4, f32},
                                             {f32, e2m1, f32},
                                             {f32, s8, f32},
                                             {f32, u8, f32}}};
  constexpr std::int64_t n = 83;
  constexpr std::int64_t k = 134;
  for (const Types& types : all_types) {
    for (const std::int64_t m : {1, 7, 35}) {
      Problem problem = in_rows(types, m, n, k);
      for (const Layout& b : {problem.b, Layout::column_major(problem.b.type, k)}) {
        problem.b = b;
        if (!all_candidates_agree(families, problem, 2, 1)) return false;
      }
    }
    if (!all_candidates_agree(families, in_rows(types, 3, 6, 6), 1, 0)) return false;
    Problem low_rank = in_rows(types, 3, n, 6);
    low_rank.b = Layout::column_major(low_rank.b.type, 6);
    if (!all_candidates_agree(families, low_rank, -1, 1)) return false;
    // In this mode the packed kernel is listed even for small products: with its usual microkernel, and that for a
    // short k.
    for (const std::int64_t depth : {k, std::int64_t{6}}) {
      Problem problem = in_rows(types, 7, n, depth);
      problem.numerics.reproducibility = Reproducibility::invariant;
      if (!all_candidates_agree(families, problem, -1, 1)) return false;
    }
  }
  return true;
}

}  // namespace gemmsmith::detail::cpu
