// What is remembered, whom it serves, and what it survives.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "problem/task.hpp"
#include "tests/harness/formulas.hpp"
#include "tests/harness/planted_backend.hpp"
#include "tests/harness/tuning.hpp"
#include "workload/recorded.hpp"

namespace gemmsmith::test {
namespace {

using testing::HasSubstr;

std::string replaced(std::string text, const std::string& old, const std::string& replacement) {
  for (std::size_t at = text.find(old); at != std::string::npos; at = text.find(old, at + replacement.size())) {
    text.replace(at, old.size(), replacement);
  }
  return text;
}

class TuningFile : public testing::Test, public TuningScope {
 protected:
  TuningFile() {
    set_tuning_options({.milliseconds = 60'000, .samples = 9, .warmup_milliseconds = 0, .rotating_mebibytes = 0});
  }

  /// On it "dark" wins every search, and is never the untuned choice.
  static Device planted(double estimate = 1.1) {
    return plant({{.name = "usual", .seconds = 1, .timing = [] { return 2; }},
                  {.name = "dark", .seconds = estimate, .timing = [] { return 1; }},
                  {.name = "general", .seconds = 100}});
  }
  static Problem shape(std::int64_t m, std::int64_t k = 8) { return Form{}.tight(m, 8, k); }

  [[nodiscard]] bool is_served(const Problem& problem, const Limits& limits = {}) const {
    return Plan(device, problem, {.limits = limits}).kernel() == "dark-8x8";
  }
  void load(const std::string& text) const {
    std::ofstream(file(), std::ios::binary) << text;
    set_tuning_file(file());
  }

  const Device device = planted();
};

TEST_F(TuningFile, AResultIsOneLineAndOutlivesTheProcess) {
  tuned(device, shape(16), {.processors = 1});
  EXPECT_THAT(text_of(file()), testing::MatchesRegex("# gemmsmith tuning file, version 1\n"
                                                     "m=16;n=8;k=8;a=f32@4:8,1;b=f32@4:8,1;d=f32@4:8,1;processors=1 "
                                                     "kernel=dark-8x8 us=1000000.000 untuned_us=2000000.000 "
                                                     "device=[^ ]+ catalog=[0-9a-f]{16}\n"));
  set_tuning_file("");
  EXPECT_FALSE(is_served(shape(16), {.processors = 1}));
  set_tuning_file(file());
  EXPECT_TRUE(is_served(shape(16), {.processors = 1}));
}

TEST_F(TuningFile, TheKeyHoldsAllThatChangesTheChoice) {
  tuned(device, shape(16), {.processors = 2});
  EXPECT_FALSE(is_served(shape(16), {.processors = 1}));
  const std::vector<std::function<void(Problem&)>> changes{
      [](Problem& problem) { problem.k = 7; },
      [](Problem& problem) { problem.a.type = DType::f16; },
      [](Problem& problem) { problem.b = Layout::column_major(DType::f32, 8); },
      [](Problem& problem) { problem.a.alignment = 16; },
      [](Problem& problem) { problem.a.row_stride = 9; },
      [](Problem& problem) { problem.numerics.math = Math::tf32; },
      [](Problem& problem) { problem.numerics.accumulation = Accumulation::relaxed; },

      [](Problem& problem) { problem.epilogue.post_ops = {{Op::relu}}; },
      [](Problem& problem) { problem.a_quantization.scale = Table::host_scalar(); }};
  for (const auto& change : changes) {
    Problem problem = shape(16);
    change(problem);
    EXPECT_EQ(explain(device, problem, {.processors = 2}).kernel, "usual-8x8") << &change - changes.data();
  }
  // These have keys of their own, and fall back on the plain one.
  Problem constant = shape(16);
  constant.b_is_constant = true;
  for (const auto& [problem, limits] :
       {std::pair{shape(16), Limits{64, 2}}, std::pair{constant, Limits{.processors = 2}},
        std::pair{constant, Limits{64, 2}}}) {
    EXPECT_TRUE(is_served(problem, limits));
    EXPECT_FALSE(explain(device, problem, limits).timing);
  }
}

TEST_F(TuningFile, ANearbyMIsServedEvenIfStridesGrowWithIt) {
  const Form columns{.orders = "crc"};
  tuned(device, columns.tight(64, 8, 8, {2}));
  for (const std::int64_t m : {32, 56, 128}) EXPECT_TRUE(is_served(columns.tight(m, 8, 8, {2}))) << m;
  for (const std::int64_t m : {24, 136}) EXPECT_FALSE(is_served(columns.tight(m, 8, 8, {2}))) << m;
  EXPECT_THAT(explain(device, columns.tight(56, 8, 8, {2})).reason, HasSubstr("with m = 64"));
  EXPECT_THAT(explain(planted(2), columns.tight(56, 8, 8, {2})).reason, HasSubstr("much slower"));
}

TEST_F(TuningFile, OnlineTuningSkipsANearbyMButThePlanOptionDoesNot) {
  set_online_tuning(true);
  for (std::int64_t m = 100; m <= 130; ++m) ASSERT_TRUE(is_served(shape(m)));
  EXPECT_EQ(entries_of(file()).size(), 2U);
  tuned(device, shape(101));
  EXPECT_EQ(entries_of(file()).size(), 3U);
  EXPECT_THAT(explain(device, shape(120)).reason, HasSubstr("with m = 126"));
}

TEST_F(TuningFile, ForeignStaleAndIllegalEntriesAreMissesAndAreKept) {
  tuned(device, shape(16));
  const std::string text = text_of(file());
  const std::string stale = text.substr(0, text.size() - 17) + "0123456789abcdef\n";
  for (const auto& [contents, reason] :
       {std::pair{replaced(text, "device=", "device=Another"), "the lowest estimate"}, std::pair{stale, "is stale"},
        std::pair{replaced(text, "dark-8x8", "dark-9x9"), "dark-9x9, is no candidate"}}) {
    load(contents);
    EXPECT_FALSE(is_served(shape(16)));
    EXPECT_THAT(explain(device, shape(16)).reason, HasSubstr(reason));
    tuned(device, shape(16));
    EXPECT_TRUE(text_of(file()).starts_with(contents));
    set_tuning_file(file());
    EXPECT_TRUE(is_served(shape(16)));
  }
}

TEST_F(TuningFile, FilesAreMergedByJoiningThemHoweverTheyWereSaved) {
  tuned(device, shape(16));
  const std::string first = text_of(file());
  load("");
  tuned(device, shape(16, 9));
  const std::string second = text_of(file());
  load(first.substr(0, first.size() - 1) + second.substr(0, second.size() - 1));
  EXPECT_TRUE(is_served(shape(16)) && is_served(shape(16, 9)));
  load(
      replaced(replaced("\xEF\xBB\xBF" + first + "\xEF\xBB\xBF" + second, "\n", " \r\n\r\n"), " kernel", " \t kernel"));
  EXPECT_TRUE(is_served(shape(16)) && is_served(shape(16, 9)));
  load(replaced(first + second, "\n", "\r"));
  EXPECT_TRUE(is_served(shape(16)) && is_served(shape(16, 9)));
  EXPECT_EQ(log(), "");
}

TEST_F(TuningFile, ALineTornAnywhereCostsOnlyItself) {
  tuned(device, shape(16));
  const std::size_t kept = text_of(file()).size();
  tuned(device, shape(16, 9));
  const std::string text = text_of(file());
  for (std::size_t length = kept + 1; length < text.size() - 1; ++length) {
    load(text.substr(0, length));
    tuned(device, shape(16, 10));
    set_tuning_file(file());
    ASSERT_TRUE(is_served(shape(16)) && !is_served(shape(16, 9)) && is_served(shape(16, 10))) << length;
  }
  EXPECT_THAT(log(), HasSubstr("tuning.txt:3: the line is incomplete"));
}

TEST_F(TuningFile, OtherFilesAreRefusedAndLeftAlone) {
  for (const auto& [text, cause] :
       {std::pair{"\nm,n,k\n1,2,3\n", "tuning.txt:2: this is no tuning file"},
        std::pair{"# gemmsmith tuning file, version 2\n", "has version 2"}, std::pair{"\xFF\xFE#", "UTF-16"}}) {
    set_tuning_file("");
    EXPECT_THAT(refusal_of([&, contents = text] { load(contents); }), HasSubstr(cause));
    tuned(device, shape(16));
    EXPECT_EQ(text_of(file()), text);
  }
  EXPECT_THAT(refusal_of([&] { set_tuning_file(file("")); }), HasSubstr("regular file"));
}

TEST_F(TuningFile, AResultThatCannotBeSavedStillServes) {
  set_tuning_file(file("absent/tuning.txt"));
  tuned(device, shape(16));
  EXPECT_TRUE(is_served(shape(16)));
  EXPECT_THAT(log(), HasSubstr("was not saved"));
}

TEST_F(TuningFile, EightWritersLoseNothingThoughOneIsKilled) {
  constexpr int shapes = 5;
  std::vector<pid_t> children;
  for (int writer = 0; writer < 8; ++writer) {
    children.push_back(fork());
    if (children.back() != 0) continue;
    for (int index = 0; index < shapes; ++index) {
      if (writer == 0 && index == 3) {
        flock(open(file().c_str(), O_RDONLY | O_CLOEXEC), LOCK_EX);  // A writer that dies in a line holds the lock.
        std::ofstream(file(), std::ios::app) << "m=16;n=8;k=4;a=f32@4:4,1;b=f32@4:8,1;d=f32@4:8,1;processors=1 ker";
        raise(SIGKILL);
      }
      tuned(device, shape(16, 1 + writer * shapes + index));
    }
    _exit(0);
  }
  for (const pid_t child : children) waitpid(child, nullptr, 0);
  // A plan that tunes sees what others have saved since the file was opened.
  const std::string text = text_of(file());
  tuned(device, shape(16, 1));
  EXPECT_EQ(text_of(file()), text);
  for (int k = 1; k <= 8 * shapes; ++k) EXPECT_EQ(is_served(shape(16, k)), k != 4 && k != 5) << k;
}

TEST_F(TuningFile, RecordingListsEachProblemOnceAndTimesNothing) {
  EXPECT_FALSE(is_served(shape(16)));
  for (int run = 0; run < 2; ++run) {
    set_record_file(file("record.txt"));
    for (const std::int64_t m : {16, 17, 16})
      EXPECT_FALSE(is_served(shape(m), {.workspace_bytes = 99, .processors = 3}));
  }
  const std::vector<workload::Entry> entries =
      workload::read_recorded("", replaced(text_of(file("record.txt")), "planted", "cpu"));
  ASSERT_EQ(entries.size(), 2U);
  tuned(device, entries[1].problem, entries[1].limits);
  EXPECT_TRUE(explain(device, shape(17), {.workspace_bytes = 99, .processors = 3}).timing);
}

TEST_F(TuningFile, StaysWhereItWasNamedWhenTheProgramChangesItsFolder) {
  const std::filesystem::path start = std::filesystem::current_path();
  std::filesystem::create_directory(file("later"));
  std::filesystem::current_path(file(""));
  set_tuning_file("results.txt");
  set_record_file("problems.txt");
  std::filesystem::current_path(file("later"));
  tuned(device, shape(16));
  std::filesystem::current_path(start);
  EXPECT_EQ(entries_of(file("results.txt")).size(), 1U);
  EXPECT_EQ(entries_of(file("problems.txt")).size(), 1U);
}

TEST_F(TuningFile, IsNotWrittenOnceItIsAnotherKindOfFileOrFull) {
  std::ofstream(file()) << "a list of errands\n";
  EXPECT_EQ(tuned(device, shape(16)).kernel(), "dark-8x8");
  EXPECT_EQ(text_of(file()), "a list of errands\n");
  EXPECT_THAT(log(), HasSubstr("was not saved"));

  constexpr std::size_t nearly_full = (std::size_t{64} << 20U) - 10;
  std::ofstream(file()) << "# gemmsmith tuning file, version 1\n#";
  std::filesystem::resize_file(file(), nearly_full);
  tuned(device, shape(160));
  EXPECT_EQ(std::filesystem::file_size(file()), nearly_full);
  EXPECT_THAT(log(), HasSubstr("has reached the limit"));
}

TEST_F(TuningFile, AStaleResultIsNamedUnderALimitOnWorkspaceToo) {
  const Limits limits{.workspace_bytes = 1000};
  tuned(device, shape(16), limits);
  const std::string text = text_of(file());
  load(text.substr(0, text.find("catalog=")) + "catalog=0123456789abcdef\n");
  EXPECT_THAT(explain(device, shape(16), limits).reason, HasSubstr("stale"));
}

}  // namespace
}  // namespace gemmsmith::test
