// Operands on the CPU that touch a page which cannot be read, so that a stray access ends the program.
#pragma once

#include <memory>
#include <vector>

#include "oracle/device_fixture.hpp"

namespace gemmsmith::test {

class FencedOperands {
 public:
  enum class Side : std::uint8_t { before, after };

  /// Copies of the fixture's operands, of which the inputs cannot be written either. Arrays of pointers stay as they
  /// are.
  FencedOperands(const oracle::DeviceFixture& fixture, Side side);
  ~FencedOperands();
  FencedOperands(const FencedOperands&) = delete;
  FencedOperands& operator=(const FencedOperands&) = delete;

  /// With a fenced workspace too. The results are not kept.
  void run(const Plan& plan);

 private:
  /// `begin` and `end` count bytes from `start`.
  Memory copy(ConstMemory start, std::int64_t begin, std::int64_t end, bool is_written);
  Memory copy(ConstMemory start, const oracle::HostOperand& operand, bool is_written);

  Side side_;
  Batch batch_;
  oracle::Slots slots_;
  std::vector<TableData> post_op_inputs_;
  std::vector<std::span<std::byte>> mappings_;
};

}  // namespace gemmsmith::test
