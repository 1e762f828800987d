// Any library with the Fortran BLAS interface and 32-bit integers.
#include <filesystem>

#include "cli/bench/peers/peer.hpp"
#include "cli/bench/peers/peer_threads.hpp"
#include "support/shared_library.hpp"

namespace gemmsmith::cli {
namespace {

using Gemm = void(const char*, const char*, const int*, const int*, const int*, const void*, const void*, const int*,
                  const void*, const int*, const void*, void*, const int*, std::size_t, std::size_t);

const char* routine_for(DType type) {
  if (type == DType::f32) return "sgemm_";
  if (type == DType::f64) return "dgemm_";
  if (type == DType::c64) return "cgemm_";
  return type == DType::c128 ? "zgemm_" : nullptr;
}

class BlasPeer final : public Peer {
 public:
  explicit BlasPeer(const std::string& path)
      : library_({path}, "the peer '" + path + "' did not load", "give --vs the path of a BLAS library") {
    static_cast<void>(library_.require<Gemm>("sgemm_"));
  }

  [[nodiscard]] std::string name() const override {
    const std::string file = std::filesystem::path(library_.path()).filename();
    return file.substr(0, file.find(".so"));
  }

  [[nodiscard]] std::vector<Call> calls_for(const Problem& problem) const override {
    const auto described = BlasProblem::of(problem);
    const DType type = problem.d.type;
    if (!described || !has_no_formula(problem) || routine_for(type) == nullptr || problem.a.type != type ||
        problem.b.type != type)
      return {};
    return {
        [gemm = library_.require<Gemm>(routine_for(type)), blas = *described, bytes = bits_of(type) / 8,
         is_double = type == DType::f64 || type == DType::c128](const Operands& operands, const Stream& /*stream*/) {
          const auto narrow = [](std::int64_t value) { return static_cast<int>(value); };
          const std::array sizes{narrow(blas.m),
                                 narrow(blas.n),
                                 narrow(blas.k),
                                 narrow(blas.first.leading),
                                 narrow(blas.second.leading),
                                 narrow(blas.result.leading)};
          const auto& [m, n, k, first_leading, second_leading, result_leading] = sizes;
          const BlasScalar alpha(operands.alpha, is_double);
          const BlasScalar beta(operands.beta, is_double);
          const std::byte* const first = pointer_to(blas.is_swapped ? operands.b : operands.a);
          const std::byte* const second = pointer_to(blas.is_swapped ? operands.a : operands.b);
          for (std::int64_t matrix = 0; matrix < blas.matrices; ++matrix) {
            gemm(&blas.first.operation, &blas.second.operation, &m, &n, &k, alpha.address(),
                 first + matrix * blas.first.batch_stride * bytes, &first_leading,
                 second + matrix * blas.second.batch_stride * bytes, &second_leading, beta.address(),
                 pointer_to(operands.d) + matrix * blas.result.batch_stride * bytes, &result_leading, 1, 1);
          }
        }};
  }

 private:
  detail::SharedLibrary library_;
};

}  // namespace

std::unique_ptr<Peer> load_blas(const std::string& path, int threads) {
  set_peer_threads(threads);
  return std::make_unique<BlasPeer>(path);
}

}  // namespace gemmsmith::cli
