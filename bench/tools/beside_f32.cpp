// Times each row of a suite on the CPU beside the plain f32 product of the same shape. Both are tuned and checked.
//
//   beside_f32 bench/suites/cpu_narrow.csv
#include <fmt/core.h>

#include <memory>

#include "bench/tools/paired.hpp"
#include "gemmsmith/gemmsmith.hpp"
#include "oracle/device_fixture.hpp"
#include "workload/workload.hpp"

namespace {

using namespace gemmsmith;

/// A skinny product rotates through weights that together exceed the caches.
bench::Loop loop_for(const Problem& problem) {
  const auto weight_bytes = static_cast<std::size_t>(problem.k * problem.n * bits_of(problem.b.type) / 8);
  const Plan plan(Device::cpu(), problem, {.tune = true});
  const auto fixture = std::make_shared<oracle::DeviceFixture>(Device::cpu(), oracle::Inputs(problem),
                                                               problem.m <= 32 ? 256'000'000 / weight_bytes + 1 : 1);
  if (const oracle::Verdict verdict = fixture->check(plan); !verdict.is_right())
    throw std::runtime_error(verdict.fault);
  return bench::loop_of(
      [plan, fixture, set = std::size_t{0}]() mutable { plan.run(fixture->operands(++set % fixture->sets())); });
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 2) throw std::runtime_error("usage: beside_f32 SUITE");
  for (workload::Entry entry : workload::read(arguments[1])) {
    Problem& problem = entry.problem;
    Problem plain{.m = problem.m, .n = problem.n, .k = problem.k, .a = problem.a, .b = problem.b, .d = problem.d};
    plain.a.type = plain.b.type = plain.d.type = DType::f32;
    if (entry.packs_b) problem.b = best_layouts(Device::cpu(), problem, Weights::packed).b;
    const auto samples = bench::interleave({loop_for(problem), loop_for(plain)}, 0, 101);
    fmt::print("{:44} {:5.2f} times f32: {:7.0f} us beside {:7.0f}\n", workload::label_of(problem),
               bench::speed_over(samples[0], samples[1]), cli::estimate(samples[0]).median * 1e6,
               cli::estimate(samples[1]).median * 1e6);
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
