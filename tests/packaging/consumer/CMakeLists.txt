# A user's project, which takes Pullback from an installation or, if PULLBACK_SOURCE is set, builds it from that folder.
cmake_minimum_required(VERSION 3.25)
project(Consumer LANGUAGES CXX)

if(PULLBACK_SOURCE)
  include(FetchContent)
  FetchContent_Declare(Pullback SOURCE_DIR ${PULLBACK_SOURCE})
  FetchContent_MakeAvailable(Pullback)
else()
  find_package(Pullback 0.1 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE Pullback::pullback)
# Warnings from Pullback's headers count too.
set_target_properties(consumer PROPERTIES NO_SYSTEM_FROM_IMPORTED ON)
target_compile_options(consumer PRIVATE -Wall -Wextra -Werror)
