// Splits text into lines, and comma-separated lines into cells.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace gemmsmith::workload {

using Cells = std::vector<std::string>;

/// Calls `visitor` with the number and the cells of each line that has any text in a cell and is no '#' comment. Cells
/// lose their quotes and the spaces around them, and may not span lines. An Error from `visitor` gains the file's name
/// and the line.
void for_each_record(std::string_view file_name, std::string_view text,
                     const std::function<void(std::size_t, const Cells&)>& visitor);

/// Removes the first line from `text`, and returns it without its ending or a byte-order mark.
std::string_view take_line(std::string_view& text);

std::string trimmed(std::string_view text);
std::string lower_case(std::string text);

}  // namespace gemmsmith::workload
