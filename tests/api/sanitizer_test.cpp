// Misuse of the library that its sanitized builds must notice, or their silence would mean nothing.
#include <thread>

#include "tests/harness/fixtures.hpp"
#include "tests/harness/forms.hpp"

namespace gemmsmith::test {
namespace {

TEST(DISABLED_address_sanitizer, SeesAKernelReadPastA) {
  const std::vector<float> ones(63, 1);
  std::vector<float> d(8);
  matmul(row_major(ones.data(), 8, 8), row_major(ones.data(), 8, 1), row_major(d.data(), 8, 1));
  FAIL() << "nothing stopped it";
}

TEST(DISABLED_thread_sanitizer, SeesTwoCallsWriteOneD) {
  const std::vector<float> ones(256, 1);
  std::vector<float> d(256);
  const Plan plan(Device::cpu(), Form{}.tight(16, 16, 16));
  const auto multiply = [&] { plan.run({.a = ones.data(), .b = ones.data(), .d = d.data()}); };
  const std::jthread first(multiply);
  const std::jthread second(multiply);
}

}  // namespace
}  // namespace gemmsmith::test
