// The compiled module's entry point, and the Python exception for each error of the library.
#include <string>

#include "gemmsmith/error.hpp"
#include "python/native/bindings.hpp"

namespace gemmsmith::python {
namespace {

/// The library names the matrices as its formula does.
void translate_error(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const Status status = error.status();
    std::string message = error.what();
    if (status == Status::invalid_argument && message.starts_with("matmul: ")) {
      message += " (A, B, C and D are the arguments a, b, c and out)";
    }
    const bool is_lacking = status == Status::unsupported || status == Status::unavailable;
    PyObject* const type = status == Status::invalid_argument ? PyExc_ValueError
                           : is_lacking                       ? PyExc_NotImplementedError
                                                              : PyExc_RuntimeError;
    PyErr_Format(type, "%s", message.c_str());  // It replaces what is not UTF-8, as a quoted file may be.
  }
}

}  // namespace
}  // namespace gemmsmith::python

// NOLINTNEXTLINE(performance-unnecessary-value-param, readability-identifier-naming): nanobind's macro.
NB_MODULE(_gemmsmith, module) {
  using namespace gemmsmith::python;
  // PyTorch's dispatcher keeps functions until after the interpreter's end.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(translate_error);
  define_arrays(module);
  define_named_tensors(module);
  define_passes(module);
  define_products(module);
  define_replay(module);
  define_settings(module);
  define_tuning(module);
  define_weights(module);
}
