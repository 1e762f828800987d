#include "workload/tunableop.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "workload/csv.hpp"
#include "workload/hipblaslt.hpp"
#include "workload/refuse.hpp"

namespace gemmsmith::workload {
namespace {

constexpr std::string_view plain = "GemmTunableOp";
constexpr std::string_view biased = "GemmAndBiasTunableOp";
constexpr std::string_view batched = "GemmStridedBatchedTunableOp";
constexpr std::string_view scaled = "ScaledGemmTunableOp";

/// Reads words that underscores separate, whatever their case.
class Words {
 public:
  explicit Words(const std::string& text) : whole_(text), rest_(lower_case(text) + "_") {}

  [[nodiscard]] bool is_done() const { return rest_.empty(); }

  /// Takes `words`, which may have underscores of their own, if they come next.
  bool take(std::string_view words) {
    const bool is_next = !words.empty() && rest_.starts_with(lower_case(std::string(words)) + "_");
    if (is_next) rest_.erase(0, words.size() + 1);
    return is_next;
  }

  std::string next(std::string_view meaning) {
    std::string word = rest_.substr(0, rest_.find('_'));
    if (!take(word)) refuse("'{:.100}' lacks {}", whole_, meaning);
    if (word == "*") refuse("'{:.100}' has a wildcard for {}; put a size in its place", whole_, meaning);
    return word;
  }

  std::string next_type() {
    for (const BlasType& type : blas_types) {
      if (take(type.pytorch)) return std::string(type.hipblaslt);
    }
    refuse("'{:.100}' has the unknown type '{:.40}'", whole_, next("a type"));
  }

  void finish() const {
    if (!is_done()) refuse("'{:.100}' has '{:.40}' left over", whole_, rest_.substr(0, rest_.size() - 1));
  }

 private:
  std::string whole_;
  std::string rest_;
};

/// Reads the types into `call`, and returns the kind of operation.
std::string_view read_operation(Words& words, const std::string& text, BlasCall& call) {
  for (const std::string_view kind : {plain, biased, batched, scaled}) {
    if (!words.take(kind)) continue;
    const bool is_tf32 = words.take("tf32");
    if (is_tf32) call.set("compute_type", "xf32_r");
    call.set("a_type", is_tf32 ? "f32_r" : words.next_type());
    if (kind == scaled) call.set("b_type", words.next_type());
    if (kind == scaled) call.set("c_type", words.next_type());
    return kind;
  }
  refuse("'{:.100}' is no operation that is known here; those are {}, {}, {} and {}", text, plain, biased, batched,
         scaled);
}

BlasCall read_key(const std::string& operation, const std::string& parameters) {
  BlasCall call;
  Words operation_words(operation);
  const std::string_view kind = read_operation(operation_words, operation, call);
  Words words(parameters);
  const std::string transposes = words.next("its transposes");
  if (transposes.size() != 2 || !operation_words.take(transposes)) {
    refuse("'{:.100}' does not start with the transposes that '{:.100}' ends with", parameters, operation);
  }
  operation_words.finish();
  call.set("transA", transposes.substr(0, 1));
  call.set("transB", transposes.substr(1));
  for (const char* extent : {"M", "N", "K"}) call.set(extent, words.next(extent));
  if (kind == batched) {
    if (!words.take("B")) refuse("'{:.100}' lacks the size of its batch", parameters);
    call.set("batch_count", words.next("the size of its batch"));
  }
  if (words.take("ld")) {
    for (const char* leading : {"lda", "ldb", "ldc"}) call.set(leading, words.next(leading));
  }
  if (kind == biased) call.set("bias_vector", "true");
  if (kind == scaled) {
    const bool is_rowwise = words.take("rw_1");
    words.take("rw_0");
    for (const char* scale : {"scaleA", "scaleB"}) call.set(scale, is_rowwise ? "vector" : "scalar");
    if (words.take("bias") && !words.take("None")) {
      call.set("bias_vector", "true");
      call.set("bias_type", words.next_type());
    }
  }
  words.finish();
  return call;
}

/// A logged call has what the key omits.
void read_logged_call(const Cells& cells, BlasCall& call) {
  constexpr std::string_view label = "blas_params:";
  const auto first = std::ranges::find_if(cells, [&](const auto& cell) { return lower_case(cell).starts_with(label); });
  if (first == cells.end()) return;
  const std::string line = fmt::format("{}", fmt::join(first, cells.end(), ", "));
  const BlasCall logged = parse_yaml_line(line.substr(label.size(), line.rfind('}') + 1 - label.size()));
  for (const char* key : {"alpha", "beta", "stride_a", "stride_b", "stride_c", "activation"}) {
    call.set(key, logged.get(key));
  }
}

}  // namespace

std::vector<Entry> read_tunableop(std::string_view file_name, std::string_view text) {
  std::vector<Entry> entries;
  for_each_record(file_name, text, [&](std::size_t line, const Cells& cells) {
    if (cells[0].find_first_of(";\t") != std::string::npos) {
      refuse("cells must be separated by commas, not semicolons or tabs");
    }
    // Nothing names the columns, so in case they have been moved, the two that matter are known by their looks.
    const auto find = [&](auto looks_right) {
      return std::ranges::find_if(cells, [&](const std::string& cell) { return looks_right(lower_case(cell)); });
    };
    if (find([](const std::string& cell) { return cell == "validator"; }) != cells.end()) return;
    const auto operation = find([](const std::string& cell) { return cell.find("tunableop") != std::string::npos; });
    const auto parameters =
        find([](const std::string& cell) { return cell.find_first_not_of("ntc") == 2 && cell[2] == '_'; });
    if (operation == cells.end()) refuse("the line starts with '{:.100}', and names no TunableOp operation", cells[0]);
    if (parameters == cells.end()) refuse("'{:.100}' has no cell of parameters, such as tn_64_64_64", *operation);
    BlasCall call = read_key(*operation, *parameters);
    read_logged_call(cells, call);
    entries.push_back(entry_of(call));
    entries.back().origin = fmt::format("{}:{}", file_name, line);
  });
  return entries;
}

std::optional<std::string> tunableop_signature_of(const Entry& entry) {
  const std::optional<BlasCall> found = call_of(entry);
  if (!found) return std::nullopt;
  const BlasCall& call = *found;
  bool is_expressible = true;
  const auto type = [&](const char* key) {
    const auto* const named = std::ranges::find(blas_types, call.get(key), &BlasType::hipblaslt);
    is_expressible &= named != std::end(blas_types) && !named->pytorch.empty();
    return is_expressible ? named->pytorch : "";
  };
  const bool is_batched = call.get("batch_count") != "1";
  const bool has_bias = entry.problem.epilogue.bias.has_value();
  const std::string scale = call.get("scaleA");
  const std::string transposes = call.get("transA") + call.get("transB");
  std::string parameters =
      fmt::format("{}_{}_{}_{}{}_ld_{}_{}_{}", transposes, call.get("M"), call.get("N"), call.get("K"),
                  is_batched ? "_B_" + call.get("batch_count") : "", call.get("lda"), call.get("ldb"), call.get("ldd"));
  std::string operation;
  if (scale.empty()) {
    is_expressible = call.get("a_type") == call.get("b_type") && call.get("a_type") == call.get("d_type");
    operation = fmt::format("{}_{}",
                            has_bias     ? biased
                            : is_batched ? batched
                                         : plain,
                            entry.problem.numerics.math == Math::tf32 ? "tf32" : type("a_type"));
  } else {
    operation = fmt::format("{}_{}_{}_{}", scaled, type("a_type"), type("b_type"), type("d_type"));
    parameters += fmt::format("_rw_{:d}_bias_{}", scale == "2", has_bias ? type("bias_type") : "None");
  }
  if (!is_expressible || scale != call.get("scaleB") || scale == "3" || (is_batched && (has_bias || !scale.empty()))) {
    return std::nullopt;
  }
  const auto upper = [](char letter) { return static_cast<char>(letter - 'a' + 'A'); };
  return fmt::format("{}_{}{},{}", operation, upper(transposes[0]), upper(transposes[1]), parameters);
}

}  // namespace gemmsmith::workload
