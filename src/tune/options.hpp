// The tuner's settings that the public interface does not return.
#pragma once

namespace gemmsmith::detail {

bool tunes_online();
/// What the environment asked for, whatever was set since.
bool starts_online();

}  // namespace gemmsmith::detail
