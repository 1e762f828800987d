// Fixtures and helpers that most tests share.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "gemmsmith/gemmsmith.hpp"

namespace gemmsmith::test {

/// OpenCL on a CPU, where a kernel takes seconds to compile.
bool is_emulated(const Device& device);

/// Picks one name in `one_in`, and other names for another GEMMSMITH_TEST_SALT.
bool is_in_sample(std::string_view name, std::uint64_t one_in);

/// Skips its tests, with the reason, if the device cannot be opened. They fail instead if GEMMSMITH_TEST_REQUIRE names
/// it.
class DeviceTest : public testing::Test {
 public:
  ~DeviceTest() override { set_cache_dir(cache_dir_); }

 protected:
  void open(const std::string& name);
  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] bool is_cpu() const { return device_.kind() == Device::Kind::cpu; }

 private:
  Device device_ = Device::cpu();
  std::string cache_dir_ = cache_dir();
};

class OnEachDevice : public DeviceTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override { open(GetParam()); }
};

class OnCuda : public DeviceTest {
 protected:
  void SetUp() override { open("cuda"); }
};

#define RUN_ON_EACH_DEVICE(Fixture)                                               \
  INSTANTIATE_TEST_SUITE_P(On, Fixture, testing::Values("cpu", "cuda", "opencl"), \
                           [](const auto& one) { return one.param; })

/// The message of the Error that `action` throws, or a text that says it threw none or one of another status.
std::string refusal_of(const std::function<void()>& action, Status status = Status::invalid_argument);

/// A number from /proc/self/status, such as that of "Threads:".
std::int64_t process_status(const std::string& field);

/// Whether `check` holds in a child process, which starts with one thread.
bool holds_after_fork(const std::function<bool()>& check);

/// A new folder, removed with this object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace gemmsmith::test
