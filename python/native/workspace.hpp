// Workspace from a framework's allocator.
#pragma once

#include <exception>
#include <map>

#include "gemmsmith/error.hpp"
#include "python/native/array.hpp"

namespace gemmsmith::python {

/// Lends the library the memory of `allocate(device, bytes)`, a Python function that returns an array. The library
/// calls it without the GIL. Frameworks reuse memory in the order of the current stream, so it may be dropped once
/// queued.
class WorkspaceSource {
 public:
  WorkspaceSource(nb::handle allocate, int device) : allocate_(allocate), device_(device) {}

  /// Calls `work` with the allocator, which is absent if `allocate` is None. If that fails for lack of memory, the
  /// framework's own exception is raised, which is the one that its users catch.
  template <class Work>
  void lend(Work work) {
    try {
      const nb::gil_scoped_release released;
      work(allocate_.is_none() ? Allocator{} : Allocator{&allocate, &release, this});
    } catch (const Error& error) {
      if (error.status() == Status::out_of_memory && failure_) std::rethrow_exception(failure_);
      throw;
    }
  }

 private:
  static void* allocate(void* context, std::size_t bytes, void* /*stream*/) {
    auto& self = *static_cast<WorkspaceSource*>(context);
    const nb::gil_scoped_acquire held;
    try {
      const nb::object array = self.allocate_(self.device_, bytes);
      return self.arrays_.emplace(array_of("the workspace", array).data, array).first->first;
    } catch (const nb::python_error&) {
      self.failure_ = std::current_exception();
      return nullptr;
    }
  }

  static void release(void* context, void* memory, void* /*stream*/) {
    const nb::gil_scoped_acquire held;
    static_cast<WorkspaceSource*>(context)->arrays_.erase(memory);
  }

  nb::handle allocate_;
  int device_;
  std::map<void*, nb::object> arrays_;
  std::exception_ptr failure_;
};

}  // namespace gemmsmith::python
