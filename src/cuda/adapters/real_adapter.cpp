// Multiplies c64 as f32 of twice the depth and width, which the tensor cores take in bf16 pieces. The sums go to the
// workspace, and a last pass applies alpha and beta, which may be complex.
#include <algorithm>

#include "cuda/adapters/device/real_parts.hpp"
#include "cuda/catalog.hpp"
#include "cuda/common/reduction.hpp"
#include "cuda/common/strided_operands.hpp"
#include "cuda/common/summation_order.hpp"
#include "cuda/common/workspace.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace {

/// The real product of a task, and the places of its operands in the workspace.
struct RealProduct : WorkspaceLayout {
  bool copies_a;  ///< Rows of complex numbers are rows of their parts already.
  Geometry planned;
  Region of_a;
  Region of_b;
  Region of_sums;

  explicit RealProduct(const Task& task)
      : copies_a(task.a.column_stride != 1 || task.a.conjugate || task.a.pointer_array),
        planned(static_cast<const Geometry&>(task)) {
    const auto copy_of = [&](const Layout& lines, std::int64_t count, Region& region) {
      const bool is_k_major = std::abs(lines.column_stride) <= std::abs(lines.row_stride);
      const std::int64_t leading = round_up(is_k_major ? 2 * task.k : count, 32);
      const std::int64_t elements = leading * (is_k_major ? count : 2 * task.k);
      region = reserve(static_cast<std::size_t>(elements * task.batch.count()) * sizeof(float));
      Layout layout = is_k_major ? Layout::row_major(DType::f32, leading) : Layout::column_major(DType::f32, leading);
      layout.batch_strides = dense_strides(task.batch, elements);
      layout.alignment = max_alignment;
      return layout;
    };
    if (copies_a) planned.a = copy_of(task.a, task.m, of_a);
    planned.b = transposed(copy_of(transposed(task.b), 2 * task.n, of_b));
    planned.d = Layout::row_major(DType::f32, 2 * Reduction::pitch(task));
    planned.d.alignment = max_alignment;
    of_sums = reserve(Reduction::bytes(task, 1));
  }

  [[nodiscard]] Geometry geometry_for(const Geometry& complex) const {
    Geometry real = planned;
    real.m = complex.m;
    real.n = 2 * complex.n;
    real.k = 2 * complex.k;
    real.d.batch_strides = dense_strides(real.batch, real.m * real.d.row_stride);
    real.c = real.d;
    if (!copies_a) {
      real.a = complex.a;
      real.a.type = DType::f32;
      real.a.row_stride *= 2;
      for (std::int64_t& stride : real.a.batch_strides) stride *= 2;
    }
    return real;
  }
};

class RealKernel final : public Kernel {
 public:
  RealKernel(Gpu& gpu, const Task& task, Function parts, int max_blocks, std::unique_ptr<Kernel> inner)
      : product_(task),
        parts_(parts),
        reduction_(gpu, task, max_blocks),
        max_blocks_(max_blocks),
        inner_(std::move(inner)) {}

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    const Geometry real = product_.geometry_for(geometry);
    const auto copy = [&](ConstMemory source, const Layout& lines, std::int64_t count, std::byte* place,
                          const Layout& copied, bool is_b) {
      const std::int64_t elements = count * geometry.k * geometry.batch.count();
      const RealPartsJob job{strided(source, lines),
                             strided(place, copied),
                             extents_of(geometry.batch),
                             static_cast<unsigned>(count),
                             static_cast<unsigned>(geometry.k),
                             static_cast<unsigned>(elements),
                             copied.column_stride == 1,
                             is_b};
      const auto blocks =
          static_cast<int>(std::min<std::int64_t>(divide_up(elements, real_parts_threads), max_blocks_));
      if (blocks != 0) parts_.launch({blocks, real_parts_threads}, &job, arguments.stream);
      return place;
    };
    Arguments passed = arguments;
    if (product_.copies_a)
      passed.a = copy(arguments.a, geometry.a, geometry.m, product_.of_a.in(arguments.workspace), real.a, false);
    passed.b = copy(arguments.b, transposed(geometry.b), geometry.n, product_.of_b.in(arguments.workspace),
                    transposed(real.b), true);
    std::byte* const sums = product_.of_sums.in(arguments.workspace);
    passed.d = sums;
    passed.alpha = geometry.k == 0 ? 0 : 1;
    passed.beta = 0;
    passed.workspace = product_.rest_of(arguments.workspace);
    inner_->run(real, passed);
    reduction_.run(geometry, arguments,
                   {sums, 1, static_cast<unsigned>(geometry.m), static_cast<unsigned>(real.d.row_stride / 2)});
  }

 private:
  RealProduct product_;
  Function parts_;
  Reduction reduction_;
  int max_blocks_;
  std::unique_ptr<Kernel> inner_;
};

class RealAdapter final : public CudaFamily {
 public:
  using CudaFamily::CudaFamily;

  [[nodiscard]] std::string_view name() const override { return "real"; }
  [[nodiscard]] std::string describe(const Configuration& /*configuration*/) const override { return {}; }
  [[nodiscard]] Features features() const override { return {Feature::pointer_arrays}; }

  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    constexpr double max_bytes = 0x1p29;
    if (!hardware().features.has_wgmma) return "it needs a Hopper GPU";
    if (task.a.type != DType::c64 || task.b.type != DType::c64 || compute_type(task) != DType::c64)
      return "it needs c64";
    if (std::min(task.m, task.n) < 32 || task.is_empty())
      return "the copies cannot pay with fewer than 32 rows or columns";
    if (2 * compulsory_bytes(task) > max_bytes ||
        task.multiply_adds() / static_cast<double>(std::min(task.m, task.n)) > max_bytes / 16)
      return "the copies would take over 512 MiB";
    return pieces_reject(task);
  }

  void list(const Request& request, Candidates& candidates) const override {
    const Task& task = request.task;
    const Candidate own{.family = this,
                        .configuration = Configuration(max_blocks(request)),
                        .seconds = own_seconds(task, {}, h100_costs),
                        .workspace_bytes = RealProduct(task).bytes()};
    for (const Candidate& inner : request.delegate(subproblem(task, own), own.workspace_bytes))
      candidates.emplace_back(own.around(inner)).order = varying_order;
  }

  [[nodiscard]] double own_seconds(const Task& task, const Configuration& /*configuration*/,
                                   const Costs& costs) const override {
    const RealProduct product(task);
    const auto copied = static_cast<double>(product.bytes() - Reduction::bytes(task, 1));
    return 1e-6 * (costs.passes.real_parts_launch * (product.copies_a ? 2 : 1) +
                   costs.passes.per_megabyte_of_real_parts * 1e-6 * copied) +
           Reduction::seconds(task, 1, costs.passes);
  }

  [[nodiscard]] Task subproblem(const Task& task, const Candidate& /*candidate*/) const override {
    Task inner;
    static_cast<Geometry&>(inner) = RealProduct(task).geometry_for(task);
    inner.numerics = task.numerics;
    return inner;
  }

  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& /*candidate*/) const override {
    return {{"real_parts", {}}, Reduction::source(task)};
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return std::make_unique<RealKernel>(gpu(), task, gpu().load(sources(task, candidate).front()),
                                        candidate.configuration.as<int>(), candidate.build_inner(task));
  }
};

}  // namespace

std::unique_ptr<Family> make_real_adapter(Gpu& gpu) { return std::make_unique<RealAdapter>(gpu); }

}  // namespace gemmsmith::detail::cuda
