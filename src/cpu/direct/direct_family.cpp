// Products that gain nothing from packing: small ones, and a few rows times a row-major B.
#include "cpu/catalog.hpp"
#include "cpu/epilogue/cpu_kernel.hpp"
#include "cpu/runtime/thread_pool.hpp"
#include "support/fail.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// Up to this depth the packed kernel, too, sums in one chain.
constexpr std::int64_t max_chain = 256;
/// A B larger than this is read in a few rows at a time, so that each is a sequential stream.
constexpr std::int64_t max_cached_bytes = std::int64_t{256} << 10;
constexpr std::int64_t max_streamed_rows = 8;
constexpr int streams = 8;

struct DirectSettings {
  const InstructionSet* set;
  bool is_swapped;
  bool is_streamed;
  int threads;
};

DirectChooser function_for(const InstructionSet& set, DType type) {
  return type == DType::f32 ? set.kernels().direct_f32 : set.kernels().direct_f64;
}

DirectShape shape_of(const Geometry& geometry, bool is_swapped) {
  const auto& [m, n, k, batch, a, b, c, d] = geometry;
  if (is_swapped) return {n, m, k, b.column_stride, b.row_stride, a.column_stride, c.column_stride, d.column_stride};
  return {m, n, k, a.row_stride, a.column_stride, b.row_stride, c.row_stride, d.row_stride};
}

/// One matrix in one call. It is apart from the rest, because its whole time may be a few nanoseconds.
class SingleProduct final : public Kernel {
 public:
  SingleProduct(const Task& task, const DirectSettings& settings)
      : choose_(function_for(*settings.set, task.d.type)),
        is_swapped_(settings.is_swapped),
        planned_(shape_of(task, is_swapped_)) {}

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    const double beta = arguments.beta.real();
    const DirectShape shape = shape_of(geometry, is_swapped_);
    choose_(shape.m, shape.n)(
        &shape, address(is_swapped_ ? arguments.b : arguments.a), address(is_swapped_ ? arguments.a : arguments.b),
        beta == 0 ? nullptr : address(arguments.c), address(arguments.d), arguments.alpha.real(), beta);
  }

  [[nodiscard]] HostCall host_call() const override {
    if (planned_.m == 0 || planned_.n == 0 || planned_.k == 0) return {};
    return {choose_(planned_.m, planned_.n), &planned_, is_swapped_};
  }

 private:
  DirectChooser choose_;
  bool is_swapped_;
  DirectShape planned_;
};

class ManyProducts final : public CpuKernel {
 public:
  ManyProducts(const Task& task, const DirectSettings& settings)
      : CpuKernel(task, settings.is_swapped, *settings.set->kernels().lines, settings.threads),
        settings_(settings),
        choose_(function_for(*settings.set, task.d.type)) {}

 private:
  void compute(const Geometry& geometry, const Arguments& arguments) const override {
    // Each matrix is cut into parts only if there are too few, and each job takes a range of all the parts.
    const std::int64_t matrices = geometry.batch.count();
    const std::int64_t parts = divide_up(settings_.threads, matrices);
    const std::int64_t jobs =
        settings_.threads == 1 ? 1 : std::min<std::int64_t>(matrices * parts, 4 * settings_.threads);
    parallel_for(jobs, settings_.threads, [&](std::int64_t job, std::byte* /*scratch*/) {
      const std::int64_t end = cut(matrices * parts, 1, jobs, job + 1);
      const std::int64_t first = cut(matrices * parts, 1, jobs, job);
      if (parts == 1 && !settings_.is_streamed && geometry.k != 0 && geometry.k <= max_chain) {
        multiply_whole(geometry, arguments, first, end);
        return;
      }
      for (std::int64_t index = first; index < end; ++index)
        multiply(geometry, arguments, index / parts, parts, index % parts);
    });
  }

  /// Matrices of one call each, between which there is time for little else.
  void multiply_whole(const Geometry& geometry, const Arguments& arguments, std::int64_t first,
                      std::int64_t end) const {
    const DirectShape shape = shape_of(geometry, false);
    const DirectKernel kernel = choose_(shape.m, shape.n);
    const double beta = arguments.beta.real();
    for (std::int64_t matrix = first; matrix < end; ++matrix) {
      const auto start = [&](auto memory, const Layout& layout) {
        return matrix_of(address(memory), layout, geometry.batch, matrix).data;
      };
      kernel(&shape, start(arguments.a, geometry.a), start(arguments.b, geometry.b),
             beta == 0 ? nullptr : start(arguments.c, geometry.c), start(arguments.d, geometry.d),
             arguments.alpha.real(), beta);
    }
  }

  void multiply(const Geometry& geometry, const Arguments& arguments, std::int64_t matrix, std::int64_t parts,
                std::int64_t part) const {
    DirectShape shape = shape_of(geometry, false);
    std::int64_t& extent = settings_.is_streamed ? shape.n : shape.m;
    const std::int64_t step = settings_.is_streamed ? 48 : 12;
    const std::int64_t first = cut(extent, step, parts, part);
    extent = cut(extent, step, parts, part + 1) - first;
    if (extent == 0) return;
    const std::int64_t row = settings_.is_streamed ? 0 : first;
    const std::int64_t column = settings_.is_streamed ? first : 0;
    const auto select = [&](auto memory, const Layout& layout) {
      return matrix_of(address(memory), layout, geometry.batch, matrix);
    };
    std::byte* const d = select(arguments.d, geometry.d).at(row, column);
    const std::byte* c = arguments.beta == 0.0 ? nullptr : select(arguments.c, geometry.c).at(row, column);
    const ConstMatrix a = geometry.k == 0 ? ConstMatrix{} : select(arguments.a, geometry.a);
    const ConstMatrix b = geometry.k == 0 ? ConstMatrix{} : select(arguments.b, geometry.b);
    double beta = arguments.beta.real();
    std::int64_t done = 0;
    do {
      shape.k = std::min(settings_.is_streamed ? streams : max_chain, geometry.k - done);
      choose_(shape.m, shape.n)(&shape, a.at(row, done), b.at(done, column), c, d, arguments.alpha.real(), beta);
      c = d;
      shape.c_stride = shape.d_stride;
      beta = 1;
      done += shape.k;
    } while (done < geometry.k);
  }

  DirectSettings settings_;
  DirectChooser choose_;
};

class DirectFamily final : public Family {
 public:
  explicit DirectFamily(const InstructionSets& sets) : sets_(sets) {}

  [[nodiscard]] std::string_view name() const override { return "direct"; }

  [[nodiscard]] Features features() const override { return dense_features; }
  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    const DType type = task.d.type;
    if (!task.is_plain() || type > DType::f64 || task.a.type != type || task.b.type != type || task.c.type != type) {
      return "it takes only plain products that are all f32 or all f64";
    }
    if (function_for(usual_set(sets_), type) == nullptr) return "the instruction set has no such kernels";
    if (!has_rows(task, false) && !has_rows(task, true))
      return "B, C and D, or A, C and D, are not contiguous the same way";
    return {};
  }

  void list(const Request& request, Candidates& candidates) const override {
    const Task& task = request.task;
    const bool is_swapped = !has_rows(task, false) || (has_rows(task, true) && task.m > task.n);
    const InstructionSet& set = usual_set(sets_);
    const Microkernel& kernel = *set.microkernel(task.d.type, task.d.type, task.d.type);
    const DirectShape shape = shape_of(task, is_swapped);
    const double b_bytes = static_cast<double>(shape.k) * static_cast<double>(shape.n) * bytes_of(task.d.type);
    const bool is_streamed = b_bytes > max_cached_bytes && shape.m <= max_streamed_rows && shape.n >= 256;
    if (b_bytes > max_cached_bytes && !is_streamed) return;

    // Packed panels stay in L1, and rows of B that are far apart may not.
    const double slowdown = is_streamed ? 1.5 : 1 + b_bytes / max_cached_bytes / 3 + (shape.m > 1024 ? 0.2 : 0);
    const double columns = static_cast<double>(std::max<std::int64_t>(round_up(shape.n, kernel.lanes), 1));
    const double cycles = static_cast<double>(task.batch.count()) *
                          (30 + slowdown * static_cast<double>(shape.m) * columns * static_cast<double>(shape.k + 2) /
                                    kernel.multiply_adds_per_cycle);
    const std::int64_t parts = task.batch.count() * (is_streamed ? shape.n / 48 : divide_up(shape.m, 12));
    const int usual = threads_for(cycles, parts, request.limits.processors);
    const auto add = [&](int threads) {
      candidates.push_back(
          {.family = this,
           .configuration = Configuration(DirectSettings{&set, is_swapped, is_streamed, threads}),
           .seconds = (cycles / threads + cycles_to_engage(threads)) / cycles_per_second,
           .order = is_streamed || task.k > max_chain ? varying_order : order_of(kernel, set.rank(), task.k),
           .tuning_only = threads != usual});
    };
    add(usual);
    if (request.is_exhaustive && request.limits.processors > 1) add(usual == 1 ? request.limits.processors : 1);
  }

  [[nodiscard]] std::string describe(const Configuration& configuration) const override {
    const auto settings = configuration.as<DirectSettings>();
    return concat(settings.set->name(), settings.is_swapped ? "-swapped" : "", settings.is_streamed ? "-streamed" : "",
                  "-threads", settings.threads);
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    const auto settings = candidate.configuration.as<DirectSettings>();
    const bool has_pointers =
        task.a.pointer_array || task.b.pointer_array || task.c.pointer_array || task.d.pointer_array;
    if (settings.threads > 1 || settings.is_streamed || task.k > max_chain || task.batch.count() != 1 || has_pointers) {
      return std::make_unique<ManyProducts>(task, settings);
    }
    return std::make_unique<SingleProduct>(task, settings);
  }

 private:
  static bool has_rows(const Task& task, bool is_swapped) {
    if (is_swapped) return task.m == 1 || (task.a.row_stride == 1 && task.c.row_stride == 1 && task.d.row_stride == 1);
    return task.n == 1 || (task.b.column_stride == 1 && task.c.column_stride == 1 && task.d.column_stride == 1);
  }

  const InstructionSets& sets_;
};

}  // namespace

std::unique_ptr<Family> make_direct_family(const InstructionSets& sets) { return std::make_unique<DirectFamily>(sets); }

}  // namespace gemmsmith::detail::cpu
