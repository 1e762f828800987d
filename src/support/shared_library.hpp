// A vendor's library, opened at run time.
#pragma once

#include <dlfcn.h>

#include <string>
#include <vector>

#include "support/fail.hpp"

namespace gemmsmith::detail {

/// Never closed: drivers and BLAS libraries keep threads running in their code.
class SharedLibrary {
 public:
  /// Opens the first of `paths` that loads. If none does, the error reads `what`, the loader's words, then `remedy`.
  SharedLibrary(const std::vector<std::string>& paths, const std::string& what, const std::string& remedy) {
    std::string reason;
    for (const std::string& path : paths) {
      handle_ = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
      if (handle_ != nullptr) {
        path_ = path;
        return;
      }
      if (reason.empty()) reason = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps it per thread.
    }
    fail(Status::unavailable, what, " (", reason, "); ", remedy);
  }

  [[nodiscard]] const std::string& path() const { return path_; }

  /// Null if the library lacks the function.
  template <class Signature>
  [[nodiscard]] Signature* find(const char* name) const {
    return reinterpret_cast<Signature*>(dlsym(handle_, name));
  }

  template <class Signature>
  [[nodiscard]] Signature* require(const char* name) const {
    auto* function = find<Signature>(name);
    if (function == nullptr) fail(Status::unavailable, path_, " has no function ", name, "; it may be too old");
    return function;
  }

 private:
  void* handle_ = nullptr;
  std::string path_;
};

/// One of its functions that returns 0 or an error code. `Fail(name, code)` throws in the vendor's words.
template <auto Fail, class... Parameters>
class CheckedCall {
 public:
  CheckedCall(const SharedLibrary& library, const char* name)
      : name_(name), function_(library.require<int(Parameters...)>(name)) {}

  void operator()(Parameters... arguments) const {
    if (const int code = function_(arguments...); code != 0) Fail(name_, code);
  }
  /// For clean-up, and for calls that are allowed to fail.
  bool attempt(Parameters... arguments) const noexcept { return function_(arguments...) == 0; }

 private:
  const char* name_;
  int (*function_)(Parameters...);
};

}  // namespace gemmsmith::detail
