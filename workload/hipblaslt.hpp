// The YAML that hipblaslt-bench reads, and that hipBLASLt and TunableOp log.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "workload/blas_call.hpp"

namespace gemmsmith::workload {

/// Parsing YAML is slow, so its limit is lower than that of other files.
inline constexpr std::size_t max_yaml_bytes = std::size_t{8} << 20U;

std::vector<Entry> read_hipblaslt(std::string_view file_name, std::string_view text);

/// One line of such a file.
BlasCall parse_yaml_line(const std::string& line);
std::optional<std::string> yaml_line_of(const Entry& entry);

}  // namespace gemmsmith::workload
