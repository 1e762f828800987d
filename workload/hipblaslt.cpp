#include "workload/hipblaslt.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <sstream>

#include "workload/csv.hpp"
#include "workload/refuse.hpp"

namespace gemmsmith::workload {
namespace {

BlasCall fields_of(const YAML::Node& item) {
  constexpr std::size_t max_fields = 256;
  if (!item.IsMap()) refuse("each problem must be written as '- {{ M: 64, N: 64, K: 64, a_type: f16_r }}'");
  if (item.size() > max_fields) refuse("the problem has {} keys; the limit is {}", item.size(), max_fields);
  BlasCall call;
  std::string previous;
  for (const auto& field : item) {
    const std::string& key = field.first.Scalar();
    if (key.ends_with(')') && field.second.IsNull()) {  // To YAML, the comma of (re, im) starts another key.
      call.set(previous, call.get(previous) + "," + key);
      continue;
    }
    if (key == "<<") refuse("the merge key '<<' is not supported; write the problem's keys out");
    if (!call.get(key).empty()) refuse("the key '{:.40}' is given twice", key);
    // A list or a map is an error only if the key is one that is read.
    call.set(key, field.second.IsScalar() || field.second.IsNull() ? field.second.Scalar() : "[...]");
    previous = key;
  }
  return call;
}

/// One-line items mean the same however they are indented, which is not so in YAML.
std::string unindented(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    const std::string bare = trimmed(line);
    const bool is_item = bare.starts_with('-') && trimmed(bare.substr(1)).starts_with('{');
    result.append(is_item || bare.empty() ? bare : line).append("\n");
  }
  return result;
}

/// At a stray comma, yaml-cpp finds empty documents without end, and LoadAll() keeps them until memory runs out.
class ProgressCheck final : public YAML::EventHandler {
 public:
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (mark.pos == last_start_) throw YAML::ParserException(mark, "a stray comma or bracket");
    last_start_ = mark.pos;
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnAlias(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnScalar(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                const std::string& /*value*/) override {}
  void OnSequenceStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                       YAML::EmitterStyle::value /*style*/) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                  YAML::EmitterStyle::value /*style*/) override {}
  void OnMapEnd() override {}

 private:
  int last_start_ = -1;
};

std::vector<YAML::Node> documents_of(const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  ProgressCheck check;
  while (parser.HandleNextDocument(check)) continue;
  return YAML::LoadAll(text);
}

}  // namespace

std::vector<Entry> read_hipblaslt(std::string_view file_name, std::string_view text) {
  if (text.size() > max_yaml_bytes) {
    refuse("{}: the file is larger than the limit of {} MiB for YAML", file_name, max_yaml_bytes >> 20U);
  }
  std::vector<Entry> entries;
  int line = 0;
  try {
    for (const YAML::Node& document : documents_of(unindented(text))) {
      line = document.Mark().line;
      if (!document.IsSequence() && !document.IsNull()) refuse("the file must be a list of problems");
      for (const YAML::Node& item : document) {
        line = item.Mark().line;
        entries.push_back(entry_of(fields_of(item)));
        entries.back().origin = fmt::format("{}:{}", file_name, line + 1);
      }
    }
  } catch (const YAML::Exception& error) {
    refuse("{}:{}: this is not valid YAML: {}", file_name, error.mark.line + 1, error.msg);
  } catch (const Error& error) {
    refuse("{}:{}: {}", file_name, line + 1, error.what());
  }
  return entries;
}

BlasCall parse_yaml_line(const std::string& line) {
  try {
    const YAML::Node list = YAML::Load(line);
    return fields_of(list.IsSequence() && list.size() == 1 ? list[0] : list);
  } catch (const YAML::Exception& error) {
    refuse("BLAS_PARAMS is not valid YAML: {}", error.msg);
  }
}

std::optional<std::string> yaml_line_of(const Entry& entry) {
  const std::optional<BlasCall> call = call_of(entry);
  if (!call) return std::nullopt;
  std::string line;
  for (const auto& [key, value] : call->fields())
    line += fmt::format("{}{}: {}", line.empty() ? "- { " : ", ", key, value);
  return line + " }";
}

}  // namespace gemmsmith::workload
