"""Dictionary-encodes many millions of strings, with codes in order of first appearance."""

from typing import cast

import numpy as np
import polars as pl

from ...base.jit import kernel

_PREFETCH_BATCH_SIZE = 64  # hashes whose slots are loaded together, so that their memory latencies overlap
_HASH, _CODE = range(2)  # the columns of a slot; it stores code + 1, and 0 if it is empty


def dictionary_encode(texts: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """Return the distinct strings, and for each of `texts` its int32 index among them. Other dtypes work too.

    Strings are compared by hash. The result is then verified, and after a collision recomputed with another seed.
    Arrow's `dictionary_encode` gives the same result, but takes about twice as long on 40 million strings.
    """
    codes = np.empty(len(texts), np.int32)
    first_rows = np.empty(len(texts), np.uint32)
    seed = 0
    while True:
        hashes = texts.hash(seed)
        estimated_count = cast(int, hashes.approx_n_unique())  # accurate to about 1%
        slot_count = 1 << (3 * estimated_count // 2 + 64).bit_length()
        slots = np.zeros((slot_count, 2), np.uint64)
        distinct_count, _ = _assign_codes(hashes.to_numpy(), slots, codes, first_rows)
        dictionary = texts.gather(first_rows[:distinct_count])
        if dictionary.gather(codes).equals(texts):
            return dictionary, codes
        seed += 1


@kernel
def _assign_codes(
    hashes: np.ndarray, slots: np.ndarray, codes: np.ndarray, first_rows: np.ndarray
) -> tuple[int, np.uint64]:
    """Fill `codes` and `first_rows` through the open-addressing table `slots`, and return the number of codes.

    The second result only prevents the compiler from eliminating the loads that prefetch the slots.
    """
    code_count = 0
    slot_mask = np.uint64(len(slots) - 1)
    prefetched_sum = np.uint64(0)
    for start in range(0, len(hashes), _PREFETCH_BATCH_SIZE):
        rows = range(start, min(start + _PREFETCH_BATCH_SIZE, len(hashes)))
        for row in rows:
            prefetched_sum += slots[hashes[row] & slot_mask, _CODE]
        for row in rows:
            slot = hashes[row] & slot_mask
            while slots[slot, _CODE] and slots[slot, _HASH] != hashes[row]:
                slot = (slot + np.uint64(1)) & slot_mask
            if not slots[slot, _CODE]:
                first_rows[code_count] = row
                code_count += 1
                slots[slot, _HASH], slots[slot, _CODE] = hashes[row], code_count
            codes[row] = slots[slot, _CODE] - 1
    return code_count, prefetched_sum
