// Lists of products, as files describe them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "gemmsmith/plan.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith::workload {

struct Entry {
  Problem problem{};
  Scalar alpha = 1.0;
  Scalar beta = 0.0;
  std::string origin{};  ///< The file and line, for messages.
  // Of a recorded problem: what its plan could use, and on which kind or model of device.
  Limits limits{};
  std::string device{};
  bool packs_b = false;  ///< B is to get the packed layout of the device that runs it.
};

inline constexpr std::uintmax_t max_file_bytes = std::uintmax_t{64} << 20U;
/// Each may become an Entry of over a kilobyte. Record and tuning files have long lines, and only the limit in bytes.
inline constexpr std::ptrdiff_t max_file_lines = 500'000;

/// Each distinct problem of the file, in order, whichever format it has. An error names the file, the line and the
/// cause.
std::vector<Entry> read(const std::filesystem::path& path);

/// The cells of one row of a suite, by column. A cell that is absent or empty takes its default.
using SuiteRow = std::map<std::string, std::string, std::less<>>;
Entry entry_of(const SuiteRow& row);

/// A short description for tables, such as "4096x4096x1024 bf16 row,col".
std::string label_of(const Problem& problem);

}  // namespace gemmsmith::workload
