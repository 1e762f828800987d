# Run as a script: writes OUTPUT, a C++ file that holds the text of FILES, whose paths start at ROOT.
set(entries "")
foreach(path IN LISTS FILES)
  file(READ "${ROOT}/${path}" text)
  string(APPEND entries "    EmbeddedFile{\"${path}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include <array>

#include \"jit/embedded_files.hpp\"

namespace gemmsmith::detail {

constexpr std::array files{
${entries}};

std::span<const EmbeddedFile> embedded_files() { return files; }

}  // namespace gemmsmith::detail
")
