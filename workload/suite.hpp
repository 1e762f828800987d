// The project's own workload format: a CSV file with a header, and one problem a row.
#pragma once

#include <string_view>
#include <vector>

#include "workload/workload.hpp"

namespace gemmsmith::workload {

std::vector<Entry> read_suite(std::string_view file_name, std::string_view text);

}  // namespace gemmsmith::workload
