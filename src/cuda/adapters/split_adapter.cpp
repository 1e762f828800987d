// The adapter that cuts f32 factors into three bf16 pieces, for a Hopper family of its own that multiplies them.
#include "cuda/adapters/copying_adapter.hpp"
#include "problem/types.hpp"

namespace gemmsmith::detail::cuda {
namespace {

class SplitAdapter final : public CopyingAdapter {
 public:
  explicit SplitAdapter(Gpu& gpu) : CopyingAdapter(gpu), of_pieces_(make_hopper_family(gpu, true)) {}

  [[nodiscard]] std::string_view name() const override { return "split"; }
  [[nodiscard]] std::string describe(const Configuration& /*configuration*/) const override { return {}; }

  [[nodiscard]] Features features() const override { return dense_features; }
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

std::unique_ptr<Family> make_split_adapter(Gpu& gpu) { return std::make_unique<SplitAdapter>(gpu); }

}  // namespace gemmsmith::detail::cuda
