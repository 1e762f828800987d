#pragma once

namespace gemmsmith::python {

/// Runs products on the threads of the OpenMP runtime that the process has loaded, if it has one, or again on the
/// library's. OpenMP's threads spin between regions, so a second set would have to compete with them.
void share_openmp_threads(bool shares);

}  // namespace gemmsmith::python
