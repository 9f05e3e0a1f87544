"""The held-out data on which a stage evaluates its vectors."""

import numpy as np

_ITEMS_PER_HELD_OUT_ITEM = 50
_MAX_HELD_OUT_SIZE = 1000


def compute_held_out_size(item_count: int) -> int:
    return min(item_count // _ITEMS_PER_HELD_OUT_ITEM, _MAX_HELD_OUT_SIZE)


def split_edges(heads: np.ndarray, tails: np.ndarray, concept_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (edge_count,) mask of the training edges, and the indices of the test edges.

    All edges between the endpoints of a test edge are excluded from training, since an inverse or symmetric edge would
    leak the answer. Each concept keeps a training edge, so a very sparse graph may have no test edges.
    """
    rng = np.random.default_rng(seed)
    pair_keys = np.minimum(heads, tails).astype(np.int64) * concept_count + np.maximum(heads, tails)
    reserved_keys = np.full(concept_count, -1)  # for each concept, a pair that must stay in training
    order = rng.permutation(len(pair_keys))
    reserved_keys[heads[order]] = reserved_keys[tails[order]] = pair_keys[order]
    is_removable = (reserved_keys[heads] != pair_keys) & (reserved_keys[tails] != pair_keys)
    candidates = order[is_removable[order]][: compute_held_out_size(len(pair_keys))]
    test_keys, first_indices = np.unique(pair_keys[candidates], return_index=True)
    return ~np.isin(pair_keys, test_keys, kind="sort"), candidates[first_indices]


def compute_match_auc(left: np.ndarray, right: np.ndarray) -> float | None:
    """Return how often `left[i]` has a higher cosine with `right[i]` than with another row of `right`. Ties count half.

    The negatives are the same rows as the positives, so a popularity prior gains nothing: the chance level is 0.5.
    """
    if len(left) < 2:
        return None
    similarities = left @ right.T / np.maximum(np.linalg.norm(right, axis=1), 1e-20)
    sign_sum = np.sign(similarities.diagonal()[:, None] - similarities).sum(dtype=np.float64)
    return float(0.5 + sign_sum / (2 * len(left) * (len(left) - 1)))
