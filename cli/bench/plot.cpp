#include <fmt/core.h>

#include "cli/bench/report.hpp"

namespace gemmsmith::cli {
namespace {

constexpr int label_width = 300;
constexpr int bar_width = 380;
constexpr int row_height = 22;
constexpr int top = 56;

/// Text stays text: markup characters become references, and bytes that XML may refuse become question marks.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char character : text) {
    if (character == '<' || character == '>' || character == '&') {
      result += fmt::format("&#{};", int{character});
    } else {
      result += character >= ' ' && character <= '~' ? character : '?';
    }
  }
  return result;
}

std::string text_at(double x, int y, std::string_view anchor, std::string_view text) {
  return fmt::format("<text x=\"{:.1f}\" y=\"{}\" text-anchor=\"{}\">{}</text>\n", x, y, anchor, escaped(text));
}

}  // namespace

std::string plot_of(std::span<const Measurement> measurements, const std::string& title) {
  std::vector<const Measurement*> rows;
  double longest = 1.25;
  for (const Measurement& measurement : measurements) {
    if (!measurement.verdict.is_right() || measurement.peers.empty()) continue;
    rows.push_back(&measurement);
    longest = std::max(longest, measurement.peers.front().ratio.median);
  }
  const double unit = bar_width / longest;
  const int bottom = top + row_height * static_cast<int>(rows.size());
  std::string svg = fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{}\" height=\"{}\" font-family=\"sans-serif\" "
      "font-size=\"13\">\n"
      "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n",
      label_width + bar_width + 200, bottom + 30);
  svg +=
      text_at(10, 20, "start", title) + text_at(10, 40, "start", "The peer's time over gemmsmith's. Longer is better.");
  int y = top;
  for (const Measurement* row : rows) {
    const PeerResult& peer = row->peers.front();
    svg += text_at(label_width - 8, y + 14, "end", workload::label_of(row->problem));
    svg += fmt::format("<rect x=\"{}\" y=\"{}\" width=\"{:.1f}\" height=\"18\" fill=\"{}\"/>\n", label_width, y,
                       unit * peer.ratio.median, peer.ratio.median >= 1 ? "#2a7ab0" : "#d9822b");
    svg += text_at(label_width + 6 + unit * std::max(peer.ratio.median, 1.0), y + 14, "start",
                   fmt::format("{:.2f} {}", peer.ratio.median, peer.name));
    y += row_height;
  }
  svg += fmt::format("<path d=\"M{:.1f} {}V{}\" stroke=\"black\"/>\n", label_width + unit, top - 4, bottom);
  return svg + text_at(label_width + unit, bottom + 16, "middle", "as fast as the peer") + "</svg>\n";
}

}  // namespace gemmsmith::cli
