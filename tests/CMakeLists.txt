find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(fmt REQUIRED)
find_package(Boost REQUIRED CONFIG COMPONENTS context)
find_package(OpenBLAS REQUIRED)
include(GoogleTest)

add_library(support STATIC support/exact.cpp support/place.cpp support/precise.cpp support/problem.cpp)
target_include_directories(support PUBLIC .)
target_link_libraries(support PRIVATE Boost::headers)
target_compile_definitions(support PRIVATE LINREG_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(support PUBLIC linreg_internal linreg_numerics GTest::gtest nlohmann_json::nlohmann_json fmt::fmt)

set(LINREG_SUITES "." CACHE STRING "Build only the C++ suites whose file names match this regular expression")
function(add_suites target)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  list(FILTER files INCLUDE REGEX "(${LINREG_SUITES})[^/]*$")
  target_sources(${target} PRIVATE ${files})
endfunction()

# The suites that every backend must pass. Two programs run them: one on the CPU and a real GPU, one on the emulator.
add_library(suites OBJECT)
add_suites(suites suites/*.cpp)
target_link_libraries(suites PUBLIC support GTest::gtest_main)
# Their time goes to compiling, since the library and the oracles do the work. Each has a namespace of its own.
target_compile_options(suites PRIVATE -O1)
compile_by_folder(suites)

add_executable(linreg_tests support/device_memory.cpp)
add_suites(linreg_tests host_program_test.cpp table_test.cpp)
target_compile_definitions(linreg_tests PRIVATE LINREG_TEST_CUDA=$<BOOL:${LINREG_HAS_CUDA}> LINREG_TEST_EMULATED=false)
target_link_libraries(linreg_tests PRIVATE suites linreg OpenMP::OpenMP_CXX
                      $<$<BOOL:${LINREG_HAS_CUDA}>:CUDA::cudart_static>)
gtest_discover_tests(linreg_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

# The emulated program holds the library's own objects, and so loads the CUDA module that lies beside it.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulated)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulated)

add_library(emulator SHARED emulator/contexts.cpp emulator/graphs.cpp emulator/libraries.cpp emulator/runtime.cpp
            emulator/threads.cpp)
target_include_directories(emulator PUBLIC emulator)
target_include_directories(emulator SYSTEM PRIVATE ${OpenBLAS_INCLUDE_DIRS})
target_compile_options(emulator INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-Wno-unknown-pragmas>)
target_link_libraries(emulator PRIVATE Boost::context ${OpenBLAS_LIBRARIES})

file(GLOB cuda_sources CONFIGURE_DEPENDS ../src/cuda/*.cpp ../src/cuda/*.cu)
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
add_library(emulated_objects OBJECT ${cuda_sources})
target_link_libraries(emulated_objects PUBLIC emulator linreg_internal OpenMP::OpenMP_CXX)
add_library(emulated_cuda MODULE)
set_target_properties(emulated_cuda PROPERTIES OUTPUT_NAME linreg_cuda)
target_link_libraries(emulated_cuda PRIVATE emulated_objects)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_executable(linreg_gpu_cost cost/calls.cpp cost/main.cpp
               "$<FILTER:$<TARGET_OBJECTS:linreg_objects>,EXCLUDE,/cuda_module[.]>")
target_include_directories(linreg_gpu_cost PRIVATE .)
target_link_libraries(linreg_gpu_cost PRIVATE emulated_objects linreg_numerics nlohmann_json::nlohmann_json fmt::fmt)
set_target_properties(linreg_gpu_cost PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_test(NAME gpu_cost COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/gpu_cost_test.py $<TARGET_FILE:linreg_gpu_cost>)

file(GLOB tuning_sources CONFIGURE_DEPENDS ../bench/tuning/*.cpp ../bench/tuning/*.cu)
set_source_files_properties(${tuning_sources} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS -O1)
add_executable(emulated_gpu_tuning ${tuning_sources} "$<FILTER:$<TARGET_OBJECTS:linreg_objects>,EXCLUDE,/cuda_module[.]>")
target_compile_definitions(emulated_gpu_tuning PRIVATE LINREG_SWEEP_ALL=false)
target_link_libraries(emulated_gpu_tuning PRIVATE emulated_objects linreg_numerics nlohmann_json::nlohmann_json fmt::fmt)
add_test(NAME emulated.gpu_tuning COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/gpu_tuning_test.py $<TARGET_FILE:emulated_gpu_tuning>)

add_executable(linreg_emulated_tests support/device_memory.cpp ../src/cuda/memory.cpp ../src/cuda/workspace.cpp)
add_suites(linreg_emulated_tests emulated_*test.cpp)
target_include_directories(linreg_emulated_tests PRIVATE emulator)
target_compile_definitions(linreg_emulated_tests PRIVATE LINREG_TEST_CUDA=1 LINREG_TEST_EMULATED=true)
target_link_libraries(linreg_emulated_tests PRIVATE emulator suites linreg_objects)
add_dependencies(linreg_emulated_tests emulated_cuda)
gtest_discover_tests(linreg_emulated_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_PREFIX emulated.)

add_executable(linreg_dense_tests dense_test.cpp eigen_test.cpp)
target_link_libraries(linreg_dense_tests PRIVATE support linreg_objects GTest::gtest_main)
gtest_discover_tests(linreg_dense_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

if(LINREG_HAS_MPI)
  add_executable(linreg_mpi_tests mpi_test.cpp support/device_memory.cpp ../src/mpi/team.cpp)
  target_compile_definitions(linreg_mpi_tests PRIVATE LINREG_TEST_CUDA=1 LINREG_TEST_EMULATED=true)
  target_link_libraries(linreg_mpi_tests PRIVATE emulator support linreg_objects MPI::MPI_CXX)
  add_dependencies(linreg_mpi_tests emulated_cuda)
  foreach(ranks 1 2 5)
    add_test(NAME mpi_${ranks}_ranks COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} $<TARGET_FILE:linreg_mpi_tests>)
    # Open MPI must be told that it may run in a container, and on fewer cores than ranks. It leaks.
    set_property(TEST mpi_${ranks}_ranks PROPERTY ENVIRONMENT OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
                 OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
                 ASAN_OPTIONS=detect_leaks=0)
  endforeach()
endif()

if(LINREG_BUILD_TOOLS AND NOT CMAKE_CXX_FLAGS MATCHES sanitize)
  add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install_test ${PROJECT_BINARY_DIR})
endif()

if(LINREG_BUILD_TOOLS)
  # Without LINREG_FUZZ the harness is only compiled, so that it does not rot.
  add_library(fuzz_harness OBJECT fuzz/readers.cpp)
  target_link_libraries(fuzz_harness PUBLIC linreg_cli linreg)
  if(LINREG_FUZZ)
    target_compile_options(linreg_cli PUBLIC -fsanitize=fuzzer-no-link)
    set_property(SOURCE ../src/api/checkpoint.cpp DIRECTORY ../src PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
    add_executable(fuzz_readers)
    target_link_libraries(fuzz_readers PRIVATE fuzz_harness -fsanitize=fuzzer)
    set_target_properties(fuzz_readers PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  endif()

  add_test(NAME command COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/command_test.py $<TARGET_FILE:linreg_command>)
  add_test(NAME command_misread COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/command_misread_test.py $<TARGET_FILE:linreg_command>)
  add_test(NAME command_series COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/command_series_test.py $<TARGET_FILE:linreg_command>)
  add_test(NAME command_lasso COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/command_lasso_test.py $<TARGET_FILE:linreg_command>)
  add_test(NAME command_libsvm COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/command_libsvm_test.py $<TARGET_FILE:linreg_command>)
  add_test(NAME command_absorb COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/command_absorb_test.py $<TARGET_FILE:linreg_command>)
  add_test(NAME command_formula COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/command_formula_test.py $<TARGET_FILE:linreg_command>)
  add_test(NAME gpu_check COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/gpu_check_test.py $<TARGET_FILE_DIR:bench_linreg>)
  add_test(NAME worked_example COMMAND worked_example ${CMAKE_CURRENT_SOURCE_DIR}/data/worked-example/data.csv)
  add_test(NAME bench_linreg COMMAND bench_linreg --n 20001 --d 5 --layout row --type f64,f32)
endif()

if(LINREG_HAS_FORTRAN)
  find_package(OpenMP REQUIRED COMPONENTS Fortran)
  # What gfortran does with descriptors and temporaries depends on the caller's optimisation, so both ends are tried.
  foreach(suite absorb arrays arguments fields loop penalties results series sparse values)
    foreach(level 0 2)
      set(name fortran_${suite}_O${level})
      add_executable(${name} fortran_checks.f90 fortran_${suite}_test.f90)
      set_target_properties(${name} PROPERTIES Fortran_MODULE_DIRECTORY modules/${name}
                            RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
      target_compile_options(${name} PRIVATE -O${level})
      target_compile_options(${name} PRIVATE $<$<Fortran_COMPILER_ID:GNU>:-std=f2018>)
      target_link_libraries(${name} PRIVATE linreg::fortran OpenMP::OpenMP_Fortran)
      # AddressSanitizer sees every malloc and free, so linking it is enough to find leaks and double frees.
      target_link_options(${name} PRIVATE $<$<Fortran_COMPILER_ID:GNU>:-fsanitize=address>)
      add_test(NAME ${name} COMMAND ${name})
    endforeach()
  endforeach()
  target_compile_options(fortran_results_O2 PRIVATE $<$<Fortran_COMPILER_ID:GNU>:-fdefault-integer-8>)

  # A sanitized library needs the sanitizer's runtime in the program too.
  if(CMAKE_CXX_FLAGS MATCHES sanitize=address)
    add_link_options($<$<LINK_LANGUAGE:Fortran>:-fsanitize=address>)
  endif()

  # The example of version 0.1, which must keep its meaning.
  add_executable(fortran_version_0_1 data/fortran_fit_0.1.f90)
  target_link_libraries(fortran_version_0_1 PRIVATE linreg::fortran)
  add_test(NAME fortran_version_0_1 COMMAND fortran_version_0_1)
  # Its main program never deallocates its own array `checkpoint`. The suites above check the module for leaks.
  set_property(TEST fortran_version_0_1 PROPERTY ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)

  if(LINREG_HAS_MPI)
    find_package(MPI QUIET COMPONENTS Fortran)
  endif()
  if(LINREG_HAS_MPI AND MPI_Fortran_HAVE_F08_MODULE)
    add_executable(fortran_mpi_test fortran_checks.f90 fortran_mpi_test.f90)
    set_target_properties(fortran_mpi_test PROPERTIES Fortran_MODULE_DIRECTORY modules/mpi)
    target_link_libraries(fortran_mpi_test PRIVATE linreg::fortran linreg::mpi MPI::MPI_Fortran)
    add_test(NAME fortran_mpi COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:fortran_mpi_test>)
    get_test_property(mpi_2_ranks ENVIRONMENT mpi_environment)
    set_tests_properties(fortran_mpi PROPERTIES ENVIRONMENT "${mpi_environment}")
  endif()

  # The library's own objects come before liblinreg.so, and load the emulated CUDA module.
  add_executable(fortran_device_test fortran_checks.f90 fortran_device_test.f90 support/fortran_memory.cpp)
  set_target_properties(fortran_device_test PROPERTIES Fortran_MODULE_DIRECTORY modules/device LINKER_LANGUAGE CXX)
  target_link_libraries(fortran_device_test PRIVATE linreg::fortran linreg_objects emulator)
  add_dependencies(fortran_device_test emulated_cuda)
  add_test(NAME emulated.fortran_device COMMAND fortran_device_test)
  add_test(NAME emulated.fortran_device_copy COMMAND fortran_device_test stale)
  set_tests_properties(emulated.fortran_device_copy PROPERTIES PASS_REGULAR_EXPRESSION "original was replaced or freed")
endif()

include(manual/manual.cmake)
