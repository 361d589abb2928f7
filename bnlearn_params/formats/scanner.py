"""The tokenizer that BIF, DSC, NET and UAI share, with their quoted strings and lists of names."""

import functools
import re

import numpy as np

from bnlearn_params import settings
from bnlearn_params.errors import FormatError, TooLargeError, shown
from bnlearn_params.formats.limits import check_depth
from bnlearn_params.formats.limits import check_item_count as check_item_count
from bnlearn_params.formats.network_builder import NetworkBuilder

# The pattern of a whole comment, by the mark that opens it.
_COMMENTS = {
    "//": r"(?<!:)//[^\n]*+",  # to the end of the line, but not in http://
    "/*": r"/\*(?:[^*]++|\*(?!/))*+(?:\*/)?",  # to */, or if that never comes, to the end
    "%": r"%[^\n]*+",
    "#": r"#[^\n]*+",
}
# A string with backslash escapes: "light \"rain\"". The lookbehind lets a quote open one only at
# the start, or after a space or punctuation, so that a bare label such as 5" is a plain word.
STRING = r'(?<![^\s,|=:;(){}\[])"(?:[^"\\]++|\\[\s\S])*+"'
# Spaces, then the token: a string, a word, any other one character, or "" at the end of the text.
_TOKEN = re.compile(rf'\s*+({STRING}|[^\s,|=:;(){{}}\[\]"]++|\S|\Z)')
# A string, or a word that ends at a space, a comma or a bar.
_WORD = re.compile(rf"{STRING}|[^\s,|]++")
# The text up to a comma, where an interval such as (0, 5] is passed over whole.
_PHRASE_WITH_INTERVALS = re.compile(r"(?:[(\[][^,()\[\]]*+,[^,()\[\]]*+[)\]]|[^,])++")
# One of \" \\ \n \r \t, or a code such as \u00e9. Any other backslash stands for itself.
_ESCAPE = re.compile(r'\\(["\\nrt]|u[0-9a-fA-F]{4})')
_CHARACTER_OF_ESCAPE = {"n": "\n", "r": "\r", "t": "\t"}
# Control characters and lone surrogates, which UTF-8 cannot encode, are written by their codes.
_ESCAPE_OF_CODE = {code: f"\\u{code:04x}" for code in (*range(32), 127, *range(0xD800, 0xE000))}
_ESCAPE_OF_CODE |= {ord('"'): '\\"', ord("\\"): "\\\\", ord("\n"): "\\n"}

# Most characters in one list of names. Splitting a list takes many times its size in memory.
_LONGEST_LIST = 2**23


class Scanner:
    """A cursor over a file's text, in which the comments are blanked out.

    Attributes
    ----------
    position : int
        The offset in `text` of the first character that has not been taken.
    token_start : int
        The offset of the last token that was looked at. Errors point there.
    builder : NetworkBuilder
        Collects what the reader finds, and turns offsets in `text` into line numbers.
    """

    def __init__(self, text: str, source: str, *comment_marks: str) -> None:
        original = text
        if any(mark in text for mark in comment_marks):
            # Strings are matched too, so that a comment's mark inside one opens nothing.
            pattern = "|".join([STRING, *(_COMMENTS[mark] for mark in comment_marks)])
            text = re.sub(
                pattern, lambda match: blanked(text, match.start(), match.end(), source), text
            )
        self.text = text
        self.position = self.token_start = 0
        self.builder = NetworkBuilder(source, text)
        if text is not original:
            self.builder.annotator.note_comments(original, text)

    def next(self) -> str:
        """Take a word, a string with its quotes, or one punctuation mark; "" at the end."""
        match = _TOKEN.match(self.text, self.position)
        assert match is not None
        self.token_start, self.position = match.span(1)
        return match[1]

    def accept(self, wanted: str) -> bool:
        """Take the next token only if it is `wanted`, in any letter case. Say whether it was."""
        if self.next().lower() == wanted:
            return True
        self.position = self.token_start
        return False

    def expect(self, wanted: str) -> None:
        """Take the next token, which must be `wanted`."""
        if (token := self.next()) != wanted:
            raise self.unexpected(token, repr(wanted))

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Take the text that `pattern` matches at the cursor, if it does."""
        if match := pattern.match(self.text, self.position):
            self.position = match.end()
        return match

    def until(self, stop: str, barred: str = "") -> str:
        """Return the text before the character `stop`, and move past both.

        It is an error if one of the `barred` characters comes first. Strings are passed over.
        """
        match = self.take(_text_before(stop + barred))
        assert match is not None
        if not self.text.startswith(stop, self.position):
            self.token_start = match.end() - len(match[0].lstrip())
            raise self.unexpected(self.text[self.position : self.position + 1], repr(stop))
        self.position += 1
        return match[0]

    def block_name(self) -> str:
        """Take the name that stands before a block, and the block's opening brace."""
        return unquoted(self.until("{", barred=";}").strip())

    def skip_block(self) -> None:
        """Skip to the end of a block whose opening brace has been taken."""
        depth = 1
        while depth:
            self.take(_text_before("{}"))
            if not (brace := self.next()):
                raise self.unexpected(brace, "'}'")
            depth += 1 if brace == "{" else -1
            check_depth(depth, self.builder.source)

    def unexpected(self, token: str, wanted: str) -> FormatError:
        """Return the error for finding `token`, where "" is the end of the file."""
        return self.builder.unexpected(self.token_start, token, wanted)


@functools.cache
def _text_before(stops: str) -> re.Pattern[str]:
    """Match the text, perhaps empty, before the first of some characters outside a string."""
    return re.compile(rf'(?:[^"{re.escape(stops)}]++|{STRING}|")*+')


def blanked(text: str, start: int, end: int, source: str) -> str:
    """Return what replaces the string or the comment `text[start:end]`.

    A string stays. A comment becomes spaces around its newlines, so that offsets and lines hold.
    """
    part = text[start:end]
    closing = {"/*": "*/", "/#": "#/"}.get(part[:2], "")
    if not part[2:].endswith(closing):
        raise NetworkBuilder(source, text).error(start, "a comment opens here and is never closed.")
    if part.startswith('"'):
        return part
    if "\n" not in part:  # the usual case, as a large table may have a comment on every row
        return " " * len(part)
    return "\n".join(" " * len(line) for line in part.split("\n"))


def check_nesting(text: str, brackets: str, source: str) -> None:
    """Refuse text in which `brackets`, given as pairs such as "[]{}", nest too deeply."""
    if sum(map(text.count, brackets[::2])) <= settings.file_nesting:
        return
    other_bytes = bytes(set(range(256)) - set(brackets.encode()))
    found = re.sub(STRING, "", text).encode().translate(None, other_bytes)
    # The depth is the running sum of +1 for each opening bracket and −1 for each closing one.
    is_opening = np.isin(np.frombuffer(found, np.uint8), list(brackets[::2].encode()), kind="sort")
    steps = np.where(is_opening, np.int32(1), np.int32(-1))
    check_depth(steps.cumsum(out=steps).max(initial=0), source)


def quoted(text: str) -> str:
    """Return text as a string in quotes, with escapes. `unquoted` is the inverse."""
    return f'"{text.translate(_ESCAPE_OF_CODE)}"'


def unquoted(token: str) -> str:
    """Return the text that a string in quotes stands for. Any other token stays as it is."""
    if len(token) < 2 or token[0] != '"' or token[-1] != '"':
        return token
    return _ESCAPE.sub(_unescape, token[1:-1])


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code[1:], 16)) if code[0] == "u" else _CHARACTER_OF_ESCAPE.get(code, code)


def split_words(text: str) -> list[str]:
    """Split a list of names at spaces, commas and bars, except within quotes."""
    _check_list_length(text)
    return [unquoted(token) for token in _WORD.findall(text)]


def split_at_commas(text: str) -> list[str]:
    """Split a list of names that may hold spaces, as R bnlearn and pgmpy write it.

    A writer that quotes names may leave out the commas, so a list with strings is split into words.
    """
    _check_list_length(text)
    if '"' in text and re.search(STRING, text):
        return split_words(text)
    return list(filter(None, map(str.strip, text.split(","))))


def split_into(text: str, count: int) -> list[str] | None:
    """Split a list into `count` names, or return None if no way of splitting it gives that many.

    Writers differ on what separates names. We try commas, then only the commas that are outside
    intervals such as (0, 5], and then spaces too.
    """
    names = split_at_commas(text)
    if len(names) != count:
        names = list(filter(None, map(str.strip, _PHRASE_WITH_INTERVALS.findall(text))))
    if len(names) != count:
        names = split_words(text)
    return names if len(names) == count else None


def _check_list_length(text: str) -> None:
    if len(text) > _LONGEST_LIST:
        raise TooLargeError(
            f"The list of names that starts {shown(text[:200].strip()[:40])} has {len(text):,} "
            f"characters, past the limit of {_LONGEST_LIST:,}. Check that it is closed; if it is, "
            "use fewer or shorter names, or keep the network as .json."
        )
