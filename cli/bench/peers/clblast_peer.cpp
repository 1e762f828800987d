// CLBlast, for single f32 and f64 products. Its scratch is allocated ahead, as ours is.
#include "cli/bench/peers/peer.hpp"
#include "cli/bench/timers/opencl_timer.hpp"

namespace gemmsmith::cli {
namespace {

using namespace detail::opencl;
using Size = std::size_t;

constexpr int column_major = 102;
constexpr int as_stored = 111;
constexpr int transposed = 112;

using ScratchSize = int(int, int, int, Size, Size, Size, Size, Size, Size, Size, Size, Size, Handle*, Size*);
template <class Real>
using ClblastGemm = int(int, int, int, Size, Size, Size, Real, const void*, Size, Size, const void*, Size, Size, Real,
                        Handle, Size, Size, Handle*, Handle*, Handle);

void check(int status) {
  if (status != 0) detail::fail(Status::device_error, "CLBlast failed with status ", status);
}

class ClblastPeer final : public Peer {
 public:
  explicit ClblastPeer(const Device& device) : device_(device), queue_(make_opencl_queue(device)) {}

  [[nodiscard]] std::string name() const override { return "clblast"; }

  [[nodiscard]] std::vector<Call> calls_for(const Problem& problem) const override {
    const auto blas = BlasProblem::of(problem);
    const DType type = problem.d.type;

    if (!blas || blas->matrices != 1 || problem.a.type != type || problem.b.type != type || !has_no_formula(problem)) {
      return {};
    }
    if (type == DType::f32) return {call_for<float>(*blas, "CLBlastSGemmTempBufferSize", "CLBlastSgemmWithTempBuffer")};
    if (type == DType::f64)
      return {call_for<double>(*blas, "CLBlastDGemmTempBufferSize", "CLBlastDgemmWithTempBuffer")};
    return {};
  }

 private:
  template <class Real>
  [[nodiscard]] Call call_for(const BlasProblem& blas, const char* size_function, const char* gemm_function) const {
    const auto size = [](std::int64_t value) { return static_cast<Size>(value); };
    const int first_operation = blas.first.operation == 'N' ? as_stored : transposed;
    const int second_operation = blas.second.operation == 'N' ? as_stored : transposed;
    Handle own_queue = queue_.get();
    Size bytes = 0;
    // Operands at an offset are copied, which takes the most scratch.
    check(library_.require<ScratchSize>(size_function)(
        column_major, first_operation, second_operation, size(blas.m), size(blas.n), size(blas.k), 1,
        size(blas.first.leading), 1, size(blas.second.leading), 1, size(blas.result.leading), &own_queue, &bytes));
    const auto scratch = std::make_shared<Buffer>(device_, bytes);
    return
        [=, gemm = library_.require<ClblastGemm<Real>>(gemm_function)](const Operands& operands, const Stream& stream) {
          const ConstMemory first = blas.is_swapped ? operands.b : operands.a;
          const ConstMemory second = blas.is_swapped ? operands.a : operands.b;
          Handle queue = stream.handle == nullptr ? own_queue : stream.handle;
          check(gemm(column_major, first_operation, second_operation, size(blas.m), size(blas.n), size(blas.k),
                     static_cast<Real>(operands.alpha.real()), first.base, first.offset / sizeof(Real),
                     size(blas.first.leading), second.base, second.offset / sizeof(Real), size(blas.second.leading),
                     static_cast<Real>(operands.beta.real()), operands.d.base, operands.d.offset / sizeof(Real),
                     size(blas.result.leading), &queue, nullptr, scratch->memory().base));
          if (stream.handle == nullptr)
            runtime().finish(queue);  // The result is read through the device's default queue.
        };
  }

  detail::SharedLibrary library_{
      {"libclblast.so.1"}, "CLBlast did not load", "install it, or add its folder to LD_LIBRARY_PATH"};
  Device device_;
  Owned queue_;
};

}  // namespace

std::unique_ptr<Peer> load_clblast(const Device& device) { return std::make_unique<ClblastPeer>(device); }

}  // namespace gemmsmith::cli
