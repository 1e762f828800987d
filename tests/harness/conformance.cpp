#include "tests/harness/conformance.hpp"

#include <fmt/core.h>

#include <regex>
#include <utility>

#include "gemmsmith/weights.hpp"
#include "oracle/device_fixture.hpp"
#include "problem/task.hpp"
#include "support/environment.hpp"
#include "support/integers.hpp"
#include "tests/harness/fixtures.hpp"

namespace gemmsmith::test {
namespace {

/// Few processors give a small product several waves, and a ragged last one.
constexpr Limits few_processors{.processors = 6};

}  // namespace

std::string variant_of(const std::string& kernel) {
  std::string variant = kernel.substr(kernel.rfind('/') + 1);
  for (const char* setting : {"-streamk", "-split", "-band", "-hilbert", "-lead", "-lanes"})
    variant = variant.substr(0, variant.find(setting));
  // The multistage kernel takes the size of its cluster at run time.
  if (!variant.starts_with("hopper") && variant.find("-clusterk") != std::string::npos) variant.pop_back();
  return variant;
}

Conformance::Conformance(Device device, const Form& form)
    : device_(std::move(device)),
      form_(form),
      takes_all_(device_.kind() == Device::Kind::cpu ||
                 (form.is_principal && device_.kind() == Device::Kind::opencl && !is_emulated(device_)) ||
                 detail::text_variable("GEMMSMITH_TEST_EXHAUSTIVE")) {}

bool Conformance::is_sampled(const std::string& kernel) const {
  const std::string variant = variant_of(kernel);
  // The general OpenCL kernel is the tiled one, and opencl_kernel_test.cpp runs the others where compiling is slow.
  if (!takes_all_ && device_.kind() == Device::Kind::opencl) {
    return variant.starts_with("general") || (!is_emulated(device_) && is_in_sample(form_.name() + variant, 12));
  }
  if (takes_all_) return true;
  // Compiling is slow, and the principal form covers each variant in which no adapter but swap has a part.
  std::uint64_t one_in = variant.starts_with("hopper") ? (kernel.starts_with("split") ? 3 : 24) : 1;
  if (variant.starts_with("mma") || variant.starts_with("direct")) one_in = 3;
  if (salt_ != form_.name())
    one_in *= variant.starts_with("general") ? 1 : 3;  // Each shape of a formula is compiled apart.
  if (form_.is_principal && salt_ == form_.name() &&
      (kernel.starts_with("swap/") || kernel.find('/') == std::string::npos))
    one_in = 1;
  return is_in_sample(salt_ + variant, one_in);
}

std::vector<Plan> Conformance::plans_for(const Case& one, const std::string& part) const {
  std::vector<Explanation::Candidate> candidates = explain(device_, one.problem, one.limits).candidates;
  const std::string planned = part.empty() && !is_emulated(device_) ? candidates.front().kernel : "";
  std::erase_if(candidates, [&](const auto& candidate) {
    return candidate.kernel.find(part) == std::string::npos ||
           (candidate.kernel != planned && !is_sampled(candidate.kernel));
  });
  return oracle::plan_each(device_, one.problem, candidates, one.limits);
}

void Conformance::run(const std::vector<Plan>& plans, const Case& one, oracle::Data data) {
  oracle::DeviceFixture fixture(device_, oracle::Inputs(one.problem, one.alpha, one.beta, data, runs_, one.spread));
  for (const Plan& plan : plans) {
    ++runs_;
    if (const oracle::Verdict verdict = fixture.check(plan); !verdict.is_right()) {
      std::string ends;
      for (const oracle::Slice& group : fixture.inputs().groups)
        ends += fmt::format("{} {}", ends.empty() ? " and ends" : "", group.end);
      faults_.push_back(fmt::format("{} on {} with alpha {} and beta {}{}: {}", plan.kernel(),
                                    describe(detail::normalise(one.problem, 1)), one.alpha.real(), one.beta.real(),
                                    ends, verdict.fault));
    }
  }
}

void Conformance::check(const Case& one, const std::string& part) {
  const std::vector<Plan> plans = plans_for(one, part);
  for (const oracle::Data data : {oracle::Data::random, oracle::Data::small_integers}) run(plans, one, data);
}

void Conformance::check_experts(const ExpertForm& experts, std::span<const ExpertForm::Size> sizes) {
  using enum oracle::Spread;
  salt_ = experts.name;
  for (const ExpertForm::Size& size : sizes) {
    Case one{.problem = experts.sized(size, packer_of(device_)), .limits = size.is_aligned ? Limits{} : few_processors};
    std::vector<Plan> plans = plans_for(one);
    // Most of a CPU's candidates differ only in the sizes of their blocks.
    for (std::size_t index = plans.size(); index-- > 6 && device_.kind() == Device::Kind::cpu;) {
      if (!is_in_sample(salt_ + plans[index].kernel(), 8))
        plans.erase(plans.begin() + static_cast<std::ptrdiff_t>(index));
    }
    one.spread = skewed;
    run(plans, one, oracle::Data::random);
    // Every element of a large product is costly to check, so the other spreads are left to the small ones.
    const bool is_small = size.lines < 100;
    one.spread = is_small || size.is_aligned ? malformed : all_in_one;
    one.alpha = -2.0;
    one.beta = one.problem.epilogue.gate ? 0.0 : 1.0;
    run(plans, one, oracle::Data::small_integers);
    if (one.problem.grouping == Grouping::none || !is_small) continue;
    one.spread = size.is_aligned ? all_in_one : with_nans;
    one.beta = 0.0;
    run(plans, one, oracle::Data::random);
  }
}

void Conformance::check_tile_edges() {
  const std::regex pattern("-([0-9]+)x([0-9]+)");
  std::set<std::array<std::string, 3>> tiles;
  for (const auto& candidate : explain(device_, form_.padded(512, 512, 512)).candidates) {
    std::smatch match;
    if (is_sampled(candidate.kernel) && std::regex_search(candidate.kernel, match, pattern))
      tiles.insert({match[0], match[1], match[2]});
  }
  for (const auto& [part, rows, columns] : tiles) {
    for (const std::int64_t offset : {-1, 0, 1}) {
      check({form_.padded(std::stoi(rows) + offset, std::stoi(columns) + offset, 64 + offset)}, part);
      if (offset != 0)
        check({form_.padded(2 * std::stoi(rows) + offset, 2 * std::stoi(columns) + 4 - 4 * offset, 256 - offset), 1.0,
               1.0},
              part);
    }
  }
}

void Conformance::check_shapes() {
  for (const auto& [m, n, k] : std::vector<std::array<std::int64_t, 3>>{
           {0, 5, 3}, {5, 0, 3}, {1, 1, 1}, {1, 264, 200}, {264, 1, 200}, {70, 72, 1}, {9, 16, 6000}}) {
    check({form_.padded(m, n, k)});
  }
  check({form_.padded(3, 5, 7, {0})});
  check({.problem = form_.padded(530, 280, 330), .limits = few_processors});
  check({.problem = form_.padded(100, 90, 300), .limits = {.workspace_bytes = 0, .processors = 1}});
  if (device_.kind() != Device::Kind::cuda) return;
  // Slender, tiny and deep products have kernels of their own.
  check({form_.padded(3000, 3, 5)});
  check({form_.tight(2, 2100, 37), 1.0, 1.0});
  check({form_.tight(4, 4, 4, {700})});
  check({form_.padded(3, 6, 40000)});
  // Clusters of four are offered only for one well-filled wave.
  for (const int processors : {16, 32})
    check({.problem = form_.padded(500, 270, 650), .limits = {.processors = processors}}, "-cluster");
}

void Conformance::check_scalars() {
  const bool is_complex = oracle::format_of(form_.d).is_complex;
  const Scalar alpha(-2, is_complex ? 1 : 0);
  const Scalar beta(0.5, is_complex ? -1 : 0);
  // Operands that must not be read hold NaN.
  check({form_.padded(70, 72, 0), alpha, beta});
  check({form_.padded(70, 72, 0), alpha, 0.0});
  check({form_.padded(70, 72, 40), 0.0, beta});
  check({form_.padded(140, 72, 600), alpha, beta, few_processors});

  Problem problem = form_.padded(70, 72, 40);
  problem.c = Layout::column_major(form_.d, 75);
  problem.c->conjugate = problem.a.conjugate = is_complex;
  check({problem, alpha, beta});
  problem.c = Layout::row_major(form_.d, 0);
  problem.b.conjugate = is_complex;
  problem.b_is_constant = true;
  check({problem, alpha, beta});
}

void Conformance::check_strides() {
  check({form_.tight(3, 5, 7)});
  check({form_.tight(131, 77, 67), 1.0, 1.0});
  for (Layout Problem::* const operand : {&Problem::a, &Problem::b, &Problem::d}) {
    Problem shifted = form_.padded(70, 72, 72);
    (shifted.*operand).alignment = bits_of((shifted.*operand).type) / 8;
    check({shifted, 1.0, 1.0});
    for (const auto& [rows, columns] : {std::pair{-1, 1}, std::pair{3, -3}}) {
      Problem stepped = form_.padded(70, 72, 40);
      (stepped.*operand).row_stride *= rows;
      (stepped.*operand).column_stride *= columns;
      check({stepped, 1.0, 1.0});
    }
  }
  Problem broadcast = form_.padded(70, 72, 40);
  broadcast.a.row_stride = broadcast.b.column_stride = 0;
  check({broadcast});
}

void Conformance::check_batches() {
  check({form_.padded(70, 40, 270, {5}), 1.0, 1.0, few_processors});
  Problem problem = form_.padded(17, 24, 40, {2, 3, 2, 3});
  problem.a.batch_strides[1] = problem.b.batch_strides[0] = problem.b.batch_strides[3] = 0;
  problem.a.batch_strides[2] *= -1;
  problem.d.batch_strides[3] *= -1;
  check({problem, 2.0, -1.0});
  check({form_.tight(5, 3, 7, {1, 4})});
}

void Conformance::check_triangles() {
  // The kernels are compiled anew for each triangle, so a form takes one.
  const Triangle triangle = detail::hash_bytes(form_.name()) % 2 == 0 ? Triangle::lower : Triangle::upper;
  salt_ = name_of(triangle);
  for (const bool is_mirrored : {false, true}) {
    for (Problem problem : {form_.padded(530, 530, 72), form_.padded(37, 37, 1100, {2})}) {
      problem.d_triangle = triangle;
      problem.d_is_mirrored = is_mirrored;
      check({problem, 2.0, is_mirrored ? 0.0 : 1.0, few_processors});
    }
  }
  salt_ = form_.name();
}

void Conformance::check_formula(const FormulaForm& formula) {
  salt_ = formula.name;
  const auto sized = [&](std::int64_t m, std::int64_t n, std::int64_t k, const Batch& batch = {}) {
    Problem problem = formula.padded(m, n, k, batch);
    if (formula.packs_b) problem.b = best_layouts(device_, problem, Weights::packed).b;
    return problem;
  };
  check({sized(131, 263, 300)});
  check({sized(3, 77, 513), -2.0, 1.0});
  check({sized(16, 136, 1280)});
  check({sized(21, 19, 150, {2, 2}), 1.0, -1.0, few_processors});
  // Deep enough to split.
  check({.problem = sized(9, 18, 4400), .limits = few_processors});
  check({sized(21, 19, 150), 0.0, 2.0});
  // Each of these compiles another variant for a GPU.
  if (device_.kind() != Device::Kind::cpu) return;
  check({sized(1, 1, 1)});
  check({sized(1, 300, 470)});
  check({sized(41, 2, 130)});
  check({sized(7, 9, 0), 1.0, 1.0});
  check({sized(0, 9, 7)});
}

void Conformance::check_pointer_arrays() {
  const auto through_pointers = [](Layout layout, BatchStrides entries) {
    layout.pointer_array = true;
    layout.batch_strides = entries;
    return layout;
  };
  Problem all = form_.padded(70, 40, 270, {5});
  for (Layout* layout : {&all.a, &all.b, &all.d}) *layout = through_pointers(*layout, {1});
  check({all, 2.0, 1.0, few_processors});

  Problem mixed = form_.padded(17, 24, 40, {2, 3});
  mixed.b = through_pointers(mixed.b, {0, -2});
  mixed.c = through_pointers(mixed.d, {1, 2});
  check({mixed, 1.0, -1.0});

  Problem single = form_.tight(5, 3, 7);
  single.a = through_pointers(single.a, {});
  single.d = through_pointers(single.d, {});
  single.a.alignment = bits_of(single.a.type) / 8;
  check({single});
}

}  // namespace gemmsmith::test
