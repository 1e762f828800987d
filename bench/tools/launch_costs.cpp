// Measures what queueing a product costs the host, beside cuBLASLt: launch_costs WORKLOAD
#include <fmt/core.h>

#include <chrono>
#include <vector>

#include "cli/bench/peers/peer.hpp"
#include "cli/bench/statistics.hpp"
#include "cuda/runtime/driver.hpp"
#include "workload/workload.hpp"

namespace {

using namespace gemmsmith;
using detail::cuda::driver;

/// Few enough calls that the driver's queue never fills, which would make the host wait for the GPU.
double seconds_of(const cli::Call& call, const Operands& operands, void* stream) {
  constexpr int calls = 64;
  driver().synchronize_stream(stream);
  const auto start = std::chrono::steady_clock::now();
  for (int index = 0; index < calls; ++index) call(operands, stream);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

void measure(const std::string& path) {
  const Device device = Device::open("cuda:0");
  const detail::cuda::CurrentContext current(detail::cuda::primary_context(0));
  void* stream = nullptr;
  driver().create_stream(&stream, detail::cuda::non_blocking_stream);
  const std::unique_ptr<cli::Peer> peer = cli::load_cublas(device, 1);
  for (const workload::Entry& entry : workload::read(path)) {
    const Plan plan(device, entry.problem);
    oracle::DeviceFixture fixture(device, oracle::Inputs(entry.problem));
    fixture.reserve_workspace(plan.workspace_bytes());
    const cli::Call own = [&](const Operands& operands, const Stream& on) { plan.run(operands, on); };
    const cli::Call other = peer->calls_for(entry.problem).at(0);
    std::vector<double> ours;
    std::vector<double> theirs;
    for (int round = 0; round < 21; ++round) {
      ours.push_back(seconds_of(own, fixture.operands(), stream));
      theirs.push_back(seconds_of(other, fixture.operands(), stream));
    }
    driver().synchronize_stream(stream);
    fmt::print("{}: {:.2f} us, cuBLASLt {:.2f} us, {}\n", workload::label_of(entry.problem),
               cli::estimate(ours).median * 1e6, cli::estimate(theirs).median * 1e6, plan.kernel());
  }
}

}  // namespace

int main(int count, char** arguments) try {
  measure(count > 1 ? arguments[1] : "bench/suites/gpu_small.csv");
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
