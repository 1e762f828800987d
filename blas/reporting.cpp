#include "blas/reporting.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

namespace gemmsmith::blas {
namespace {

/// From the program or from any library that it has loaded.
template <class Symbol>
Symbol* find(const char* name) {
  return reinterpret_cast<Symbol*>(dlsym(RTLD_DEFAULT, name));
}

}  // namespace

void Routine::count_if_reporting() {
  if (Reporting state = reporting; state == Reporting::unknown) {
    const char* const setting = std::getenv("GEMMSMITH_BLAS_REPORT");  // NOLINT(concurrency-mt-unsafe)
    const bool is_on = setting != nullptr && *setting != '\0' && std::string_view(setting) != "0";
    if (reporting.compare_exchange_strong(state, is_on ? Reporting::on : Reporting::off) && is_on)
      std::atexit(print_counts);
  }
  if (reporting == Reporting::on && calls_++ == 0) called_before_ = last_called.exchange(this);
}

void Routine::print_counts() {
  for (const Routine* routine = last_called; routine != nullptr; routine = routine->called_before_) {
    std::fprintf(stderr, "gemmsmith: %s served %" PRIu64 " calls\n", routine->symbol_, routine->calls_.load());
  }
}

void Routine::reject(int position, int swapped_position) const {
  std::string name = symbol_;
  const bool is_wide = name.find("64") != std::string::npos;
  name.erase(name.find_last_not_of(is_wide ? "64_" : "_") + 1);
  if (name.starts_with("cblas_")) {
    if (auto* const handler = find<void(int, const char*, const char*, ...)>("cblas_xerbla")) {
      // Netlib's handler takes the positions of the transposed product, and turns them back if this flag is set.
      int* const is_row_major = swapped_position == 0 ? nullptr : find<int>("RowMajorStrg");
      if (is_row_major != nullptr) *is_row_major = 1;
      handler(is_row_major == nullptr ? position : swapped_position, name.c_str(), "");
      if (is_row_major != nullptr) *is_row_major = 0;
      return;
    }
  } else {
    --position;  // Fortran has no argument for the order.
  }
  // On a little-endian CPU, a handler of either width can read the wide position.
  using Xerbla = void(const char*, const std::int64_t*, std::size_t);
  Xerbla* handler = is_wide ? find<Xerbla>("xerbla_64_") : nullptr;
  if (handler == nullptr) handler = find<Xerbla>("xerbla_");
  if (handler == nullptr) {
    std::fprintf(stderr, "gemmsmith: argument %d of %s has an illegal value\n", position, symbol_);
    return;
  }
  std::ranges::transform(name, name.begin(),
                         [](char letter) { return letter >= 'a' ? static_cast<char>(letter - 'a' + 'A') : letter; });
  name.resize(std::max<std::size_t>(name.size(), 6), ' ');
  const std::int64_t wide_position = position;
  handler(name.c_str(), &wide_position, name.size());
}

void Routine::warn(const char* message) const { std::fprintf(stderr, "gemmsmith: %s failed: %s\n", symbol_, message); }

}  // namespace gemmsmith::blas
