// The CSV files of PyTorch's TunableOp, both results and untuned. Only their problems are read.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "workload/workload.hpp"

namespace gemmsmith::workload {

std::vector<Entry> read_tunableop(std::string_view file_name, std::string_view text);

/// The operation and its parameters, as a line of an untuned file has them. Nothing if TunableOp has no such operation.
std::optional<std::string> tunableop_signature_of(const Entry& entry);

}  // namespace gemmsmith::workload
