"""An adapter from `Dataset` to PyTorch Geometric. Only this module imports that optional library."""

from typing import Any, Protocol

import numpy as np
import torch
from torch_geometric import data

IGNORE_INDEX = -100  # the default `ignore_index` of PyTorch's losses


class ItemSource(Protocol):
    """The part of `Dataset` that the adapter uses."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> dict[str, Any]: ...


class PygDataset(data.Dataset):
    """Converts each item of `questions` to a `Data` on access."""

    def __init__(self, questions: ItemSource) -> None:
        super().__init__()
        self.questions = questions

    def len(self) -> int:
        return len(self.questions)

    def get(self, idx: int) -> data.Data:
        item = self.questions[idx]
        tensors = {name: torch.from_numpy(value) for name, value in item.items() if isinstance(value, np.ndarray)}
        texts = {name: item[name] for name in ("id", "question", "context", "names")}
        node_features = tensors.pop("vectors", None)
        graph = data.Data(x=node_features, num_nodes=len(item["names"]), **tensors, **texts)
        if item["choices"]:
            graph.choices = item["choices"]
            graph.num_choices = len(item["choices"])
            graph.y = torch.tensor([IGNORE_INDEX if item["label"] is None else item["label"]])
        elif item["answers"] is not None:
            graph.y = graph.is_answer.long()
        else:
            graph.y = torch.full_like(graph.choice, IGNORE_INDEX)
        del graph.is_answer
        return graph
