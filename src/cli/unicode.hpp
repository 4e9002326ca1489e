// Unicode's normal forms and case folding (Unicode Standard, section 3.13 and annex 15), for UTF-8 text.
#pragma once

#include <string>
#include <string_view>

namespace linreg::cli {

/// Normal form C, in which a letter with an accent has one spelling.
std::string composed(std::string_view text);

/// The same for texts that differ only in case or in normal form.
std::string case_folded(std::string_view text);

/// As `case_folded`, and also the same for full-width letters, ligatures and the like (normal form KC).
std::string compatibility_folded(std::string_view text);

}  // namespace linreg::cli
