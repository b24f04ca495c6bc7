pullback_find(fmt libfmt-dev)
pullback_find(nlohmann_json nlohmann-json3-dev)
pullback_find(OpenMP g++)
pullback_find_library(dnnl oneapi/dnnl/dnnl.hpp libdnnl-dev)
pullback_find_library(hwy hwy/highway.h libhwy-dev)

# Only LLVM's C headers are needed here. The library is loaded when something is first compiled.
find_path(LLVM_C_INCLUDE_DIR llvm-c/LLJIT.h HINTS /usr/lib/llvm-19/include)
if(NOT LLVM_C_INCLUDE_DIR)
  message(FATAL_ERROR "Pullback needs the headers of LLVM 19. On Debian: apt-get install llvm-19-dev")
endif()

# The same goes for Open MPI, which is loaded when a job has several ranks.
find_path(OPEN_MPI_INCLUDE_DIR mpi.h PATH_SUFFIXES openmpi HINTS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openmpi/include)
if(NOT OPEN_MPI_INCLUDE_DIR)
  message(FATAL_ERROR "Pullback needs the headers of Open MPI. On Debian: apt-get install libopenmpi-dev")
endif()

# Everything below `core`: it works on raw memory and knows nothing of Tensor.
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS pullback/base/*.cpp pullback/kernels/*.cpp)
add_library(pullback_kernels OBJECT ${kernel_sources})
target_include_directories(pullback_kernels PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(pullback_kernels PUBLIC fmt::fmt PRIVATE OpenMP::OpenMP_CXX pullback::dnnl pullback::hwy)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS pullback/*.cpp)
list(REMOVE_ITEM sources ${kernel_sources})
add_library(pullback SHARED ${sources} $<TARGET_OBJECTS:pullback_kernels>)
add_library(Pullback::pullback ALIAS pullback)
target_compile_features(pullback PUBLIC cxx_std_20)
target_compile_definitions(pullback PUBLIC PULLBACK_VERSION="${PROJECT_VERSION}")
target_include_directories(pullback PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(pullback SYSTEM PRIVATE ${LLVM_C_INCLUDE_DIR} ${OPEN_MPI_INCLUDE_DIR})
target_link_libraries(pullback
  PUBLIC fmt::fmt
  PRIVATE OpenMP::OpenMP_CXX pullback::dnnl pullback::hwy nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_link_options(pullback PRIVATE LINKER:-Bsymbolic-functions)
