#include "cuda/runtime/driver.hpp"

#include "support/lock.hpp"

namespace gemmsmith::detail::cuda {
namespace {

std::string explain(const Driver& loaded, int result) {
  const char* name = "an unknown error";
  const char* meaning = "no description";
  const auto ask = [&](const char* function, const char*& text) {
    const char* answer = nullptr;
    if (loaded.library.require<int(int, const char**)>(function)(result, &answer) == 0) text = answer;
  };
  ask("cuGetErrorName", name);
  ask("cuGetErrorString", meaning);
  return concat(name, " (", result, "): ", meaning);
}

struct StartedDriver : Driver {
  StartedDriver() {
    if (const int result = library.require<int(unsigned)>("cuInit")(0); result != 0) {
      fail(Status::unavailable, "the NVIDIA driver did not start: ", explain(*this, result));
    }
  }
};

}  // namespace

const Driver& driver() { return immortal<StartedDriver>(); }

void fail_call(const char* name, int result) {
  fail(result == out_of_memory_result ? Status::out_of_memory : Status::device_error, name, " failed with ",
       explain(driver(), result));
}

int device_attribute(int device, Attribute attribute) {
  int value = 0;
  driver().device_attribute(&value, attribute, device);
  return value;
}

Handle primary_context(int device) {
  int count = 0;
  driver().device_count(&count);
  if (device < 0 || device >= count)
    fail(Status::unavailable, "there is no cuda:", device, "; the driver sees ", count, " GPUs");
  Handle context = nullptr;
  driver().retain_primary_context(&context, device);
  return context;
}

CurrentContext::CurrentContext(Handle context) {
  Handle current = nullptr;
  driver().current_context(&current);
  if (current == context) return;
  driver().push_context(context);
  pushed_by_ = &driver();
}

CurrentContext::~CurrentContext() {
  Handle popped = nullptr;
  if (pushed_by_ != nullptr) pushed_by_->pop_context.attempt(&popped);
}

}  // namespace gemmsmith::detail::cuda
