# What the library, the CUDA module and the tests need to see each other's insides.
add_library(linreg_internal INTERFACE)
target_include_directories(linreg_internal INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(linreg_internal INTERFACE LINREG_VERSION="${PROJECT_VERSION}")

add_library(linreg_numerics INTERFACE)
target_link_libraries(linreg_numerics INTERFACE Eigen3::Eigen hwy::hwy)
# The kernels keep vectors in arrays, which the scalable instruction sets cannot.
target_compile_definitions(linreg_numerics INTERFACE EIGEN_DONT_PARALLELIZE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")

file(GLOB sources CONFIGURE_DEPENDS core/*.cpp cpu/*.cpp)
add_library(linreg_objects OBJECT ${sources})
target_link_libraries(linreg_objects PUBLIC linreg_internal linreg_numerics OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})

add_library(linreg SHARED)
add_library(linreg::linreg ALIAS linreg)
target_link_libraries(linreg PRIVATE linreg_objects)
target_include_directories(linreg PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(linreg PUBLIC cxx_std_20)
set_target_properties(linreg PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
install(TARGETS linreg EXPORT linreg)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)

if(LINREG_HAS_CUDA)
  file(GLOB sources CONFIGURE_DEPENDS cuda/*.cpp cuda/*.cu)
  add_library(linreg_cuda MODULE ${sources})
  target_link_libraries(linreg_cuda PRIVATE linreg_internal CUDA::cudart_static CUDA::cublas CUDA::cusolver
                        OpenMP::OpenMP_CXX)
  target_compile_options(linreg_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
  set_target_properties(linreg_cuda PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)
  add_dependencies(linreg linreg_cuda)
  install(TARGETS linreg_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
