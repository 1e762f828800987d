#include "cli/bench/timers/cpu_ceilings.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <thread>
#include <vector>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "problem/types.hpp"

namespace gemmsmith::cli {
namespace {

constexpr int chains = 12;  // Enough to hide the latency of a multiply-add, within sixteen registers.
constexpr int rounds = 200000;

using Floats4 [[gnu::vector_size(16)]] = float;
using Floats8 [[gnu::vector_size(32)]] = float;
using Floats16 [[gnu::vector_size(64)]] = float;

/// Returns the number of operations.
template <class Vector>
[[gnu::always_inline]] inline double multiply_add_loop() {
  const volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  Vector sums[chains];
  for (Vector& sum : sums) sum = Vector{} + opaque;
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  Vector total{};
  for (const Vector& sum : sums) total += sum;
  [[maybe_unused]] const volatile float kept = total[0];
  return 2.0 * sizeof(Vector) / sizeof(float) * chains * rounds;
}

#ifdef __x86_64__
[[gnu::target("avx512f")]] double loop_with_avx512() { return multiply_add_loop<Floats16>(); }
[[gnu::target("avx2,fma")]] double loop_with_avx2() { return multiply_add_loop<Floats8>(); }
#endif

double widest_loop() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return loop_with_avx512();
  if (__builtin_cpu_supports("fma")) return loop_with_avx2();
#endif
  return multiply_add_loop<Floats4>();
}

/// Multiply-adds in the time of one of f32.
struct NarrowRates {
  double bytes;
  double bf16;
};

NarrowRates narrow_rates() {
#ifdef __x86_64__
  std::array<unsigned, 4> words{};
  constexpr unsigned amx_tile = 1U << 24U;
  if (__get_cpuid_count(7, 0, words.data(), &words[1], &words[2], &words[3]) != 0 && (words[3] & amx_tile) != 0)
    return {32, 16};
  return {__builtin_cpu_supports("avx512vnni") ? 4.0 : 2.0, __builtin_cpu_supports("avx512bf16") ? 2.0 : 1.0};
#else
  return {4, 1};
#endif
}

template <class Work>
double best_rate(int attempts, Work work) {
  double best = 0;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    const double amount = work();
    best = std::max(best, amount / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace

double measure_core_operations() { return best_rate(50, widest_loop); }

double peak_over_f32(DType a, DType b) {
  using detail::facts;
  const int bits = std::max(bits_of(a), bits_of(b));
  if (facts(a).is_integer && facts(b).is_integer) return bits <= 8 ? narrow_rates().bytes : bits == 16 ? 2 : 0.5;
  if (a == DType::bf16 && b == DType::bf16) return narrow_rates().bf16;
  return facts(a).is_double || facts(b).is_double ? 0.5 : 1;
}

double measure_memory_bandwidth(int threads) {
  constexpr std::size_t streams = 8;  // One stream alone leaves the prefetchers idle.
  constexpr std::size_t line = 64;
  constexpr std::size_t bytes = std::size_t{512} << 20U;
  constexpr std::size_t ahead = 1024;
  const std::vector<std::uint8_t> memory(bytes + ahead, 1);
  const std::size_t length = bytes / static_cast<std::size_t>(threads) / streams / line * line;
  const auto read = [&](std::size_t part) {
    unsigned sum = 0;
    for (std::size_t offset = 0; offset < length; offset += line) {
      for (std::size_t stream = 0; stream < streams; ++stream) {
        const std::size_t place = (part * streams + stream) * length + offset;
        __builtin_prefetch(&memory[place + ahead], 0, 2);  // As the kernels do, which would else beat the floor.
        sum += memory[place];
      }
    }
    [[maybe_unused]] const volatile unsigned kept = sum;
  };
  return best_rate(5, [&] {
    std::vector<std::jthread> readers;
    for (int part = 1; part < threads; ++part) readers.emplace_back(read, part);
    read(0);
    return static_cast<double>(bytes);
  });
}

}  // namespace gemmsmith::cli
