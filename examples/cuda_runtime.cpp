// A linear layer with a bias and ReLU, on memory and a stream of the CUDA runtime. Prints 22 28 49 64.
#include <cuda_runtime_api.h>

#include <array>
#include <gemmsmith/gemmsmith.hpp>
#include <iostream>
#include <stdexcept>

namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

void* allocate(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return memory;
}

template <std::size_t Count>
void* upload(const std::array<float, Count>& values) {
  void* const memory = allocate(sizeof values);
  check(cudaMemcpy(memory, values.data(), sizeof values, cudaMemcpyHostToDevice));
  return memory;
}

}  // namespace

int main() try {
  using namespace gemmsmith;
  constexpr std::int64_t m = 2;
  constexpr std::int64_t n = 2;
  constexpr std::int64_t k = 3;

  // y = relu(x * transpose(w) + bias), where w has a row for each output. Plan it once.
  const Plan plan(Device::cuda(), {.m = m,
                                   .n = n,
                                   .k = k,
                                   .a = Layout::row_major(DType::f32, k),
                                   .b = Layout::column_major(DType::f32, k),
                                   .d = Layout::row_major(DType::f32, n),
                                   .epilogue = {.bias = Table::per_column(DType::f32, n), .post_ops = {{Op::relu}}}});

  std::array<float, m * n> result{};
  void* const x = upload<m * k>({1, 2, 3, 4, 5, 6});
  void* const w = upload<n * k>({2, 2, 5, 3, 3, 6});
  void* const bias = upload<n>({1, 1});
  void* const y = allocate(sizeof result);
  void* const workspace = allocate(plan.workspace_bytes());
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));

  // Run it as often as you like. A run only queues work on the stream.
  plan.run({.a = x, .b = w, .d = y, .workspace = {workspace, plan.workspace_bytes()}, .bias = bias}, stream);

  check(cudaMemcpyAsync(result.data(), y, sizeof result, cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));
  std::cout << result[0] << ' ' << result[1] << ' ' << result[2] << ' ' << result[3] << '\n';
  for (void* const memory : {x, w, bias, y, workspace}) check(cudaFree(memory));
  check(cudaStreamDestroy(stream));
} catch (const gemmsmith::Error& error) {
  std::cerr << (error.status() == gemmsmith::Status::unavailable ? "there is no GPU to use: " : "") << error.what()
            << '\n';
  return 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
