// Times the likely candidates of drawn problems on a GPU, for fit_cost_model. Each line of its output is a problem's
// number, a kernel and its microseconds.
//
//     time_candidates FIRST SECONDS [PATTERN [LONGEST]] > timings.txt
//
// With a pattern, it times only the problems whose description, followed by the names of their candidates, matches that
// regular expression, and whose best estimate is at most LONGEST microseconds.
#include <fmt/format.h>

#include <atomic>
#include <bit>
#include <deque>
#include <future>
#include <iostream>
#include <numeric>
#include <optional>
#include <regex>
#include <set>

#include "bench/cost_model/problems.hpp"
#include "cuda/runtime/graph_timer.hpp"
#include "numerics/host_formats.hpp"
#include "support/stopwatch.hpp"

namespace {

using namespace gemmsmith;
using namespace gemmsmith::detail;
using namespace gemmsmith::detail::cuda;

constexpr std::size_t arena_bytes = std::size_t{1} << 31U;

/// Zeros would draw less power than real data, and run faster.
std::byte* random_arena(int element_bytes) {
  std::minstd_rand engine;
  std::normal_distribution<double> normal;
  std::vector<std::byte> piece(std::size_t{4} << 20U);
  for (std::size_t offset = 0; offset < piece.size(); offset += static_cast<std::size_t>(element_bytes)) {
    const double value = normal(engine);
    const auto narrow = static_cast<float>(value);
    const std::uint64_t code = element_bytes == 8   ? std::bit_cast<std::uint64_t>(value)
                               : element_bytes == 4 ? bits_of_float(narrow)
                               : element_bytes == 2 ? encode_bf16(narrow)
                                                    : encode_float(type_e4m3, 64 * narrow);
    std::memcpy(&piece[offset], &code, static_cast<std::size_t>(element_bytes));
  }
  void* memory = nullptr;
  driver().allocate(&memory, arena_bytes);
  auto* const arena = static_cast<std::byte*>(memory);
  driver().copy(arena, piece.data(), piece.size());
  for (std::size_t done = piece.size(); done < arena_bytes; done *= 2) driver().copy(arena + done, arena, done);
  driver().synchronize_stream(nullptr);
  return arena;
}

struct Contest {
  std::uint64_t number;
  Task task;
  Candidates entrants{};
  std::vector<std::unique_ptr<Kernel>> kernels{};

  [[nodiscard]] std::string label() const {
    std::string text = describe(task);
    for (const Candidate& entrant : entrants) text += " " + entrant.name();
    return text;
  }
  void build() {
    for (const Candidate& entrant : entrants) kernels.push_back(entrant.family->build(task, entrant));
  }
};

/// The untuned candidates with the lowest estimates, and of each other tile that is not far behind, the best that keeps
/// k whole and the best of each way to split it.
Contest draw_contest(std::uint64_t number, const Gpu& gpu, Families families) {
  constexpr std::size_t leaders = 8;
  constexpr std::size_t most = 18;
  Contest contest{number, normalise(bench::ProblemDrawer(number).draw(), max_alignment)};
  const Candidates candidates = bench::all_candidates(contest.task, gpu.hardware(), families);
  static const std::regex parts("-(split[0-9]+|streamk).*|-(clusterk)[0-9]$");
  std::set<std::string> tiles;
  for (const Candidate& candidate : candidates) {
    const bool is_leader = contest.entrants.size() < leaders;
    if (candidate.tuning_only || candidate.seconds > (is_leader ? 2 : 1.4) * candidates.front().seconds ||
        contest.entrants.size() == most)
      break;
    const bool is_new = tiles.insert(std::regex_replace(candidate.name(), parts, "-$2")).second;
    if (candidate.workspace_bytes <= arena_bytes && (is_new || is_leader)) contest.entrants.push_back(candidate);
  }
  return contest;
}

class Timer {
 public:
  Timer() { driver().create_stream(&stream_, non_blocking_stream); }

  /// Operands rotate through memory, so that those which outgrow L2 are cold.
  void run(const Contest& contest) const {
    const Task& task = contest.task;
    const auto bytes = [&](const Layout& layout, std::int64_t rows, std::int64_t columns) {
      return static_cast<std::size_t>(
          round_up(bounds_of(footprint_at_address(layout, rows, columns, task.batch)).end, 256));
    };
    const std::size_t a_bytes = bytes(task.a, task.rows_of_a(), task.k);
    const std::size_t b_bytes = bytes(task.b, task.k, task.n);
    const std::size_t input_bytes = a_bytes + (task.formula.gate ? 2 : 1) * b_bytes;
    const std::size_t d_bytes = bytes(task.d, task.m, task.n);
    const std::size_t sets = std::clamp<std::size_t>(130'000'000 / (input_bytes + d_bytes) + 1, 2, 24);
    if (task.grouping != Grouping::none) route_at_random(task);
    std::vector<std::function<double()>> timers;
    timers.reserve(contest.entrants.size());
    for (const auto& kernel : contest.kernels) {
      timers.push_back(graph_timer(stream_, sets, [&](std::size_t set) {
        std::byte* const b = values_of(task.b.type) + set * input_bytes + a_bytes;
        std::vector<AuxiliaryData> auxiliaries;
        for (const Auxiliary& table : task.formula.auxiliaries) {
          std::byte* const values = is_output(table.role) ? outputs_ + arena_bytes / 2 + set * d_bytes
                                    : facts(table.role).over == Over::d
                                        ? values_of(table.layout.type) + set * d_bytes
                                        : values_of(table.layout.type) + (set + 1) * (arena_bytes / 32);
          auxiliaries.push_back({table.role == Role::group_ends ? indices_
                                 : is_index(table.role)         ? indices_ + group_ends_bytes
                                                                : values,
                                 0, &table.layout.batch_strides});
        }
        kernel->run(task, {.a = values_of(task.a.type) + set * input_bytes,
                           .b = b,
                           .c = {},
                           .d = outputs_ + set * d_bytes,
                           .alpha = 1.0,
                           .beta = 0.0,
                           .workspace = workspace_,
                           .stream = stream_,
                           .auxiliaries = auxiliaries.data(),
                           .gate_factor = b + b_bytes,
                           .gate_auxiliaries = auxiliaries.data()});
      }));
    }
    // There and back, so that a clock that drops as the GPU warms favours none.
    std::vector<double> first(timers.size());
    for (std::size_t index = timers.size(); index-- != 0;) first[index] = timers[index]();
    for (std::size_t index = 0; index < timers.size(); ++index) {
      const auto [least, most] = std::minmax({first[index], timers[index]()});
      // A far longer one waited for the host.
      fmt::print("{} {} {:.3f}\n", contest.number, contest.entrants[index].name(),
                 1e6 * (most > 1.25 * least ? least : (least + most) / 2));
    }
  }

 private:
  static constexpr std::size_t group_ends_bytes = 4096;

  [[nodiscard]] std::byte* values_of(DType type) const {
    return inputs_[static_cast<std::size_t>(std::countr_zero(static_cast<unsigned>(bytes_of(part_of(type)))))];
  }

  /// Writes the groups' ends, and after them the index of A's rows. Some groups are more popular than others.
  void route_at_random(const Task& task) const {
    std::minstd_rand engine;
    std::vector<double> popularity(static_cast<std::size_t>(task.batch[0]));
    std::ranges::generate(popularity, [&] { return std::lognormal_distribution<double>(0, 0.4)(engine); });
    std::discrete_distribution<std::size_t> group(popularity.begin(), popularity.end());
    std::vector<int> indices(group_ends_bytes / sizeof(int));
    for (std::int64_t row = 0; row < task.m; ++row) ++indices[group(engine)];
    std::partial_sum(indices.begin(), indices.end(), indices.begin());
    for (std::int64_t row = 0; row < task.m; ++row)
      indices.push_back(std::uniform_int_distribution<int>(0, static_cast<int>(task.rows_of_a() - 1))(engine));
    driver().copy(indices_, indices.data(), indices.size() * sizeof(int));
    driver().synchronize_stream(nullptr);
  }

  Handle stream_ = nullptr;
  std::array<std::byte*, 4> inputs_{random_arena(1), random_arena(2), random_arena(4), random_arena(8)};
  std::byte* indices_ = random_arena(4);
  std::byte* outputs_ = random_arena(4);
  std::byte* workspace_ = random_arena(4);
};

}  // namespace

int main(int count, char** arguments) try {
  if (count < 3) throw std::invalid_argument("usage: time_candidates FIRST SECONDS [PATTERN [LONGEST]]");
  const Stopwatch watch;
  Gpu gpu(primary_context(0), query_hardware(0));
  const CurrentContext current(gpu.context());
  const auto families = make_catalog(gpu);
  const Timer timer;
  const std::regex wanted(count > 3 ? arguments[3] : "");
  const double longest_seconds = count > 4 ? 1e-6 * std::stod(arguments[4]) : 1;
  std::atomic<std::uint64_t> next = std::stoull(arguments[1]);
  const auto prepare = [&] {
    while (watch.seconds() < std::stod(arguments[2])) {
      Contest contest = draw_contest(next++, gpu, families);
      if (contest.entrants.empty() || contest.entrants.front().seconds > longest_seconds ||
          !std::regex_search(contest.label(), wanted))
        continue;
      contest.build();
      return std::optional(std::move(contest));
    }
    return std::optional<Contest>();
  };
  // Other threads draw and compile the problems to come, and are few enough to leave this one a core.
  std::deque<std::future<std::optional<Contest>>> queue;
  while (true) {
    while (queue.size() <= std::thread::hardware_concurrency() / 2)
      queue.push_back(std::async(std::launch::async, prepare));
    const std::optional<Contest> contest = queue.front().get();
    queue.pop_front();
    if (!contest) return 0;
    timer.run(*contest);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
