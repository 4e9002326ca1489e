#include "cli/plot.hpp"

#include <algorithm>
#include <boost/math/distributions/normal.hpp>
#include <numbers>
#include <numeric>

#include "base/views.hpp"
#include "cli/failure.hpp"

namespace linreg::cli {
namespace {

constexpr Index kMostPoints = 2000;
constexpr Index kMostTargets = 6;
constexpr Index kMostCurves = 60;
/// The first curves of a chart have a colour each, and their names beside them.
constexpr const char* kColours[] = {"#1d5fa8", "#b45309", "#15803d", "#b91c1c", "#7e22ce",
                                    "#0e7490", "#be185d", "#4d7c0f", "#57534e", "#a16207"};
// A chart's size, and the box of its data, in pixels.
constexpr double kWidth = 420, kHeight = 340, kLeft = 72, kRight = 404, kTop = 36, kBottom = 288;

struct Point {
  double x, y;
};

struct Chart {
  std::string title, x_name, y_name;
  std::vector<Point> points{};
  std::optional<double> slope{};  ///< Of a line through the origin, for reference.
  bool joined = false;
  std::optional<double> marked_x{};
  std::vector<std::string> curves{};  ///< If any, the points are so many curves of equal length, and these their names.
  std::optional<double> second_marked_x{};  ///< If any, the marks are the best penalty and the one-standard-error one.
  bool legend_is_left = false;
};

std::string xml(std::string_view raw) {
  const std::string shown = in_quotes(raw);
  std::string text;
  for (const char c : shown.substr(1, shown.size() - 2))
    text += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
  // These two are valid text but not valid XML.
  for (const std::string_view banned : {"\xef\xbf\xbe", "\xef\xbf\xbf"}) {
    for (std::size_t at = 0; (at = text.find(banned)) != std::string::npos;) text[at + 2] = '\xbd';
  }
  return text;
}

class Axis {
 public:
  Axis(const std::vector<Point>& points, double Point::*which, double from, double to) : from_(from), to_(to) {
    const auto [least, most] = std::ranges::minmax(points, {}, which);
    const double margin = std::max(
        {(most.*which - least.*which) / 25, std::abs(most.*which) * 1e-12, most.*which == least.*which ? 1.0 : 1e-300});
    low = least.*which - margin;
    high = most.*which + margin;
  }

  [[nodiscard]] double pixel(double value) const { return from_ + (value - low) / (high - low) * (to_ - from_); }

  /// Round values, with as many digits as tell them apart.
  [[nodiscard]] std::vector<std::pair<double, std::string>> ticks() const {
    const double rough = (high - low) / 5;
    double step = std::pow(10, std::floor(std::log10(rough)));
    step *= rough > 5 * step ? 10 : rough > 2 * step ? 5 : 2;
    const int digits = std::clamp(static_cast<int>(std::log10(std::max(-low, high) / step)) + 2, 6, 15);
    std::vector<std::pair<double, std::string>> found;
    for (int i = 0; i < 8; ++i) {
      const double value = (std::ceil(low / step) + i) * step + 0.0;
      if (value <= high) found.emplace_back(pixel(value), fmt::format("{:.{}g}", value, digits));
    }
    return found;
  }

  double low, high;

 private:
  double from_, to_;
};

std::string draw(Chart chart, double left, double top) {
  std::erase_if(chart.points, [](Point point) { return !(std::abs(point.x) < 1e300 && std::abs(point.y) < 1e300); });
  if (chart.points.empty()) chart.points.push_back({0, 0});
  const Axis x(chart.points, &Point::x, kLeft, kRight);
  const Axis y(chart.points, &Point::y, kBottom, kTop);
  const auto line = [](const char* kind, double x1, double y1, double x2, double y2) {
    return fmt::format("<path class='{}' d='M{:.1f} {:.1f}L{:.1f} {:.1f}'/>\n", kind, x1, y1, x2, y2);
  };
  const auto label = [](double at_x, double at_y, const std::string& text, const char* more = "") {
    return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", at_x, at_y, more, xml(text));
  };
  std::string svg = fmt::format("<g transform='translate({} {})'>\n", left, top);
  svg += label((kLeft + kRight) / 2, 22, chart.title, "font-weight='bold' font-size='13'") +
         label((kLeft + kRight) / 2, kBottom + 36, chart.x_name) +
         label(-(kTop + kBottom) / 2, 14, chart.y_name, "transform='rotate(-90)'");
  for (const auto& [at, text] : x.ticks()) svg += line("grid", at, kTop, at, kBottom) + label(at, kBottom + 16, text);
  for (const auto& [at, text] : y.ticks())
    svg += line("grid", kLeft, at, kRight, at) + label(kLeft - 5, at + 4, text, "text-anchor='end'");
  const std::size_t each = chart.points.size() / std::max<std::size_t>(1, chart.curves.size());
  for (std::size_t curve = 0; each > 0 && (curve + 1) * each <= chart.points.size(); ++curve) {
    const std::span<const Point> points(&chart.points[curve * each], each);
    const std::string name = curve < chart.curves.size() ? chart.curves[curve] : "";
    const std::string colour = name.empty() ? "" : kColours[curve % std::size(kColours)];
    svg += fmt::format("<path class='{}' {}d='", chart.joined ? "curve" : "dots",
                       name.empty() ? "" : "style='stroke:" + colour + "' ");
    for (const Point& point : points) {
      svg += fmt::format("{}{:.1f} {:.1f}{}", chart.joined && &point != points.data() ? "L" : "M", x.pixel(point.x),
                         y.pixel(point.y), chart.joined ? "" : "h.01");
    }
    svg += "'/>\n";
    if (!name.empty() && curve < std::size(kColours)) {
      const std::string style =
          fmt::format("text-anchor='{}' fill='{}'", chart.legend_is_left ? "start" : "end", colour);
      svg += label(chart.legend_is_left ? kLeft + 4 : kRight - 4, kTop + 24 + 12 * static_cast<double>(curve), name,
                   style.c_str());
    }
  }
  if (const auto slope = chart.slope) {
    const double from = *slope > 0 ? std::max(x.low, y.low / *slope) : x.low;
    const double to = *slope > 0 ? std::min(x.high, y.high / *slope) : x.high;
    if (from < to && (*slope > 0 || y.low * y.high <= 0))
      svg += line("guide", x.pixel(from), y.pixel(from * *slope), x.pixel(to), y.pixel(to * *slope));
  }
  for (const std::optional<double>& marked : {chart.marked_x, chart.second_marked_x}) {
    if (marked && std::isfinite(*marked)) svg += line("guide", x.pixel(*marked), kTop, x.pixel(*marked), kBottom);
  }
  if (chart.marked_x > x.low && chart.second_marked_x > x.low) {
    svg += label(x.pixel(*chart.marked_x) - 2, kTop + 8, "best", "text-anchor='end'") +
           label(x.pixel(*chart.second_marked_x) + 2, kTop + 8, "1se", "text-anchor='start'");
  }
  return svg + "</g>\n";
}

/// The predictions for some rows, one after another.
std::vector<double> predict_rows(const Outcome& outcome, const std::vector<Index>& rows) {
  const Design& design = outcome.design;
  std::vector<double> x, predictions(rows.size() * design.y.cols);
  if (design.x.is_sparse()) {
    std::vector<double> all(design.x.rows);  // LIBSVM text has one target.
    predict(design.x, outcome.summary, column(all), Device::cpu());
    std::ranges::transform(rows, predictions.begin(), [&](Index row) { return all[row]; });
    return predictions;
  }
  std::vector<Absorbed> absorbed(design.absorbed.size());
  for (const Index row : rows) {
    for (Index j = 0; j < design.x.cols; ++j) x.push_back(element(design.x, row, j));
    for (std::size_t c = 0; c < absorbed.size(); ++c) absorbed[c].labels.push_back(design.absorbed[c].labels[row]);
  }
  const Index n = std::ssize(rows);
  if (n == 0) return predictions;
  predict(row_major(x.data(), n, design.x.cols), labels_of(absorbed, 0, n), outcome.summary,
          row_major(predictions.data(), n, design.y.cols), Device::cpu());
  return predictions;
}

/// `rows` are the sample, and have weight. Residuals are times the root of the weight, so that all should have one
/// spread.
void add_diagnostics(const Outcome& outcome, Index t, const std::vector<Index>& rows, std::vector<Chart>& charts) {
  const Design& design = outcome.design;
  const std::string& name = design.targets[t];
  const std::string residual = design.weights ? "weighted residual" : "residual";
  Chart fit{"Fitted against actual", name, "fitted", {}, 1};
  Chart residuals{"Residuals against fitted", "fitted " + name, residual, {}, 0};
  std::vector<double> errors;
  const std::vector<double> predictions = predict_rows(outcome, rows);
  double length = 0;
  for (Index at = 0; at < std::ssize(rows); ++at) {
    const Index row = rows[at];
    const double weight = design.weights ? element(*design.weights, row, 0) : 1;
    const double fitted = predictions[at * design.y.cols + t];
    errors.push_back((element(design.y, row, t) - fitted) * std::sqrt(weight));
    length = std::hypot(length, errors.back());
    fit.points.push_back({element(design.y, row, t), fitted});
    residuals.points.push_back({fitted, errors.back()});
  }
  std::ranges::sort(errors);
  const auto n = static_cast<double>(errors.size());
  Chart quantiles{"Normal quantiles", "normal quantile", residual, {}, length / std::sqrt(n)};
  for (const double error : errors) {
    quantiles.points.push_back(
        {quantile(boost::math::normal(), (static_cast<double>(quantiles.points.size()) + 0.5) / n), error});
  }
  charts.insert(charts.end(), {fit, residuals, quantiles});
}

/// For the chosen l1 ratio: each target's coefficients, and the scores. The best penalty is marked, and so is the
/// largest within one standard error of it.
void add_lasso(const Selection& lasso, const Design& design, std::vector<Chart>& charts) {
  const LassoResult& result = lasso.result;
  const Index d = design.x.cols;
  const Index k = design.y.cols;
  std::vector<Index> points;
  for (Index l = lasso.first; l < lasso.first + lasso.length; ++l) {
    if (result.penalties[l] > 0) points.push_back(l);
  }
  if (points.empty()) return;
  std::ranges::sort(points, {}, [&](Index l) { return result.penalties[l]; });
  const auto add_chart = [&](const std::string& title, const char* y_name) -> Chart& {
    return charts.emplace_back(Chart{title,
                                     "log10 of the penalty",
                                     y_name,
                                     {},
                                     {},
                                     true,
                                     std::log10(lasso.best_penalty),
                                     {},
                                     std::log10(result.penalty_1se)});
  };
  const auto add_curve = [&](Chart& chart, const std::string& name, auto value_at) {
    chart.curves.push_back(name);
    for (const Index l : points) chart.points.push_back({std::log10(result.penalties[l]), value_at(l)});
  };

  const std::vector<std::string> names = term_names(design.variables);
  for (Index t = 0; t < std::min(k, kMostTargets); ++t) {
    const auto w = [&](Index l, Index j) { return result.path.coefficients[(l * k + t) * d + j]; };
    // The terms that are in the model at the most penalties come first.
    std::vector<std::pair<Index, Index>> ranked;
    ranked.reserve(d);
    for (Index j = 0; j < d; ++j)
      ranked.emplace_back(std::ranges::count(points, 0.0, [&](Index l) { return w(l, j); }), j);
    std::ranges::sort(ranked);
    Chart& chart = add_chart("Lasso path of " + design.targets[t], "coefficient");
    for (const auto& term : std::span(ranked).first(std::min(d, kMostCurves)))
      add_curve(chart, names[term.second], [&](Index l) { return w(l, term.second); });
  }
  Chart& chart = add_chart("Validation error", "mean squared error");
  chart.legend_is_left = true;
  for (const auto& band : {std::pair("mean", 0.0), {"+1 standard error", 1.0}, {"-1 standard error", -1.0}}) {
    add_curve(chart, band.first, [&](Index l) {
      double sum = 0;
      for (Index i = l * k; i < (l + 1) * k; ++i) sum += result.scores[i] + band.second * result.score_errors[i];
      return sum / static_cast<double>(k);
    });
  }
}

}  // namespace

std::string to_svg(const Outcome& outcome) {
  const Index n = outcome.design.x.rows;
  const Index k = outcome.design.y.cols;
  std::vector<Index> rows;
  rows.reserve(kMostPoints);
  for (Index i = 0; i < std::min(n, kMostPoints); ++i) {
    // The golden ratio spreads them evenly, out of step with any period in the data.
    rows.push_back(n <= kMostPoints ? i
                                    : static_cast<Index>(std::fmod(static_cast<double>(i) * std::numbers::phi, 1) *
                                                         static_cast<double>(n)));
  }
  const auto& weights = outcome.design.weights;
  std::erase_if(rows, [&](Index row) { return weights && element(*weights, row, 0) == 0; });
  std::vector<Chart> charts;
  for (Index t = 0; t < std::min(k, kMostTargets); ++t) add_diagnostics(outcome, t, rows, charts);
  if (outcome.descent) {
    const std::vector<double>& losses = outcome.descent->losses;
    Chart& chart = charts.emplace_back(Chart{"Loss", "epoch", "log10 of the loss", {}, {}, true});
    for (Index i = 0; i < std::ssize(losses); i += 1 + i / 200)
      chart.points.push_back({static_cast<double>(i + 1), std::log10(losses[i])});
  }
  if (const auto& search = outcome.search) {
    Chart& chart = charts.emplace_back(
        Chart{"Ridge path", "log10 of the penalty", "validation error", {}, {}, true, std::log10(outcome.ridge)});
    for (Index l = 0; l < std::ssize(search->penalties); ++l) {
      chart.points.push_back(
          {std::log10(search->penalties[l]),
           std::reduce(&search->scores[l * k], &search->scores[l * k] + k) / static_cast<double>(k)});
    }
    std::ranges::sort(chart.points, {}, &Point::x);
  }
  if (outcome.lasso && !outcome.lasso->result.scores.empty()) add_lasso(*outcome.lasso, outcome.design, charts);

  const Index across = charts.size() == 4 ? 2 : 3;
  const double height = kHeight * static_cast<double>(divide_up(std::ssize(charts), across)) + 20;
  std::string svg =
      fmt::format(R"(<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {0} {1}' width='{0}' height='{1}'
 font-family='sans-serif' font-size='11' text-anchor='middle' fill='#222'>
<style>path{{fill:none}} .grid{{stroke:#e2e2e2}} .guide{{stroke:#c2410c;stroke-dasharray:5 3}} .curve{{stroke:#1d5fa8;stroke-width:2}}
.dots{{stroke:#1d5fa8;stroke-width:3.5;stroke-linecap:round;stroke-opacity:.7}}</style>
<rect width='100%' height='100%' fill='white'/>
)",
                  kWidth * static_cast<double>(across), height);
  for (Index i = 0; i < std::ssize(charts); ++i) {
    const Index line = i / across;
    svg += draw(charts[i], kWidth * static_cast<double>(i % across), kHeight * static_cast<double>(line));
  }
  return svg + fmt::format("<text x='{}' y='{}' text-anchor='start'>{} of {} rows</text>\n</svg>\n", kLeft, height - 8,
                           rows.size(), n);
}

}  // namespace linreg::cli
