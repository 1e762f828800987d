// The library's own record and tuning files, whose lines start with the key of a problem.
#pragma once

#include <string_view>
#include <vector>

#include "workload/workload.hpp"

namespace gemmsmith::workload {

/// A line that a killed writer left unfinished is skipped.
std::vector<Entry> read_recorded(std::string_view file_name, std::string_view text);

/// The inverse of how the library spells a key.
Entry entry_of_key(std::string_view key);

}  // namespace gemmsmith::workload
