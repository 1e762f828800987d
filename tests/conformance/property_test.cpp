// Random problems against the reference. CONTRIBUTING.md lists the variables that make a run longer.
#include <fmt/core.h>

#include <iostream>

#include "problem/task.hpp"
#include "support/environment.hpp"
#include "support/integers.hpp"
#include "tests/harness/fenced_operands.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/random_problems.hpp"
#include "tests/harness/stand_in.hpp"

namespace gemmsmith::test {
namespace {

using Listed = std::vector<Explanation::Candidate>;

constexpr int variants_per_kind = 2;
constexpr int max_faults = 20;

int setting(const char* name, int by_default) {
  return detail::integer_variable(name, 0, 1'000'000'000).value_or(by_default);
}

/// Keeps the candidates of a kind to a few compiled variants: the planner's first choice, and others by chance.
class VariantSample {
 public:
  void narrow(Listed& candidates, std::size_t chance) {
    const auto is_new = [&](const auto& candidate) { return !variants_.contains(chain_of(candidate.kernel)); };
    if (variants_.size() < variants_per_kind) {
      variants_.insert(chain_of(candidates[variants_.empty() ? 0 : chance % candidates.size()].kernel));
    }
    if (std::ranges::all_of(candidates, is_new)) {
      candidates.resize(1);
    } else {
      std::erase_if(candidates, is_new);
    }
  }

 private:
  /// Adapters change what the kernel behind them is compiled for.
  static std::string chain_of(const std::string& kernel) {
    return kernel.substr(0, kernel.rfind('/') + 1) + variant_of(kernel);
  }

  std::set<std::string> variants_;
};

/// The first fault, if there is one.
std::string check(const Device& device, const Case& drawn, const Listed& candidates, std::uint64_t number) {
  const std::vector<Plan> plans = oracle::plan_each(device, drawn.problem, candidates, drawn.limits);
  // The tolerance counts on rounding errors that are independent, and those of one repeated factor are not.
  const bool repeats_a_factor = drawn.problem.a.column_stride == 0 || drawn.problem.b.row_stride == 0;
  const oracle::Data data = number % 3 == 0 || repeats_a_factor ? oracle::Data::small_integers : oracle::Data::random;
  oracle::DeviceFixture fixture(device,
                                oracle::Inputs(drawn.problem, drawn.alpha, drawn.beta, data, number, drawn.spread));
  for (const Plan& plan : plans) {
    if (const oracle::Verdict verdict = fixture.check(plan); !verdict.is_right())
      return plan.kernel() + ": " + verdict.fault;
  }
  if (device.kind() != Device::Kind::cpu) return {};
  FencedOperands fenced(fixture, number % 2 == 0 ? FencedOperands::Side::after : FencedOperands::Side::before);
  for (const Plan& plan : plans) fenced.run(plan);
  return {};
}

void check_random_problems(const Device& device, int usual_count) {
  const bool is_cpu = device.kind() == Device::Kind::cpu;
  const int variants = setting("GEMMSMITH_TEST_VARIANTS", is_emulated(device) ? 4 : 24);
  const int count = setting("GEMMSMITH_TEST_PROBLEMS", usual_count);
  const int first = setting("GEMMSMITH_TEST_FIRST", 0);
  const auto seed = static_cast<std::uint64_t>(setting("GEMMSMITH_TEST_SEED", 0));
  const bool names_each = setting("GEMMSMITH_TEST_NAME_EACH", 0) != 0;
  // The CPU compiles nothing, so there each problem is of a new kind.
  const int kinds = is_cpu ? count : std::clamp(variants / variants_per_kind, 1, count);
  std::vector<VariantSample> samples(static_cast<std::size_t>(is_cpu ? 0 : kinds));
  int faults = 0;
  std::int64_t runs = 0;
  for (int index = first; index < count && faults < max_faults; ++index) {
    const std::uint64_t number = (seed << 32U) + static_cast<std::uint64_t>(index);
    const auto kind = static_cast<std::size_t>(index % kinds);
    std::string title = fmt::format("problem {} of seed {}", index, seed);
    std::string fault;
    try {
      const Case drawn = draw_case(device, (seed << 32U) + kind, number);
      title +=
          fmt::format(", {} with alpha {}, beta {} and {} processors", describe(detail::normalise(drawn.problem, 1)),
                      drawn.alpha.real(), drawn.beta.real(), drawn.limits.processors);
      if (names_each) std::cerr << title << '\n';
      Listed candidates = explain(device, drawn.problem, drawn.limits).candidates;
      ASSERT_FALSE(candidates.empty()) << title;
      if (!is_cpu) samples[kind].narrow(candidates, detail::mix(seed, number));
      runs += std::ssize(candidates);
      fault = check(device, drawn, candidates, number);
    } catch (const Error& error) {
      fault = error.what();
    }
    if (fault.empty()) continue;
    ++faults;
    ADD_FAILURE() << title << "\n" << fault;
  }
  std::cout << count - first << " problems of " << kinds << " kinds, in " << runs << " runs of kernels\n";
  EXPECT_GT(runs, 0);
}

class RandomProblems : public OnEachDevice {};
RUN_ON_EACH_DEVICE(RandomProblems);

TEST_P(RandomProblems, MatchTheReference) {
  check_random_problems(device(), is_cpu() ? 2000 : is_emulated(device()) ? 50 : 300);
}

TEST(RandomProblemsOverStandIns, MatchTheReference) { check_random_problems(stand_in_device(), 200); }

}  // namespace
}  // namespace gemmsmith::test
