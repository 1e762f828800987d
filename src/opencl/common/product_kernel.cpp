#include "opencl/common/product_kernel.hpp"

#include <bit>

#include "opencl/common/operands.hpp"
#include "problem/types.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::opencl {
namespace {

constexpr std::string_view first_pass = "auxiliary_outputs";
constexpr std::string_view last_pass = "add_parts";

/// A number as the bits of a type's real part.
unsigned long bits_as(DType type, double number) {
  if (is_integer(type)) return static_cast<unsigned long>(whole_parameter(number));
  return facts(type).is_double ? std::bit_cast<unsigned long>(number)
                               : std::bit_cast<unsigned>(static_cast<float>(number));
}

/// Null for a formula without auxiliary operands and post-ops.
Owned upload_entries(const Context& context, const Task& task) {
  const DType type = epilogue_type(task);
  std::vector<FormulaEntry> entries;
  entries.reserve(task.formula.auxiliaries.size() + task.formula.post_ops.size());
  for (const Auxiliary& auxiliary : task.formula.auxiliaries)
    entries.push_back({strided(auxiliary.layout), auxiliary.group_rows, auxiliary.group_columns, 0, 0});
  for (const NormalPostOp& post_op : task.formula.post_ops)
    entries.push_back({{}, 1, 1, bits_as(type, post_op.alpha), bits_as(type, post_op.beta)});
  if (const auto& gate = task.formula.gate_gradient) {
    entries.push_back({{}, 1, 1, bits_as(type, gate->alpha), 0});
    entries.push_back({{}, 1, 1, bits_as(type, gate->limit), bits_as(type, gate->offset)});
  }
  if (entries.empty()) return nullptr;
  return runtime().buffer(context.handle(), CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, std::span(entries).size_bytes(),
                          entries.data());
}

class ProductKernel final : public Kernel {
 public:
  ProductKernel(Context& context, const Task& task, const Settings& settings, const KernelSource& main)
      : main_(context.load(main)),
        settings_(settings),
        auxiliaries_(task.formula.auxiliaries),
        value_type_(epilogue_type(task)) {
    for (const KernelSource& helper : helper_sources(task, settings, context.hardware())) {
      (helper.name() == first_pass ? auxiliary_outputs_ : add_parts_) = &context.load(helper);
    }
    entries_ = upload_entries(context, task);
  }

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    const Product product = product_of(geometry, arguments);
    // A buffer that is not read may be anything, and the driver would still look at it.
    const auto if_read = [](bool is_read, const void* buffer) { return is_read ? buffer : nullptr; };
    const std::array<const void*, 6> buffers{if_read(product.k != 0, arguments.a.base),
                                             if_read(product.k != 0, arguments.b.base),
                                             if_read(product.reads_c != 0, arguments.c.base),
                                             arguments.d.base,
                                             if_read(product.parts != 1, arguments.workspace.base),
                                             entries_.get()};
    std::array<Argument, 1 + buffers.size() + 2 * max_auxiliaries> list;
    std::size_t count = 0;
    list[count++] = Argument::of(product);
    for (const void* const& buffer : buffers) list[count++] = Argument::of(buffer);
    std::array<std::pair<const void*, unsigned long>, max_auxiliaries> auxiliaries;
    for (std::size_t index = 0; index < auxiliaries_.size(); ++index) {
      const Auxiliary& auxiliary = auxiliaries_[index];
      const AuxiliaryData& data = arguments.auxiliaries[index];
      auxiliaries[index] = {
          if_read(!auxiliary.on_host && (product.k != 0 || !describes_an_input(auxiliary.role)), data.memory.base),
          auxiliary.on_host ? bits_as(is_integer(auxiliary.layout.type) ? DType::s32 : value_type_, data.value)
                            : data.memory.offset};
      list[count++] = Argument::of(auxiliaries[index].first);
      list[count++] = Argument::of(auxiliaries[index].second);
    }

    const auto launch = [&](const Function& function, std::int64_t groups) {
      function.launch(arguments.stream, std::min<std::int64_t>(groups, settings_.max_groups),
                      std::span(list).first(count));
    };
    const std::int64_t matrices = product.extents.matrices;
    if (auxiliary_outputs_ != nullptr)
      launch(*auxiliary_outputs_, matrices * divide_up(std::max(product.m, product.n), auxiliary_outputs_->items()));
    launch(main_, tile_slots(geometry, settings_.shape) * product.parts);
    if (product.parts != 1) launch(*add_parts_, matrices * divide_up(product.m * product.n, add_parts_->items()));
  }

 private:
  [[nodiscard]] Product product_of(const Geometry& geometry, const Arguments& arguments) const {
    const bool splits_at_fixed_parts = settings_.part_depth != 0 && settings_.parts != 1;
    const std::int64_t part_depth = splits_at_fixed_parts
                                        ? settings_.part_depth
                                        : round_up(divide_up(geometry.k, settings_.parts), settings_.shape.depth);
    return {.m = geometry.m,
            .n = geometry.n,
            .k = geometry.k,
            .extents = extents_of(geometry.batch),
            .a = strided(geometry.a, arguments.a.offset),
            .b = strided(geometry.b, arguments.b.offset),
            .c = strided(geometry.c, arguments.c.offset),
            .d = strided(geometry.d, arguments.d.offset),
            .alpha = {bits_as(value_type_, arguments.alpha.real()), bits_as(value_type_, arguments.alpha.imag())},
            .beta = {bits_as(value_type_, arguments.beta.real()), bits_as(value_type_, arguments.beta.imag())},
            .reads_c = arguments.beta != 0.0 ? 1 : 0,
            .seed = arguments.seed,
            .band = settings_.band,
            .parts = geometry.k == 0 ? 1 : divide_up(geometry.k, part_depth),
            .part_depth = part_depth,
            .workspace_offset = static_cast<long>(arguments.workspace.offset),
            .chain_depth = settings_.part_depth == 0 ? part_depth : settings_.part_depth,
            .stored_rows = geometry.a_stored_rows,
            .stored_columns = geometry.b_stored_columns};
  }

  const Function& main_;
  const Function* auxiliary_outputs_ = nullptr;
  const Function* add_parts_ = nullptr;
  Settings settings_;
  std::vector<Auxiliary> auxiliaries_;
  DType value_type_;
  Owned entries_;
};

}  // namespace

std::int64_t tile_slots(const Geometry& geometry, const Shape& shape) {
  const std::int64_t rows = divide_up(geometry.m, shape.tile_m);
  const std::int64_t columns = divide_up(geometry.n, shape.tile_n);
  const std::int64_t matrices = geometry.batch.count();
  if (geometry.grouping == Grouping::m) return (rows + matrices) * columns;
  return geometry.grouping == Grouping::n ? rows * (columns + matrices) : rows * columns * matrices;
}

std::size_t workspace_bytes(const Task& task, const Settings& settings) {
  if (settings.parts == 1) return 0;
  return static_cast<std::size_t>(task.m * task.n * task.batch.count() * settings.parts * bytes_of(compute_type(task)));
}

std::vector<KernelSource> helper_sources(const Task& task, const Settings& settings, const Hardware& hardware) {
  const int items = std::min(hardware.max_items, 128);
  std::vector<KernelSource> sources;
  if (task.formula.has_early_outputs()) sources.push_back(product_source(first_pass, items, task, hardware));
  if (settings.parts != 1) sources.push_back(product_source(last_pass, items, task, hardware));
  return sources;
}

std::unique_ptr<Kernel> make_product_kernel(Context& context, const Task& task, const Settings& settings,
                                            const KernelSource& main) {
  return std::make_unique<ProductKernel>(context, task, settings, main);
}

}  // namespace gemmsmith::detail::opencl
