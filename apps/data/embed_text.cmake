# Writes OUTPUT, the C++ definition of builtin_text() as the files of the list INPUTS, one after another.
set(literal "")
foreach(input IN LISTS INPUTS)
  file(READ ${input} digits HEX)
  string(REGEX REPLACE ".." "\\\\x\\0" escapes "${digits}")
  string(APPEND literal "\n    \"${escapes}\\n\"")
endforeach()
file(WRITE ${OUTPUT} "#include \"apps/data/builtin_text.h\"

std::string_view pullback::apps::builtin_text() {
  return \"\"${literal};
}
")
