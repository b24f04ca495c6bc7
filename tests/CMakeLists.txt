pullback_find(GTest libgtest-dev)

# One test program, `<name>`, from every *_test.cpp under the given folders.
function(pullback_add_tests name library)
  list(TRANSFORM ARGN APPEND /*_test.cpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  add_executable(${name} ${sources})
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${library} GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

pullback_add_tests(kernel_tests pullback_kernels base kernels)
pullback_add_tests(library_tests pullback
  sym core autograd transforms sparse graph codegen compile io nn optim export distributed)
set_target_properties(library_tests PROPERTIES UNITY_BUILD ON)
if(PULLBACK_APPS)
  pullback_add_tests(app_tests pullback_apps apps)
  set_target_properties(app_tests PROPERTIES UNITY_BUILD ON)
endif()
