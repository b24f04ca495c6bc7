# Builds and runs a separate project, against an installation and against the sources.
set(prefix ${CMAKE_CURRENT_BINARY_DIR}/installed)
add_test(NAME install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)

function(pullback_add_consumer name option)
  add_test(NAME ${name} COMMAND ${CMAKE_CTEST_COMMAND}
    --build-and-test ${CMAKE_CURRENT_SOURCE_DIR}/consumer ${CMAKE_CURRENT_BINARY_DIR}/${name}
    --build-generator ${CMAKE_GENERATOR} --build-noclean
    --build-options ${option} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
    --test-command ${CMAKE_CURRENT_BINARY_DIR}/${name}/consumer)
endfunction()

pullback_add_consumer(find_package -DCMAKE_PREFIX_PATH=${prefix})
set_tests_properties(find_package PROPERTIES FIXTURES_REQUIRED installed)
pullback_add_consumer(fetch_content -DPULLBACK_SOURCE=${PROJECT_SOURCE_DIR})
set_tests_properties(fetch_content PROPERTIES LABELS rebuilds)
