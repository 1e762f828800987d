// Built for Arm and run under qemu: says which kernels the CPU gets, once they have checked themselves.
#include <iostream>

#include "cpu/isa.hpp"

int main() {
  using namespace gemmsmith;
  const auto& set = detail::cpu::usual_set();
  std::cout << set.name() << ", " << set.microkernel(DType::s8, DType::s8, DType::s32)->steps_per_unit
            << " bytes at a time\n";
}
