execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_C NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN pullback ${sources})
target_include_directories(_C PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(_C PRIVATE pullback)
