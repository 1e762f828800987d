// A mixture-of-experts layer for two tokens, each of which chooses two of three experts. Prints 22 28 49 64.
#include <array>
#include <cstdint>
#include <gemmsmith/gemmsmith.hpp>
#include <iostream>

int main() try {
  using namespace gemmsmith;
  constexpr std::int64_t tokens = 2;
  constexpr std::int64_t top_k = 2;
  constexpr std::int64_t rows = tokens * top_k;
  constexpr std::int64_t experts = 3;
  constexpr std::int64_t width = 2;  // Of a token. Inside an expert it is 1.

  // On a GPU, all of these arrays are in its memory.
  const Device& device = Device::cpu();
  const std::array<float, tokens * width> x{1, 2, 3, 4};
  const std::array<std::int32_t, rows> choices{2, 0, 1, 2};
  const std::array<float, rows> routing_weights{0.5, 0.5, 0.25, 0.75};
  // For each expert, the weights of its gate and then those of its value.
  const std::array<float, experts * 2 * width> gate_and_up{1, 0, 0, 1, 1, -0.5, 1, -0.5, 0, 0.5, 0, 1};
  const std::array<float, experts * width> down{18, 24, 100, 160, 4, 4};

  std::array<std::int32_t, experts> ends{};
  std::array<std::int32_t, rows> row_tokens{};
  std::array<std::int32_t, rows> choice_rows{};
  route(device, row_major(choices.data(), tokens, top_k), experts,
        {ends.data(), row_tokens.data(), choice_rows.data()});

  // The first product gathers each row's token, and applies the gated activation.
  std::array<float, rows> hidden{};
  const GateOperands gates{.b = gate_and_up.data()};
  matmul(device,
         {.m = rows,
          .n = 1,
          .k = width,
          .batch = experts,
          .a = Layout::row_major(DType::f32, width),
          .b = Layout::column_major(DType::f32, width, {2 * width}),
          .d = Layout::row_major(DType::f32, 1),
          .epilogue = {.gate = Gate{Op::relu}},
          .grouping = Grouping::m,
          .a_stored_rows = tokens},
         {.a = x.data(),
          .b = &gate_and_up[width],
          .d = hidden.data(),
          .group_ends = ends.data(),
          .a_row_indices = row_tokens.data(),
          .gate = &gates});

  std::array<float, rows * width> results{};
  matmul(device,
         {.m = rows,
          .n = width,
          .k = 1,
          .batch = experts,
          .a = Layout::row_major(DType::f32, 1),
          .b = Layout::column_major(DType::f32, 1, {width}),
          .d = Layout::row_major(DType::f32, width),
          .grouping = Grouping::m},
         {.a = hidden.data(), .b = down.data(), .d = results.data(), .group_ends = ends.data()});

  std::array<float, tokens * width> y{};
  combine(device, row_major(results.data(), rows, width), row_major(choice_rows.data(), tokens, top_k),
          row_major(routing_weights.data(), tokens, top_k), row_major(y.data(), tokens, width));
  std::cout << y[0] << ' ' << y[1] << ' ' << y[2] << ' ' << y[3] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
