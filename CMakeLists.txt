cmake_minimum_required(VERSION 3.22)
project(linreg VERSION 0.2.0 DESCRIPTION "Linear regression on CPUs and NVIDIA GPUs" LANGUAGES CXX)

include(GNUInstallDirs)

set(LINREG_CUDA AUTO CACHE STRING "Build the CUDA module: ON, OFF, or AUTO for wherever there is a CUDA Toolkit")
set(LINREG_MPI AUTO CACHE STRING "Build linreg::mpi: ON, OFF or AUTO")
set(LINREG_FORTRAN AUTO CACHE STRING "Build linreg::fortran: ON, OFF or AUTO")
option(LINREG_PYTHON "Build the Python extension, which needs nanobind" OFF)
set(LINREG_BUILD_COMMAND OFF CACHE STRING "Build the linreg command, even without the other tools: ON, OFF or AUTO")
option(LINREG_UNITY "Compile each folder as one unit, which halves a full build and slows one after an edit" ON)
option(LINREG_BUILD_TOOLS "Build the linreg command, bench_linreg and the worked example" ${PROJECT_IS_TOP_LEVEL})
option(LINREG_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# The build tree has the layout of an install, where the library finds its CUDA module beside itself.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
list(PREPEND CMAKE_INSTALL_RPATH "$ORIGIN" "$ORIGIN/${bin_to_lib}")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# Compensated sums need each operation rounded as written, and the checks on input need NaN, whatever flags a parent
# project or a site has set.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-fno-fast-math;-fno-math-errno;-ffp-contract=off>")
# nvcc would fuse products into sums, and so round otherwise than the host and the emulator. Hot loops call fma.
add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>)
# A parent project that names no type of build would otherwise get unoptimised kernels.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  add_compile_options(-O3)
  add_compile_definitions(NDEBUG)
endif()

find_package(Boost 1.74 REQUIRED CONFIG)
# Eigen 5 declines a request for 3.4, and Eigen 3.4.0 one for a range that reaches 5.
find_package(Eigen3 REQUIRED NO_MODULE)
if(Eigen3_VERSION VERSION_LESS 3.4)
  message(FATAL_ERROR "linreg needs Eigen 3.4 or later, not ${Eigen3_VERSION}")
endif()
find_package(hwy 1.0 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
include(cmake/Command.cmake)
include(cmake/Cuda.cmake)
include(cmake/Optional.cmake)
include(cmake/Unity.cmake)

add_subdirectory(src)
include(cmake/Package.cmake)
if(LINREG_HAS_COMMAND)
  add_subdirectory(src/cli)
endif()
if(LINREG_PYTHON)
  add_subdirectory(python)
endif()
if(LINREG_BUILD_TOOLS)
  add_subdirectory(bench)
  add_executable(worked_example examples/worked_example.cpp)
  target_link_libraries(worked_example PRIVATE linreg)
endif()
if(LINREG_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
