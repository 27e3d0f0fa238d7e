"""What every C header has, and how to spell things in it. Each name there starts with the model's."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable
from string import Template

HEADER = Template("""\
/* A classifier written by sepcore $version. C99 or C++; no allocation, no state, $needs.
 *
 * int32_t ${name}_predict(const $element *x)
 *     x holds ${name}_N_FEATURES numbers. Returns the class's position$bad_rows.
 * const char *${name}_class_name(int32_t position)
 * const char *${name}_feature_name(int32_t position)
 *     UTF-8 text, or NULL if there is none.
$comment
 */
#ifndef $guard
#define $guard

$includes

#ifdef __GNUC__
#define ${name}_FUNCTION static inline __attribute__((unused))
#else
#define ${name}_FUNCTION static inline
#endif

$constants

$tables

${name}_FUNCTION const char *${name}_class_name(int32_t position)
{
    return position >= 0 && position < ${name}_N_CLASSES ? ${name}_class_names[position] : NULL;
}

${name}_FUNCTION const char *${name}_feature_name(int32_t position)
{
$feature_name_body
}

$functions
#undef ${name}_FUNCTION
#endif
""")

NAMED_FEATURES = Template(
    "    return position >= 0 && position < ${name}_N_FEATURES ? ${name}_feature_names[position] : NULL;"
)
UNNAMED_FEATURES = Template("    (void)position;\n    return NULL;")

# Written in octal: quotes and backslashes, but also whatever could form a trigraph or look like a comment.
_SPECIAL_BYTES = re.compile(rb"[^A-Za-z0-9 _.,:;()\[\]<>=+!-]")


def string(label: object) -> str:
    data = label if isinstance(label, bytes) else str(label).encode("utf-8", "surrogatepass")
    return '"' + _SPECIAL_BYTES.sub(lambda match: b"\\%03o" % match[0][0], data).decode("ascii") + '"'


def array(declaration: str, items: Iterable[str]) -> str:
    lines = ["   "]
    for item in items:
        if len(lines[-1]) + len(item) > 106 and lines[-1].strip():
            lines.append("   ")
        lines[-1] += f" {item},"
    return f"static const {declaration}[] = {{\n" + "\n".join(lines) + "\n};"


def index_type(largest: int) -> str:
    return "uint8_t" if largest < 2**8 else "uint16_t" if largest < 2**16 else "int32_t"


def paragraph(text: str) -> str:
    """One paragraph of the opening comment. Users' text never goes there."""
    return " *\n" + textwrap.fill(
        text, 108, initial_indent=" * ", subsequent_indent=" * ", break_on_hyphens=False
    )
