#pragma once

#include "oracle/host_operand.hpp"
#include "tests/harness/fixtures.hpp"

namespace gemmsmith::test {

/// A host operand with its copy on a device.
struct Mirrored {
  oracle::HostOperand host;
  Batch batch;
  Buffer buffer;

  Mirrored(const Device& device, const Layout& layout, std::int64_t rows, std::int64_t columns,
           const Batch& extents = {})
      : host(layout, rows, columns, extents), batch(extents), buffer(device, host.storage().size() + 4) {
    upload();
  }
  void upload() { buffer.write(host.storage()); }
  const oracle::HostOperand& download() {
    buffer.read(host.storage());
    EXPECT_EQ(host.census().changed_guard_bytes, 0);
    return host;
  }
  [[nodiscard]] View view() const {
    return {buffer.memory(host.origin()), host.rows(), host.columns(), host.layout(), batch};
  }
};

}  // namespace gemmsmith::test
