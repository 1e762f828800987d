#include "tests/harness/fenced_operands.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <system_error>

#include "backend/family.hpp"
#include "gemmsmith/weights.hpp"
#include "problem/footprint.hpp"

namespace gemmsmith::test {

FencedOperands::FencedOperands(const oracle::DeviceFixture& fixture, Side side)
    : side_(side), batch_(fixture.inputs().problem.batch), slots_{fixture.operands(), *fixture.operands().gate} {
  const oracle::Inputs& inputs = fixture.inputs();
  const Problem& problem = inputs.problem;
  const auto copy_b = [&](ConstMemory start, const oracle::HostOperand& b) {
    if (problem.b.packing == 0) return copy(start, b, false);
    return copy(start, 0, static_cast<std::int64_t>(storage_bytes(problem.b, problem.k, problem.n, batch_)), false);
  };
  Operands& operands = slots_;
  operands.gate = &slots_;
  operands.a = copy(operands.a, inputs.a, false);
  if (inputs.is_interleaved()) {
    slots_.GateOperands::b = copy_b(operands.gate->b, inputs.b);
    operands.b = detail::address(operands.gate->b) + inputs.bytes_to_values();
  } else {
    operands.b = copy_b(operands.b, inputs.b);
  }
  if (problem.c) operands.c = copy(operands.c, inputs.c, false);
  operands.d = copy(operands.d, inputs.d, true);
  post_op_inputs_.assign(operands.post_op_inputs.begin(), operands.post_op_inputs.end());
  operands.post_op_inputs = post_op_inputs_;
  auto post_op_input = post_op_inputs_.begin();
  for (const oracle::HostTable& table : inputs.tables) {
    TableData& data = table.slot == nullptr ? *post_op_input++ : slots_.*table.slot;
    if (!table.table.on_host) data = copy(data.memory, table.values, false);
  }
  for (const oracle::HostOutput& output : inputs.outputs)
    slots_.*output.slot = copy(slots_.*output.slot, output.values, true);
  for (const auto& [slot, values] : inputs.arrays)
    slots_.*slot = slot == &GateOperands::b ? copy_b(slots_.*slot, values) : copy(slots_.*slot, values, false);
}

FencedOperands::~FencedOperands() {
  for (const std::span<std::byte> mapping : mappings_) munmap(mapping.data(), mapping.size());
}

void FencedOperands::run(const Plan& plan) {
  if (const std::size_t bytes = (plan.workspace_bytes() + 15) / 16 * 16; bytes != 0)
    slots_.workspace = {copy({}, 0, static_cast<std::int64_t>(bytes), true), bytes};
  plan.run(slots_);
}

Memory FencedOperands::copy(ConstMemory start, std::int64_t begin, std::int64_t end, bool is_written) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const auto bytes = static_cast<std::size_t>(end - begin);
  const std::size_t room = (bytes + page - 1) / page * page;
  void* const mapping = mmap(nullptr, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::system_error(errno, std::generic_category());
  std::byte* const inside = mappings_.emplace_back(static_cast<std::byte*>(mapping), room + 2 * page).data() + page;
  std::byte* const first = side_ == Side::before ? inside : inside + room - bytes;
  mprotect(inside, room, PROT_READ | PROT_WRITE);
  if (start.base != nullptr) std::memcpy(first, detail::address(start) + begin, bytes);
  if (!is_written) mprotect(inside, room, PROT_READ);
  return first - begin;
}

Memory FencedOperands::copy(ConstMemory start, const oracle::HostOperand& operand, bool is_written) {
  if (operand.layout().pointer_array) {
    return const_cast<std::byte*>(detail::address(start));  // NOLINT(cppcoreguidelines-pro-type-const-cast)
  }
  if (operand.rows() == 0 || operand.columns() == 0) return copy(start, 0, 0, is_written);
  const auto [begin, end] = detail::bounds_of({operand.layout(), operand.rows(), operand.columns(), batch_});
  return copy(start, begin, end, is_written);
}

}  // namespace gemmsmith::test
