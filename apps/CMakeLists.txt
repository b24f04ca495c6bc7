file(GLOB documents CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set(embed_text ${CMAKE_CURRENT_SOURCE_DIR}/data/embed_text.cmake)
add_custom_command(
  OUTPUT builtin_text.cpp
  COMMAND ${CMAKE_COMMAND} "-DINPUTS=${documents}" -DOUTPUT=builtin_text.cpp -P ${embed_text}
  DEPENDS ${documents} ${embed_text}
  VERBATIM)

file(GLOB sources CONFIGURE_DEPENDS
  config/*.cpp data/*.cpp export/*.cpp generate/*.cpp models/*.cpp models/*/*.cpp report/*.cpp run/*.cpp schedule/*.cpp tokenizer/*.cpp train/*.cpp)
add_library(pullback_apps STATIC ${sources} builtin_text.cpp)
target_include_directories(pullback_apps PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(pullback_apps PUBLIC pullback PRIVATE nlohmann_json::nlohmann_json pullback::pcre2-8 pullback::utf8proc)
# These files are short, so their headers would take most of the time if each were compiled alone.
set_target_properties(pullback_apps PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 15)

add_executable(pullback_cli main.cpp)
target_link_libraries(pullback_cli PRIVATE pullback_apps CLI11::CLI11)
set_target_properties(pullback_cli PROPERTIES OUTPUT_NAME pullback)
# Parsing flags takes no time, and optimising CLI11 does.
target_compile_options(pullback_cli PRIVATE -O0)
