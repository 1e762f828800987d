#include "backend/swap_adapter.hpp"

#include <utility>

#include "problem/types.hpp"

namespace gemmsmith::detail {
namespace {

class SwappedKernel final : public Kernel {
 public:
  explicit SwappedKernel(std::unique_ptr<Kernel> inner) : inner_(std::move(inner)) {}

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    Arguments exchanged = arguments;
    std::swap(exchanged.a, exchanged.b);
    inner_->run(transposed(geometry), exchanged);
  }

 private:
  std::unique_ptr<Kernel> inner_;
};

class SwapAdapter final : public Family {
 public:
  [[nodiscard]] std::string_view name() const override { return "swap"; }
  [[nodiscard]] Features features() const override {
    return dense_features.with(elementwise_features)
        .with({Feature::triangle, Feature::mirror, Feature::groups, Feature::gather, Feature::gate,
               Feature::output_scale, Feature::pieces, Feature::skip_flag});
  }
  [[nodiscard]] std::string_view rejects(const Task& /*task*/) const override { return {}; }
  [[nodiscard]] std::string describe(const Configuration& /*configuration*/) const override { return {}; }

  void list(const Request& request, Candidates& candidates) const override {
    // The parts of a complex product, and the products of pieces, are added in turn, so a swap changes the bits.
    const Task& task = request.task;
    if (task.numerics.reproducibility == Reproducibility::invariant &&
        (facts(task.d.type).is_complex || task.is_in_pieces))
      return;
    for (const Candidate& inner : request.delegate(transposed(request.task))) {
      // In a tie, the product stays as the caller gave it.
      candidates.push_back(Candidate{.family = this, .seconds = 1e-4 * inner.seconds}.around(inner));
    }
  }

  [[nodiscard]] Task subproblem(const Task& task, const Candidate& /*candidate*/) const override {
    return transposed(task);
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return std::make_unique<SwappedKernel>(candidate.build_inner(task));
  }
};

}  // namespace

std::unique_ptr<Family> make_swap_adapter() { return std::make_unique<SwapAdapter>(); }

}  // namespace gemmsmith::detail
