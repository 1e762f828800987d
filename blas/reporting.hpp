// What the BLAS routines tell the program: bad arguments, and how often they were called.
#pragma once

#include <atomic>
#include <cstdint>

namespace gemmsmith::blas {

/// One exported symbol. Each is a constant-initialised static, so calls that come before main() are safe.
class Routine {
 public:
  explicit constexpr Routine(const char* symbol) : symbol_(symbol) {}

  /// Counts a call if GEMMSMITH_BLAS_REPORT is set. The counts go to standard error when the program ends.
  void count() {
    if (may_count()) count_if_reporting();
  }

  static bool may_count() { return reporting.load(std::memory_order_relaxed) != Reporting::off; }

  /// Calls the program's xerbla, or cblas_xerbla for a CBLAS routine, or else prints a line. `position` is the one
  /// in the CBLAS form, from 1. For a row-major call, `swapped_position` is the one that the same argument has in the
  /// transposed product.
  [[gnu::cold, gnu::noinline]] void reject(int position, int swapped_position = 0) const;

  /// For a failure that xerbla cannot express.
  void warn(const char* message) const;

 private:
  enum class Reporting : std::uint8_t { unknown, off, on };

  [[gnu::cold, gnu::noinline]] void count_if_reporting();
  static void print_counts();

  static inline constinit std::atomic<Reporting> reporting = Reporting::unknown;
  static inline constinit std::atomic<Routine*> last_called = nullptr;
  const char* symbol_;
  std::atomic<std::uint64_t> calls_ = 0;
  Routine* called_before_ = nullptr;
};

}  // namespace gemmsmith::blas
