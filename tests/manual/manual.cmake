add_test(NAME manual_text COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_LIST_DIR}/text_test.py)

# The manual's commands name gfortran and MPI's wrappers, and link no sanitizer.
if(LINREG_BUILD_TOOLS AND TARGET fortran_mpi_test AND CMAKE_Fortran_COMPILER_ID STREQUAL "GNU"
   AND NOT CMAKE_CXX_FLAGS MATCHES sanitize)
  add_test(NAME manual_snippets COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_LIST_DIR}/snippets_test.py ${PROJECT_BINARY_DIR})
  get_test_property(mpi_2_ranks ENVIRONMENT mpi_environment)
  set_tests_properties(manual_snippets PROPERTIES ENVIRONMENT "${mpi_environment}")
endif()
