#include "blas/overlap.hpp"

#include <cstdlib>
#include <cstring>

namespace gemmsmith::blas {

InputCopies::InputCopies(GemmCall& call)
    : a_(copy_if_overwritten(call, call.a, call.m, call.k)), b_(copy_if_overwritten(call, call.b, call.k, call.n)) {}

InputCopies::~InputCopies() {
  std::free(a_);
  std::free(b_);
}

void* InputCopies::copy_if_overwritten(const GemmCall& call, Operand& input, std::int64_t rows, std::int64_t columns) {
  const Storage storage(call, call.input, input, rows, columns);
  if (!overlap(storage, {call, call.output, call.result(), call.m, call.n})) return nullptr;
  auto* const copy = static_cast<std::byte*>(std::malloc(static_cast<std::size_t>(storage.runs * storage.length)));
  if (copy == nullptr) {
    is_complete_ = false;
    return nullptr;
  }
  for (std::int64_t run = 0; run < storage.runs; ++run) {
    std::memcpy(copy + run * storage.length, static_cast<const std::byte*>(input.data) + run * storage.pitch,
                static_cast<std::size_t>(storage.length));
  }
  input.data = copy;
  input.leading = storage.length / element_bytes(call.input);
  return copy;
}

}  // namespace gemmsmith::blas
