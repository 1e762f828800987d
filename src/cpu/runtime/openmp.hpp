// The program's OpenMP runtime, if it has one. The library links none.
#pragma once

#include <sched.h>

namespace gemmsmith::detail::cpu {

/// Finds the runtime, if the program has loaded one by now.
void look_for_openmp();

/// Whether this thread is in a parallel region of the runtime that look_for_openmp() found.
bool is_inside_openmp();

/// Adds the processors that the runtime binds its threads to. It has then left the main thread only one place.
void add_openmp_places(cpu_set_t& processors);

}  // namespace gemmsmith::detail::cpu
