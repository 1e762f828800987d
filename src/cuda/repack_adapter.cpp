// Adapters that copy A or B into the workspace, in a type and layout that a fast family accepts.
#include <algorithm>
#include <optional>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "cuda/alignment.hpp"
#include "cuda/catalog.hpp"
#include "cuda/factor_tables.hpp"
#include "cuda/operand_copy.hpp"

namespace gemmsmith::detail::cuda {
namespace {

struct RepackSettings {
  CopyForm a;
  CopyForm b;
  int max_blocks;
};

/// The copies of one product, which lie at the start of the workspace.
struct Copies {
  std::optional<OperandCopy> a;
  std::optional<OperandCopy> b;

  Copies(const Geometry& geometry, const RepackSettings& settings) {
    if (settings.a.is_copied) a.emplace(geometry.a, geometry.m, geometry.k, geometry.batch, settings.a);
    if (settings.b.is_copied) b.emplace(transposed(geometry.b), geometry.n, geometry.k, geometry.batch, settings.b);
  }

  [[nodiscard]] std::size_t a_bytes() const { return a ? a->bytes() : 0; }
  [[nodiscard]] std::size_t bytes() const { return a_bytes() + (b ? b->bytes() : 0); }

  void substitute(Geometry& geometry) const {
    if (a) geometry.a = a->lines();
    if (b) geometry.b = transposed(b->lines());
    if (a) geometry.k = a->depth();
  }
};

/// A run may give batch strides to an operand that was planned as a broadcast. A plain product then takes one matrix at
/// a time. Parts of a formula concern the whole batch, so with one there is room for every matrix.
std::size_t room_for(const Task& task, const RepackSettings& settings) {
  Geometry largest = static_cast<const Geometry&>(task);
  if (!task.is_plain()) largest.a.batch_strides = largest.b.batch_strides = {1, 1, 1, 1};
  return Copies(largest, settings).bytes();
}

Arguments arguments_of_matrix(const Geometry& geometry, Arguments arguments, std::int64_t index) {
  const auto move = [&](auto& memory, const Layout& layout) {
    const int unit = layout.pointer_array ? int{sizeof(void*)} : bytes_of(layout.type);
    memory = address(memory) + batch_offset(geometry.batch, layout.batch_strides, index) * unit;
  };
  move(arguments.a, geometry.a);
  move(arguments.b, geometry.b);
  if (arguments.beta != 0.0) move(arguments.c, geometry.c);
  move(arguments.d, geometry.d);
  return arguments;
}

class RepackedKernel final : public Kernel {
 public:
  RepackedKernel(Gpu& gpu, const Task& task, const RepackSettings& settings, std::unique_ptr<Kernel> inner)
      : settings_(settings), planned_(task, settings), room_(room_for(task, settings)), inner_(std::move(inner)) {
    if (planned_.a) copy_a_ = gpu.load(planned_.a->source());
    if (planned_.b) copy_b_ = gpu.load(planned_.b->source());
  }

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    const Copies copies = resized(geometry);
    if (copies.bytes() <= room_) {
      copy_and_multiply(copies, geometry, arguments);
      return;
    }

    Geometry single = geometry;
    single.batch = {};
    for (std::int64_t index = 0; index < geometry.batch.count(); ++index) {
      copy_and_multiply(resized(single), single, arguments_of_matrix(geometry, arguments, index));
    }
  }

 private:
  [[nodiscard]] Copies resized(const Geometry& geometry) const {
    Copies copies = planned_;
    if (copies.a) copies.a->resize(geometry.a, geometry.m, geometry.k, geometry.batch);
    if (copies.b) copies.b->resize(transposed(geometry.b), geometry.n, geometry.k, geometry.batch);
    return copies;
  }

  void copy_and_multiply(const Copies& copies, Geometry geometry, Arguments arguments) const {
    std::byte* const start = address(arguments.workspace);
    if (copies.a && copy_a_)
      arguments.a = copies.a->launch(*copy_a_, arguments.a, start, settings_.max_blocks, arguments.stream);
    if (copies.b && copy_b_)
      arguments.b =
          copies.b->launch(*copy_b_, arguments.b, start + copies.a_bytes(), settings_.max_blocks, arguments.stream);
    arguments.workspace = start + room_;
    copies.substitute(geometry);
    inner_->run(geometry, arguments);
  }

  RepackSettings settings_;
  Copies planned_;
  std::size_t room_;
  std::optional<Function> copy_a_;
  std::optional<Function> copy_b_;
  std::unique_ptr<Kernel> inner_;
};

class CopyingAdapter : public CudaFamily {
 public:
  using CudaFamily::CudaFamily;

  [[nodiscard]] Task subproblem(const Task& task, const Candidate& candidate) const override {
    const auto settings = candidate.configuration.as<RepackSettings>();
    Task inner = task;
    Copies(task, settings).substitute(inner);
    inner.a_is_constant = task.a_is_constant && !settings.a.is_copied;
    inner.b_is_constant = task.b_is_constant && !settings.b.is_copied;
    if (inner.a.type != DType::f32) inner.numerics.math = Math::strict;
    return inner;
  }

  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& candidate) const override {
    const Copies copies(task, candidate.configuration.as<RepackSettings>());
    std::vector<KernelSource> sources;
    if (copies.a) sources.push_back(copies.a->source());
    if (copies.b) sources.push_back(copies.b->source());
    return sources;
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return std::make_unique<RepackedKernel>(
        gpu(), task, candidate.configuration.as<RepackSettings>(),
        candidate.inner->family->build(subproblem(task, candidate), *candidate.inner));
  }

 protected:
  /// Lists the candidates that start with these copies.
  void wrap(Request request, CopyForm a, CopyForm b, bool tuning_only, Candidates& candidates) const {
    const Task& task = request.task;
    // The inner kernel would sum the lines of the copies.
    const bool sums_lines =
        task.formula.find(Role::a_row_sums) != nullptr || task.formula.find(Role::b_column_sums) != nullptr;
    if ((!a.is_copied && !b.is_copied) || (sums_lines && (a.type != task.a.type || b.type != task.b.type))) return;
    const RepackSettings settings{a, b, max_blocks(request)};
    const Copies copies(task, settings);
    const std::size_t room = room_for(task, settings);
    if (!(copies.a ? copies.a->is_possible() : true) || !(copies.b ? copies.b->is_possible() : true)) return;
    const Candidate own{.family = this, .configuration = Configuration(settings)};
    const double seconds =
        (copies.a ? copies.a->seconds(hardware()) : 0) + (copies.b ? copies.b->seconds(hardware()) : 0);
    // A copy that loses bits changes the result, so it has an order of its own. Applying this twice undoes it.
    const bool narrows = bytes_of(a.type) < bytes_of(request.task.a.type);
    const auto toggled = [&](SummationOrder order) {
      return narrows && order != varying_order ? order ^ mix(a.is_split ? 2 : 1, static_cast<std::uint64_t>(a.type))
                                               : order;
    };
    request.required_order = toggled(request.required_order);
    for (const Candidate& inner : request.delegate(subproblem(request.task, own), room)) {
      candidates.push_back({.family = this,
                            .configuration = own.configuration,
                            .seconds = seconds + inner.seconds,
                            .workspace_bytes = room + inner.workspace_bytes,
                            .order = toggled(inner.order),
                            .tuning_only = tuning_only || inner.tuning_only,
                            .inner = std::make_shared<const Candidate>(inner)});
    }
  }
};

/// The narrowest type that a fast family takes, and that holds every value of both factors.
DType common_type(const Task& task) {
  const DType compute = compute_type(task);
  if (compute != DType::f32) return compute;
  const auto is_held_by = [](DType half, DType type) { return type == half || bytes_of(type) == 1; };
  for (const DType half : {DType::bf16, DType::f16}) {
    if (is_held_by(half, task.a.type) && is_held_by(half, task.b.type)) return half;
  }
  return compute;
}

/// Pads, transposes and converts.
class RepackAdapter final : public CopyingAdapter {
 public:
  using CopyingAdapter::CopyingAdapter;

  [[nodiscard]] std::string_view name() const override { return "repack"; }

  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (hardware().capability < 80) return "no fast family runs before sm_80";
    if (task.a.packing != 0 || is_four_bits(task.a.type) || (is_four_bits(task.b.type) && task.b.packing == 0))
      return "it reads no packed or 4-bit operand";
    if (is_integer(compute_type(task)) && !(is_int8(task.a.type) && is_int8(task.b.type)))
      return "tensor cores take integers of 8 bits only";
    return task.k == 0 ? "there is nothing to copy" : "";
  }

  void list(const Request& request, Candidates& candidates) const override {
    const Task& task = request.task;
    const Layout& rows = task.a;
    const Layout columns = transposed(task.b);
    const bool is_hopper = hardware().capability == 90;
    const auto is_unfit = [&](const Layout& lines, DType type) {
      return lines.type != type ||
             (lines.pointer_array && is_hopper && (bytes_of(type) <= 2 || task.numerics.math >= Math::tf32));
    };
    const auto turned = [&](const Layout& lines, DType type, bool is_k_major) {
      return CopyForm{is_unfit(lines, type) || !has_aligned_rows(is_k_major ? lines : transposed(lines)), type,
                      is_k_major};
    };
    if (columns.packing != 0) {
      wrap(request, turned(rows, rows.type, true), {false, columns.type, true}, false, candidates);
      return;
    }
    if ((is_int8(rows.type) && is_int8(columns.type)) || (is_hopper && is_fp8(rows.type) && is_fp8(columns.type))) {
      wrap(request, turned(rows, rows.type, true), turned(columns, columns.type, true), false, candidates);
      return;
    }

    const auto as_it_lies = [&](DType type) {
      const auto form = [&](const Layout& lines, std::int64_t count) {
        const bool is_k_major =
            count < 8 || (task.k >= 8 && std::abs(lines.column_stride) <= std::abs(lines.row_stride));
        return CopyForm{is_unfit(lines, type) || !has_aligned_rows_or_columns(lines), type, is_k_major};
      };
      return std::pair{form(rows, task.m), form(columns, task.n)};
    };
    const DType common = common_type(task);
    const auto least = as_it_lies(common);
    wrap(request, least.first, least.second, false, candidates);
    const auto wrap_turned = [&](bool is_k_major, bool tuning_only) {
      const CopyForm a = turned(rows, common, is_k_major);
      const CopyForm b = turned(columns, common, is_k_major);
      if (!a.is_same_as(least.first) || !b.is_same_as(least.second)) wrap(request, a, b, tuning_only, candidates);
    };
    if (common == DType::f32 && task.numerics.math >= Math::tf32) {
      if (is_hopper) wrap_turned(true, false);  // WGMMA transposes only 16-bit types.
      if (task.numerics.math == Math::tf32) return;
      const auto narrowed = as_it_lies(task.numerics.math == Math::bf16 ? DType::bf16 : DType::f16);
      wrap(request, narrowed.first, narrowed.second, false, candidates);
    } else if (request.is_exhaustive && (common == DType::f32 || common == DType::c64)) {
      wrap_turned(false, true);  // Spares the ordinary units from transposing every tile as they load it.
    }
  }

  [[nodiscard]] std::string describe(const Configuration& configuration) const override {
    const auto [a, b, unused] = configuration.as<RepackSettings>();
    std::string text(name_of(a.is_copied ? a.type : b.type));
    if (a.is_copied) text += a.is_k_major ? "-arow" : "-acol";
    if (b.is_copied) text += b.is_k_major ? "-bcol" : "-brow";
    return text;
  }
};

/// Cuts f32 factors into three bf16 pieces, for a Hopper family of its own that knows how to multiply them.
class SplitAdapter final : public CopyingAdapter {
 public:
  explicit SplitAdapter(Gpu& gpu) : CopyingAdapter(gpu), of_pieces_(make_hopper_family(gpu, true)) {}

  [[nodiscard]] std::string_view name() const override { return "split"; }
  [[nodiscard]] std::string describe(const Configuration& /*configuration*/) const override { return {}; }

  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (hardware().capability != 90) return "it needs a Hopper GPU";
    if (task.numerics.math != Math::split || compute_type(task) != DType::f32)
      return "it needs f32 and the math mode split";
    if (task.a.packing != 0 || task.b.packing != 0) return "it reads no packed operand";
    return task.k < 128 ? "a sum of fewer than 128 terms is more accurate in plain f32" : "";
  }

  void list(const Request& request, Candidates& candidates) const override {
    constexpr CopyForm pieces{.is_copied = true, .type = DType::bf16, .is_k_major = true, .is_split = true};
    Request redirected = request;
    redirected.families = {&of_pieces_, 1};
    wrap(redirected, pieces, pieces, false, candidates);
  }

 private:
  std::unique_ptr<Family> of_pieces_;
};

}  // namespace

std::unique_ptr<Family> make_repack_adapter(Gpu& gpu) { return std::make_unique<RepackAdapter>(gpu); }
std::unique_ptr<Family> make_split_adapter(Gpu& gpu) { return std::make_unique<SplitAdapter>(gpu); }

}  // namespace gemmsmith::detail::cuda
