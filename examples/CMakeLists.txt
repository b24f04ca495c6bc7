# Each example is also a test: it exits with 0 only if it did what it set out to.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE Pullback::pullback)
  # The Python tests run these: the first on a file that they export, and the others on two ranks.
  if(NOT name MATCHES "^(train_exported|sharded|pipeline)$")
    add_test(NAME example_${name} COMMAND example_${name})
  endif()
endforeach()
