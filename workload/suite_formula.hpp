// The cells of a suite that describe tables and an epilogue.
#pragma once

#include <string>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::workload {

/// `order` is row or col. The matrices of a batch follow each other.
Layout tight_layout(DType type, const std::string& order, std::int64_t rows, std::int64_t columns);

/// These two take a problem that has its extents, layouts and groups. The first says whether B is weights to be packed.
bool add_scales(Problem& problem, const std::string& scales);
void add_epilogue(Problem& problem, const std::string& steps);

}  // namespace gemmsmith::workload
