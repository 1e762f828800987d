// Loads a layer's 4-bit weights with their scales and zero points, packs them once, and multiplies.
// Prints 22 28 49 64.
#include <array>
#include <cstdint>
#include <gemmsmith/gemmsmith.hpp>
#include <iostream>

int main() try {
  using namespace gemmsmith;
  constexpr std::int64_t m = 2;
  constexpr std::int64_t n = 2;
  constexpr std::int64_t k = 3;
  constexpr std::int64_t group = 2;  // The last group is partial.

  // As a checkpoint has them: the k weights of each output, two to a byte with the first in the low half, and a scale
  // and a zero point for each group of each output. The weights are (code - zero point) * scale: 1, 3, 5 and 2, 4, 6.
  const std::array<std::uint8_t, 4> codes{0xB9, 0x0A, 0x54, 0x03};
  const std::array<float, 4> scales{1, 0.5, 2, 3};
  const std::array<std::uint8_t, 4> zero_points{8, 0, 3, 1};
  const auto over_groups = [](DType type) { return Table{2, n, Layout::column_major(type, 2), group, 1}; };

  // On a GPU, all of these arrays are in its memory.
  const Device& device = Device::cpu();
  Problem problem{.m = m,
                  .n = n,
                  .k = k,
                  .a = Layout::row_major(DType::f32, k),
                  .b = Layout::column_major(DType::u4, k + 1),
                  .d = Layout::row_major(DType::f32, n),
                  .b_is_constant = true,
                  .b_quantization = {over_groups(DType::f32), over_groups(DType::u8)}};
  const Layout packed = best_layouts(device, problem, Weights::packed).b;
  const Buffer weights(device, storage_bytes(packed, k, n));
  repack(device, {codes.data(), k, n, problem.b}, {weights.memory(), k, n, packed});
  problem.b = packed;

  const std::array<float, 6> x{1, 2, 3, 4, 5, 6};
  std::array<float, 4> y{};
  matmul(device, problem,
         {.a = x.data(),
          .b = weights.memory(),
          .d = y.data(),
          .b_scale = scales.data(),
          .b_zero_point = zero_points.data()});
  std::cout << y[0] << ' ' << y[1] << ' ' << y[2] << ' ' << y[3] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
