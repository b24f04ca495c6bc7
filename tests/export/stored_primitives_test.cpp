// Exported programs name primitives and give their arguments by position, so those are part of the format.
#include <fstream>
#include <set>

#include "support/scratch_folder.h"
#include "support/tensors.h"

namespace pullback::test {
namespace {

/// As in "mul Operand Operand".
std::set<std::string> primitives_that_files_may_hold() {
  std::set<std::string> lines;
  for (const Op* op : Op::all()) {
    if (op->is_composite() || op->is_bound_to_process) continue;
    std::string line(op->name);
    for (const auto& param : op->params()) line += fmt::format(" {}", param.type_name);
    lines.insert(line);
  }
  return lines;
}

TEST(StoredPrimitives, AreThoseOfTheList) {
  std::set<std::string> present = primitives_that_files_may_hold();
  std::ifstream list(PULLBACK_STORED_FILES "/primitives.txt");
  for (std::string line; std::getline(list, line);)
    EXPECT_EQ(present.erase(line), 1) << "files that hold this need a migration: " << line;
  for (const std::string& line : present) ADD_FAILURE() << "add to primitives.txt: " << line;
}

TEST(StoredPrimitives, DoNotIncludeCollectives) {
  const ScratchFolder folder;
  const ExportedModule summing = export_function(
      [](TensorList inputs) {
        const Tensor sum = inputs[0].clone();
        distributed::run(
            {.kind = distributed::Collective::all_reduce, .group = distributed::Group::world(), .outputs = {sum}});
        return Tensors{sum};
      },
      ones({2}));
  EXPECT_TRUE(throws_with<NotImplementedError>("collective", [&] { summing.save(folder / "program"); }));
}

}  // namespace
}  // namespace pullback::test
