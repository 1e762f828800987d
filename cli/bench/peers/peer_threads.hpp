#pragma once

#include <cstdlib>
#include <string>

namespace gemmsmith::cli {

/// For BLAS libraries that are loaded afterwards. An idle one's threads then spin for about a millisecond, not through
/// the samples of the next contender.
inline void set_peer_threads(int threads) {
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread has started.
  for (const char* name : {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS", "MKL_NUM_THREADS"}) {
    setenv(name, std::to_string(threads).c_str(), 1);
  }
  setenv("OPENBLAS_THREAD_TIMEOUT", "21", 1);
  setenv("KMP_BLOCKTIME", "1", 1);
  setenv("GOMP_SPINCOUNT", "30000", 1);
  // NOLINTEND(concurrency-mt-unsafe)
}

}  // namespace gemmsmith::cli
