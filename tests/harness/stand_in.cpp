#include "tests/harness/stand_in.hpp"

#include <array>
#include <cstdlib>

#include "api/device_state.hpp"
#include "cpu/cpu_backend.hpp"
#include "cpu/kernels/assemble_direct.hpp"
#include "cpu/kernels/avx512.hpp"

namespace gemmsmith::test {
namespace {

using namespace detail;
using namespace detail::cpu;

struct Tiles {
  bool is_configured = false;
  std::array<std::array<Vector<std::uint32_t, 64>, 16>, 8> rows{};

  /// The hardware faults if it has no configuration.
  auto& operator[](std::size_t tile) {
    if (!is_configured) std::abort();
    return rows[tile];
  }
};
thread_local Tiles tiles;

struct StandIn : Instructions<StandIn, 64> {
  using Vnni = StandIn;

  /// The odd pair first. Like the hardware, it takes subnormal factors for zero.
  static Floats add_bf16_products(Floats left, Floats right, Floats sums) {
    const auto part = [](Floats units, unsigned shift) {
      const Words bits = (__builtin_bit_cast(Words, units) << shift) & 0xFFFF0000U;
      return __builtin_bit_cast(Floats, (bits & 0x7F800000U) == 0 ? Words{} : bits);
    };
    return sums + part(left, 0) * part(right, 0) + part(left, 16) * part(right, 16);
  }

  static void configure_tiles(const TileConfiguration& configuration) {
    tiles = {configuration.palette == 1 && configuration.rows[7] == 16 && configuration.row_bytes[7] == 64};
  }
  static void release_tiles() { tiles.is_configured = false; }

  template <int Tile>
  static void zero_tile() {
    tiles[Tile] = {};
  }
  template <int Tile>
  static void load_tile(const std::byte* source, std::int64_t stride) {
    for (Words& row : tiles[Tile]) row = load<Words>(std::exchange(source, source + stride));
  }
  template <int Tile>
  static void store_tile(void* destination, std::int64_t stride) {
    auto* place = static_cast<std::byte*>(destination);
    for (const Words& row : tiles[Tile]) store(std::exchange(place, place + stride), row);
  }
  template <TypeCode AFormat, TypeCode BFormat, int Accumulators, int A, int B>
  static void multiply_tiles() {
    for (std::size_t row = 0; row < 16; ++row) {
      for (std::size_t unit = 0; unit < 16; ++unit) {
        Words& sums = tiles[Accumulators][row];
        const auto left = broadcast<Words>(tiles[A][row][unit]);
        const Words right = tiles[B][unit];
        if constexpr (AFormat == type_bf16) {
          sums = __builtin_bit_cast(
              Words, add_bf16_products(__builtin_bit_cast(Floats, left), __builtin_bit_cast(Floats, right),
                                       __builtin_bit_cast(Floats, sums)));
        } else {
          sums = add_products<std::conditional_t<AFormat == type_s8, std::int8_t, std::uint8_t>,
                              std::conditional_t<BFormat == type_s8, std::int8_t, std::uint8_t>>(left, right, sums);
        }
      }
    }
  }
};

constexpr DirectKernelSet direct_stand_in = assemble_direct<StandIn, 32>();

}  // namespace

constinit const KernelSet avx512_stand_in = assemble_avx512<StandIn>(&direct_stand_in);
constinit const KernelSet amx_stand_in = assemble_amx<StandIn>();

Device stand_in_device() {
  static const InstructionSets sets = [] {
    InstructionSets all;
    all.emplace_back(InstructionSet::Facts{"amx", 3, amx_stand_in});
    all.emplace_back(InstructionSet::Facts{"avx512", 2, avx512_stand_in, true, true});
    all.emplace_back(InstructionSet::Facts{"portable", 0, portable_kernels});
    return all;
  }();
  return Access::make_device(make_backend(sets));
}

}  // namespace gemmsmith::test
