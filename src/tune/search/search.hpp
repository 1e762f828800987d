// Measures the candidates for one task, and names the winner.
#pragma once

#include "backend/backend.hpp"
#include "tune/search/trial_operands.hpp"

namespace gemmsmith::detail {

struct Winner {
  Candidate candidate;
  double seconds;
  double untuned_seconds;
};

/// Waits until no other thread of the process has one, so that no search disturbs the timings of another.
class SearchTurn {
 public:
  SearchTurn();
  ~SearchTurn();
  SearchTurn(const SearchTurn&) = delete;
  SearchTurn& operator=(const SearchTurn&) = delete;
};

/// Compiles the most promising candidates, for as long as the options allow. search() compiles no others but the two
/// that it needs.
void compile_leaders(const Request& request, const Candidate& untuned);

/// `request` is exhaustive, for a task with work in it, and `untuned` can be built. The caller holds a SearchTurn.
/// Throws Status::out_of_memory if the operands do not fit.
Winner search(const Backend& backend, const Request& request, const Candidate& untuned, const ScratchSource& source);

}  // namespace gemmsmith::detail
