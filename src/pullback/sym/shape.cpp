#include "pullback/sym/shape.h"

namespace pullback {

ShapeRef::ShapeRef(IntList numbers) : ListRef(reinterpret_cast<const SymInt*>(numbers.data()), numbers.size()) {
  for (const int64_t number : numbers) check(number >= SymInt::kLowest, "the size {} is out of range", number);
}

std::string to_string(ShapeRef shape) {
  std::string text = "[";
  for (size_t i = 0; i < shape.size(); ++i) text += (i == 0 ? "" : ", ") + to_string(shape[i]);
  return text + "]";
}

SymInt element_count(ShapeRef shape) {
  SymInt count = 1;
  for (const SymInt size : shape) count *= size;
  return count;
}

Shape contiguous_strides(ShapeRef shape) {
  Shape strides(shape.size());
  SymInt stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    if (shape[axis] != 0) stride *= shape[axis];
  }
  return strides;
}

}  // namespace pullback
