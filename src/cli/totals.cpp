#include "cli/totals.hpp"

#include <map>
#include <span>
#include <utility>

#include "base/views.hpp"
#include "cli/cells.hpp"
#include "cli/failure.hpp"

namespace linreg::cli {
namespace {

constexpr auto kWords = std::to_array<std::string_view>(
    {"total",   "totals", "subtotal", "sub-total", "sum",        "all",    "overall", "mean",    "average",
     "avg",     "median", "sd",       "std",       "stdev",      "min",    "max",     "minimum", "maximum",
     "count",   "summe",  "gesamt",   "insgesamt", "mittelwert", "totale", "totaal",  "totalt",  "somme",
     "moyenne", "suma",   "razem",    "Итого",     "Всего",      "合計",   "合计",    "总计",    "합계"});

/// A printed total differs from the sum of its printed parts by their rounding. With a label to go by, this allows
/// for parts of two digits; without one, the numbers alone must convince.
constexpr double kLabelledTolerance = 1e-2;
constexpr double kUnlabelledTolerance = 1e-3;
/// In a short series such as 1, 2, 3, 4, 10, the last value is the sum of the others by chance.
constexpr Index kFewestUnlabelledParts = 5;
/// So it is in any series that doubles, where the largest part is half of the last value.
constexpr double kLargestUnlabelledShare = 0.45;
/// A grade called Average lies near the mean by its nature. A row counts as one of means only if a row of data would
/// come as close, in every column, with less than this probability.
constexpr double kMostChanceOfMeans = 0.01;
/// A table's footer has a few statistics at most.
constexpr std::size_t kLongestRun = 16;
/// If most of this many runs do not sum up their neighbours, the label is a level, and a long table need not be tried
/// further.
constexpr std::size_t kRunsToTry = 20;

/// The rows from `first` up to `last`.
struct Span {
  Index first, last;
};

/// Of the columns in which a row has a number: in how many it is the sum of some other rows, and in how many more their
/// mean.
struct Agreement {
  Index columns = 0, sums = 0, means = 0;
  double chance_of_means = 1;  ///< For a value spread evenly over the range of each column.

  [[nodiscard]] bool is_complete() const { return columns > 0 && sums + means == columns; }
  [[nodiscard]] bool convinces() const {
    return sums > 0 ? 2 * (sums + means) >= columns : is_complete() && chance_of_means < kMostChanceOfMeans;
  }
};

/// The most by which rounding to its last decimal can have moved a value.
double half_of_last_digit(double value) {
  double scale = 1;
  while (scale < 1e15 && std::round(value * scale) / scale != value) scale *= 10;
  return 0.5 / scale;
}

/// The labelled rows at the start that follow each other, and have different labels.
std::span<const LabelledRow> first_run(std::span<const LabelledRow> labelled) {
  std::size_t size = 1;
  while (size < std::min(labelled.size(), kLongestRun) && labelled[size].row == labelled[size - 1].row + 1 &&
         std::ranges::count(labelled.first(size), labelled[size].label, &LabelledRow::label) == 0) {
    ++size;
  }
  return labelled.first(size);
}

class Finder {
 public:
  explicit Finder(const Table& table) : values_(table.values) {
    for (const Column& column : table.columns) {
      if (column.has_numbers) columns_.push_back(column.position);
    }
  }

  /// The rows found so far, each with its label if it has one.
  std::map<Index, const LabelledRow*> found;

  /// Labelled rows come in runs, such as a subtotal and then the total, or a mean and then a median. A run agrees if
  /// one of its rows sums up the rows just above or just below it. Most must do so beyond chance, or else the label is
  /// a mere level. The subtotal of a single row cannot, and so has no say.
  void find_labelled(std::span<const LabelledRow> labelled) {
    std::vector<std::span<const LabelledRow>> agreeing;
    std::size_t runs = 0;
    std::size_t convincing = 0;
    Index first = 0;
    for (auto rest = labelled; !rest.empty() && (runs < kRunsToTry || 2 * convincing > runs);) {
      const auto run = first_run(rest);
      rest = rest.subspan(run.size());
      const Span above{std::exchange(first, run.back().row + 1), run.front().row};
      const Span below{first, rest.empty() ? values_.rows : rest[0].row};
      bool convinces = false;
      bool repeats_one_row = false;
      for (const LabelledRow& at : run) {
        for (const Span parts : {above, below}) {
          const Agreement agreement = compare(at.row, parts, kLabelledTolerance);
          convinces |= agreement.convinces();
          repeats_one_row |= parts.last - parts.first == 1 && agreement.is_complete() && agreement.columns > 1;
        }
      }
      if (convinces || repeats_one_row) agreeing.push_back(run);
      runs += convinces || !repeats_one_row ? 1 : 0;
      convincing += convinces ? 1 : 0;
    }
    if (2 * convincing <= runs) agreeing.clear();
    for (const auto run : agreeing) {
      for (const LabelledRow& at : run) found[at.row] = &at;
    }
    for (const LabelledRow& at : labelled) {
      if (at.among_numbers) found[at.row] = &at;
    }
  }

  /// Whether a labelled row holds, in any column, the sum of all the others. The rest may be rates or ratios.
  [[nodiscard]] bool is_labelled_grand_total(Index row) const {
    return compare(row, {0, values_.rows}, kLabelledTolerance).sums > 0;
  }

  [[nodiscard]] bool is_unlabelled_grand_total(Index row) const {
    if (values_.rows - std::ssize(found) <= kFewestUnlabelledParts) return false;
    // On ordinary data this ends within a few rows, and so spares a pass over the table.
    const auto stands_out = [&](Index column) {
      const double limit = kLargestUnlabelledShare * std::abs(element(values_, row, column));
      for (Index i = 0; i < values_.rows; ++i) {
        if (is_part(i, row) && std::abs(element(values_, i, column)) >= limit) return false;
      }
      return limit > 0;
    };
    if (std::ranges::none_of(columns_, stands_out)) return false;
    const Agreement agreement = compare(row, {0, values_.rows}, kUnlabelledTolerance);
    return agreement.is_complete() && agreement.sums >= 2;
  }

 private:
  [[nodiscard]] bool is_part(Index row, Index of) const { return row != of && !found.contains(row); }

  [[nodiscard]] Agreement compare(Index row, Span parts, double tolerance) const {
    Agreement agreement;
    for (const Index column : columns_) {
      const double value = element(values_, row, column);
      if (std::isnan(value)) continue;
      double sum = 0;
      double least = INFINITY;
      double most = -least;
      Index count = 0;
      Index nonzero = 0;
      for (Index i = parts.first; i < parts.last; ++i) {
        const double part = element(values_, i, column);
        if (std::isnan(part) || !is_part(i, row)) continue;
        sum += part;
        least = std::min(least, part);
        most = std::max(most, part);
        ++count;
        nonzero += part != 0 ? 1 : 0;
      }
      ++agreement.columns;
      const double slack = std::max(half_of_last_digit(value), kUnlabelledTolerance * std::abs(value));
      if (nonzero >= 2 && value != 0 && std::abs(value - sum) <= tolerance * std::abs(value)) {
        ++agreement.sums;
      } else if (count > 0 && std::abs(value - sum / static_cast<double>(count)) <= slack) {
        ++agreement.means;
        agreement.chance_of_means *= std::min(1.0, 2 * slack / (most - least));
      }
    }
    return agreement;
  }

  MatrixView values_;
  std::vector<Index> columns_;
};

std::string note_on(const std::map<Index, const LabelledRow*>& found) {
  std::vector<std::string> places;
  places.reserve(found.size());
  for (const auto& [row, at] : found) {
    places.push_back(at != nullptr ? at_line(at->label, at->line) : row == 0 ? "the first row" : "the last row");
  }
  return fmt::format("{} left out: {}. --keep-totals reads every row as data.",
                     found.size() == 1 ? "A row of totals was" : "Rows of totals were", first_few(places));
}

}  // namespace

bool is_totals_label(std::string_view label) {
  if (label.ends_with(':')) label.remove_suffix(1);
  const auto is_word = [](std::string_view word) {
    return !word.empty() && !is_digit(word.back()) && is_keyword(word, kWords);
  };
  const std::size_t space = label.find(' ');
  return is_word(label.substr(0, space)) ||
         (space != std::string_view::npos && is_word(label.substr(label.rfind(' ') + 1)));
}

void find_totals(const std::vector<LabelledRow>& labelled, Totals which, Table& table) {
  Finder finder(table);
  finder.find_labelled(labelled);
  for (const Index row : {table.values.rows - 1, Index{0}}) {
    if (finder.found.contains(row)) continue;
    const auto at = std::ranges::find(labelled, row, &LabelledRow::row);
    if (at == labelled.end()) {
      if (which == Totals::all && finder.is_unlabelled_grand_total(row)) finder.found[row] = nullptr;
    } else if (std::ranges::count(labelled, at->label, &LabelledRow::label) == 1) {
      if (finder.is_labelled_grand_total(row)) {
        finder.found[row] = &*at;
      } else if (row > 0) {
        table.notes.push_back(fmt::format(
            "The row with {} does not sum up the others, so it is read as data. --skip-footer 1 removes it.",
            at_line(at->label, at->line)));
      }
    }
  }
  for (const auto& [row, at] : finder.found) table.totals.push_back(row);
  if (!finder.found.empty()) table.notes.push_back(note_on(finder.found));
}

}  // namespace linreg::cli
