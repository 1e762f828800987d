// Products with a vector that fit no register tile. Their loads limit them, so the narrowest vectors serve every CPU.
#include <algorithm>
#include <array>
#include <utility>

#include "cpu/direct/drivers.hpp"
#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// `Parts` is 2 for complex numbers.
template <class Real, int Parts>
class StridedDot {
 public:
  static void multiply(const DirectProblem& problem, const DirectOperands& operands) {
    for (std::int64_t matrix = 0; matrix < problem.count; ++matrix) {
      const DirectOperands own = operands.of_matrix(problem, matrix);
      const Sums sums = problem.b.row == size ? sum<true>(problem, own) : sum<false>(problem, own);
      const std::array<Real, Parts> value = total(problem, sums);
      add_stage(problem, own, reinterpret_cast<const std::byte*>(value.data()), 1, 1, Triangle::none);
    }
  }

 private:
  using Lanes = Vector<Real, 16>;
  static constexpr std::int64_t size = Parts * sizeof(Real);
  static constexpr std::int64_t lanes = sizeof(Lanes) / size;
  static constexpr int chains = 4;

  /// Of the parts as they lie, and with the parts of A exchanged.
  struct Sums {
    Lanes straight{};
    Lanes crossed{};

    void add_product(Lanes a, Lanes b) {
      straight += a * b;
      if constexpr (Parts == 2) crossed += exchange_neighbours(a) * b;
    }

    void add(const Sums& other) {
      straight += other.straight;
      crossed += other.crossed;
    }
  };

  static Lanes gather(const std::byte* from, std::int64_t step) {
    if constexpr (lanes == 1) {
      return load<Lanes>(from);
    } else if constexpr (lanes == 2) {
      return __builtin_bit_cast(Lanes, (Vector<double, 16>{load<double>(from), load<double>(from + step)}));
    } else {
      return Lanes{load<Real>(from), load<Real>(from + step), load<Real>(from + 2 * step), load<Real>(from + 3 * step)};
    }
  }

  /// One element, and zeros.
  static Lanes single(const std::byte* from) {
    Lanes values{};
    for (int part = 0; part < Parts; ++part) values[part] = load<Real>(from + part * sizeof(Real));
    return values;
  }

  template <bool IsBContiguous>
  static Sums sum(const DirectProblem& problem, const DirectOperands& operands) {
    const std::int64_t a_step = problem.a.column;
    const std::int64_t b_step = IsBContiguous ? size : problem.b.row;
    const std::byte* a = operands.a;
    const std::byte* b = operands.b;
    Sums sums;
    for (std::int64_t rounds = problem.k / (chains * lanes); rounds > 0; rounds -= max_chain) {
      std::array<Sums, chains> block;
      for (std::int64_t left = std::min(rounds, max_chain); left != 0; --left) {
#pragma GCC unroll 4
        for (Sums& chain : block) {
          chain.add_product(gather(a, a_step), IsBContiguous ? load<Lanes>(b) : gather(b, b_step));
          a += lanes * a_step;
          b += lanes * b_step;
          asm("" : "+r"(a), "+r"(b));  // Or g++ keeps more addresses than there are registers.
        }
      }
#pragma GCC unroll 4
      for (const Sums& chain : block) sums.add(chain);
    }
    Sums rest;
    for (std::int64_t step = 0; step < problem.k % (chains * lanes); ++step)
      rest.add_product(single(a + step * a_step), single(b + step * b_step));
    sums.add(rest);
    return sums;
  }

  static std::array<Real, Parts> total(const DirectProblem& problem, const Sums& sums) {
    if constexpr (Parts == 1) {
      return {sum_of_lanes(sums.straight)};
    } else {
      const Real a_sign = problem.conjugates_a ? -1 : 1;
      const Real b_sign = problem.conjugates_b ? -1 : 1;
      const auto straight = sum_of_pairs(sums.straight);
      const auto crossed = sum_of_pairs(sums.crossed);
      return {straight[0] - a_sign * b_sign * straight[1], a_sign * crossed[0] + b_sign * crossed[1]};
    }
  }
};

/// Two columns of B at a time.
template <int Depth>
void multiply_short_columns_of(const DirectProblem& problem, const DirectOperands& operands) {
  using Pair = Vector<double, 16>;
  constexpr std::int64_t size = sizeof(double);
  std::array<double, Depth> row;
  for (int step = 0; step < Depth; ++step) row[step] = load<double>(operands.a + step * problem.a.column);
  const auto dots = [&](const std::byte* first, const std::byte* second) {
    const auto halves = [&](const std::byte* column) {
      Pair sums = Pair{row[0], row[1]} * load<Pair>(column);
#pragma GCC unroll 4
      for (int step = 2; step + 1 < Depth; step += 2)
        sums += Pair{row[step], row[step + 1]} * load<Pair>(column + step * size);
      return sums;
    };
    const Pair left = halves(first);
    const Pair right = halves(second);
    Pair sums = __builtin_shufflevector(left, right, 0, 2) + __builtin_shufflevector(left, right, 1, 3);
    if constexpr (Depth % 2 == 1) {
      constexpr std::int64_t last = (Depth - 1) * size;
      sums += row.back() * Pair{load<double>(first + last), load<double>(second + last)};
    }
    return sums;
  };
  const auto [a, b, c, d, alpha, beta] = operands;
  const std::int64_t stride = problem.b.column;
  const std::int64_t n = problem.n;
  std::int64_t column = 0;
#pragma GCC unroll 2
  for (; column + 1 < n; column += 2) {
    Pair values = alpha * dots(b + column * stride, b + (column + 1) * stride);
    if (c != nullptr) values += beta * load<Pair>(c + column * size);
    store(d + column * size, values);
  }
  if (column == n) return;
  const double value = alpha * dots(b + column * stride, b + column * stride)[0];
  store(d + column * size, c == nullptr ? value : value + beta * load<double>(c + column * size));
}

}  // namespace

void multiply_strided_dot(const DirectProblem& problem, const DirectOperands& operands) {
  const DirectKernels& kernels = *problem.kernels;
  const bool is_single = kernels.element_bytes == (kernels.is_complex ? 8 : 4);
  const auto multiply = kernels.is_complex
                            ? (is_single ? StridedDot<float, 2>::multiply : StridedDot<double, 2>::multiply)
                            : (is_single ? StridedDot<float, 1>::multiply : StridedDot<double, 1>::multiply);
  multiply(problem, operands);
}

void multiply_short_columns(const DirectProblem& problem, const DirectOperands& operands) {
  static constexpr auto by_depth = []<int... Index>(std::integer_sequence<int, Index...>) {
    return std::array{multiply_short_columns_of<Index + 2>...};
  }(std::make_integer_sequence<int, max_short_column - 1>{});
  for (std::int64_t matrix = 0; matrix < problem.count; ++matrix)
    by_depth[static_cast<std::size_t>(problem.k - 2)](problem, operands.of_matrix(problem, matrix));
}

}  // namespace gemmsmith::detail::cpu
