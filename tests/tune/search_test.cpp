// Who wins a search. The planted kernels declare their own timings, so nothing here depends on a clock.
#include <atomic>
#include <thread>

#include "backend/compile_gate.hpp"
#include "oracle/device_fixture.hpp"
#include "tests/harness/planted_backend.hpp"
#include "tests/harness/tuning.hpp"

namespace gemmsmith::test {
namespace {

using detail::Arguments;
using detail::Geometry;
using detail::Kernel;
using testing::AllOf;
using testing::HasSubstr;

class Search : public testing::Test, public TuningScope {
 protected:
  Search() {
    set_tuning_options({.milliseconds = 60'000, .samples = 41, .warmup_milliseconds = 0, .rotating_mebibytes = 0});
  }

  static PlantedFamily family(const char* name, double estimate, double timing) {
    return {.name = name, .seconds = estimate, .timing = [=] { return timing; }};
  }
  static PlantedFamily faulty(double estimate, const std::function<void(Geometry&, Arguments&)>& fault) {
    PlantedFamily planted = family("faulty", estimate, 0.1);
    planted.run = [=](const Kernel& real, Geometry geometry, Arguments arguments) {
      fault(geometry, arguments);
      real.run(geometry, arguments);
    };
    return planted;
  }
  static PlantedFamily general() { return family("general", 100, 100); }

  const Problem problem = Form{}.tight(24, 16, 64);
};

TEST_F(Search, TheFastestWinsWhateverItsEstimateAndServesLaterPlans) {
  const Device device = plant({family("usual", 1, 3), family("dark", 2, 1), family("other", 1.5, 2), general()});
  EXPECT_EQ(Plan(device, problem).kernel(), "usual-8x8");
  EXPECT_EQ(tuned(device, problem).kernel(), "dark-8x8");
  EXPECT_EQ(Plan(device, problem).kernel(), "dark-8x8");
  const Explanation::Timing timing = explain(device, problem).timing.value_or(Explanation::Timing{});
  EXPECT_DOUBLE_EQ(timing.seconds, 1);
  EXPECT_DOUBLE_EQ(timing.untuned_seconds, 3);
}

TEST_F(Search, AWinWithinTheNoiseDoesNotReplaceTheUntunedChoice) {
  int timings = 0;
  const PlantedFamily erratic{
      .name = "erratic", .seconds = 2, .timing = [&] { return ++timings % 2 == 0 ? 1.1 : 0.8; }};
  EXPECT_EQ(tuned(plant({family("usual", 1, 1), erratic, general()}), problem).kernel(), "usual-8x8");
  EXPECT_EQ(tuned(plant({family("usual", 1, 1), family("twin", 2, 0.999), general()}), problem).kernel(), "usual-8x8");
}

TEST_F(Search, DriftFavoursNobody) {
  double slowdown = 1;
  const auto drifting = [&](const char* name, double estimate, double timing) {
    return PlantedFamily{
        .name = name, .seconds = estimate, .timing = [&, timing] { return timing * (slowdown *= 1.01); }};
  };
  std::vector families(12, drifting("early", 1, 1));
  families.insert(families.end(), {drifting("late", 1.2, 0.95), general()});
  for (std::size_t index = 0; index < 12; ++index) families[index].name += std::to_string(index);
  EXPECT_EQ(tuned(plant(families), problem).kernel(), "late-8x8");
}

TEST_F(Search, SlowCandidatesAreTimedOnceAndTheOthersWithinTheBudget) {
  std::map<std::string, int> timings;
  const auto counted = [&](const char* name, double estimate, double timing) {
    return PlantedFamily{.name = name, .seconds = estimate, .timing = [&, name, timing] {
                           ++timings[name];
                           return timing;
                         }};
  };
  tuned(plant({family("usual", 1, 1.1), counted("close", 2, 1), counted("slow", 2, 3), counted("absurd", 50, 1),
               general()}),
        problem);
  EXPECT_EQ(timings["absurd"], 0);
  EXPECT_EQ(timings["slow"], 1);
  EXPECT_GT(timings["close"], 5);
  EXPECT_LE(timings["close"], tuning_options().samples);
}

TEST_F(Search, AFastWrongCandidateIsRejected) {
  const std::vector<std::function<void(Geometry&, Arguments&)>> faults{
      [](Geometry&, Arguments& arguments) { arguments.alpha = 1; },
      [](Geometry&, Arguments& arguments) { arguments.beta = 0; },
      [](Geometry&, Arguments& arguments) { arguments.beta += arguments.beta == 0.0 ? 1 : 0; },
      [](Geometry& geometry, Arguments&) { --geometry.k; }, [](Geometry& geometry, Arguments&) { --geometry.m; }};
  for (const Problem& shape : {problem, Form{}.tight(1100, 600, 8), Form{.a = DType::bf16}.tight(8, 8, 512)}) {
    for (const auto& fault : faults) {
      set_tuning_file("");
      const Device device = plant({family("usual", 1, 2), faulty(2, fault), family("right", 3, 1), general()});
      EXPECT_EQ(tuned(device, shape).kernel(), "right-8x8");
    }
  }
  EXPECT_THAT(log(), HasSubstr("faulty-8x8 is rejected for m=24;"));
}

TEST_F(Search, AWrongUntunedChoiceLosesEvenToTheGeneralKernel) {
  const Device device = plant({faulty(1, [](Geometry&, Arguments& arguments) { arguments.alpha = 1; }), general()});
  const oracle::Inputs inputs(Form{}.tight(64, 64, 512), 2.0, 3.0, oracle::Data::small_integers);
  EXPECT_EQ(oracle::DeviceFixture(device, inputs).check(tuned(device, inputs.problem)).fault, "");
}

TEST_F(Search, TheGeneralKernelDecidesWhenACandidateAndTheUntunedChoiceDisagree) {
  PlantedFamily usual =
      faulty(1, [](Geometry& geometry, Arguments&) { geometry.m = std::min<std::int64_t>(geometry.m, 100); });
  usual.timing = [] { return 1; };
  const Device device = plant({usual, family("right", 2, 0.999), general()});
  EXPECT_EQ(tuned(device, Form{}.tight(101, 8, 8)).kernel(), "right-8x8");
}

TEST_F(Search, TheCheckCanBeTurnedOff) {
  set_tuning_options({.milliseconds = 60'000, .warmup_milliseconds = 0, .checks_results = false});
  const Device device =
      plant({family("usual", 1, 2), faulty(2, [](Geometry& geometry, Arguments&) { --geometry.k; }), general()});
  EXPECT_EQ(tuned(device, problem).kernel(), "faulty-8x8");
}

TEST_F(Search, CandidatesThatFailToBuildOrRunAreDropped) {
  const auto fail = [](auto&&...) { throw Error(Status::device_error, "no luck"); };
  PlantedFamily unbuildable = family("unbuildable", 2, 0.1);
  unbuildable.on_build = fail;
  const Device device = plant({family("usual", 1, 2), unbuildable, faulty(2, fail), family("right", 3, 1), general()});
  EXPECT_EQ(tuned(device, problem).kernel(), "right-8x8");
}

TEST_F(Search, ASharedProgramIsCompiledOnceAndNoneAfterTheDeadline) {
  std::atomic<int> compilations = 0;
  const auto compiled = [&](const char* name, double timing) {
    PlantedFamily planted = family(name, 2, timing);
    planted.on_build = [&] {
      if (compilations != 0) return;
      detail::CompileGate::pass("shared");
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      ++compilations;
    };
    return planted;
  };
  const Device device = plant({family("usual", 1, 3), compiled("first", 2), compiled("second", 1), general()});
  TuningOptions options = tuning_options();
  for (const int milliseconds : {0, 60'000}) {
    options.compile_milliseconds = milliseconds;
    set_tuning_options(options);
    set_tuning_file("");
    EXPECT_EQ(tuned(device, problem).kernel(), milliseconds == 0 ? "usual-8x8" : "second-8x8");
  }
  EXPECT_EQ(compilations, 1);
}

TEST_F(Search, ThreadsThatWantOneProblemTuneItOnce) {
  const Device device = plant({family("usual", 1, 2), family("dark", 2, 1), general()});
  std::vector<std::jthread> threads(4);
  for (auto& thread : threads) thread = std::jthread([&] { EXPECT_EQ(tuned(device, problem).kernel(), "dark-8x8"); });
  threads.clear();
  EXPECT_EQ(entries_of(file()).size(), 1U);
}

TEST_F(Search, EachLevelOfTheLogAddsToTheOneBefore) {
  const Device device = plant({family("usual", 1, 2), family("dark", 2, 1), general()});
  const auto log_at = [&](int level) {
    const std::size_t start = log().size();
    set_tuning_file("");
    set_verbose(level);
    tuned(device, problem);
    oracle::DeviceFixture(device, oracle::Inputs(problem)).check(tuned(device, problem));
    return log().substr(start);
  };
  EXPECT_EQ(log_at(0), "");
  EXPECT_THAT(log_at(1),
              AllOf(HasSubstr("dark-8x8, estimated at"), HasSubstr("; tuned, at"), Not(HasSubstr("cache hit"))));
  EXPECT_THAT(log_at(2), AllOf(HasSubstr("cache hit"), HasSubstr("run m=24;"), Not(HasSubstr("trial of"))));
  EXPECT_THAT(log_at(3), AllOf(HasSubstr("trial of usual"), HasSubstr("duel of dark")));
}

TEST_F(Search, BadOptionsAreRefused) {
  EXPECT_THAT(refusal_of([] { set_tuning_options({.samples = 0}); }), HasSubstr("samples is 0"));
  EXPECT_THAT(refusal_of([] { set_tuning_options({.milliseconds = -1}); }), HasSubstr("milliseconds is -1"));
}

}  // namespace
}  // namespace gemmsmith::test
