#include "opencl/runtime/context.hpp"

#include <algorithm>
#include <utility>

#include "backend/compile_gate.hpp"
#include "backend/inspection.hpp"
#include "gemmsmith/settings.hpp"
#include "jit/disk_cache.hpp"
#include "support/log.hpp"
#include "support/stopwatch.hpp"

namespace gemmsmith::detail::opencl {

void keep_order(Handle queue) {
  if ((ask<std::uint64_t>(runtime().queue_info, queue, CL_QUEUE_PROPERTIES) & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) !=
      0) {
    runtime().barrier(queue, 0, nullptr, nullptr);
  }
}

Function::Function(const KernelSource& source, Owned kernel, Handle device)
    : name_(source.name()), items_(source.items()), kernel_(std::move(kernel)), device_(device) {}

void Function::launch(Handle queue, std::int64_t groups, std::span<const Argument> arguments) const {
  if (caught_launches != nullptr) [[unlikely]] {
    const auto bytes = ask<std::uint64_t>(runtime().group_info, kernel_.get(), device_, CL_KERNEL_LOCAL_MEM_SIZE);
    caught_launches->push_back({std::string(name_), groups, items_, static_cast<int>(bytes)});
    return;
  }
  const auto group_size = static_cast<std::size_t>(items_);
  const std::size_t total = static_cast<std::size_t>(groups) * group_size;
  {
    const std::scoped_lock lock(mutex_);
    unsigned index = 0;
    for (const auto& [value, bytes] : arguments) runtime().set_argument(kernel_.get(), index++, bytes, value);
    runtime().launch(queue, kernel_.get(), 1, nullptr, &total, &group_size, 0, nullptr, nullptr);
  }
  keep_order(queue);
}

void Function::try_out(Handle queue, std::size_t parameter_bytes) const {
  const std::vector<std::byte> zeros(parameter_bytes);
  std::vector<Argument> arguments(ask<unsigned>(runtime().kernel_info, kernel_.get(), CL_KERNEL_NUM_ARGS),
                                  {zeros.data(), sizeof(Handle)});
  arguments.front().bytes = parameter_bytes;
  launch(queue, 1, arguments);
  runtime().finish(queue);
}

Context::Context(Owned context, Handle device, Hardware hardware)
    : context_(std::move(context)), device_(device), hardware_(std::move(hardware)) {}

const Function& Context::load(const KernelSource& source) {
  if (const auto* loaded = functions_.find(source.prelude())) return **loaded;
  // Even a cached binary counts as a compilation, because it may be intermediate code that the driver must finish.
  CompileGate::pass(source.prelude());
  return *functions_.get(source.prelude(), [&] { return load_new(source); });
}

std::string Context::options() const {
  return concat("-cl-std=CL1.2 -w", hardware_.rounds_division ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
}

/// Null if the driver will not have it.
Owned Context::load_program(const std::string& binary) const {
  const auto* start = reinterpret_cast<const unsigned char*>(binary.data());
  const std::size_t size = binary.size();
  try {
    Owned program = runtime().program_from_binary(handle(), 1, &device_, &size, &start, nullptr);
    runtime().build(program.get(), 1, &device_, options().c_str(), nullptr, nullptr);
    return program;
  } catch (const Error&) {
    return nullptr;
  }
}

Owned Context::compile(const std::string& text, std::string_view name) const {
  const char* start = text.c_str();
  Owned program = runtime().program_from_source(handle(), 1, &start, nullptr);
  if (const int code = runtime().build.unchecked(program.get(), 1, &device_, options().c_str(), nullptr, nullptr);
      code != 0) {
    fail_call("clBuildProgram", code,
              concat(" for the kernel ", name, ":\n",
                     ask_text(runtime().build_info, program.get(), device_, CL_PROGRAM_BUILD_LOG)));
  }
  return program;
}

/// A program has a place for each device of its context, and only ours is filled.
std::string Context::binary_of(Handle program) const {
  const std::vector<Handle> devices = ask_list<Handle>(runtime().program_info, program, CL_PROGRAM_DEVICES);
  const std::vector<std::size_t> sizes =
      ask_list<std::size_t>(runtime().program_info, program, CL_PROGRAM_BINARY_SIZES);
  std::vector<std::string> binaries;
  std::vector<char*> places;
  binaries.reserve(sizes.size());
  places.reserve(sizes.size());
  for (const std::size_t size : sizes) places.push_back(binaries.emplace_back(size, '\0').data());
  runtime().program_info(program, CL_PROGRAM_BINARIES, places.size() * sizeof(char*), static_cast<void*>(places.data()),
                         nullptr);
  const auto own = static_cast<std::size_t>(std::ranges::find(devices, device_) - devices.begin());
  return own < binaries.size() ? binaries[own] : "";
}

std::shared_ptr<const Function> Context::load_new(const KernelSource& source) const {
  const Stopwatch watch;
  const std::string text = source.text();
  const std::string key = concat("OpenCL ", hardware_.name, "\n", hardware_.driver, "\n", options(), "\n", text);
  const std::optional<std::string> cached = load_binary(key);
  Owned program = cached ? load_program(*cached) : nullptr;
  const bool is_cached = program != nullptr;
  if (!is_cached) program = compile(text, source.name());
  auto function = std::make_shared<const Function>(
      source, runtime().kernel(program.get(), std::string(source.name()).c_str()), device_);
  function->try_out(runtime().queue(handle(), device_, 0).get(), source.parameter_bytes());
  if (!is_cached && !cache_dir().empty()) store_binary(key, binary_of(program.get()));
  log(Level::plans, is_cached ? "loaded from the disk cache in " : "compiled in ", 1e3 * watch.seconds(),
      " ms: ", source.name());
  return function;
}

}  // namespace gemmsmith::detail::opencl
