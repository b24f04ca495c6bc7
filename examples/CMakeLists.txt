# Each example is also a test: it exits with 0 only if it did what it set out to.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE Pullback::pullback)
  if(NOT name STREQUAL train_exported) # The Python tests run this one, on a file that they export.
    add_test(NAME example_${name} COMMAND example_${name})
  endif()
endforeach()
