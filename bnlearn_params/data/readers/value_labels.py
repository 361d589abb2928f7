"""Deciding whether a column with value labels is read by its labels or by its codes.

    The column is                     It is read by
    a node with no declared states    its labels, in the codes' order; a code with none is itself
    a node with declared states       whichever fit those states better
    a number, a time or a weight      its codes, less those that are labelled as missing
    anything else, such as an id      its labels if they tell all its codes apart; else its codes

One choice holds for the whole column, since the label "1" may belong to the code 2.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

from bnlearn_params.data.cells import is_named_gap
from bnlearn_params.data.readers.missing_codes import may_be_missing, says_missing
from bnlearn_params.data.readers.readstat import Code, Variable, describe
from bnlearn_params.data.request import INTERVENTIONS, SUBJECTS, TIMES, WEIGHTS, Request, other_key
from bnlearn_params.errors import advice, listed, shown, warn
from bnlearn_params.graph.labels import Label, as_number, loose_key
from bnlearn_params.graph.states import States

_MANY_UNLABELLED = 10
"""With so many codes that lack a label, and fewer that have one, a column holds plain numbers."""
_TRUTHS = {"yes", "no", "true", "false"}


class Coding(NamedTuple):
    """How to read a column's codes.

    Attributes
    ----------
    labels
        The codes that are read as labels. The others are read as themselves.
    gaps
        The codes that are gaps.
    states
        All the states in order, if the column declares them.
    """

    labels: dict[Code, str]
    gaps: frozenset[Code] = frozenset()
    states: list[Label] | None = None


def coding_of(column: "LabelledColumn", key: int | None, request: Request) -> Coding:
    """Decide how to read a column for a key of the request, or for None, to copy it to output."""
    graph = request.graph
    states = graph.declared[key] if key is not None and key >= 0 else None
    column, marked = column.without_marks(states)
    purposes = {other_key(k): purpose for k, (_, purpose) in enumerate(request.others)}
    if not column.labels:
        coding = Coding({})
    elif key is not None and (key == WEIGHTS or purposes.get(key) == TIMES):
        coding = column.as_numbers()
    elif key is None or key < 0:
        coding = column.as_names("" if key is None else purposes[key])
    elif key in graph.continuous or key in graph.to_bin:
        coding = column.as_measurements()
    else:
        coding = column.as_new_states() if states is None else column.as_declared(states)
    return coding._replace(gaps=coding.gaps | marked)


def marks_of_codes(marks: tuple[Label, ...], variable: Variable) -> tuple[Label, ...]:
    """Return the marks that are no label. Where "7" labels the code 8, the mark 7 means that."""
    labels = set(map(loose_key, variable.labels.values())) if marks else ()
    return tuple(mark for mark in marks if loose_key(mark) not in labels)


@dataclass(frozen=True)
class LabelledColumn:
    """A column of the file `source`, with all that bears on the meaning of its codes.

    Attributes
    ----------
    used
        The codes that occur: all that have labels, and the others unless they are very many.
    own_marks, shared_marks
        The user's marks of a gap, for this column and for all.
    is_sample
        Whether the rows are for learning, and so are enough to show the column's range.
    """

    source: str
    variable: Variable
    used: frozenset[Code]
    own_marks: tuple[Label, ...]
    shared_marks: tuple[Label, ...]
    is_sample: bool

    @property
    def labels(self) -> dict[Code, str]:
        return self.variable.labels

    def without_marks(self, states: States | None) -> tuple["LabelledColumn", frozenset[Code]]:
        """Set aside the codes that the user marked as gaps, by themselves or by their labels."""
        all_marks = self.own_marks + self.shared_marks
        of_codes = {x: marks_of_codes(x, self.variable) for x in (self.own_marks, all_marks)}

        def is_marked(code: Code) -> bool:
            spellings = code, self.labels.get(code, code)
            # As in other files, a mark for all columns yields to a declared state.
            is_state = states and not states.ranges and any(map(states.matches, spellings))
            marks = self.own_marks if is_state else all_marks
            is_label_marked = code in self.labels and is_named_gap(self.labels[code], marks)
            return is_label_marked or is_named_gap(code, of_codes[marks])

        marked = frozenset(filter(is_marked, self.used.union(self.labels)))
        labels = {code: label for code, label in self.labels.items() if code not in marked}
        variable = self.variable._replace(labels=labels)
        return replace(self, variable=variable, used=self.used - marked), marked

    def as_numbers(self) -> Coding:
        """Read the codes. Those that are labelled as missing are gaps, with a warning."""
        occurring = [code for code in self.labels if code in self.used]
        gaps = [code for code in occurring if says_missing(code, self.labels[code])]
        if gaps:
            self._warn(
                gaps, "which the file does not declare missing, but we take as gaps. To agree"
            )
        if doubtful := [code for code in occurring if code not in gaps and self._is_doubtful(code)]:
            self._warn(doubtful, "which we take as numbers. If such a code stands for a gap")
        return Coding({}, frozenset(gaps))

    def as_measurements(self) -> Coding:
        """Read numbers. They are the labels where doses of 10, 20 and 40 are coded 1, 2 and 3."""
        coding = self.as_numbers()
        labels = {code: x for code, x in self.labels.items() if not says_missing(code, x)}
        are_numbers = all(as_number(label) is not None for label in labels.values())
        is_complete = self.used - coding.gaps <= labels.keys()
        return coding._replace(labels=labels) if are_numbers and is_complete else coding

    def as_declared(self, states: States) -> Coding:
        """Read the labels, unless the codes fit more of the declared states."""
        labels = {code: x for code, x in self.labels.items() if loose_key(code) != loose_key(x)}
        fitting_labels = sum(bool(states.matches(label)) for label in labels.values())
        if states.ranges:  # a code fits some range by chance, and a label does not
            return Coding(labels) if fitting_labels else self.as_numbers()
        fitting_codes = sum(bool(states.matches(code)) for code in labels)
        return Coding(labels if fitting_labels >= fitting_codes else {})

    def as_new_states(self) -> Coding:
        """Make the labels the states, used or not, apart from unused codes for a missing value."""
        unlabelled = self.used.difference(self.labels)
        labelled_count = len(self.used) - len(unlabelled)
        is_few = labelled_count < len(unlabelled) >= _MANY_UNLABELLED
        if is_few or (unlabelled and not labelled_count):
            return self.as_numbers()
        unused = self.labels.keys() - self.used
        spare = {x for x in unused if says_missing(x, self.labels[x]) or self._is_doubtful(x)}
        codes = sorted(self.used | (unused - spare))
        self._warn_of_states([code for code in codes if code in self.used - unlabelled])
        states: list[Label] = list(dict.fromkeys(self.labels.get(code, code) for code in codes))
        return Coding(self.labels, states=states)

    def as_names(self, purpose: str) -> Coding:
        """Read a column that is no node's, so that different codes stay different."""
        gaps = frozenset[Code]()
        if purpose == SUBJECTS:  # those whose id is not known are not one person
            gaps = frozenset(code for code, x in self.labels.items() if says_missing(code, x))
        used = self.used - gaps
        names = {loose_key(self.labels[code]) for code in used if code in self.labels}
        is_distinct = len(names) == len(used)
        if purpose.startswith(INTERVENTIONS):  # yes and no, or else 1 and 0
            is_distinct = is_distinct and names <= _TRUTHS
        return Coding(self.labels if is_distinct else {}, gaps)

    def _is_doubtful(self, code: Code) -> bool:
        return may_be_missing(code, self.labels, self.used if self.is_sample else None)

    def _warn_of_states(self, codes: Collection[Code]) -> None:
        """Warn of states that may not be meant, among labelled codes that occur."""
        if missing := [code for code in codes if says_missing(code, self.labels[code])]:
            fate = "which we take as states. To keep them, declare the node's states; for gaps"
            self._warn(missing, fate)
        times = Counter(self.labels[code] for code in codes)
        if shared := [x for x in codes if times[self.labels[x]] > 1 and x not in missing]:
            warn(
                f"{describe(self.source, self.variable)} holds {self._spelt(shared)}. Codes with "
                "one label are one state. Declare the node's states: as the labels to agree, or "
                "as the codes to keep them apart."
            )

    def _warn(self, codes: list[Code], fate: str) -> None:
        name = self.variable.name
        in_python = f"DataFile(path, na={{{shown(name)}: [{listed(codes)}]}})"
        option = advice(in_python, " ".join(f"--na {name}={code}" for code in codes))
        column = describe(self.source, self.variable)
        warn(f"{column} holds {self._spelt(codes)}, {fate}, give {option}.")

    def _spelt(self, codes: list[Code]) -> str:
        pairs = [f"{shown(code)} = {shown(self.labels[code])}" for code in codes[:6]]
        return ", ".join(pairs) + (f" and {len(codes) - 6} more" if codes[6:] else "")
