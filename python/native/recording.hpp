// The steps that a Python function took for one signature, to be taken again on other tensors without running it.
#pragma once

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "python/native/passes.hpp"
#include "python/native/product.hpp"
#include "python/native/signature.hpp"

namespace gemmsmith::python {

/// call(), multiply() and run() each do their work now, and note it. A step finds its arrays by their addresses, each
/// of which must belong to one argument or to the result of one call: it is the start of that, or lies within one that
/// has no gaps. Any other address spoils the recording.
class Recording {
 public:
  explicit Recording(const Signature& signature);
  Recording(const Recording&) = delete;
  Recording(Recording&&) = default;
  Recording& operator=(const Recording&) = delete;
  Recording& operator=(Recording&&) = default;
  ~Recording() = default;

  /// `function` returns a new tensor, whose layout follows from its arguments'. Tensors among those are replaced in a
  /// replay, and must be the very objects that the recorded function was given or that an earlier call returned.
  nb::object call(nb::handle function, const nb::tuple& arguments);
  /// `allocate` is as for WorkspaceSource. Returns the bytes of workspace that a replay needs.
  std::size_t multiply(nb::handle a, nb::handle b, nb::handle out, const nb::dict& keywords, nb::handle allocate);
  /// In a replay, the product that was noted last takes its workspace from this call.
  void provide_workspace(nb::handle function, const nb::tuple& arguments);
  void run(const Pass& pass);
  void discard() { is_replayable_ = false; }

  /// Takes what the function returned: a tensor, a tuple of tensors and None, or a string that says why it has done
  /// nothing. Returns whether it can be replayed.
  bool finish(nb::handle result);
  /// The signature must have the words of the recorded one. Returns no object if a workspace cannot be had.
  [[nodiscard]] nb::object replay(const Signature& signature) const;

 private:
  static constexpr std::size_t max_slots = 3 * Signature::max_tensors;

  struct Reference {
    std::size_t slot;
    std::ptrdiff_t offset;
  };
  struct CallStep {
    nb::object function{};
    std::vector<nb::object> constants{};  ///< One for each argument, and null for a tensor.
    std::vector<std::size_t> slots{};     ///< One for each tensor.
  };
  struct ProductStep {
    std::unique_ptr<Product> product;
    Plan plan;
    std::vector<Reference> arrays;
    CallStep workspace{};
  };
  struct PassStep {
    Pass::Launch launch;
    std::vector<Reference> arrays;
  };
  /// Holding the tensor keeps its address from being used again while the function runs.
  struct Held {
    nb::object tensor;
    std::byte* address;
    std::ptrdiff_t bytes;
  };
  class Frame;

  Reference locate(const void* address);
  std::size_t slot_of(nb::handle tensor);
  CallStep step_for(nb::handle function, const nb::tuple& arguments);

  bool is_replayable_;
  std::vector<Held> held_;
  std::vector<std::variant<CallStep, ProductStep, PassStep>> steps_;
  std::vector<std::optional<std::size_t>> results_;
  bool returns_tuple_ = false;
  nb::object refusal_;
};

}  // namespace gemmsmith::python
