# A toolchain file for Debian's cross compiler. CMAKE_SYSROOT is a folder that tools/make-arm64-sysroot has filled.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${CMAKE_SYSROOT})
# GCC notes at every use that an old release passed some types differently.
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)

set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)

# These two libraries are loaded at run time, and the host's headers declare the same C functions.
file(GLOB host_mpi_headers /usr/lib/*/openmpi/include)
set(PULLBACK_MPI_INCLUDE_DIR ${host_mpi_headers} CACHE PATH "")
set(PULLBACK_LLVM_INCLUDE_DIR /usr/lib/llvm-19/include CACHE PATH "")
