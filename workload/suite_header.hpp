// Finds the header of a suite, and tells its columns from the user's own.
#pragma once

#include <optional>
#include <string_view>

#include "workload/csv.hpp"

namespace gemmsmith::workload {

/// The line of the header, which may stand below a title, and its separator. Nothing if the text is no suite.
std::optional<Dialect> find_suite_header(std::string_view text);

/// The header's cells in lower case. Refuses one that lacks m, n or k, repeats a column or misspells one.
Cells column_names(Cells header);

bool is_suite_column(std::string_view name);

}  // namespace gemmsmith::workload
