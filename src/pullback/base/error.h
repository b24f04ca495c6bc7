// The library's exceptions, and checks that format their message only on failure.
//
// `base/` is what every other folder builds on: errors, dtypes, small containers, reference counts, the allocator and
// `parallel_for`. A small op costs a few hundred nanoseconds, so the containers keep short lists inline and the
// allocator keeps free blocks for each thread. Nothing here knows of tensors. The calls that only Linux has are in
// `platform/`.
#pragma once

#include <fmt/core.h>

#include <concepts>
#include <stdexcept>
#include <string>
#include <string_view>

namespace pullback {

/// The base of every exception that Pullback throws. Python sees it as RuntimeError, and each subclass as its namesake.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};
struct ValueError : Error {
  using Error::Error;
};
struct TypeError : Error {
  using Error::Error;
};
struct IndexError : Error {
  using Error::Error;
};
struct NotImplementedError : Error {
  using Error::Error;
};
struct OutOfMemoryError : Error {
  using Error::Error;
};
/// A file could not be read or written. Python sees it as OSError.
struct IoError : Error {
  using Error::Error;
};

namespace detail {

template <class E>
[[noreturn, gnu::cold, gnu::noinline]] void throw_formatted(fmt::string_view format, fmt::format_args args) {
  throw E(fmt::vformat(format, args));
}

struct FormatsByToString;

/// A type that fmt formats by calling its `to_string`. Its namespace must opt in by declaring `opt_in`. That is found
/// only by argument-dependent lookup, so other libraries' types are unaffected.
template <class T>
concept Printable = requires(const T& value, FormatsByToString* tag) {
  opt_in(value, tag);
  { to_string(value) } -> std::convertible_to<std::string_view>;
};

}  // namespace detail

void opt_in(const auto&, detail::FormatsByToString*);

template <class E = Error, class... Args>
[[noreturn, gnu::cold]] void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  detail::throw_formatted<E>(format, fmt::make_format_args(args...));
}

/// Throws unless `condition` holds. The arguments are evaluated either way, so pass nothing that allocates.
template <class E = Error, class... Args>
void check(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) [[unlikely]] {
    fail<E, Args...>(format, args...);
  }
}

}  // namespace pullback

template <pullback::detail::Printable T>
struct fmt::formatter<T> {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  auto format(const T& value, fmt::format_context& context) const {
    auto out = context.out();
    for (const char letter : to_string(value)) *out++ = letter;
    return out;
  }
};
