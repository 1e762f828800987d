// Plans a product once and runs it on the device named on the command line. Prints 22 28 49 64.
#include <array>
#include <gemmsmith/gemmsmith.hpp>
#include <iostream>

int main(int count, char** arguments) try {
  using namespace gemmsmith;
  const Device device = Device::open(count > 1 ? arguments[1] : "cpu");
  const Problem problem{.m = 2,
                        .n = 2,
                        .k = 3,
                        .a = Layout::row_major(DType::f32, 3),
                        .b = Layout::row_major(DType::f32, 2),
                        .d = Layout::row_major(DType::f32, 2)};
  const Plan plan(device, problem);

  // Any memory of the device will do. Buffer is for programs that have no allocator of their own.
  const std::array<float, 6> values{1, 2, 3, 4, 5, 6};
  std::array<float, 4> result{};
  Buffer input(device, sizeof values);
  const Buffer output(device, sizeof result);
  const Buffer scratch(device, plan.workspace_bytes());
  input.write(std::as_bytes(std::span(values)));

  plan.run({.a = input.memory(), .b = input.memory(), .d = output.memory(), .workspace = scratch});

  output.read(std::as_writable_bytes(std::span(result)));
  std::cout << result[0] << ' ' << result[1] << ' ' << result[2] << ' ' << result[3] << '\n';
} catch (const gemmsmith::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
