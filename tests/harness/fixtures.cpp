#include "tests/harness/fixtures.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "support/environment.hpp"
#include "support/integers.hpp"

namespace gemmsmith::test {

bool is_emulated(const Device& device) {
  return device.kind() == Device::Kind::opencl && device.properties().at(1).second == "CPU";
}

bool is_in_sample(std::string_view name, std::uint64_t one_in) {
  const std::uint64_t salt = detail::hash_bytes(detail::text_variable("GEMMSMITH_TEST_SALT").value_or(""));
  return detail::mix(detail::hash_bytes(name), salt) % one_in == 0;
}

void DeviceTest::open(const std::string& name) {
  try {
    device_ = Device::open(name);
    // PoCL has a cache of its own, and compiles a kernel a second time to give out its binary.
    if (is_emulated(device_)) set_cache_dir("");
  } catch (const Error& error) {
    if (error.status() != Status::unavailable || detail::text_variable("GEMMSMITH_TEST_REQUIRE") == name) throw;
    GTEST_SKIP() << error.what();
  }
}

std::string refusal_of(const std::function<void()>& action, Status status) {
  try {
    action();
  } catch (const Error& error) {
    return error.status() == status ? error.what()
                                    : "(an error of status " + std::to_string(static_cast<int>(error.status())) + ")";
  }
  return "(no error)";
}

std::int64_t process_status(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (std::int64_t value = 0; word == field && status >> value) return value;
  }
  throw std::runtime_error("no " + field);
}

bool holds_after_fork(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "gemmsmith-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::system_error(errno, std::generic_category());
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace gemmsmith::test
