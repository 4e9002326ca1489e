# A project of its own, which finds an installed linreg. Each program checks its own results.
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-examples
#   ctest --test-dir build-examples
cmake_minimum_required(VERSION 3.22)
project(linreg_examples LANGUAGES C CXX)
enable_testing()

include(CheckLanguage)
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX} AND EXISTS /usr/local/cuda/bin/nvcc)
  set(ENV{CUDACXX} /usr/local/cuda/bin/nvcc)
endif()
foreach(language Fortran CUDA)
  check_language(${language})
  if(CMAKE_${language}_COMPILER)
    enable_language(${language})
  endif()
endforeach()

find_package(linreg 0.1 REQUIRED)

function(add_example source)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
  if(name MATCHES mpi)
    add_test(NAME ${name} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:${name}>)
    # Open MPI must be told that it may run in a container, and on fewer cores than ranks.
    set_property(TEST ${name} PROPERTY ENVIRONMENT OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
                 OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe)
  else()
    add_test(NAME ${name} COMMAND ${name})
  endif()
endfunction()

add_example(cpp_fit.cpp linreg::linreg)
add_example(streaming.cpp linreg::linreg)
add_example(c_fit.c linreg::linreg m)
if(CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # CMake before 3.25.2 does not know it.
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  add_example(cuda_fit.cu linreg::linreg)
  set_target_properties(cuda_fit PROPERTIES CUDA_STANDARD 20)
endif()
if(CMAKE_Fortran_COMPILER AND linreg_fortran_FOUND)
  add_example(fortran_fit.f90 linreg::fortran)
  target_compile_options(fortran_fit PRIVATE $<$<Fortran_COMPILER_ID:GNU>:-ffpe-trap=invalid,zero,overflow>)
endif()
if(linreg_mpi_FOUND)
  add_example(mpi_fit.cpp linreg::mpi)
  add_example(mpi_c_fit.c linreg::mpi m)
  if(TARGET fortran_fit AND MPI_Fortran_FOUND)
    add_example(mpi_fortran_fit.f90 linreg::fortran linreg::mpi)
  endif()
endif()
