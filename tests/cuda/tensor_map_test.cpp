// A tile that TMA loads is swizzled as the kernels assume, and copies back unchanged.
#include <numeric>

#include "cuda/hopper/tensor_map.hpp"
#include "cuda/runtime/gpu.hpp"
#include "tests/harness/fixtures.hpp"

namespace gemmsmith::test {
namespace {

using namespace detail::cuda;

constexpr std::string_view kernel_text = R"(
#include "cuda/hopper/device/instructions.cuh"
using namespace gemmsmith::detail::cuda;
using namespace hopper;
struct Trip { TensorMap source; TensorMap destination; unsigned short* unswizzled; };
extern "C" __global__ void round_trip(const __grid_constant__ Trip trip) {
  __shared__ __align__(1024) unsigned short tile[64 * 64];
  __shared__ unsigned long long word;
  const Barrier landed{shared_address(&word)};
  landed.initialise(1);
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  landed.arrive_expecting(sizeof tile);
  load_box(shared_address(tile), trip.source, {8, 40, 0}, landed, CachePolicy(false));
  landed.wait(0);
  for (unsigned index = 0; index < 64 * 64; ++index) trip.unswizzled[index] = tile[swizzled<128>(2 * index) / 2];
  store_box(trip.destination, {8, 40, 0}, shared_address(tile));
  wait_for_store_reads<0>();
})";

using TensorMaps = OnCuda;

TEST_F(TensorMaps, ATileCopiesBackUnchanged) {
  if (query_hardware(0).capability != 90) GTEST_SKIP() << "it needs a Hopper GPU";
  // The box starts at row 40 and column 8, so it hangs over the last row.
  constexpr std::size_t rows = 100;
  constexpr std::size_t columns = 80;
  std::vector<std::uint16_t> source(rows * columns);
  std::iota(source.begin(), source.end(), 1);
  std::vector<std::uint16_t> copy(source.size());
  std::vector<std::uint16_t> tile(std::size_t{64} * 64);
  std::array buffers{Buffer(device(), 2 * source.size()), Buffer(device(), 2 * copy.size()),
                     Buffer(device(), 2 * tile.size())};
  buffers[0].write(std::as_bytes(std::span(source)));
  buffers[1].write(std::as_bytes(std::span(copy)));

  const CurrentContext current(primary_context(0));
  const auto map_of = [](const Buffer& buffer) {
    hopper::TensorMap map{};
    hopper::MappedBatch unused{};
    hopper::encode({buffer.memory().base, Layout::row_major(DType::f16, columns), rows, columns, {}, 64, 64}, map,
                   unused);
    return map;
  };
  const struct {
    std::array<hopper::TensorMap, 2> maps;
    void* unswizzled;
  } trip{{map_of(buffers[0]), map_of(buffers[1])}, buffers[2].memory().base};
  Handle module = nullptr;
  Handle function = nullptr;
  driver().load_module(&module, compile(std::string(kernel_text), "round trip", 90).binary.data());
  driver().module_function(&function, module, "round_trip");
  Function("round_trip", function, false).launch({1, 1}, &trip, nullptr);
  buffers[1].read(std::as_writable_bytes(std::span(copy)));
  buffers[2].read(std::as_writable_bytes(std::span(tile)));

  for (std::size_t index = 0; index < source.size(); ++index) {
    const bool is_in_box = index / columns >= 40 && index % columns >= 8 && index % columns < 72;
    ASSERT_EQ(copy[index], is_in_box ? source[index] : 0) << index;
  }
  for (std::size_t index = 0; index < tile.size(); ++index) {
    const std::size_t row = 40 + index / 64;
    ASSERT_EQ(tile[index], row < rows ? source[row * columns + 8 + index % 64] : 0) << index;
  }
}

}  // namespace
}  // namespace gemmsmith::test
