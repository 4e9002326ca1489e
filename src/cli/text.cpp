// Reads a text table once, a block at a time, with the threads sharing each block.
#include <omp.h>

#include <algorithm>

#include "base/parallel.hpp"
#include "cli/column_scan.hpp"
#include "cli/decoder.hpp"
#include "cli/failure.hpp"
#include "cli/layout.hpp"
#include "cli/progress.hpp"
#include "cli/totals.hpp"

namespace linreg::cli {
namespace {

constexpr std::size_t kHeadBytes = std::size_t{256} << 10;
constexpr std::size_t kBlockBytes = std::size_t{4} << 20;
constexpr std::size_t kLongestLine = std::size_t{32} << 20;
constexpr std::size_t kSmallestPiece = std::size_t{128} << 10;

/// Whole records, and what one thread made of them.
struct Piece {
  std::string_view text;
  Index line, lines;
  std::vector<double> values{};
  Index rows = 0;
  std::vector<ColumnScan> scans{};
  std::vector<LabelledRow> labelled{};
  Index blank_lines = 0;  // After the last row in `values`, where they are to be kept.
  std::vector<LineMark> marks{};
};

/// Keeps the count of each run in a single byte, which lets the compiler compare a whole vector of characters at once.
Index count_lines(std::string_view text, char line_end) {
  constexpr std::size_t kRun = 224;  // A multiple of the vectors' width that a byte can count to.
  Index lines = 0;
  for (std::size_t at = 0; at < text.size(); at += kRun) {
    std::uint8_t in_run = 0;
    for (const char c : text.substr(at, kRun)) in_run += c == line_end ? 1 : 0;
    lines += in_run;
  }
  return lines;
}

class Text final : public Source {
 public:
  Text(File file, std::string head, const Form& form)
      : size_(size_of_file(file)),
        decoder_(std::move(file), std::move(head), form.encoding),
        footer_(form.skip_footer),
        keep_empty_rows_(form.keep_empty_rows),
        totals_(form.totals) {
    Index lines = 0;
    for (std::size_t bytes = kHeadBytes; more_ && lines < form.skip + 20 && text_.size() < kLongestLine; bytes *= 2) {
      more_ = decoder_.append(bytes, text_, 1);
      line_end_ = text_.find('\n') == std::string::npos && text_.find('\r') != std::string::npos ? '\r' : '\n';
      lines = std::ranges::count(text_, line_end_);
    }
    if (more_ && lines == 0) refuse_long_line();
    const std::size_t whole = more_ ? text_.rfind(line_end_) : text_.size();
    layout_ = find_layout(std::string_view(text_).substr(0, whole), line_end_, form);
    text_.erase(0, layout_.data_start);
    line_ = layout_.data_line;
    missing_ = MissingCodes(form.missing, layout_.notation.decimal);
  }

  [[nodiscard]] const std::vector<std::string>& names() const override { return layout_.names; }
  [[nodiscard]] bool has_header() const override { return layout_.has_header; }

  Table read(const std::vector<Request>& requests) override {
    requests_ = requests;
    scans_ = new_scans();
    Progress progress;
    while (more_ || !text_.empty()) {
      if (more_) more_ = decoder_.append(kBlockBytes, text_, line_);
      const std::size_t length = ready_length();
      if (length == 0 && text_.size() > kLongestLine) refuse_long_line();
      std::vector<Piece> pieces = cut(std::string_view(text_).substr(0, length));
      for_each_part(static_cast<int>(pieces.size()), [&](int i) { parse(pieces[i]); });
      // The whole block has its say before any cell is decided, so that the number of threads changes nothing.
      for (const Piece& piece : pieces) {
        for (std::size_t j = 0; j < scans_.size(); ++j) scans_[j].absorb(piece.scans[j]);
      }
      for (Piece& piece : pieces) append(piece);
      text_.erase(0, more_ ? length : text_.size());
      progress.show("MB read", decoder_.bytes_read() / 1'000'000, size_ / 1'000'000);
    }
    if (rows_ == 0) fail(Status::bad_data, "the file has no rows");
    check_dots();

    Table table{{}, {}, spool_.finish(), std::ranges::any_of(scans_, &ColumnScan::has_gaps)};
    table.values = row_major(static_cast<const double*>(table.storage.get()), rows_, std::ssize(requests));
    for (const ColumnScan& scan : scans_) table.columns.push_back(scan.column(std::ssize(table.columns)));
    table.notes = layout_.notes;
    table.missing = missing_;
    table.lines_storage = marks_.finish();
    table.lines = {static_cast<const LineMark*>(table.lines_storage.get()), mark_count_};
    if (totals_ != Totals::none) find_totals(labelled_, totals_, table);
    return table;
  }

 private:
  [[nodiscard]] std::vector<ColumnScan> new_scans() const {
    std::vector<ColumnScan> scans;
    scans.reserve(requests_.size());
    for (const Request& request : requests_)
      scans.emplace_back(layout_.names[request.column], request, layout_.notation, missing_);
    return scans;
  }

  /// Where the first rows did not settle the decimal mark, it was taken to be a point. All rows must bear that out.
  void check_dots() const {
    if (std::ranges::any_of(scans_, [](const ColumnScan& scan) { return scan.dots().prove_decimal_point(); })) return;
    for (std::size_t j = 0; j < scans_.size(); ++j)
      scans_[j].dots().check(layout_.names[requests_[j].column], layout_.dialect.separator == ';');
  }

  [[noreturn]] void refuse_long_line() const {
    fail(Status::bad_data, "the row at line {} is over {} MiB long, or has a quote that is never closed", line_,
         kLongestLine >> 20);
  }

  /// How much of the text can be parsed now: whole records, but not the last few, which may be the footer.
  [[nodiscard]] std::size_t ready_length() const {
    const std::size_t length = more_ ? whole_records(text_, text_.size(), layout_.dialect) : text_.size();
    if (footer_ == 0) return length;
    std::vector<std::size_t> starts;
    for (Records records(std::string_view(text_).substr(0, length), layout_.dialect, 0); records.next();) {
      starts.push_back(records.text().data() - text_.data());
    }
    return std::ssize(starts) > footer_ ? starts[starts.size() - footer_] : 0;
  }

  std::vector<Piece> cut(std::string_view text) {
    std::vector<Piece> pieces;
    for (auto left = std::clamp<std::size_t>(text.size() / kSmallestPiece, 1, omp_get_max_threads()); left > 0;
         --left) {
      const std::size_t length = left == 1 ? text.size() : whole_records(text, text.size() / left, layout_.dialect);
      pieces.push_back({text.substr(0, length), line_, count_lines(text.substr(0, length), line_end_)});
      line_ += pieces.back().lines;
      text.remove_prefix(length);
    }
    return pieces;
  }

  /// Whether a record is a row of the table, and not a comment or a plot command. Throws Failure if it is neither.
  [[nodiscard]] bool is_row(const Records& records) const {
    if (layout_.has_plot_commands && records.text().starts_with('@')) return false;
    const auto& cells = records.cells();
    const std::size_t width = layout_.names.size();
    const bool fits = cells.size() >= width && std::all_of(cells.begin() + static_cast<Index>(width), cells.end(),
                                                           [](auto cell) { return cell.empty(); });
    if (records.is_misquoted())
      fail(Status::bad_data, "line {} has a quote that is not closed at the end of its cell", records.line());
    if (!fits && cells[0].starts_with('#')) return false;
    if (!fits) {
      fail(Status::bad_data,
           "line {} has {} values, but the table has {} columns: {}. --separator, --skip and --skip-footer say where "
           "the table is",
           records.line(), cells.size(), width, in_quotes(records.text()));
    }
    return true;
  }

  /// Notes the row if it has a label such as Total. Returns the label's column if that is a column of numbers, or -1.
  Index note_label(const Records& records, Piece& piece) const {
    const auto& cells = records.cells();
    Index column = std::ranges::find_if_not(cells, &std::string_view::empty) - cells.begin();
    // Numbers start with a character below the letters, and so cost one comparison.
    const auto is_label = [&](Index j) {
      return !cells[j].empty() && static_cast<unsigned char>(cells[j][0]) >= 'A' && is_totals_label(cells[j]);
    };
    if (!is_label(column)) {
      const auto other =
          std::ranges::find_if(layout_.label_columns, [&](Index j) { return j != column && is_label(j); });
      if (other == layout_.label_columns.end()) return -1;
      column = *other;
    }
    const auto takes_text = [&](const Request& request) { return request.column == column && request.as_text; };
    const bool among_numbers = layout_.holds_numbers[column] && std::ranges::none_of(requests_, takes_text);
    piece.labelled.push_back({piece.rows, records.line(), std::string(cells[column]), among_numbers});
    return among_numbers ? column : -1;
  }

  void add_empty_rows(Index count, Piece& piece) const {
    piece.rows += count;
    piece.values.resize(piece.rows * requests_.size(), NAN);
  }

  void parse(Piece& piece) const {
    piece.scans = new_scans();
    for (std::size_t j = 0; j < scans_.size(); ++j) piece.scans[j].expect(scans_[j], piece.lines);
    piece.values.reserve(std::min(piece.text.size(), (piece.lines + 1) * requests_.size()));
    Records records(piece.text, layout_.dialect, piece.line);
    const std::size_t width = requests_.size();
    const bool one_column = layout_.names.size() == 1;
    const Records::Empty& empty = records.passed_over();
    while (records.next()) {
      if (keep_empty_rows_ && empty.all > 0) add_empty_rows(one_column ? empty.all : empty.with_cells, piece);
      if (!is_row(records)) continue;
      if (piece.marks.empty() || records.line() - piece.marks.back().line != piece.rows - piece.marks.back().row)
        piece.marks.push_back({piece.rows, records.line()});
      const Index label = totals_ == Totals::none ? -1 : note_label(records, piece);
      for (std::size_t j = 0; j < width; ++j) {
        const Index column = requests_[j].column;
        const std::string_view cell = column == label ? "" : records.cells()[column];
        piece.values.push_back(piece.scans[j].read(cell, records.is_quoted(column), records.line(), piece.rows));
      }
      ++piece.rows;
    }
    if (!keep_empty_rows_) return;
    piece.blank_lines = one_column ? empty.blank_at_end : 0;
    add_empty_rows(one_column ? empty.all - empty.blank_at_end : empty.with_cells, piece);
  }

  void append(Piece& piece) {
    const std::size_t width = requests_.size();
    for (std::size_t j = 0; j < width && piece.rows > 0; ++j)
      scans_[j].recode(piece.scans[j], std::span(piece.values).subspan(j), width);
    for (; waiting_rows_ > 0 && piece.rows > 0; --waiting_rows_, ++rows_) {
      const std::vector<double> gaps(width, NAN);
      spool_.append(std::as_bytes(std::span(gaps)));
    }
    waiting_rows_ += piece.blank_lines;
    for (LabelledRow& labelled : piece.labelled) labelled_.emplace_back(std::move(labelled)).row += rows_;
    for (LineMark& mark : piece.marks) mark.row += rows_;
    marks_.append(std::as_bytes(std::span(piece.marks)));
    mark_count_ += piece.marks.size();
    rows_ += piece.rows;
    spool_.append(std::as_bytes(std::span(piece.values)));
  }

  std::size_t size_;
  Decoder decoder_;
  Index footer_;
  bool keep_empty_rows_;
  Totals totals_;
  std::string text_;  // Decoded, and not yet parsed.
  bool more_ = true;
  char line_end_ = '\n';
  Index line_ = 1;  // On which `text_` starts.
  Layout layout_;
  MissingCodes missing_;

  std::vector<Request> requests_;
  std::vector<ColumnScan> scans_;
  std::vector<LabelledRow> labelled_;
  Spool spool_;
  Spool marks_;  // A file with blank lines between its rows has one for each.
  std::size_t mark_count_ = 0;
  Index rows_ = 0;
  Index waiting_rows_ = 0;  // Blank lines, which count only if another row follows.
};

}  // namespace

std::unique_ptr<Source> open_text(File file, std::string head, const Form& form) {
  return std::make_unique<Text>(std::move(file), std::move(head), form);
}

}  // namespace linreg::cli
