# Finds the libraries that the chosen targets need, or stops with one command that installs all that are missing.

set(missing_packages "")

macro(pullback_find_package package debian_name)
  find_package(${package} QUIET)
  if(NOT ${package}_FOUND)
    list(APPEND missing_packages ${debian_name})
  endif()
endmacro()

# Sets PULLBACK_${name}_INCLUDE_DIR. Further arguments go to find_path.
macro(pullback_find_header name header debian_name)
  find_path(PULLBACK_${name}_INCLUDE_DIR ${header} ${ARGN})
  if(NOT PULLBACK_${name}_INCLUDE_DIR)
    list(APPEND missing_packages ${debian_name})
  endif()
endmacro()

# Makes the imported target pullback::${name} for a library that ships no usable CMake package.
macro(pullback_find_library name header debian_name)
  pullback_find_header(${name} ${header} ${debian_name})
  find_library(PULLBACK_${name}_LIBRARY ${name})
  if(NOT PULLBACK_${name}_LIBRARY)
    list(APPEND missing_packages ${debian_name})
  endif()
  add_library(pullback::${name} UNKNOWN IMPORTED)
  set_target_properties(pullback::${name} PROPERTIES
    IMPORTED_LOCATION ${PULLBACK_${name}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${PULLBACK_${name}_INCLUDE_DIR})
endmacro()

pullback_find_package(fmt libfmt-dev)
pullback_find_package(nlohmann_json nlohmann-json3-dev)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  string(REGEX MATCH "^[0-9]+" clang_version ${CMAKE_CXX_COMPILER_VERSION})
  pullback_find_package(OpenMP libomp-${clang_version}-dev)
else()
  pullback_find_package(OpenMP g++)
endif()
pullback_find_library(dnnl oneapi/dnnl/dnnl.hpp libdnnl-dev)
pullback_find_library(hwy hwy/highway.h libhwy-dev)

# These two are loaded when they are first used, so the library needs only their headers.
pullback_find_header(LLVM llvm-c/LLJIT.h llvm-19-dev HINTS /usr/lib/llvm-19/include)
pullback_find_header(MPI mpi.h libopenmpi-dev
  PATH_SUFFIXES openmpi HINTS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openmpi/include)

# This is loaded when it is first used too. Debian has three builds of it, and only this one takes a number of threads for each call.
find_library(PULLBACK_OPENBLAS_LIBRARY libopenblas.so.0 HINTS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openblas-openmp)
if(NOT PULLBACK_OPENBLAS_LIBRARY)
  list(APPEND missing_packages libopenblas0-openmp)
endif()

if(PULLBACK_APPS)
  pullback_find_package(CLI11 libcli11-dev)
  pullback_find_library(pcre2-8 pcre2.h libpcre2-dev)
  pullback_find_library(utf8proc utf8proc.h libutf8proc-dev)
endif()
if(PULLBACK_PYTHON)
  find_library(PULLBACK_LLVM_LIBRARY LLVM-19 HINTS ${PULLBACK_LLVM_INCLUDE_DIR}/../lib)
  if(NOT PULLBACK_LLVM_LIBRARY)
    list(APPEND missing_packages llvm-19-dev)
  endif()
  find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
  if(NOT Python_FOUND)
    list(APPEND missing_packages python3-dev)
  endif()
endif()
if(PULLBACK_TESTS)
  pullback_find_package(GTest libgtest-dev)
endif()

if(missing_packages)
  list(REMOVE_DUPLICATES missing_packages)
  list(JOIN missing_packages " " names)
  message(FATAL_ERROR "Pullback cannot be built without some libraries. On Debian:\n  apt-get install ${names}\n")
endif()
