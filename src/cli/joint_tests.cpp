#include "cli/joint_tests.hpp"

#include "cli/failure.hpp"

namespace linreg::cli {
namespace {

struct Category {
  std::string name;
  Index first, count;  // Its columns of X.
};

std::vector<Category> categories_of(const Design& design) {
  std::vector<Category> categories;
  if (design.formula) {
    for (const TermColumns& term : design.formula->terms) {
      if (term.has_category && term.count > 0) categories.push_back({term.name, term.first, term.count});
    }
    return categories;
  }
  Index first = 0;
  for (const Variable& variable : design.variables) {
    const Index count = variable.levels.empty() ? 1 : std::ssize(variable.levels) - 1;
    if (variable.levels.size() > 1) categories.push_back({variable.column, first, count});
    first += count;
  }
  return categories;
}

template <class Test>
NamedTest test_each_target(const std::string& name, const Design& design, Test test) {
  NamedTest named{name, {}};
  for (Index t = 0; t < design.y.cols; ++t) named.results.push_back(test(t));
  return named;
}

}  // namespace

std::vector<NamedTest> test_restrictions(const std::vector<std::string>& texts, const Design& design,
                                         const Summary& summary) {
  const std::vector<std::string> names = term_names(design.variables);
  std::vector<NamedTest> tests;
  tests.reserve(texts.size());
  for (const std::string& text : texts)
    tests.push_back(test_each_target(text, design, [&](Index t) { return joint_test(summary, text, names, t); }));
  return tests;
}

std::vector<NamedTest> test_categories(const Design& design, const Summary& summary) {
  std::vector<NamedTest> tests;
  if (!(summary.df_residual > 0)) return tests;
  const Index d = design.x.cols;
  for (const Category& category : categories_of(design)) {
    // Each row of the matrix is the one before it, moved by one column.
    std::vector<double> one_among_zeros(d + category.count);
    one_among_zeros[category.count - 1 + category.first] = 1;
    const MatrixView matrix{one_among_zeros.data(), ElementType::f64, Memory::host, category.count, d, 1, 1};
    tests.push_back(
        test_each_target(category.name, design, [&](Index t) { return joint_test(summary, matrix, {}, t); }));
  }
  return tests;
}

std::string tests_as_text(const std::string& title, const std::vector<NamedTest>& tests,
                          const std::vector<std::string>& targets) {
  if (tests.empty()) return "";
  std::vector<std::string> names;
  std::vector<JointTest> results;
  for (std::size_t t = 0; t < targets.size(); ++t) {
    for (const NamedTest& test : tests) {
      names.push_back(targets.size() > 1 ? targets[t] + ": " + test.name : test.name);
      results.push_back(test.results[t]);
    }
  }
  const std::size_t width = width_of(names, title.size());
  const auto line = [&](const std::string& name, const std::string& f, const std::string& df, const std::string& p) {
    return fmt::format("{:<{}} {:>13} {:>19} {:>10}\n", printable(name), width, f, df, p);
  };
  std::string text = "\n" + line(title, "F", "Degrees of freedom", "P(>F)");
  Index reasons = 0;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const JointTest& test = results[i];
    text += line(names[i], number(test.f_statistic),
                 number(test.df_numerator, 15) + ", " + number(test.df_denominator, 15), p_value_text(test.p_value));
    reasons |= test.reasons;
  }
  for (const std::string& sentence : explain(reasons)) text += sentence + "\n";
  return text;
}

}  // namespace linreg::cli
