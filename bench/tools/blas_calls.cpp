// Times calls of the drop-in BLAS beside the same calls of other libraries, through the Fortran interface.
//
// A suite has these columns. Matrices are column-major, and alpha is -1 where beta is 1, and otherwise 1.
//
//   kind             a name for the group of rows that are summarised together
//   routine          gemm (the default), gemm_batch_strided, syrk, herk, axpy or copy
//   type             s, d, c or z
//   m, n, k          syrk and herk take n and k, and axpy and copy take n
//   transa, transb   N, T or C
//   least_ld, beta   0 by default
//   count            the matrices of a batch, for which the other libraries loop over gemm
//   incx, incy       1 by default
#include <dlfcn.h>
#include <fmt/format.h>

#include <array>
#include <complex>
#include <fstream>
#include <map>
#include <random>
#include <sstream>

#include "bench/tools/paired.hpp"
#include "cli/bench/peers/peer_threads.hpp"
#include "workload/csv.hpp"

namespace {

using namespace gemmsmith;
using namespace gemmsmith::bench;

struct BlasRow {
  std::map<std::string, std::string> cells;

  [[nodiscard]] std::string text(const std::string& column, const std::string& fallback = "") const {
    return cells.contains(column) && !cells.at(column).empty() ? cells.at(column) : fallback;
  }
  [[nodiscard]] int number(const std::string& column, int fallback = 0) const {
    return std::stoi(text(column, std::to_string(fallback)));
  }
};

template <class Number>
class BlasCall {
 public:
  explicit BlasCall(const BlasRow& row)
      : routine_(row.text("routine", "gemm")),
        type_(row.text("type")),
        transa_(row.text("transa", "N")[0]),
        transb_(row.text("transb", "N")[0]),
        n_(row.number("n")),
        m_(row.number("m", n_)),
        k_(row.number("k")),
        count_(row.number("count", 1)),
        incx_(row.number("incx", 1)),
        incy_(row.number("incy", 1)),
        lda_(std::max(transa_ == 'N' ? m_ : k_, row.number("least_ld"))),
        ldb_(std::max(transb_ == 'N' ? k_ : n_, row.number("least_ld"))),
        ldc_(std::max(m_, row.number("least_ld"))),
        a_size_(k_ == 0 ? n_ * std::abs(incx_) : lda_ * (transa_ == 'N' ? k_ : m_)),
        b_size_(k_ == 0 ? 0 : ldb_ * (transb_ == 'N' ? n_ : k_)),
        c_size_(k_ == 0 ? n_ * std::abs(incy_) : ldc_ * n_),
        beta_(static_cast<Real>(row.number("beta"))),
        alpha_(static_cast<Real>(row.number("beta") == 1 ? -1 : 1)),
        a_(small_integers(a_size_ * count_)),
        b_(small_integers(b_size_ * count_)),
        c_(small_integers(c_size_ * count_)) {}

  Loop loop_in(void* library, bool is_ours) {
    const bool loops = routine_ == "gemm_batch_strided" && !is_ours;
    const std::string name = type_ + (loops ? "gemm" : routine_) + "_";
    void* const symbol = dlsym(library, name.c_str());
    if (symbol == nullptr) throw std::runtime_error("a library lacks " + name);
    // Fortran takes every argument by address.
    const auto bind = [symbol](auto... addresses) {
      return loop_of([=] { reinterpret_cast<void (*)(decltype(addresses)...)>(symbol)(addresses...); });
    };
    Number* const a = a_.data();
    Number* const b = b_.data();
    Number* const c = c_.data();
    if (routine_ == "axpy") return bind(&n_, &alpha_, a, &incx_, c, &incy_);
    if (routine_ == "copy") return bind(&n_, a, &incx_, c, &incy_);
    if (routine_ == "syrk" || routine_ == "herk")
      return bind(n_ % 2 == 0 ? "L" : "U", &transa_, &n_, &k_, &alpha_, a, &lda_, &beta_, c, &ldc_);
    if (routine_ == "gemm")
      return bind(&transa_, &transb_, &m_, &n_, &k_, &alpha_, a, &lda_, b, &ldb_, &beta_, c, &ldc_);
    if (!loops) {
      return bind(&transa_, &transb_, &m_, &n_, &k_, &alpha_, a, &lda_, &a_size_, b, &ldb_, &b_size_, &beta_, c, &ldc_,
                  &c_size_, &count_);
    }
    using Gemm = void(char*, char*, int*, int*, int*, Number*, Number*, int*, Number*, int*, Number*, Number*, int*);
    return loop_of([=, this] {
      for (int index = 0; index < count_; ++index) {
        reinterpret_cast<Gemm*>(symbol)(&transa_, &transb_, &m_, &n_, &k_, &alpha_, a + index * a_size_, &lda_,
                                        b + index * b_size_, &ldb_, &beta_, c + index * c_size_, &ldc_);
      }
    });
  }

  /// The data are small integers, so every library must give the same numbers.
  void check(const std::vector<Loop>& loops) {
    const std::vector<Number> before = c_;
    std::vector<Number> first;
    for (const Loop& loop : loops) {
      std::ranges::copy(before, c_.begin());
      loop(1);
      if (first.empty()) first = c_;
      if (first != c_) throw std::runtime_error("the results differ");
    }
  }

 private:
  using Real = decltype(std::real(Number{}));

  /// None is 0, since a library may skip the work that a zero multiplies.
  std::vector<Number> small_integers(int count) {
    constexpr std::array<Real, 8> values{-4, -3, -2, -1, 1, 2, 3, 4};
    std::vector<Number> numbers(static_cast<std::size_t>(count));
    for (Real& part :
         std::span(reinterpret_cast<Real*>(numbers.data()), numbers.size() * sizeof(Number) / sizeof(Real)))
      part = values[engine_() >> 28U];
    return numbers;
  }

  std::minstd_rand engine_;
  std::string routine_;
  std::string type_;
  char transa_;
  char transb_;
  int n_;
  int m_;
  int k_;
  int count_;
  int incx_;
  int incy_;
  int lda_;
  int ldb_;
  int ldc_;
  int a_size_;
  int b_size_;
  int c_size_;
  Number beta_;
  Number alpha_;
  std::vector<Number> a_;
  std::vector<Number> b_;
  std::vector<Number> c_;
};

/// Prints the row, and returns the fastest peer's time over ours.
template <class Number>
double race(const BlasRow& row, const std::string& label, std::span<void* const> libraries, int rounds) {
  BlasCall<Number> call(row);
  std::vector<Loop> loops;
  for (void* const library : libraries) loops.push_back(call.loop_in(library, loops.empty()));
  call.check(loops);
  const auto samples = interleave(loops, 1e-4, rounds);
  double ratio = std::numeric_limits<double>::infinity();
  for (const auto& peer : std::span(samples).subspan(1)) ratio = std::min(ratio, speed_over(samples[0], peer));
  fmt::print("{:48} {:5.2f}  us:", label, ratio);
  for (const auto& times : samples) fmt::print(" {:9.3f}", cli::estimate(times).median * 1e6);
  fmt::print("\n");
  return ratio;
}

void print_summary(const std::string& kind, const std::vector<double>& ratios) {
  fmt::print("{}: geometric mean {:.2f}, worst {:.2f}, {} rows\n", kind, cli::geometric_mean(ratios),
             std::ranges::min(ratios), ratios.size());
}

}  // namespace

int main(int count, char** arguments) try {
  if (count < 5) throw std::runtime_error("usage: blas_calls SUITE ROUNDS OUR_BLAS PEER_BLAS...");
  cli::set_peer_threads(num_threads());
  std::vector<void*> libraries;
  for (const char* const path : std::span(arguments + 3, arguments + count)) {
    libraries.push_back(dlopen(path, RTLD_NOW | RTLD_LOCAL));
    if (libraries.back() == nullptr) throw std::runtime_error(fmt::format("{} did not load", path));
  }
  std::ostringstream text;
  text << std::ifstream(arguments[1]).rdbuf();
  workload::Cells header;
  std::map<std::string, std::vector<double>> by_kind;
  std::vector<double> all;
  workload::for_each_record(arguments[1], text.str(), [&](std::size_t /*line*/, const workload::Cells& cells) {
    if (header.empty()) {
      header = cells;
      return;
    }
    BlasRow row;
    for (std::size_t index = 0; index < cells.size(); ++index) row.cells[header.at(index)] = cells[index];
    const std::string type = row.text("type");
    const auto run = type == "s"   ? race<float>
                     : type == "d" ? race<double>
                     : type == "c" ? race<std::complex<float>>
                                   : race<std::complex<double>>;
    all.push_back(run(row, fmt::format("{}", fmt::join(cells, ",")), libraries, std::stoi(arguments[2])));
    by_kind[row.text("kind")].push_back(all.back());
  });
  if (all.empty()) throw std::runtime_error("the suite has no rows");
  for (const auto& [kind, ratios] : by_kind) print_summary(kind, ratios);
  print_summary("all", all);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
