// Versions 2 and 1 name their files differently. "max", which is no number, and -1 both mean no limit.
#include "support/control_groups.hpp"

#include <algorithm>
#include <fstream>
#include <sstream>

#include "support/fail.hpp"

namespace gemmsmith::detail {
namespace {

std::int64_t tightest(const std::string& root, const std::string& controller,
                      std::int64_t (*quota_in)(const std::string& group)) {
  std::int64_t least = no_quota;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string number, controllers, own;
       std::getline(groups, number, ':') && std::getline(groups, controllers, ':') && std::getline(groups, own);) {
    if (!controllers.empty() && controllers.find(controller) == std::string::npos) continue;
    // In a container the group's own folder may be the root of the mount, so every level is tried.
    std::string group = concat(root, "/sys/fs/cgroup/", controllers);
    std::istringstream levels(own);
    for (std::string level; std::getline(levels, level, '/');)
      least = std::min(least, quota_in(group.append("/").append(level)));
  }
  return least;
}

std::int64_t processors_in(const std::string& group) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(group + "/cpu.max") >> quota >> period)) {
    std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : no_quota;
}

std::int64_t bytes_left_in(const std::string& group) {
  std::int64_t left = 0;
  if (!(std::ifstream(group + "/memory.max") >> left) && !(std::ifstream(group + "/memory.limit_in_bytes") >> left))
    return no_quota;
  std::ifstream statistics(group + "/memory.stat");
  std::int64_t bytes = 0;
  for (std::string name; statistics >> name >> bytes;) {
    if (name == "anon" || name == "shmem" || name == "total_rss") left -= bytes;
  }
  return std::max<std::int64_t>(left, 0);
}

}  // namespace

std::int64_t quota_processors(const std::string& root) { return tightest(root, "cpu", processors_in); }
std::int64_t quota_bytes_left(const std::string& root) { return tightest(root, "memory", bytes_left_in); }

}  // namespace gemmsmith::detail
