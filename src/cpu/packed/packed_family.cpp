// The search space of the packed kernel, and its cost model.
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "cpu/catalog.hpp"
#include "cpu/epilogue/cpu_kernel.hpp"
#include "cpu/operands/panels.hpp"
#include "cpu/packed/packed_kernel.hpp"
#include "support/fail.hpp"

namespace gemmsmith::detail::cpu {
namespace {

constexpr int usual_units = 256;
constexpr double cycles_per_job = 600;

/// With at most this many columns, all of B is packed for a long stretch of k, and A streams past it once.
constexpr std::int64_t skinny_columns = 64;

/// The lower limit also stands in where the system does not know the size.
std::int64_t l2_bytes() {
  static const auto bytes =
      std::clamp<std::int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10, Blocking::max_block_bytes);
  return bytes;
}

int unit_bytes(const Microkernel& kernel) { return bytes_of(static_cast<DType>(kernel.sum_type)); }

Blocking blocking_for(const Microkernel& kernel, int units, std::int64_t block_bytes, bool packs_a) {
  const std::int64_t panel = std::int64_t{kernel.vectors} * kernel.lanes;
  const std::int64_t panels =
      std::max<std::int64_t>(block_bytes / (std::int64_t{units} * unit_bytes(kernel)) / panel, 1);
  return {&kernel, units * kernel.steps_per_unit, static_cast<int>(panels * panel), packs_a};
}

/// The blocking of the candidate that a request wants. Spelling all names would take five times as long as the rest of
/// planning.
class WantedBlocking {
 public:
  explicit WantedBlocking(const Candidate* wanted) {
    if (wanted != nullptr) blocking_ = wanted->configuration.as<PackedSettings>().blocking;
  }

  [[nodiscard]] bool admits_depth(int depth) const { return !blocking_ || depth == blocking_->depth; }
  [[nodiscard]] bool admits(const Blocking& other) const {
    return !blocking_ || (other.depth == blocking_->depth && other.columns == blocking_->columns &&
                          other.packs_a == blocking_->packs_a);
  }

 private:
  std::optional<Blocking> blocking_;
};

/// `skinny_row_bytes` is the size of one unit of all of a skinny B's columns, and otherwise 0.
template <class Visit>
void for_each_blocking_to_tune(const Microkernel& kernel, std::int64_t skinny_row_bytes, const WantedBlocking& wanted,
                               Visit visit) {
  if (skinny_row_bytes != 0) {
    for (int units = usual_units; units <= 4096 && units * skinny_row_bytes <= l2_bytes(); units *= 2) {
      visit(blocking_for(kernel, units, units * skinny_row_bytes, false));
    }
    return;
  }
  for (const int units : {128, 256, 384, 512}) {
    if (!wanted.admits_depth(units * kernel.steps_per_unit)) continue;
    for (const std::int64_t block_bytes : {l2_bytes() / 4, l2_bytes() / 2, l2_bytes()}) {
      for (const bool packs_a : {true, false}) visit(blocking_for(kernel, units, block_bytes, packs_a));
    }
  }
}

/// Predicts the time of one task, turned one way, under different settings.
class CostModel {
 public:
  CostModel(const Task& task, const Microkernel& kernel, bool is_swapped)
      : kernel_(kernel),
        is_swapped_(is_swapped),
        m_(std::max<std::int64_t>(is_swapped ? task.n : task.m, 1)),
        n_(std::max<std::int64_t>(is_swapped ? task.m : task.n, 1)),
        k_(task.k),
        matrices_(std::max<std::int64_t>(task.batch.count(), 1)) {
    const Layout a = is_swapped ? transposed(task.b) : task.a;
    const Layout b = is_swapped ? transposed(task.a) : task.b;
    const double copy = static_cast<double>(unit_bytes(kernel)) / kernel.steps_per_unit / memory_bytes_per_cycle;
    // Elements that are gathered one at a time are far slower than those that are copied.
    const auto cycles_to_pack = [&](const Layout& layout) { return layout.packing != 0 ? 8 : copy; };
    const bool tile_widens_a = n_ <= std::int64_t{kernel.vectors} * kernel.lanes &&
                               kernel.multiply_weights[static_cast<std::size_t>(a.type)] != nullptr &&
                               is_regular(task, !is_swapped);
    a_cycles_ = tile_widens_a ? 0 : cycles_to_pack(a) * (is_skinny() && a.column_stride == 1 ? 0.25 : 1);
    b_cycles_ = b.packing != 0 && b.packing == panel_packing(kernel) ? 0 : cycles_to_pack(b);
    d_cycles_ = (is_swapped ? task.d.row_stride : task.d.column_stride) == 1 ? copy / 4 : 3;
  }

  [[nodiscard]] bool is_skinny() const { return n_ <= skinny_columns; }
  [[nodiscard]] std::int64_t columns() const { return n_; }

  [[nodiscard]] double seconds(const PackedSettings& settings) const {
    const auto rows = static_cast<double>(std::min(m_, round_up(divide_up(m_, settings.row_parts), kernel_.rows)));
    const auto columns = static_cast<double>(round_up(divide_up(n_, settings.column_parts), kernel_.lanes));
    const double depth = static_cast<double>(k_) / settings.depth_parts;
    // A tile of a single vector has a load for each multiply-add, and too few sums to hide their latency.
    const double rate = kernel_.multiply_adds_per_cycle * (columns == kernel_.lanes && kernel_.vectors > 1 ? 0.6 : 1);
    const double job =
        cycles_per_job + rows * columns * (depth / rate + d_cycles_) + (rows * a_cycles_ + columns * b_cycles_) * depth;
    const std::int64_t jobs = matrices_ * settings.row_parts * settings.column_parts * settings.depth_parts;
    const double adding = settings.depth_parts == 1 ? 0 : 2 * rows * columns * static_cast<double>(jobs);
    return (cycles_to_engage(settings.threads) + static_cast<double>(divide_up(jobs, settings.threads)) * job +
            adding) /
           cycles_per_second;
  }

  /// Fewer threads than allowed are faster when the work is small.
  [[nodiscard]] PackedSettings best_threads(const Blocking& blocking, int max_threads) const {
    const PackedSettings alone{blocking, is_swapped_};
    const double cycles = seconds(alone) * cycles_per_second;
    const int threads = threads_for(cycles, max_threads, max_threads);
    PackedSettings best = alone;
    const auto consider = [&](int rows, int columns) {
      const PackedSettings settings{blocking, is_swapped_, threads, rows, columns};
      if (seconds(settings) < seconds(best)) best = settings;
    };
    if (threads > 1) consider(1, 1);
    for (int few = 1; few * few <= threads && threads > 1; ++few) {
      consider(few, threads / few);
      consider(threads / few, few);
    }
    return best;
  }

 private:
  const Microkernel& kernel_;
  bool is_swapped_;
  std::int64_t m_;
  std::int64_t n_;
  std::int64_t k_;
  std::int64_t matrices_;
  // For each element.
  double a_cycles_;
  double b_cycles_;
  double d_cycles_;
};

class PackedFamily final : public Family {
 public:
  explicit PackedFamily(const InstructionSet& set) : set_(set) {}

  [[nodiscard]] std::string_view name() const override { return set_.name(); }
  [[nodiscard]] bool is_general() const override { return set_.rank() == 0; }

  [[nodiscard]] Features features() const override { return dense_features; }
  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    return microkernel_for(task, false) == nullptr ? "it has no microkernel for these types" : set_.obstacle();
  }

  /// Narrower weights are best left contiguous along k, where dot products can widen them too.
  [[nodiscard]] std::uint64_t packing_for(const Task& task) const override {
    const bool is_read_as_stored =
        task.b.type == compute_type(task) && !task.b.conjugate && !task.formula.reaches_inside_sum();
    return is_read_as_stored && rejects(task).empty() ? panel_packing(*microkernel_for(task, false)) : 0;
  }

  void list(const Request& request, Candidates& candidates) const override {
    const Task& task = request.task;
    const bool usually_swaps = has_contiguous_columns(task.d) && task.b.packing == 0;
    list_turned(request, usually_swaps, candidates);
    // A few rows by many columns are better computed as many rows by a few columns, which packs only the few.
    const auto [rows, columns] = usually_swaps ? std::pair{task.n, task.m} : std::pair{task.m, task.n};
    if (rows <= skinny_columns && columns > rows && task.b.packing == 0 && !is_general()) {
      list_turned(request, !usually_swaps, candidates);
    }
  }

  [[nodiscard]] std::string describe(const Configuration& configuration) const override {
    const auto [blocking, is_swapped, threads, row_parts, column_parts, depth_parts] =
        configuration.as<PackedSettings>();
    const Microkernel& kernel = *blocking.microkernel;
    return concat(kernel.rows, "x", kernel.vectors * kernel.lanes, is_swapped ? "-swapped" : "", "-block",
                  blocking.depth, "x", blocking.columns, blocking.packs_a ? "" : "-inplace", "-grid", row_parts, "x",
                  column_parts, depth_parts == 1 ? "" : concat("-split", depth_parts), "-threads", threads);
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return make_packed_kernel(task, candidate.configuration.as<PackedSettings>(), *set_.kernels().lines);
  }

 private:
  [[nodiscard]] const Microkernel* microkernel_for(const Task& task, bool is_swapped) const {
    return set_.microkernel((is_swapped ? task.b : task.a).type, (is_swapped ? task.a : task.b).type,
                            compute_type(task), task.formula.reaches_inside_sum());
  }

  void list_turned(const Request& request, bool is_swapped, Candidates& candidates) const {
    const Task& task = request.task;
    const Microkernel& kernel = *microkernel_for(task, is_swapped);
    const CostModel model(task, kernel, is_swapped);
    const std::size_t own_first = candidates.size();
    const WantedBlocking wanted(request.wanted);
    const auto add = [&](const PackedSettings& settings, bool tuning_only) {
      if (!wanted.admits(settings.blocking)) return;
      const Configuration configuration(settings);
      const auto is_same = [&](const Candidate& other) {
        const auto fields = [](const PackedSettings& one) {
          return std::tuple(one.blocking.depth, one.blocking.columns, one.blocking.packs_a, one.threads, one.row_parts,
                            one.column_parts, one.depth_parts);
        };
        return fields(other.configuration.as<PackedSettings>()) == fields(settings);
      };
      if (tuning_only && std::ranges::any_of(std::span(candidates).subspan(own_first), is_same)) return;
      const std::int64_t slice = std::min<std::int64_t>(task.k, settings.blocking.depth);
      const bool is_split = settings.depth_parts > 1;
      const bool varies = (is_split || slice > 2 * usual_units * kernel.steps_per_unit) && kernel.sum_type < type_s4;
      const std::int64_t sums = is_split ? task.m * task.n * task.batch.count() * settings.depth_parts : 0;
      candidates.push_back({.family = this,
                            .configuration = configuration,
                            .seconds = model.seconds(settings),
                            .workspace_bytes = static_cast<std::size_t>(sums * unit_bytes(kernel)),
                            .order = varies ? varying_order : order_of(kernel, set_.rank(), slice),
                            .tuning_only = tuning_only});
    };
    const int threads = request.limits.processors;
    Blocking blocking = usual_blocking(kernel, task.k);
    const std::int64_t panel = std::int64_t{kernel.vectors} * kernel.lanes;
    const std::int64_t row_bytes = round_up(model.columns(), panel) * unit_bytes(kernel);
    const bool is_skinny = model.is_skinny() && !is_general();
    if (is_skinny) {
      const bool is_free = task.numerics.reproducibility != Reproducibility::invariant;
      const auto units =
          is_free ? std::clamp<std::int64_t>(l2_bytes() / 4 / row_bytes / 256 * 256, usual_units, 2048) : usual_units;
      blocking = blocking_for(kernel, static_cast<int>(units), units * row_bytes, false);
    }
    const PackedSettings usual = model.best_threads(blocking, threads);
    add(usual, false);
    const std::int64_t outputs = task.m * task.n * task.batch.count();
    if (threads > 1 && task.k >= 4096 && outputs > 0 && outputs * 4 <= task.k) {
      const auto parts = static_cast<int>(std::min<std::int64_t>(threads, task.k / 2048));
      add({blocking, is_swapped, parts, 1, 1, parts}, false);
    }
    if (!request.is_exhaustive || is_general()) return;

    for_each_blocking_to_tune(kernel, is_skinny ? row_bytes : 0, wanted, [&](const Blocking& other) {
      PackedSettings settings = usual;
      settings.blocking = other;
      add(settings, true);
    });
    if (threads == 1) return;
    add({blocking, is_swapped}, true);
    for (const auto& [rows, columns] : {std::pair{threads, 1}, std::pair{1, threads}, std::pair{threads, 2}}) {
      add({blocking, is_swapped, threads, rows, columns}, true);
    }
  }

  const InstructionSet& set_;
};

}  // namespace

Blocking usual_blocking(const Microkernel& kernel, std::int64_t k) {
  // A shallow product gets wider blocks, so that it writes longer runs of D.
  const auto units = std::clamp<std::int64_t>(round_up(divide_up(k, kernel.steps_per_unit), 64), 64, usual_units);
  // A block holds few of the widest panels, so a packed strip of A would be used too seldom to repay its copy.
  return blocking_for(kernel, static_cast<int>(units), l2_bytes() / 2, kernel.vectors < 4);
}

std::unique_ptr<Family> make_packed_family(const InstructionSet& set) { return std::make_unique<PackedFamily>(set); }

}  // namespace gemmsmith::detail::cpu
