#include "support/control_groups.hpp"

#include <fstream>

#include "tests/harness/fixtures.hpp"

namespace gemmsmith::test {
namespace {

using Files = std::initializer_list<std::pair<const char*, const char*>>;

std::int64_t quota_under(std::int64_t (*quota)(const std::string&), Files files) {
  const TemporaryFolder root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    std::ofstream(root.path() / name) << text;
  }
  return quota(root.path());
}

TEST(Containers, LimitTheMemoryOfTrials) {
  const auto left_with = [](Files files) { return quota_under(detail::quota_bytes_left, files); };
  EXPECT_EQ(left_with({{"proc/self/cgroup", "0::/pod/box\n"},
                       {"sys/fs/cgroup/pod/memory.max", "9000\n"},
                       {"sys/fs/cgroup/pod/memory.stat", "anon 2000\nfile 5000\nshmem 500\n"},
                       {"sys/fs/cgroup/pod/box/memory.max", "max\n"}}),
            6500);
  EXPECT_EQ(left_with({{"proc/self/cgroup", "5:memory:/x\n"},
                       {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n"},
                       {"sys/fs/cgroup/memory/memory.stat", "rss 10\ntotal_rss 1000\n"}}),
            8000);
}

TEST(Containers, LimitTheThreads) {
  const auto quota_with = [](Files files) { return quota_under(detail::quota_processors, files); };
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "200000 100000\n"}}), 2);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/pod/box\n"},
                        {"sys/fs/cgroup/pod/cpu.max", "250000 100000\n"},
                        {"sys/fs/cgroup/pod/box/cpu.max", "max 100000\n"}}),
            3);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "5:memory:/x\n4:cpu,cpuacct:/docker/x\n"},
                        {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
                        {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}}),
            1);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}), detail::no_quota);
}

}  // namespace
}  // namespace gemmsmith::test
