// A kernel that holds its own operands, and takes only the stream from a run.
#pragma once

#include <memory>
#include <utility>

#include "backend/family.hpp"

namespace gemmsmith::detail::cuda {

template <class Launch>
class Pass final : public Kernel {
 public:
  explicit Pass(Launch launch) : launch_(std::move(launch)) {}
  void run(const Geometry& /*geometry*/, const Arguments& arguments) const override { launch_(arguments.stream); }

 private:
  Launch launch_;
};

template <class Launch>
std::unique_ptr<Kernel> make_pass(Launch launch) {
  return std::make_unique<Pass<Launch>>(std::move(launch));
}

}  // namespace gemmsmith::detail::cuda
