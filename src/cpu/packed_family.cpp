#include "cpu/packed_family.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "cpu/blocked_product.hpp"
#include "cpu/thread_pool.hpp"

namespace gemmsmith::detail::cpu {
namespace {

struct Offer {
  Isa isa;
  DType compute;
  const Microkernel* microkernel;
  double multiply_adds_per_cycle;
};

constexpr std::array offers{
    Offer{Isa::portable, DType::f32, &portable_f32, 6},   Offer{Isa::portable, DType::f64, &portable_f64, 3},
    Offer{Isa::portable, DType::c64, &portable_c64, 0.5}, Offer{Isa::portable, DType::c128, &portable_c128, 0.5},
#ifdef __x86_64__
    Offer{Isa::avx2, DType::f32, &avx2_f32, 15},          Offer{Isa::avx2, DType::f64, &avx2_f64, 7.5},
#endif
};

// The cost model's machine. Only the ratios matter to a choice.
constexpr double cycles_per_second = 3e9;
constexpr double packed_bytes_per_cycle = 6;
constexpr double cycles_per_job = 400;
constexpr double cycles_to_engage_threads = 6000;
constexpr double cycles_per_engaged_thread = 600;

struct Settings {
  Blocking blocking;
  int threads;
  // Each matrix of the batch is cut into this grid of jobs. A job packs its own operands, so none waits for another.
  int row_parts;
  int column_parts;
};

/// Microkernels run along D's rows, so a column-major D is computed as its transpose.
bool is_transposed(const Geometry& geometry) { return geometry.d.column_stride != 1 && geometry.d.row_stride == 1; }

/// The start of part `index` when `extent` is cut into `parts` at multiples of `step`.
std::int64_t cut(std::int64_t extent, std::int64_t step, std::int64_t parts, std::int64_t index) {
  const std::int64_t steps = divide_up(extent, step);
  return std::min(extent, (steps / parts * index + steps % parts * index / parts) * step);
}

class PackedKernel final : public Kernel {
 public:
  explicit PackedKernel(const Settings& settings) : settings_(settings) {}

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    if (!is_transposed(geometry)) {
      run_row_major(geometry, arguments);
      return;
    }
    Arguments swapped = arguments;
    std::swap(swapped.a, swapped.b);
    run_row_major(transposed(geometry), swapped);
  }

 private:
  void run_row_major(const Geometry& geometry, const Arguments& arguments) const {
    const Microkernel& kernel = *settings_.blocking.microkernel;
    const std::int64_t panel = std::int64_t{kernel.vectors} * kernel.lanes;
    const std::int64_t parts = std::int64_t{settings_.row_parts} * settings_.column_parts;
    parallel_for(geometry.batch.count() * parts, settings_.threads, [&](std::int64_t job, std::byte* scratch) {
      const std::int64_t matrix = job / parts;
      const std::int64_t row_part = job % parts / settings_.column_parts;
      const std::int64_t column_part = job % settings_.column_parts;
      const std::int64_t row = cut(geometry.m, kernel.rows, settings_.row_parts, row_part);
      const std::int64_t column = cut(geometry.n, panel, settings_.column_parts, column_part);
      Product part{};
      part.m = cut(geometry.m, kernel.rows, settings_.row_parts, row_part + 1) - row;
      part.n = cut(geometry.n, panel, settings_.column_parts, column_part + 1) - column;
      part.k = geometry.k;
      if (part.m == 0 || part.n == 0) return;
      part.alpha = arguments.alpha;
      part.beta = arguments.beta;
      const auto select = [&](auto memory, const Layout& layout) {
        return matrix_of(address(memory), layout, geometry.batch, matrix);
      };
      if (part.k != 0) part.a = select(arguments.a, geometry.a).from(row, 0);
      if (part.k != 0) part.b = select(arguments.b, geometry.b).from(0, column);
      if (part.beta != 0.0) part.c = select(arguments.c, geometry.c).from(row, column);
      part.d = select(arguments.d, geometry.d).from(row, column);
      multiply_blocked(settings_.blocking, part, scratch);
    });
  }

  Settings settings_;
};

/// Predicts the time of one task under different settings.
class CostModel {
 public:
  CostModel(const Task& task, const Offer& offer)
      : offer_(offer),
        m_(std::max<std::int64_t>(is_transposed(task) ? task.n : task.m, 1)),
        n_(std::max<std::int64_t>(is_transposed(task) ? task.m : task.n, 1)),
        k_(static_cast<double>(task.k)),
        matrices_(std::max<std::int64_t>(task.batch.count(), 1)) {}

  [[nodiscard]] double seconds(const Settings& settings) const {
    const Microkernel& kernel = *offer_.microkernel;
    const auto rows = static_cast<double>(std::min(m_, round_up(divide_up(m_, settings.row_parts), kernel.rows)));
    const auto columns = static_cast<double>(round_up(divide_up(n_, settings.column_parts), kernel.lanes));
    const double moved = (rows + columns) * k_ + rows * columns / 4;
    const double job = cycles_per_job + rows * columns * k_ / offer_.multiply_adds_per_cycle +
                       moved * bytes_of(offer_.compute) / packed_bytes_per_cycle;
    const std::int64_t rounds = divide_up(matrices_ * settings.row_parts * settings.column_parts, settings.threads);
    const double start =
        settings.threads == 1 ? 0 : cycles_to_engage_threads + cycles_per_engaged_thread * settings.threads;
    return (start + static_cast<double>(rounds) * job) / cycles_per_second;
  }

  /// The grid that serves `threads` best.
  [[nodiscard]] Settings best_grid(const Blocking& blocking, int threads) const {
    Settings best{blocking, threads, 1, 1};
    double least = seconds(best);
    for (int few = 1; few * few <= threads; ++few) {
      for (const auto& [rows, columns] : {std::pair{few, threads / few}, std::pair{threads / few, few}}) {
        const Settings settings{blocking, threads, rows, columns};
        if (const double time = seconds(settings); time < least) {
          least = time;
          best = settings;
        }
      }
    }
    return best;
  }

  /// Fewer threads than allowed are faster when the work is small.
  [[nodiscard]] Settings best_threads(const Blocking& blocking, int max_threads) const {
    Settings best = best_grid(blocking, max_threads);
    for (int threads = max_threads / 2; threads >= 1; threads /= 2) {
      const Settings fewer = best_grid(blocking, threads);
      if (seconds(fewer) > seconds(best)) break;
      best = fewer;
    }
    return best;
  }

 private:
  const Offer& offer_;
  std::int64_t m_;
  std::int64_t n_;
  double k_;
  std::int64_t matrices_;
};

class PackedFamily final : public Family {
 public:
  explicit PackedFamily(Isa isa) : isa_(isa) {}

  [[nodiscard]] std::string_view name() const override { return name_of(isa_); }
  [[nodiscard]] bool is_general() const override { return isa_ == Isa::portable; }

  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (isa_ > detected_isa()) return "this CPU lacks the instruction set";
    if (isa_ > usable_isa()) return "GEMMSMITH_ISA or set_isa() rules out the instruction set";
    if (!task.is_plain()) return "it takes plain products only";
    if (offer_for(task) == nullptr) return "it has no microkernel for these types";
    return {};
  }

  void list(const Request& request, Candidates& candidates) const override {
    const Offer& offer = *offer_for(request.task);
    const CostModel model(request.task, offer);
    const auto add = [&](const Settings& settings, bool tuning_only) {
      const std::int64_t slice = std::min<std::int64_t>(request.task.k, settings.blocking.depth);
      candidates.push_back({.family = this,
                            .configuration = Configuration(settings),
                            .seconds = model.seconds(settings),
                            .order = mix(static_cast<std::uint64_t>(isa_) + 1, static_cast<std::uint64_t>(slice) << 8U),
                            .tuning_only = tuning_only});
    };
    const Settings usual =
        model.best_threads(blocking_for(offer, usual_depth, l2_bytes_ / 2, true), request.limits.processors);
    add(usual, false);
    if (!request.is_exhaustive || is_general()) return;

    Settings settings = usual;
    for (const int depth : {128, 256, 384, 512}) {
      for (const std::int64_t block_bytes : {l2_bytes_ / 4, l2_bytes_ / 2, l2_bytes_}) {
        for (const bool packs_a : {true, false}) {
          settings.blocking = blocking_for(offer, depth, block_bytes, packs_a);
          if (depth != usual_depth || block_bytes != l2_bytes_ / 2 || !packs_a) add(settings, true);
        }
      }
    }
    const int threads = request.limits.processors;
    if (threads == 1) return;
    for (const Settings& grid :
         {Settings{usual.blocking, 1, 1, 1}, Settings{usual.blocking, threads, threads, 1},
          Settings{usual.blocking, threads, 1, threads}, Settings{usual.blocking, threads, threads, 2}}) {
      if (describe(Configuration(grid)) != describe(Configuration(usual))) add(grid, true);
    }
  }

  [[nodiscard]] std::string describe(const Configuration& configuration) const override {
    const auto [blocking, threads, row_parts, column_parts] = configuration.as<Settings>();
    const Microkernel& kernel = *blocking.microkernel;
    return concat(kernel.rows, "x", kernel.vectors * kernel.lanes, "-block", blocking.depth, "x", blocking.columns,
                  blocking.packs_a ? "" : "-inplace", "-grid", row_parts, "x", column_parts, "-threads", threads);
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& /*task*/, const Candidate& candidate) const override {
    return std::make_unique<PackedKernel>(candidate.configuration.as<Settings>());
  }

 private:
  static constexpr int usual_depth = 256;

  [[nodiscard]] const Offer* offer_for(const Task& task) const {
    const DType compute = compute_type(task);
    const auto* found =
        std::ranges::find_if(offers, [&](const Offer& offer) { return offer.isa == isa_ && offer.compute == compute; });
    return found == offers.end() ? nullptr : found;
  }

  static Blocking blocking_for(const Offer& offer, int depth, std::int64_t block_bytes, bool packs_a) {
    const std::int64_t panel = std::int64_t{offer.microkernel->vectors} * offer.microkernel->lanes;
    const std::int64_t columns = block_bytes / (std::int64_t{depth} * bytes_of(offer.compute)) / panel * panel;
    return {offer.microkernel, offer.compute, depth, static_cast<int>(columns), packs_a};
  }

  Isa isa_;
  /// The lower limit also stands in where the system does not know the size.
  std::int64_t l2_bytes_ =
      std::clamp<std::int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10, Blocking::max_block_bytes);
};

}  // namespace

std::unique_ptr<Family> make_packed_family(Isa isa) { return std::make_unique<PackedFamily>(isa); }

}  // namespace gemmsmith::detail::cpu
