#include "python/native/recording.hpp"

#include <algorithm>

namespace gemmsmith::python {
namespace {

constexpr std::size_t max_call_arguments = 8;

/// The tensor is known to be dense.
DLTensor describe(nb::handle object) {
  DLTensor tensor;
  const DLPackExchangeAPI* const api = exchange_api_of(object);
  if (api == nullptr) throw nb::type_error("a recorded call must return a tensor");
  if (api->dltensor_from_py_object_no_sync(object.ptr(), &tensor) != 0) throw nb::python_error();
  return tensor;
}

std::byte* address_of(const DLTensor& tensor) { return static_cast<std::byte*>(tensor.data) + tensor.byte_offset; }

/// Zero if it has gaps.
std::ptrdiff_t dense_bytes(const DLTensor& tensor) {
  std::ptrdiff_t elements = 1;
  std::ptrdiff_t reach = 1;
  for (int index = 0; index < tensor.ndim; ++index) {
    elements *= tensor.shape[index];
    if (tensor.strides != nullptr) reach += (tensor.shape[index] - 1) * tensor.strides[index];
  }
  return tensor.strides == nullptr || reach == elements ? elements * (tensor.dtype.bits / 8) : 0;
}

}  // namespace

/// The tensors of one replay.
class Recording::Frame {  // NOLINT(*-member-init): only the counted slots are read.
 public:
  explicit Frame(const Signature& signature) : count_(signature.tensors().size()), stream_(signature.stream()) {
    std::ranges::copy(signature.tensors(), slots_.begin());
  }

  [[nodiscard]] nb::object tensor(std::size_t slot) const { return nb::borrow(slots_[slot].object); }

  [[nodiscard]] bool lacks_workspace() const { return lacks_workspace_; }

  void operator()(const CallStep& step) {
    made_[count_] = invoke(step);
    slots_[count_] = {made_[count_].ptr(), address_of(describe(made_[count_]))};
    ++count_;
  }

  void operator()(const ProductStep& step) {
    Operands operands = step.product->operands;
    step.product->bind(operands, attachments_, [&](std::size_t index) { return at(step.arrays[index]); });
    nb::object workspace;
    if (step.workspace.function.is_valid()) {
      try {
        workspace = invoke(step.workspace);
      } catch (const nb::python_error&) {
        lacks_workspace_ = true;
        return;
      }
      operands.workspace = {address_of(describe(workspace)), step.plan.workspace_bytes()};
    }
    const nb::gil_scoped_release released;
    step.plan.run(operands, stream_);
  }

  void operator()(const PassStep& step) const {
    Pass::Addresses addresses{};
    std::ranges::transform(step.arrays, addresses.begin(), [&](Reference reference) { return at(reference); });
    const nb::gil_scoped_release released;
    step.launch(addresses, stream_);
  }

 private:
  [[nodiscard]] void* at(Reference reference) const {
    return reference.slot == max_slots ? nullptr : slots_[reference.slot].address + reference.offset;
  }

  [[nodiscard]] nb::object invoke(const CallStep& step) const {
    std::array<PyObject*, max_call_arguments> arguments{};
    auto slot = step.slots.begin();
    std::ranges::transform(step.constants, arguments.begin(), [&](const nb::object& constant) {
      return constant.is_valid() ? constant.ptr() : slots_[*slot++].object;
    });
    PyObject* const result = PyObject_Vectorcall(step.function.ptr(), arguments.data(), step.constants.size(), nullptr);
    if (result == nullptr) throw nb::python_error();
    return nb::steal(result);
  }

  std::array<Slot, max_slots> slots_;
  std::array<nb::object, max_slots> made_;
  std::size_t count_;
  void* stream_;
  bool lacks_workspace_ = false;
  Attachments attachments_;
};

Recording::Recording(const Signature& signature) : is_replayable_(signature.is_complete()) {
  for (const auto& [object, address] : signature.tensors()) {
    const DLTensor tensor = describe(object);
    held_.push_back({nb::borrow(object), address, dense_bytes(tensor)});
  }
}

/// A null address, which a number has in a product, becomes a slot past the last.
Recording::Reference Recording::locate(const void* address) {
  const auto* const byte = static_cast<const std::byte*>(address);
  if (byte == nullptr) return {max_slots, 0};
  const auto holds = [&](const Held& held) {
    return held.address == byte || (std::less{}(held.address, byte) && std::less{}(byte, held.address + held.bytes));
  };
  const auto found = std::ranges::find_if(held_, holds);
  // A signature tells which arguments start at one address, but not how others overlap.
  const auto is_rival = [&](const Held& held) { return holds(held) && held.address != found->address; };
  if (found != held_.end() && std::ranges::none_of(held_, is_rival)) {
    return {static_cast<std::size_t>(found - held_.begin()), byte - found->address};
  }
  discard();
  return {};
}

std::size_t Recording::slot_of(nb::handle tensor) {
  const auto found = std::ranges::find_if(held_, [&](const Held& held) { return held.tensor.is(tensor); });
  if (found == held_.end()) discard();
  return static_cast<std::size_t>(found - held_.begin());
}

Recording::CallStep Recording::step_for(nb::handle function, const nb::tuple& arguments) {
  if (arguments.size() > max_call_arguments) discard();
  CallStep step{.function = nb::borrow(function)};
  for (const nb::handle argument : arguments) {
    const bool is_tensor = exchange_api_of(argument) != nullptr;
    step.constants.push_back(is_tensor ? nb::object() : nb::borrow(argument));
    if (is_tensor) step.slots.push_back(slot_of(argument));
  }
  return step;
}

nb::object Recording::call(nb::handle function, const nb::tuple& arguments) {
  nb::object result = function(*arguments);
  if (!is_replayable_) return result;
  steps_.emplace_back(step_for(function, arguments));
  const DLTensor tensor = describe(result);
  held_.push_back({result, address_of(tensor), dense_bytes(tensor)});
  if (tensor.data == nullptr || held_.size() > max_slots) discard();
  return result;
}

std::size_t Recording::multiply(nb::handle a, nb::handle b, nb::handle out, const nb::dict& keywords,
                                nb::handle allocate) {
  auto product = std::make_unique<Product>(a, b, out, keywords);
  product->compute(allocate);
  std::vector<Reference> arrays;
  for (const void* const address : product->addresses()) arrays.push_back(locate(address));
  // matmul() notices a matrix times its transpose, and a plan does not. For a large one that is worth the call.
  constexpr std::int64_t large = 512;
  const Problem& problem = product->problem;
  if (product->operands.a.base == product->operands.b.base && problem.m == problem.n && problem.m >= large) discard();
  const Problem aligned = product->aligned_problem();
  if (const auto& gate = aligned.epilogue.gate; gate && gate->is_interleaved) {
    if (locate(product->operands.b.base).slot != locate(product->operands.gate->b.base).slot) discard();
  }
  if (!is_replayable_) return 0;
  product->release_arrays();
  const Plan plan = [&] {  // The library's cache holds it by now.
    const nb::gil_scoped_release released;
    return Plan(open_device(product->device), aligned, product->options);
  }();
  steps_.emplace_back(ProductStep{std::move(product), plan, std::move(arrays)});
  return plan.workspace_bytes();
}

void Recording::provide_workspace(nb::handle function, const nb::tuple& arguments) {
  std::get<ProductStep>(steps_.back()).workspace = step_for(function, arguments);
}

void Recording::run(const Pass& pass) {
  pass.run();
  std::vector<Reference> arrays;
  for (const void* const address : pass.addresses) arrays.push_back(locate(address));
  steps_.emplace_back(PassStep{pass.launch, std::move(arrays)});
}

bool Recording::finish(nb::handle result) {
  returns_tuple_ = nb::isinstance<nb::tuple>(result);
  if (nb::isinstance<nb::str>(result)) {
    refusal_ = nb::borrow(result);
    steps_.clear();
  } else if (returns_tuple_) {
    for (const nb::handle item : result)
      results_.push_back(item.is_none() ? std::nullopt : std::optional(slot_of(item)));
  } else {
    results_.emplace_back(slot_of(result));
  }
  held_.clear();
  return is_replayable_;
}

nb::object Recording::replay(const Signature& signature) const {
  if (refusal_.is_valid()) return refusal_;
  Frame frame(signature);
  for (const auto& step : steps_) {
    std::visit(frame, step);
    if (frame.lacks_workspace()) return {};
  }
  const auto value_of = [&](std::optional<std::size_t> slot) { return slot ? frame.tensor(*slot) : nb::none(); };
  if (!returns_tuple_) return value_of(results_.front());
  nb::object tuple = nb::steal(PyTuple_New(std::ssize(results_)));
  if (!tuple.is_valid()) throw nb::python_error();
  Py_ssize_t index = 0;
  for (const auto& slot : results_) PyTuple_SetItem(tuple.ptr(), index++, value_of(slot).release().ptr());
  return tuple;
}

}  // namespace gemmsmith::python
