# A template has a routine for each rank of its arrays. The reference shows one, for any rank, under the generic name.
/!@/d
/^module linreg_(routines|penalties)$/,/^contains/{
  /^  interface/,/^  end interface/d
}
s/subroutine ([a-z_]+)_@ranks@\(x/subroutine linreg_\1(x/
s/linreg_predict_from_result/linreg_predict/
/procedure, private :: .*@ranks@/d
s/generic :: ([a-z]+) => .*@ranks@/procedure :: \1/
s/_@ranks@//
s/@[a-z]+_shape@/(..)/g
s/@[a-z]+@/type(*)/g
# Doxygen hides the arguments of a type's procedures if those are private, and shows a type's private components.
/^module linreg_(accumulators|factorizations|handles|results)$/,/^contains/{
  /^  private$/d
}
/^    private$/,/^  (contains|end type)/{
  /^    /d
}
# It also drops a percent sign, even from code.
/^ *!>/s/`([^`%]*)%([^`]*)`/<tt>\1\\%\2<\/tt>/g
