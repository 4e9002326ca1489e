find_package(CLI11 REQUIRED)
find_package(FastFloat REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_library(UNISTRING_LIBRARY unistring REQUIRED)

# All but main(), for the fuzzers too.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
add_library(linreg_cli STATIC ${sources})
target_link_libraries(linreg_cli PUBLIC linreg linreg_internal Boost::headers FastFloat::fast_float fmt::fmt
                      nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX ${UNISTRING_LIBRARY})
compile_by_folder(linreg_cli)

add_executable(linreg_command main.cpp)
set_target_properties(linreg_command PROPERTIES OUTPUT_NAME linreg)
target_link_libraries(linreg_command PRIVATE linreg_cli CLI11::CLI11)
install(TARGETS linreg_command)
