"""Tiny random models with real tokenizers, and the plain computation that extraction must match."""

from importlib import resources

import numpy as np
import torch
import transformers as hf
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

SAMPLE = (resources.files("lc_ray") / "data" / "sample.txt").read_text(encoding="utf-8").splitlines()
SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 64}
LENGTH = 64
_CHARACTERS = [chr(c) for c in range(33, 127)]


def _wrap(backend, **special):
    return hf.PreTrainedTokenizerFast(tokenizer_object=backend, **special)


def wordpiece():
    """Built from counts and not trained, since the trainer breaks ties at random."""
    words, counts = np.unique([w for line in SAMPLE for w in line.split() if w.isalpha()], return_counts=True)
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_CHARACTERS, *("##" + c for c in _CHARACTERS)]
    pieces = dict.fromkeys([*pieces, "##ing", "##ed", *map(str, words[counts > 2])])
    backend = Tokenizer(models.WordPiece({p: i for i, p in enumerate(pieces)}, unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer(lowercase=False)
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    names = {f"{name.lower()}_token": f"[{name}]" for name in ("PAD", "UNK", "CLS", "SEP", "MASK")}
    return _wrap(backend, model_max_length=LENGTH, **names)


def byte_level(framed):
    """Like RoBERTa's if framed; or else like GPT-2's, with no padding token. Neither adds a space itself."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    special = ["<s>", "<pad>", "</s>"]
    trainer = trainers.BpeTrainer(vocab_size=600, special_tokens=special, initial_alphabet=alphabet)
    backend.train_from_iterator(SAMPLE, trainer)
    if not framed:
        return _wrap(backend, bos_token="<s>", eos_token="</s>")
    backend.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return _wrap(backend, bos_token="<s>", eos_token="</s>", pad_token="<pad>")


def sentencepiece():
    """Like XLNet's: pads on the left, closes with two special pieces, and gives the last its own segment."""
    special = ["<unk>", "<sep>", "<cls>", "<pad>"]
    pieces = [(p, 0.0) for p in special] + [(p, -5.0) for p in ["▁", "▁the", "▁a", "ing", *_CHARACTERS]]
    backend = Tokenizer(models.Unigram(pieces, unk_id=0))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    backend.post_processor = processors.TemplateProcessing(
        single="$A:0 <sep>:0 <cls>:2", special_tokens=[("<sep>", 1), ("<cls>", 2)]
    )
    inputs = ["input_ids", "token_type_ids", "attention_mask"]
    names = {f"{name[1:-1]}_token": name for name in special}
    return _wrap(backend, padding_side="left", model_input_names=inputs, **names)


def build(kind):
    """A model and its tokenizer."""
    tokenizer = {
        "roberta": lambda: byte_level(True),
        "modernbert": lambda: byte_level(True),
        "gpt2": lambda: byte_level(False),
        "llama": lambda: byte_level(False),
        "xlnet": sentencepiece,
    }.get(kind, wordpiece)()
    common = {"vocab_size": len(tokenizer), "initializer_range": 0.2}
    usual = {**SIZES, **common, "max_position_embeddings": LENGTH}
    ids = {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    config = {
        "bert": lambda: hf.BertConfig(**usual),
        "roberta": lambda: hf.RobertaConfig(**usual, **ids),
        "modernbert": lambda: hf.ModernBertConfig(**usual, **ids, cls_token_id=0, sep_token_id=2, local_attention=8),
        "gpt2": lambda: hf.GPT2Config(n_embd=32, n_layer=3, n_head=2, n_positions=LENGTH, **common, **ids),
        "llama": lambda: hf.LlamaConfig(**usual),
        "xlnet": lambda: hf.XLNetConfig(d_model=32, n_layer=3, n_head=2, d_inner=64, **common),
        "deberta": lambda: hf.DebertaConfig(**usual, relative_attention=True, pos_att_type=["c2p", "p2c"]),
        "deberta-v2": lambda: hf.DebertaV2Config(**usual, relative_attention=True, conv_kernel_size=3),
        "albert": lambda: hf.AlbertConfig(**usual, embedding_size=16),
        "convbert": lambda: hf.ConvBertConfig(**usual, embedding_size=32),
        "t5": lambda: hf.T5Config(d_model=32, num_layers=3, num_heads=2, d_kv=16, d_ff=64, vocab_size=len(tokenizer)),
    }[kind]()
    torch.manual_seed(0)
    return hf.AutoModel.from_config(config).eval(), tokenizer


# This one trims each message, and writes a system prompt and the roles' names, which a search might mistake for text.
CHAT_TEMPLATE = (
    "<s>system\nThe user is the boss.</s>\n"
    "{% for message in messages %}<s>{{ message.role }}\n{{ message.content | trim }}</s>\n{% endfor %}"
)


def vector_by_offsets(model, tokenizer, text, start, stop, layer, pooling="mean", **options):
    """The vector of the characters start..stop-1, by the full model and the tokenizer's own offsets."""
    inputs = tokenizer(text, return_tensors="pt", return_offsets_mapping=True, **options)
    offsets = inputs.pop("offset_mapping")[0].tolist()
    pieces = [i for i, (first, last) in enumerate(offsets) if first < stop and last > start]
    with torch.no_grad():
        state = model(**inputs, output_hidden_states=True).hidden_states[layer][0].numpy()
    return state[{"mean": pieces, "first": pieces[:1], "last": pieces[-1:]}[pooling]].mean(0)


def plain_vectors(model, tokenizer, words, pooling="mean"):
    """{position: (layers, width)} for one sentence, by the full model and the tokenizer's own word ids."""
    byte_level = "ByteLevel" in str(tokenizer.backend_tokenizer.pre_tokenizer)
    spaced = [" " + word for word in words] if byte_level else words
    inputs = tokenizer(spaced, is_split_into_words=True, return_tensors="pt", split_special_tokens=True)
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    with torch.no_grad():
        states = torch.stack(model(**inputs, output_hidden_states=True).hidden_states)[:, 0].numpy()
    vectors = {}
    for position in range(len(words)):
        pieces = [i for i, word in enumerate(inputs.word_ids()) if word == position]
        if pieces:
            chosen = {"mean": pieces, "first": pieces[:1], "last": pieces[-1:]}[pooling]
            vectors[position] = states[:, chosen].mean(1)
    return vectors


def expected_vectors(run, model, tokenizer, pooling="mean"):
    """(layers, n, width) for a run's occurrences."""
    sentences, tokens = run.sentences()["words"].to_pylist(), run.tokens().to_pylist()
    plain = {s: plain_vectors(model, tokenizer, sentences[s], pooling) for s in {t["sentence_id"] for t in tokens}}
    return np.stack([plain[t["sentence_id"]][t["position"]] for t in tokens], 1)
