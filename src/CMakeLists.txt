# Everything below `core`: it works on raw memory and knows nothing of Tensor.
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS pullback/base/*.cpp pullback/kernels/*.cpp)
add_library(pullback_kernels OBJECT ${kernel_sources})
target_include_directories(pullback_kernels PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(pullback_kernels PUBLIC fmt::fmt PRIVATE OpenMP::OpenMP_CXX pullback::dnnl pullback::hwy)
# Generated loops round each product before they add it, and a value must have the same bits wherever it is computed.
set_source_files_properties(pullback/kernels/pointwise/kernel.cpp pullback/kernels/pointwise/complex.cpp
  PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
set_source_files_properties(pullback/kernels/lapack/openblas.cpp PROPERTIES
  COMPILE_DEFINITIONS PULLBACK_OPENBLAS_LIBRARY="${PULLBACK_OPENBLAS_LIBRARY}")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS pullback/*.cpp)
list(REMOVE_ITEM sources ${kernel_sources})
add_library(pullback SHARED ${sources} $<TARGET_OBJECTS:pullback_kernels>)
add_library(Pullback::pullback ALIAS pullback)
target_compile_features(pullback PUBLIC cxx_std_20)
target_compile_definitions(pullback PUBLIC PULLBACK_VERSION="${PROJECT_VERSION}")
target_include_directories(pullback PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_include_directories(pullback SYSTEM PRIVATE ${PULLBACK_LLVM_INCLUDE_DIR} ${PULLBACK_MPI_INCLUDE_DIR})
target_link_libraries(pullback
  PUBLIC fmt::fmt
  PRIVATE OpenMP::OpenMP_CXX pullback::dnnl pullback::hwy nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# The files are small, so parsing these headers again for each would take much of the build.
target_precompile_headers(pullback PRIVATE
  <algorithm> <array> <atomic> <cmath> <complex> <functional> <memory> <optional> <string> <vector> <fmt/format.h>)
target_link_options(pullback PRIVATE LINKER:-Bsymbolic-functions)

# The process that watches over each rank. The library looks for it in its own folder.
add_executable(pullback_supervisor supervisor/main.cpp supervisor/predecessor.cpp
  pullback/comm/job/rank_variables.cpp pullback/comm/job/relay.cpp)
target_include_directories(pullback_supervisor PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
get_target_property(library_folder pullback LIBRARY_OUTPUT_DIRECTORY)
if(NOT library_folder)
  set(library_folder ${CMAKE_CURRENT_BINARY_DIR})
endif()
set_target_properties(pullback_supervisor PROPERTIES
  OUTPUT_NAME pullback-supervisor RUNTIME_OUTPUT_DIRECTORY ${library_folder})
add_dependencies(pullback pullback_supervisor)
