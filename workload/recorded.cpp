#include "workload/recorded.hpp"

#include <algorithm>
#include <deque>

#include "workload/csv.hpp"
#include "workload/numbers.hpp"

namespace gemmsmith::workload {
namespace {

/// Removes and returns all before the first of `stops`, and removes that too.
std::string_view take_until(std::string_view& text, std::string_view stops) {
  const std::string_view front = text.substr(0, text.find_first_of(stops));
  text.remove_prefix(std::min(front.size() + 1, text.size()));
  return front;
}

bool take(std::string_view& text, std::string_view prefix) {
  const bool is_there = text.starts_with(prefix);
  if (is_there) text.remove_prefix(prefix.size());
  return is_there;
}

/// Takes `type@alignment:strides` from the front of `text`.
Layout take_layout(std::string_view& text, const Batch& batch) {
  std::string_view type = take_until(text, "@");
  Layout layout{.conjugate = type.ends_with('*')};
  type.remove_suffix(layout.conjugate ? 1 : 0);
  layout.type = parse<DType>(type);
  layout.alignment = number_of<int>("an alignment", take_until(text, ":"));
  const auto take_stride = [&] { return number_of<std::int64_t>("a stride", take_until(text, ",")); };
  layout.row_stride = take_stride();
  layout.column_stride = take_stride();
  layout.pointer_array = take(text, "pointers");
  if (layout.pointer_array) take(text, ",");
  if (take(text, "packed")) {
    const std::string_view digits = take_until(text, ",");
    if (std::from_chars(digits.data(), digits.data() + digits.size(), layout.packing, 16).ec != std::errc{}) {
      refuse("'{:.40}' is no packing", digits);
    }
  }
  for (std::size_t index = 0; index < max_batch_rank; ++index) {
    if (batch[index] > 1) layout.batch_strides[index] = take_stride();
  }
  return layout;
}

class KeyReader {
 public:
  Entry read(std::string_view key) {
    while (!key.empty()) {
      std::string_view value = take_until(key, ";");
      const std::string_view name = take_until(value, "=");
      if (!read_product(name, value) && !read_auxiliary(name, value) && !read_experts(name, value) &&
          !read_mode(name, value)) {
        refuse("the key has the unknown field '{:.40}'", name);
      }
    }
    if (required_ != 6) refuse("the key must have each of m, n, k, a, b and d once");
    return entry_;
  }

 private:
  bool read_product(std::string_view name, std::string_view value) {
    if (name == "m" || name == "n" || name == "k") {
      (name == "m" ? problem_.m : name == "n" ? problem_.n : problem_.k) = size_of(name, value);
      ++required_;
    } else if (name == "a" || name == "b" || name == "d") {
      (name == "a" ? problem_.a : name == "b" ? problem_.b : problem_.d) = take_layout(value, problem_.batch);
      ++required_;
    } else if (name == "c") {
      problem_.c = take_layout(value, problem_.batch);
    } else if (name == "batch") {
      for (std::int64_t& extent : problem_.batch.extents) {
        if (!value.empty()) extent = size_of(name, take_until(value, ","));
      }
    } else {
      return false;
    }
    return true;
  }

  /// A table over a matrix of `rows` x `columns`.
  [[nodiscard]] Table table_of(std::string_view value, std::int64_t rows, std::int64_t columns) const {
    if (value == "host") return Table::host_scalar();
    if (value == "host,whole") return Table::host_scalar(DType::s32);
    const Layout layout = take_layout(value, problem_.batch);
    const bool is_grouped = take(value, "per");
    const std::int64_t group_rows = is_grouped ? size_of("a group", take_until(value, "x")) : 1;
    const std::int64_t group_columns = is_grouped ? size_of("a group", value) : 1;
    Table table = Table::per_block(layout.type, layout.row_stride == 0 ? 1 : rows,
                                   layout.column_stride == 0 ? 1 : columns, group_rows, group_columns);
    table.layout = layout;
    return table;
  }

  bool read_auxiliary(std::string_view name, std::string_view value) {
    const std::int64_t rows = name.starts_with("b_")   ? problem_.k
                              : name.starts_with("a_") ? problem_.a_stored_rows.value_or(problem_.m)
                                                       : problem_.m;
    const std::int64_t columns = name.starts_with("a_") ? problem_.k : problem_.n;
    Epilogue& epilogue = problem_.epilogue;
    const std::pair<std::string_view, std::optional<Table>*> tables[] = {
        {"a_scale", &problem_.a_quantization.scale},
        {"a_zero_point", &problem_.a_quantization.zero_point},
        {"b_scale", &problem_.b_quantization.scale},
        {"b_zero_point", &problem_.b_quantization.zero_point},
        {"d_scale", &problem_.d_quantization.scale},
        {"d_zero_point", &problem_.d_quantization.zero_point},
        {"a_group_sums", &problem_.a_group_sums},
        {"bias", &epilogue.bias},
        {"a_tensor_scale", &problem_.a_quantization.tensor_scale},
        {"b_tensor_scale", &problem_.b_quantization.tensor_scale}};
    for (const auto& [label, table] : tables) {
      if (name != label) continue;
      *table = table_of(value, rows, columns);
      return true;
    }
    if (name == "pre_activation" || name == "a_row_sums" || name == "b_column_sums") {
      (name[0] == 'p'   ? epilogue.pre_activation
       : name[0] == 'a' ? epilogue.a_row_sums
                        : epilogue.b_column_sums) = take_layout(value, problem_.batch);
    } else if (name == "input" || name == "old_d") {
      inputs_.push_back(name == "input" ? std::optional(table_of(value, rows, columns)) : std::nullopt);
    } else if (name == "amax") {
      epilogue.amax = true;
    } else {
      return false;
    }
    return true;
  }

  bool read_experts(std::string_view name, std::string_view value) {
    Epilogue& epilogue = problem_.epilogue;
    if (name == "grouping") {
      problem_.grouping = parse<Grouping>(value);
    } else if (name == "stored_rows") {
      problem_.a_stored_rows = size_of(name, value);
    } else if (name == "gate") {
      const Op activation = parse<Op>(take_until(value, ","));
      epilogue.gate = Gate{.activation = activation, .is_interleaved = value == "interleaved"};
      if (value == "interleaved") problem_.b.alignment = 16;  // The key has that of the values, and this is the gates'.
    } else if (name == "saved_values") {
      epilogue.gate_gradient = GateGradient{.pre_activation = take_layout(value, problem_.batch)};
    } else if (name == "gate_gradient" && epilogue.gate_gradient) {
      epilogue.gate_gradient->gate.activation = parse<Op>(value);
    } else if (name == "output_scale") {
      epilogue.output_scale = OutputScale{table_of(value, problem_.m, problem_.n)};
    } else if (name == "scales" && epilogue.output_scale) {
      epilogue.output_scale->is_power_of_two = true;
    } else {
      // These follow from the other fields.
      return name == "group_ends" || name == "a_row_indices" || name == "saved_gates" || name == "gate_gradients";
    }
    return true;
  }

  void read_post_ops(std::string_view text) {
    const auto take_input = [&] {
      if (inputs_.empty()) refuse("the key lacks the input of a post-op");
      const std::optional<Table> input = inputs_.front();
      inputs_.pop_front();
      return input;
    };
    while (!text.empty()) {
      const bool has_parameters = text.find('(') < text.find('+');
      PostOp& post_op = problem_.epilogue.post_ops.emplace_back(PostOp{parse<Op>(take_until(text, "(+"))});
      if (has_parameters) {
        post_op.alpha = number_of<double>("a post-op's alpha", take_until(text, ","));
        post_op.beta = number_of<double>("a post-op's beta", take_until(text, ")"));
        take(text, "+");
      }
      if (arity_of(post_op.op).inputs >= 1) post_op.operand = take_input();
      if (arity_of(post_op.op).inputs == 2) post_op.condition = take_input();
    }
  }

  bool read_mode(std::string_view name, std::string_view value) {
    if (name == "post_ops") {
      read_post_ops(value);
    } else if (name == "math") {
      problem_.numerics.math = parse<Math>(value);
    } else if (name == "accumulation") {
      problem_.numerics.accumulation = parse<Accumulation>(value);
    } else if (name == "reproducibility") {
      problem_.numerics.reproducibility = parse<Reproducibility>(value);
    } else if (name == "triangle") {
      problem_.d_triangle = parse<Triangle>(value);
    } else if (name == "mirrored") {
      problem_.d_is_mirrored = true;
    } else if (name == "constant") {
      problem_.b_is_constant = true;
    } else if (name == "overflow") {
      problem_.epilogue.overflow = value == "wrap" ? Overflow::wrap : Overflow::saturate;
    } else if (name == "rounding") {
      problem_.epilogue.rounding = Rounding::stochastic;
    } else if (name == "processors") {
      entry_.limits.processors = number_of<int>(name, value);
    } else if (name == "workspace") {
      entry_.limits.workspace_bytes = number_of<std::size_t>(name, value);
    } else {
      return false;
    }
    return true;
  }

  Entry entry_;
  Problem& problem_ = entry_.problem;
  int required_ = 0;
  std::deque<std::optional<Table>> inputs_;  ///< Of the post-ops, which come later. Nothing stands for D itself.
};

/// Whether a line has the whole of its last field, which is a record's kind of device or a result's catalog.
bool is_finished(std::string_view line) {
  const std::string_view last = line.substr(line.find_last_of(" \t") + 1);
  return last == "on=cpu" || last == "on=cuda" || last == "on=opencl" || last.starts_with("catalog=");
}

}  // namespace

Entry entry_of_key(std::string_view key) { return KeyReader().read(key); }

std::vector<Entry> read_recorded(std::string_view file_name, std::string_view text) {
  std::vector<Entry> entries;
  entries.reserve(std::min(static_cast<std::size_t>(std::ranges::count(text, '\n')), text.size() / 64));
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string line = trimmed(take_line(text));
    try {
      if (line.starts_with("# gemmsmith ") && !line.ends_with(" file, version 1")) {
        refuse("this command reads version 1 of the format only");
      }
      const std::string content = trimmed(line.substr(0, line.find('#')));
      if (content.empty()) continue;
      if (content.starts_with("m=") && !is_finished(content)) {
        fmt::print(stderr, "gemmsmith: {}:{}: the line is unfinished, and is skipped\n", file_name, number);
        continue;
      }
      Entry& entry = entries.emplace_back(entry_of_key(content.substr(0, content.find_first_of(" \t"))));
      entry.origin = fmt::format("{}:{}", file_name, number);
      if (const std::size_t label = content.rfind("on="); label > content.find_last_of(" \t")) {
        entry.device = label == std::string::npos ? "" : content.substr(label + 3);
      }
      if (const std::size_t label = content.find(" device="); label != std::string::npos) {
        std::string_view rest = std::string_view(content).substr(label + 8);
        entry.device = take_until(rest, " \t");
      }
    } catch (const Error& error) {
      refuse("{}:{}: {}", file_name, number, error.what());
    }
  }
  return entries;
}

}  // namespace gemmsmith::workload
