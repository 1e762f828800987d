// Eight neighbours of a matrix that is being quantised, as they were loaded.
//
// variant: from_type
#pragma once

#include "cuda/common/device/vector.cuh"
#include "cuda/convert/device/fast_quantizing.hpp"

namespace gemmsmith::detail::cuda {

class SourceRun {
 public:
  using Source = Stored<variant::from_type>;

  /// Until then it holds zeros.
  void load(const Source* source) {
#pragma unroll
    for (int part = 0; part < quantized_run / per_load; ++part) parts_[part] = Part::load(source + part * per_load);
  }

  [[nodiscard]] float at(int index) const {
    return widen<variant::from_type>(parts_[index / per_load].at(index % per_load));
  }

 private:
  static constexpr int per_load = 16 / sizeof(Source);
  using Part = Vector<Source, per_load>;

  Part parts_[quantized_run / per_load] = {};
};

}  // namespace gemmsmith::detail::cuda
