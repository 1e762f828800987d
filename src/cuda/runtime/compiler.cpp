#include "cuda/runtime/compiler.hpp"

#include <algorithm>
#include <memory>

#include "cuda/runtime/hardware.hpp"
#include "cuda/runtime/nvrtc_search.hpp"
#include "jit/embedded_files.hpp"
#include "support/lock.hpp"
#include "support/shared_library.hpp"

namespace gemmsmith::detail::cuda {
namespace {

using Program = void*;

struct Nvrtc {
  SharedLibrary library{
      nvrtc_paths(), "NVRTC, which compiles the GPU kernels, was not found",
      "install a CUDA toolkit that is no newer than the driver, or set GEMMSMITH_NVRTC to the path of libnvrtc.so"};
  std::string name;
  std::vector<std::string> thrifty_options;  ///< They change no code, so they are no part of a cache key.

  Nvrtc() {
    int major = 0;
    int minor = 0;
    call("nvrtcVersion", &major, &minor);
    name = concat("NVRTC ", major, ".", minor);
    if (const int usable = newest_usable_version(); major > usable)
      fail(Status::unavailable, name, " is too new for a driver of CUDA ", usable,
           "; set GEMMSMITH_NVRTC to an older one");
    // From this version it keeps a second copy of each kernel in the driver's folder, unless told not to.
    if (std::pair(major, minor) >= std::pair(12, 9)) thrifty_options = {"--no-cache", "--minimal"};
    // NVRTC opens this companion by bare name, which fails outside the loader's path unless it is loaded already.
    const std::string folder = library.path().substr(0, library.path().rfind('/') + 1);
    dlopen(concat(folder, "libnvrtc-builtins.so.", major, ".", minor).c_str(), RTLD_LAZY | RTLD_LOCAL);
  }

  template <class... Parameters>
  int attempt(const char* function, Parameters... arguments) const {
    return library.require<int(Parameters...)>(function)(arguments...);
  }

  template <class... Parameters>
  void call(const char* function, Parameters... arguments) const {
    if (const int result = attempt(function, arguments...); result != 0) {
      fail(Status::device_error, function, " failed with ",
           library.require<const char*(int)>("nvrtcGetErrorString")(result));
    }
  }

  std::string fetch(Program program, const char* size_function, const char* data_function) const {
    std::size_t size = 0;
    call(size_function, program, &size);
    std::string data(size, '\0');
    call(data_function, program, data.data());
    return data;
  }
};

std::vector<std::string> options_for(int capability) {
  return {concat("--gpu-architecture=sm_", capability, features_of_architecture(capability).has_wgmma ? "a" : ""),
          "--std=c++20", "--device-as-default-execution-space", "--fmad=false", "--ptxas-options=--verbose"};
}

}  // namespace

std::uint64_t source_identity() {
  static const std::uint64_t identity = embedded_files_hash("cuda/");
  return identity;
}

const std::string& compiler_name() { return immortal<Nvrtc>().name; }

void check_target(int capability) {
  const auto& nvrtc = immortal<Nvrtc>();
  int count = 0;
  nvrtc.call("nvrtcGetNumSupportedArchs", &count);
  std::vector<int> targets(static_cast<std::size_t>(count));
  nvrtc.call("nvrtcGetSupportedArchs", targets.data());
  if (std::ranges::count(targets, capability) != 0) return;
  fail(Status::unavailable, nvrtc.name, " cannot compile for sm_", capability, "; set GEMMSMITH_NVRTC to ",
       capability < std::ranges::min(targets) ? "an older one" : "a newer one");
}

Compilation compile(const std::string& text, const std::string& label, int capability) {
  const auto& nvrtc = immortal<Nvrtc>();
  std::vector<const char*> headers;
  std::vector<const char*> header_names;
  for (const EmbeddedFile& file : embedded_files()) {
    headers.push_back(file.text.data());
    header_names.push_back(file.path);
  }
  Program program = nullptr;
  nvrtc.call("nvrtcCreateProgram", &program, text.c_str(), "variant.cu", static_cast<int>(headers.size()),
             headers.data(), header_names.data());
  const std::unique_ptr<Program, int (*)(Program*)> owner(&program,
                                                          nvrtc.library.require<int(Program*)>("nvrtcDestroyProgram"));

  std::vector<std::string> options = options_for(capability);
  options.insert(options.end(), nvrtc.thrifty_options.begin(), nvrtc.thrifty_options.end());
  std::vector<const char*> pointers(options.size());
  std::ranges::transform(options, pointers.begin(), [](const std::string& option) { return option.c_str(); });
  const int result = nvrtc.attempt("nvrtcCompileProgram", program, static_cast<int>(pointers.size()), pointers.data());
  std::string report = nvrtc.fetch(program, "nvrtcGetProgramLogSize", "nvrtcGetProgramLog");
  report.pop_back();  // Its terminating zero.
  if (result != 0) fail(Status::device_error, nvrtc.name, " could not compile ", label, ":\n", report);
  return {nvrtc.fetch(program, "nvrtcGetCUBINSize", "nvrtcGetCUBIN"), report};
}

std::string cache_key(const KernelSource& source, int capability) {
  std::string key = formatted("{} sources {:x}", compiler_name(), source_identity());
  for (const std::string& option : options_for(capability)) key += " " + option;
  return key + "\n" + source.text();
}

}  // namespace gemmsmith::detail::cuda
