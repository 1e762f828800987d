// Runs a Python function once for each signature of its arguments, and replays its steps after that. Checking
// arguments, describing a product and planning it take ten times as long as launching its kernel.
#include "python/native/replay.hpp"

#include <algorithm>
#include <unordered_map>

#include "python/native/bindings.hpp"
#include "python/native/recording.hpp"

namespace gemmsmith::python {
namespace {

std::uint64_t recordings_revision = 0;

/// The GIL guards its state.
class Replayer {
 public:
  /// `settings_of(device, is_f32)`, for the first tensor, returns whatever else the function depends on. The function
  /// takes a Recording, the device and those settings before its own arguments.
  Replayer(nb::object function, nb::object settings_of)
      : function_(std::move(function)), settings_of_(std::move(settings_of)) {}

  nb::object operator()(const nb::args& arguments, const nb::kwargs& keywords) {
    Signature signature;
    add_arguments(signature, arguments, keywords);
    const nb::object settings = settings_of_(signature.device(), signature.is_f32());
    signature.add(settings);
    if (std::exchange(revision_, recordings_revision) != recordings_revision) drop_entries();
    if (const auto found = entries_.find(signature.hash());
        found != entries_.end() && signature.is_complete() &&
        std::ranges::equal(found->second->words, signature.words())) {
      // Another thread may drop the entry while this one launches.
      const std::shared_ptr<const Entry> entry = found->second;
      if (nb::object result = entry->recording.replay(signature); result.is_valid()) return result;
    }
    return record(arguments, keywords, settings);
  }

 private:
  /// A server meets ever new shapes.
  static constexpr std::size_t max_entries = 4096;

  struct Entry {
    std::vector<std::int64_t> words;
    std::vector<nb::object> kept;
    Recording recording;
  };

  static void add_arguments(Signature& signature, const nb::args& arguments, const nb::kwargs& keywords) {
    signature.add(arguments);
    if (keywords.empty()) return;
    for (const auto [name, value] : keywords) {
      signature.add(name);
      signature.add(value);
    }
  }

  /// Releasing an object can run Python, which may come back here.
  void drop_entries() { const auto dropped = std::exchange(entries_, {}); }

  nb::object record(const nb::args& arguments, const nb::kwargs& keywords, nb::handle settings) {
    std::vector<nb::object> kept;
    Signature signature(&kept);
    add_arguments(signature, arguments, keywords);
    signature.add(settings);
    const std::uint64_t revision = revision_;
    const nb::object shown = nb::cast(Recording(signature));
    nb::object result = function_(shown, signature.device(), settings, *arguments, **keywords);
    if (auto& recording = nb::cast<Recording&>(shown); recording.finish(result) && revision == recordings_revision) {
      if (entries_.size() >= max_entries) drop_entries();
      const std::span<const std::int64_t> words = signature.words();
      auto entry =
          std::make_shared<const Entry>(Entry{{words.begin(), words.end()}, std::move(kept), std::move(recording)});
      entries_[signature.hash()].swap(entry);
    }
    return result;
  }

  nb::object function_;
  nb::object settings_of_;
  std::uint64_t revision_ = 0;
  std::unordered_map<std::size_t, std::shared_ptr<const Entry>> entries_;
};

}  // namespace

void forget_recordings() { ++recordings_revision; }

void define_replay(nb::module_& module) {
  module.def("forget_recordings", forget_recordings);
  nb::class_<Recording>(module, "Recording")
      .def("call", &Recording::call)
      .def("multiply", &Recording::multiply)
      .def("provide_workspace", &Recording::provide_workspace)
      .def("run", &Recording::run)
      .def("discard", &Recording::discard);
  nb::class_<Replayer>(module, "Replayer")
      .def(nb::init<nb::object, nb::object>())
      .def("__call__", &Replayer::operator());
}

}  // namespace gemmsmith::python
