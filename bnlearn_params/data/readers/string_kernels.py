"""Numbering the distinct strings of a column that has few."""

import numpy as np
from numpy.typing import NDArray

from bnlearn_params.jit import KernelFamily

STRINGS = KernelFamily("strings", 0.7)

Words = NDArray[np.uint64]

_MASKS = np.array([256**length - 1 for length in range(9)], dtype=np.uint64)
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_SLOT_BITS = 10
SLOTS = 2**_SLOT_BITS
# The rows of the hash table. A size is the length plus one, so that zero marks a free slot.
FIELDS = 4
_SIZE, _HEAD, _TAIL, _CODE = range(FIELDS)


@STRINGS.vector_kernel
def number_strings(
    words: Words,
    offsets: NDArray[np.integer],
    is_null: NDArray[np.bool_],
    slots: Words,
    first_rows: NDArray[np.intp],
    codes: NDArray[np.int8],
) -> int:
    """Code each row by first appearance, and return the number of strings, or −1 if too many.

    `words[i]` is the eight bytes from byte i on, little-endian. `slots` is an empty hash table.
    It keeps each string's first and last word, so that one of up to 16 bytes is compared with no
    loop. `first_rows` gets the row at which each string first stands; its length is the limit.
    `is_null` is empty if there are no nulls.
    """
    count, last_word = 0, np.uint64(len(words) - 1)
    one, eight = np.uint64(1), np.uint64(8)
    for row in range(np.uint64(len(codes))):
        if len(is_null) and is_null[row]:
            codes[row] = -1
            continue
        start = np.uint64(offsets[row])
        length = np.uint64(offsets[row + one]) - start
        short = min(length, eight)
        if start <= last_word:
            head = words[start] & _MASKS[short]
            tail = words[start + length - short] & _MASKS[short]
        else:  # a word from here on would run past the buffer
            shift = min(start - last_word, eight - one) * eight
            head = tail = (words[last_word] >> shift) & _MASKS[short]
        slot = (head + tail + tail + length) * _SPREAD >> np.uint64(64 - _SLOT_BITS)
        while slots[_SIZE, slot]:
            if (
                slots[_SIZE, slot] == length + one
                and slots[_HEAD, slot] == head
                and slots[_TAIL, slot] == tail
            ):
                at = eight
                if length > eight + eight:
                    other = np.uint64(offsets[first_rows[slots[_CODE, slot]]])
                    while at + eight < length and words[start + at] == words[other + at]:
                        at += eight
                if length <= at + eight:
                    break
            slot = (slot + one) % np.uint64(SLOTS)
        else:
            if count == len(first_rows):
                return -1
            slots[_SIZE, slot], slots[_CODE, slot] = length + one, count
            slots[_HEAD, slot], slots[_TAIL, slot] = head, tail
            first_rows[count] = row
            count += 1
        codes[row] = slots[_CODE, slot]
    return count
