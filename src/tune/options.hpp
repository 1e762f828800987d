// The tuner's settings that the public interface does not return.
#pragma once

namespace gemmsmith::detail {

bool tunes_online();

}  // namespace gemmsmith::detail
