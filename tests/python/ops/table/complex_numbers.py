"""Ops that make complex numbers or take them apart."""

from ..rows import S, positive, row, strided, t

ROWS = [
    row("conj conj_physical", S(t(2, 3)), S(strided(3, 2)), S(t())),
    row("adjoint", S(t(2, 3)), S(t(2, 3, 2))),
    row("angle isreal real", S(t(2, 3)), S(strided(3, 2))),
    row("complex", S(t(2, 3), t(3)).without("float16", because="there is no complex32")),
    row("polar", S(positive(2, 3), t(2, 1))),
    row(
        "imag",
        S(t(2, 3), t(2, 3)).without("float16", because="there is no complex32"),
        call=lambda lib, x, y: lib.imag(lib.complex(x, y)),
    ),
    row(
        "view_as_real view_as_complex",
        S(t(3, 2)).without("float16", because="there is no complex32"),
        call=lambda lib, x: lib.view_as_real(lib.view_as_complex(x.clone(memory_format=lib.contiguous_format)).exp()),
    ),
]
