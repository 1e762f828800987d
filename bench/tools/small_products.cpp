// Times a suite of small row-major products in tight loops, where the cost of a call counts: a plan beside LIBXSMM's
// generated kernel, and the first library's cblas_?gemm beside the fastest of the others'.
//
//   small_products bench/suites/cpu_small.csv build/lib/libgemmsmith_blas.so PEER...
#include <dlfcn.h>
#include <fmt/core.h>
#include <libxsmm.h>

#include <iostream>
#include <random>

#include "bench/tools/paired.hpp"
#include "cli/bench/peers/peer_threads.hpp"
#include "gemmsmith/gemmsmith.hpp"
#include "workload/workload.hpp"

namespace {

using namespace gemmsmith;
using namespace gemmsmith::bench;

/// The two ratios.
template <class Real>
std::pair<double, double> measure(const Problem& problem, std::span<void* const> libraries) {
  const auto m = static_cast<int>(problem.m);
  const auto n = static_cast<int>(problem.n);
  const auto k = static_cast<int>(problem.k);
  const auto matrices = static_cast<int>(problem.batch.count());
  const auto allocate = [&](int count) {
    return Buffer(Device::cpu(), sizeof(Real) * static_cast<std::size_t>(count * matrices));
  };
  const std::array buffers{allocate(m * k), allocate(k * n), allocate(m * n)};
  const auto all_of = [&](std::size_t index) {
    return std::span(static_cast<Real*>(buffers[index].memory().base), buffers[index].bytes() / sizeof(Real));
  };
  std::minstd_rand engine;
  for (const std::size_t index : {0U, 1U})
    std::ranges::generate(all_of(index), [&] { return static_cast<Real>(engine() % 255); });
  const Real* const a = all_of(0).data();
  const Real* const b = all_of(1).data();
  Real* const d = all_of(2).data();
  const auto each_matrix = [=](auto call) {
    return loop_of([=] {
      for (int matrix = 0; matrix < matrices; ++matrix)
        call(a + matrix * m * k, b + matrix * k * n, d + matrix * m * n);
    });
  };

  const Plan plan(Device::cpu(), problem, {.tune = true});
  const Operands operands{.a = a, .b = b, .d = d};
  const libxsmm_mmfunction<Real> generated(LIBXSMM_GEMM_FLAG_NONE, n, m, k, Real{1}, Real{0});  // It is column-major.
  std::vector<Loop> loops{
      loop_of([&] { plan.run(operands); }),
      each_matrix([&](const Real* left, const Real* right, Real* out) { generated(right, left, out); })};
  for (void* const library : libraries) {
    using Gemm = void(int, int, int, int, int, int, Real, const Real*, int, const Real*, int, Real, Real*, int);
    auto* const gemm = reinterpret_cast<Gemm*>(dlsym(library, sizeof(Real) == 4 ? "cblas_sgemm" : "cblas_dgemm"));
    if (gemm == nullptr) throw std::runtime_error("a library lacks CBLAS");
    loops.push_back(each_matrix([=](const Real* left, const Real* right, Real* out) {
      gemm(101, 111, 111, m, n, k, 1, left, k, right, n, 0, out, n);
    }));
  }
  std::vector<Real> first;
  for (const Loop& loop : loops) {
    std::ranges::fill(all_of(2), -1);
    loop(1);
    if (first.empty()) first.assign(all_of(2).begin(), all_of(2).end());
    if (!std::ranges::equal(first, all_of(2))) throw std::runtime_error("the results differ");
  }

  // BLIS starts a thread for each call and spins until it runs, which may take a whole time slice.
  const double hopeless = std::max(100 * seconds_of_one(loops[2], 10), 1e-3);
  const auto dropped = std::remove_if(loops.begin() + 3, loops.end(), [&](const Loop& loop) {
    return std::min(seconds_of_one(loop, 1), seconds_of_one(loop, 1)) > hopeless;
  });
  const auto left_out = loops.end() - dropped;
  loops.erase(dropped, loops.end());
  const auto samples = interleave(loops, 1e-4, 101);
  std::pair ratios{speed_over(samples[0], samples[1]), std::numeric_limits<double>::infinity()};
  for (std::size_t peer = 3; peer < loops.size(); ++peer)
    ratios.second = std::min(ratios.second, speed_over(samples[2], samples[peer]));
  fmt::print("{:28} plan {:5.2f}  cblas {:5.2f}  ns:", workload::label_of(problem), ratios.first, ratios.second);
  for (const auto& times : samples) fmt::print(" {:8.1f}", cli::estimate(times).median * 1e9);
  if (left_out != 0) fmt::print("  ({} left out as over 100 times slower)", left_out);
  std::cout << '\n' << std::flush;
  return ratios;
}

}  // namespace

int main(int count, char** arguments) try {
  if (count < 4) throw std::runtime_error("usage: small_products SUITE OUR_BLAS PEER_BLAS...");
  cli::set_peer_threads(num_threads());
  std::vector<void*> libraries;
  for (const char* const path : std::span(arguments + 2, arguments + count)) {
    libraries.push_back(dlopen(path, RTLD_NOW | RTLD_LOCAL));
    if (libraries.back() == nullptr) throw std::runtime_error(fmt::format("{} did not load", path));
  }
  std::vector<double> by_plan;
  std::vector<double> by_cblas;
  const std::vector<workload::Entry> entries = workload::read(arguments[1]);
  for (const workload::Entry& entry : entries) {
    const auto [plan, cblas] =
        (entry.problem.a.type == DType::f32 ? measure<float> : measure<double>)(entry.problem, libraries);
    by_plan.push_back(plan);
    by_cblas.push_back(cblas);
  }
  const auto print_summary = [&](const char* title, const std::vector<double>& ratios) {
    const auto worst = static_cast<std::size_t>(std::ranges::min_element(ratios) - ratios.begin());
    fmt::print("{}: geometric mean {:.2f}, worst {:.2f} ({})\n", title, cli::geometric_mean(ratios), ratios[worst],
               workload::label_of(entries[worst].problem));
  };
  print_summary("a plan over LIBXSMM", by_plan);
  print_summary("CBLAS over the fastest peer", by_cblas);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
