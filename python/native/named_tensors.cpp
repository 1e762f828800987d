// PyTorch raises an error rather than give a named tensor to a kernel written in Python, unless names are switched off
// on the thread. Only C++ can do that in time, and a module that links to libtorch would serve one version of it.
//
// So this declares the little that it needs of libtorch. That cannot go stale: PyTorch 2.13 removed named tensors, and
// these layouts and symbols are the same in 2.11 and 2.12.
#include <dlfcn.h>
#include <nanobind/stl/string.h>

#include <cstdint>
#include <stdexcept>

#include "python/native/bindings.hpp"

namespace gemmsmith::python {
namespace {

using BoxedFunction = void(void* functor, const void* operator_handle, std::uint64_t keys, void* stack);

/// The start of c10::KernelFunction.
struct KernelFunction {
  void* functor;
  BoxedFunction* boxed;
};

struct OperatorHandle {
  void* entry;
  void* place_in_list;
  // NOLINTNEXTLINE(modernize-use-equals-default): like c10's, it must not be trivial, to be returned in memory.
  ~OperatorHandle() {}
};

/// All Python kernels have the same one.
BoxedFunction* call_python = nullptr;
void (*set_names_enabled)(bool) = nullptr;

/// The dispatcher comes here only while names are on.
void call_python_without_names(void* functor, const void* operator_handle, std::uint64_t keys, void* stack) {
  set_names_enabled(false);
  try {
    call_python(functor, operator_handle, keys, stack);
  } catch (...) {
    set_names_enabled(true);
    throw;
  }
  set_names_enabled(true);
}

template <class Function>
Function* libtorch_function(void* libtorch, const char* symbol) {
  void* const address = dlsym(libtorch, symbol);
  if (address == nullptr) throw std::runtime_error(std::string("this PyTorch has no function ") + symbol);
  return reinterpret_cast<Function*>(address);
}

/// From now on the Python kernel that was last registered for this operator and key runs with names off.
void hide_names_from_kernel(std::uintptr_t library, const std::string& name, const std::string& overload,
                            std::uint16_t key) {
  void* const libtorch = reinterpret_cast<void*>(library);  // NOLINT(performance-no-int-to-ptr): dlopen's handle.
  auto* const singleton = libtorch_function<void*()>(libtorch, "_ZN3c1010Dispatcher13realSingletonEv");
  auto* const find_operator = libtorch_function<OperatorHandle(void*, const char*, const char*)>(
      libtorch, "_ZN3c1010Dispatcher17findSchemaOrThrowEPKcS2_");
  auto* const kernel_for = libtorch_function<KernelFunction&(void*, std::uint16_t)>(
      libtorch, "_ZNK3c104impl13OperatorEntry20kernelForDispatchKeyENS_11DispatchKeyE");
  auto* const update_table = libtorch_function<void(void*, void*, std::uint16_t)>(
      libtorch, "_ZN3c104impl13OperatorEntry20updateDispatchTable_ERKNS_10DispatcherENS_11DispatchKeyE");
  set_names_enabled = libtorch_function<void(bool)>(libtorch, "_ZN2at9NamesMode11set_enabledEb");

  void* const entry = find_operator(singleton(), name.c_str(), overload.c_str()).entry;
  call_python = std::exchange(kernel_for(entry, key).boxed, call_python_without_names);
  update_table(entry, singleton(), key);
}

}  // namespace

void define_named_tensors(nanobind::module_& module) { module.def("hide_names_from_kernel", hide_names_from_kernel); }

}  // namespace gemmsmith::python
