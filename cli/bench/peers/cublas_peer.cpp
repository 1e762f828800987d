// cuBLASLt, with a workspace of 32 MiB.
#include <fmt/core.h>

#include <algorithm>

#include "cli/bench/peers/cublas_formula.hpp"
#include "cli/bench/peers/gate_pass.hpp"
#include "cli/bench/peers/peer.hpp"
#include "problem/types.hpp"
#include "support/shared_library.hpp"

namespace gemmsmith::cli {
namespace {

using namespace cublaslt;
using Object = std::shared_ptr<void>;

constexpr std::size_t workspace_bytes = std::size_t{32} << 20U;

std::optional<Data> data_of(DType type) {
  constexpr auto pairs = std::to_array<std::pair<DType, Data>>({{DType::f32, Data::f32},
                                                                {DType::f64, Data::f64},
                                                                {DType::f16, Data::f16},
                                                                {DType::bf16, Data::bf16},
                                                                {DType::c64, Data::c64},
                                                                {DType::c128, Data::c128},
                                                                {DType::e4m3, Data::e4m3},
                                                                {DType::e5m2, Data::e5m2},
                                                                {DType::s8, Data::s8},
                                                                {DType::s32, Data::s32}});
  const auto* const found = std::ranges::find(pairs, type, &std::pair<DType, Data>::first);
  return found == pairs.end() ? std::nullopt : std::optional(found->second);
}

/// `split` promises the accuracy of strict f32, so that is its peer.
Compute compute_of(const Problem& problem) {
  if (problem.a.type == DType::s8) return Compute::s32;
  if (problem.a.type == DType::f64 || problem.a.type == DType::c128) return Compute::f64;
  if (problem.a.type != DType::f32 || !detail::permits_tf32(problem.numerics.math)) return Compute::f32;
  if (problem.numerics.math == Math::tf32) return Compute::f32_as_tf32;
  return problem.numerics.math == Math::bf16 ? Compute::f32_as_bf16 : Compute::f32_as_f16;
}

Operation operation_of(const BlasProblem::Input& input) {
  if (input.operation == 'N') return Operation::none;
  return input.operation == 'T' ? Operation::transpose : Operation::conjugate_transpose;
}

class CublasPeer final : public Peer {
 public:
  CublasPeer(const Device& device, int algorithms) : algorithms_(algorithms), workspace_(device, workspace_bytes) {
    set("cublasLtMatmulPreferenceSetAttribute", preference_, PreferenceAttribute::max_workspace_bytes, workspace_bytes);
  }

  [[nodiscard]] std::string name() const override {
    const std::size_t version = library_.require<std::size_t()>("cublasLtGetVersion")();
    return fmt::format("cublas-{}.{}{}", version / 10000, version / 100 % 100, algorithms_ == 1 ? "" : "-best");
  }

  [[nodiscard]] std::vector<Call> calls_for(const Problem& problem) const override {
    const auto blas = BlasProblem::of(problem);
    const auto formula = CublasFormula::of(problem);
    if (!blas || !formula || !data_of(problem.a.type) || !data_of(problem.b.type) || !data_of(problem.d.type))
      return {};
    const Compute compute = compute_of(problem);
    const Data narrow_scalars = compute == Compute::s32 ? Data::s32 : Data::f32;
    const Data scalars = bits_of(problem.a.type) < 32 ? narrow_scalars : data_of(problem.a.type).value_or(Data::f32);
    const Object product = create("cublasLtMatmulDescCreate", "cublasLtMatmulDescDestroy", compute, scalars);
    set("cublasLtMatmulDescSetAttribute", product, ProductAttribute::first_operation, operation_of(blas->first));
    set("cublasLtMatmulDescSetAttribute", product, ProductAttribute::second_operation, operation_of(blas->second));
    describe_formula(product, problem, *formula);
    const auto gate = formula->has_gate ? std::optional(GatePass(problem.d.type)) : std::nullopt;
    const Object first = layout_of(blas->first, blas->m, blas->k, blas->matrices);
    const Object second = layout_of(blas->second, blas->k, blas->n, blas->matrices);
    const Object result = layout_of(blas->result, blas->m, blas->n, blas->matrices);

    std::vector<Suggestion> suggestions(static_cast<std::size_t>(algorithms_));
    int found = 0;
    if (attempt("cublasLtMatmulAlgoGetHeuristic", handle_.get(), product.get(), first.get(), second.get(), result.get(),
                result.get(), preference_.get(), algorithms_, suggestions.data(), &found) != 0) {
      return {};
    }
    suggestions.resize(static_cast<std::size_t>(found));
    std::vector<Call> calls;
    calls.reserve(suggestions.size());
    for (const Suggestion& suggestion : suggestions) {
      calls.emplace_back([=, this, is_swapped = blas->is_swapped](const Operands& operands, const Stream& stream) {
        const BlasScalar alpha(operands.alpha, compute == Compute::f64);
        const BlasScalar beta(operands.beta, compute == Compute::f64);
        const std::array whole{static_cast<int>(operands.alpha.real()), static_cast<int>(operands.beta.real())};
        point_at_tables(product, *formula, operands);
        check("cublasLtMatmul",
              multiply_(handle_.get(), product.get(), compute == Compute::s32 ? whole.data() : alpha.address(),
                        pointer_to(is_swapped ? operands.b : operands.a), first.get(),
                        pointer_to(is_swapped ? operands.a : operands.b), second.get(),
                        compute == Compute::s32 ? &whole[1] : beta.address(), pointer_to(operands.d), result.get(),
                        pointer_to(operands.d), result.get(), &suggestion.algorithm, workspace_.memory().base,
                        workspace_bytes, stream.handle));
        if (gate)
          gate->run(pointer_to(operands.d), pointer_to(operands.post_op_inputs.front().memory), problem.m * problem.n,
                    stream.handle);
      });
    }
    return calls;
  }

 private:
  using Multiply = int(void*, void*, const void*, const void*, void*, const void*, void*, const void*, const void*,
                       void*, void*, void*, const void*, void*, std::size_t, void*);

  template <class... Parameters>
  int attempt(const char* function, Parameters... arguments) const {
    return library_.require<int(Parameters...)>(function)(arguments...);
  }

  void check(const char* function, int status) const {
    if (status != 0)
      detail::fail(Status::device_error, function, " failed with ",
                   library_.require<const char*(int)>("cublasLtGetStatusName")(status));
  }

  template <class... Parameters>
  Object create(const char* function, const char* destroy, Parameters... arguments) const {
    void* object = nullptr;
    check(function, attempt(function, &object, arguments...));
    return {object, library_.require<int(void*)>(destroy)};
  }

  template <class Attribute, class Value>
  void set(const char* function, const Object& object, Attribute attribute, Value value) const {
    check(function, attempt(function, object.get(), attribute, &value, sizeof value));
  }

  /// D is row-major wherever there is a formula, so B comes first.
  void describe_formula(const Object& product, const Problem& problem, const CublasFormula& formula) const {
    const auto describe = [&](ProductAttribute attribute, auto value) {
      set("cublasLtMatmulDescSetAttribute", product, attribute, value);
    };
    if (formula.has_bias) describe(ProductAttribute::epilogue, bias_epilogue);
    if (formula.b_scale) describe(ProductAttribute::first_scale_mode, *formula.b_scale);
    if (formula.a_scale) describe(ProductAttribute::second_scale_mode, *formula.a_scale);
    if (problem.numerics.accumulation == Accumulation::relaxed &&
        (problem.a.type == DType::e4m3 || problem.a.type == DType::e5m2) && formula.a_scale != ScaleMode::runs_of_128) {
      describe(ProductAttribute::fast_accumulation, std::int8_t{1});
    }
    // The heuristic wants aligned addresses, and does not read them.
    const TableData anywhere(workspace_.memory());
    point_at_tables(product, formula, {.a_scale = anywhere, .b_scale = anywhere, .bias = anywhere});
  }

  void point_at_tables(const Object& product, const CublasFormula& formula, const Operands& operands) const {
    const auto point = [&](ProductAttribute attribute, const TableData& table) {
      set("cublasLtMatmulDescSetAttribute", product, attribute, pointer_to(table.memory));
    };
    if (formula.has_bias) point(ProductAttribute::bias, operands.bias);
    if (formula.b_scale) point(ProductAttribute::first_scale, operands.b_scale);
    if (formula.a_scale) point(ProductAttribute::second_scale, operands.a_scale);
  }

  [[nodiscard]] Object layout_of(const BlasProblem::Input& input, std::int64_t rows, std::int64_t columns,
                                 std::int64_t matrices) const {
    if (input.operation != 'N') std::swap(rows, columns);
    Object layout = create("cublasLtMatrixLayoutCreate", "cublasLtMatrixLayoutDestroy",
                           data_of(input.type).value_or(Data::f32), rows, columns, input.leading);
    if (matrices > 1) {
      set("cublasLtMatrixLayoutSetAttribute", layout, LayoutAttribute::batch_count,
          static_cast<std::int32_t>(matrices));
      set("cublasLtMatrixLayoutSetAttribute", layout, LayoutAttribute::batch_stride, input.batch_stride);
    }
    return layout;
  }

  detail::SharedLibrary library_{{"libcublasLt.so.13", "/usr/local/cuda/lib64/libcublasLt.so.13", "libcublasLt.so.12",
                                  "/usr/local/cuda/lib64/libcublasLt.so.12"},
                                 "cuBLAS was not found",
                                 "install the CUDA toolkit, or add its folder to LD_LIBRARY_PATH"};
  Multiply* multiply_ = library_.require<Multiply>("cublasLtMatmul");
  Object handle_ = create("cublasLtCreate", "cublasLtDestroy");
  Object preference_ = create("cublasLtMatmulPreferenceCreate", "cublasLtMatmulPreferenceDestroy");
  int algorithms_;
  Buffer workspace_;
};

}  // namespace

std::unique_ptr<Peer> load_cublas(const Device& device, int algorithms) {
  return std::make_unique<CublasPeer>(device, algorithms);
}

}  // namespace gemmsmith::cli
