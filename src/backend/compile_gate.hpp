// Lets whoever builds many candidates at once decide which compilations take place, without the families' help.
#pragma once

#include <functional>
#include <string>

namespace gemmsmith::detail {

/// Leaves Family::build() when the gate turns a program away. It is no Error, because the candidate is not at fault.
struct CompilationDeclined {};

/// While one exists, this thread's back ends ask it before they compile, or wait for, a program that is not loaded.
class CompileGate {
 public:
  using Admits = std::function<bool(const std::string& program)>;

  explicit CompileGate(const Admits& admits) { current = &admits; }
  ~CompileGate() { current = nullptr; }
  CompileGate(const CompileGate&) = delete;
  CompileGate& operator=(const CompileGate&) = delete;

  static void pass(const std::string& program) {
    if (current != nullptr && !(*current)(program)) throw CompilationDeclined{};
  }

 private:
  static inline thread_local const Admits* current = nullptr;
};

}  // namespace gemmsmith::detail
