"""Tiny models with heads, one of which is built by hand so that what it uses is known, and small runs of them."""

import csv
from functools import cache

import numpy as np
import tiny
import torch
import transformers as hf
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

import lc_ray

GROUPS = {
    "positive": ["good", "great", "fine"],
    "negative": ["bad", "awful", "dull"],
    "things": ["film", "book", "play"],
    "places": ["Paris", "Oslo", "Rome"],
    "verbs": ["was", "is", "seems"],
    "others": ["the", "a", "in", "of"],
}
CLASSES = ["NEGATIVE", "POSITIVE"]
TAGS = ["O", "B-LOC", "I-LOC"]
_HEADS = {
    "sequence": hf.AutoModelForSequenceClassification,
    "token": hf.AutoModelForTokenClassification,
    "causal": hf.AutoModelForCausalLM,
    "masked": hf.AutoModelForMaskedLM,
}


def with_head(kind, task):
    """A tiny random model of one of `tiny.build`'s kinds with a head, and its tokenizer."""
    model, tokenizer = tiny.build(kind)
    config = model.config
    if task in ("sequence", "token"):
        config.id2label = dict(enumerate(CLASSES if task == "sequence" else TAGS))
    torch.manual_seed(1)
    return _HEADS[task].from_config(config).eval(), tokenizer


def sentiment_model():
    """A BERT of two blocks whose class depends on the positive and the negative words, and on nothing else.

    Each group of words has a direction of its own. Only the two groups of sentiment have a value in dimension 0. The
    first block does nothing. The second copies the sentence's mean of dimension 0 into dimension 2, which the head
    reads from [CLS]. Every vector has its negative in the next dimension, so a LayerNorm only rescales it.
    """
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(word for words in GROUPS.values() for word in words)]
    backend = Tokenizer(models.WordPiece({piece: i for i, piece in enumerate(pieces)}, unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer(lowercase=False)
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    names = {f"{name[1:-1].lower()}_token": name for name in pieces[:5]}
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=backend, model_max_length=32, **names)

    sizes = tiny.SIZES | {"num_hidden_layers": 2, "hidden_size": 32, "max_position_embeddings": 32}
    model = hf.BertForSequenceClassification(
        hf.BertConfig(**sizes, vocab_size=len(pieces), id2label=dict(enumerate(CLASSES)))
    )
    model.requires_grad_(False)
    for name, parameter in model.named_parameters():
        parameter.fill_(float("LayerNorm.weight" in name))
    halves = torch.zeros(len(pieces), 16)
    halves[:5, 2] = 1
    for number, words in enumerate(GROUPS.values()):
        halves[[pieces.index(word) for word in words], 3 + number] = 1
    halves[:, 10:] = 0.05 * torch.randn(len(pieces), 6, generator=torch.Generator().manual_seed(0))
    halves[[pieces.index(word) for word in GROUPS["positive"]], 0] = 1
    halves[[pieces.index(word) for word in GROUPS["negative"]], 0] = -1
    model.bert.embeddings.word_embeddings.weight.copy_(torch.stack([halves, -halves], 2).flatten(1))
    attention = model.bert.encoder.layer[1].attention
    attention.self.value.weight[0, 0] = 1
    attention.output.dense.weight[2:4, 0] = torch.tensor([1.0, -1.0])
    model.bert.pooler.dense.weight[0, 2] = 1
    model.classifier.weight[:, 0] = torch.tensor([-4.0, 4.0])
    return model.eval(), tokenizer


def reviews(count, seed=0):
    """Rows of a text such as "the film in Oslo was good" and its class."""
    random = np.random.default_rng(seed)
    rows = []
    for _ in range(count):
        is_positive = bool(random.integers(2))
        groups = ["others", "things", *["others", "places"] * random.integers(2), "verbs"]
        groups.append("positive" if is_positive else "negative")
        rows.append((" ".join(random.choice(GROUPS[group]) for group in groups), CLASSES[is_positive]))
    return rows


def write_csv(path, rows, header=("text", "label")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def saved(parts, folder):
    for part in parts:
        part.save_pretrained(folder)
    return str(folder)


@cache
def sentiment_run(base):
    """A run of that model in which each group is a concept, with a classifier for layer 1. Tests only read it.

    It is made once in each process, under that process's temporary folder `base`.
    """
    folder = base / "planted"
    folder.mkdir()
    corpus = write_csv(folder / "reviews.csv", reviews(150))
    settings = {"layers": [1, 2], "k": len(GROUPS), "keep_all": True, "tagset": ["label", "prediction"]}
    model = saved(sentiment_model(), folder / "model")
    run = lc_ray.discover(corpus, folder / "run", model=model, device="cpu", progress=False, **settings)
    lc_ray.train_classifier(run, layer=1, device="cpu", progress=False)
    return run


@cache
def random_run(base, kind, task):
    """A run of a random model with a head, and that model and its tokenizer. Tests only read them."""
    folder = base / f"random-{kind}-{task}"
    parts = with_head(kind, task)
    settings = {"layers": [2, 3], "k": 6, "tagset": "casing", "store_dtype": "float32", "device": "cpu"}
    run = lc_ray.discover(
        tiny.SAMPLE[:40], folder / "run", model=saved(parts, folder / "model"), progress=False, **settings
    )
    return run, *parts


@cache
def decoder_run(base, echoes):
    """A run of a decoder whose blocks do nothing, in which each group is a concept. Tests only read it.

    If it `echoes`, it tends to write the kind of word that it has just read, and otherwise the kind that follows that
    in a review.
    """
    source, tokenizer = sentiment_model()
    tokenizer.backend_tokenizer.post_processor = None
    sizes = {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 48 - 16 * echoes, "vocab_size": len(tokenizer)}
    model = hf.GPT2LMHeadModel(hf.GPT2Config(**sizes, bos_token_id=2, eos_token_id=3, tie_word_embeddings=echoes))
    model.requires_grad_(False)
    for name, parameter in model.named_parameters():
        parameter.fill_(float("ln_" in name and "weight" in name))
    embeddings = model.transformer.wte.weight
    embeddings.copy_(source.bert.embeddings.word_embeddings.weight * 0.3)
    if not echoes:
        before = {"things": "others", "places": "others", "verbs": "things", "positive": "verbs", "negative": "verbs"}
        for group, words in GROUPS.items():
            leading = tokenizer.convert_tokens_to_ids(GROUPS[before.get(group, "positive")])
            model.lm_head.weight[tokenizer.convert_tokens_to_ids(words)] = embeddings[leading].mean(0)
    folder = base / f"decoder-{echoes}"
    settings = {"layers": [1], "k": 6, "keep_all": True, "tagset": "casing", "device": "cpu", "progress": False}
    texts = [text for text, _ in reviews(60)]
    return lc_ray.discover(texts, folder / "run", model=saved((model, tokenizer), folder / "model"), **settings)


def concept_of(run, group, layer=1):
    """The concept whose words are exactly this group's."""
    (concept,) = (row["concept"] for row in run.summary(layer).to_pylist() if set(row["words"]) == set(GROUPS[group]))
    return concept


def encoded(tokenizer, words, as_written=False):
    """One sentence as the tokenizer itself encodes its words. As it is written, no space comes before the first."""
    byte_level = "ByteLevel" in str(tokenizer.backend_tokenizer.pre_tokenizer)
    spaced = [" " + word for word in words] if byte_level else words
    if as_written:
        spaced = [words[0], *spaced[1:]]
    return tokenizer(spaced, is_split_into_words=True, return_tensors="pt")
