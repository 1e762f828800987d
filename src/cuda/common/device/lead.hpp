// The bytes of A and B that a launch prefetches to L2 while the kernel before it ends. Shared with the host, so plain
// C++ without headers.
#pragma once

namespace gemmsmith::detail::cuda {

/// Each of the first `blocks` takes one piece of each input.
struct Lead {
  struct Input {
    const void* start;
    unsigned bytes;
    unsigned piece_bytes;
  };

  Input inputs[2];
  unsigned blocks;
};

}  // namespace gemmsmith::detail::cuda
