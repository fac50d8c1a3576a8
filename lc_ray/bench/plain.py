"""The peers of extraction: Transformers as people call it, with none of lc-ray's machinery."""

from typing import Any

import numpy as np
import torch
import transformers


class Plain:
    """A model and its tokenizer, called directly."""

    def __init__(self, model: Any, tokenizer: Any, device: str) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.device = device

    @classmethod
    def load(cls, model: str, dtype: str, device: str) -> "Plain":
        """Load a model and its tokenizer by name or folder."""
        tokenizer = transformers.AutoTokenizer.from_pretrained(model, add_prefix_space=True)
        kind = torch.float32 if dtype == "int16" else getattr(torch, dtype)  # torch has no such product
        return cls(transformers.AutoModel.from_pretrained(model, dtype=kind).to(device).eval(), tokenizer, device)

    def one_sentence(self, words: list[str], layer: int) -> np.ndarray:
        """Return (words, width) vectors: the mean of each word's pieces, or 0 for a word with none."""
        inputs = self._tokenize(words, return_tensors="pt")
        owner = np.array([-1 if word is None else word for word in inputs.word_ids()])
        return self._means(inputs, owner == np.arange(len(words))[:, None], layer)

    def one_text(self, words: list[str], layer: int) -> np.ndarray:
        """Do the same, but tokenise the words as one text with spaces. A word has the pieces that overlap it."""
        inputs = self.tokenizer(" ".join(words), truncation=True, return_offsets_mapping=True, return_tensors="pt")
        piece_starts, piece_ends = inputs.pop("offset_mapping")[0].numpy().T
        lengths = np.array([len(word) for word in words])[:, None]
        ends = np.cumsum(lengths + 1, axis=0) - 1
        return self._means(inputs, (piece_starts < ends) & (piece_ends > ends - lengths), layer)

    def _means(self, inputs: Any, is_member: np.ndarray, layer: int) -> np.ndarray:
        """Run the model, and average for each word the pieces that its row of `is_member` marks."""
        with torch.inference_mode():
            states = self.model(**inputs.to(self.device), output_hidden_states=True).hidden_states
        member = is_member.astype(np.float32)
        pieces = states[layer][0].float().cpu()
        return (torch.from_numpy(member) @ pieces).numpy() / np.maximum(member.sum(1, keepdims=True), 1)

    def batches(self, sentences: list[list[str]], budget: int) -> list[torch.Tensor]:
        """Put the piece ids on the device, in batches of one length each, so that nothing is padded."""
        by_length: dict[int, list[list[int]]] = {}
        for ids in self._tokenize(sentences)["input_ids"]:
            by_length.setdefault(len(ids), []).append(ids)
        groups = ((torch.tensor(rows, device=self.device), length) for length, rows in by_length.items())
        return [batch for ids, length in groups for batch in ids.split(max(1, budget // length))]

    def forward(self, batches: list[torch.Tensor]) -> None:
        """Run the model over the batches, and wait until the device has finished."""
        with torch.inference_mode():
            for ids in batches:
                last = self.model(input_ids=ids)[0]
        last.cpu()  # waits for the device

    def _tokenize(self, words: Any, **options: Any) -> Any:
        return self.tokenizer(words, is_split_into_words=True, truncation=True, **options)
