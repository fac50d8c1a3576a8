"""Files as NeuroX and ConceptX really write them."""

import json

import h5py
import numpy as np
import pytest

import lc_ray
from lc_ray import InputError
from lc_ray.corpus.files import files_at
from lc_ray.peers.bundle import sort_files
from lc_ray.peers.contents import Contents
from lc_ray.peers.pieces import NO_TOKEN, match_tokens

TEXT = "Orphaned café \u200b cubs"
TOKENS = {
    "wordpiece": ["Or##phan##ed", "café", "", "cub##s"],
    "byte level": ["Orphaned", "ĠcafÃ©", "", "Ġcubs"],
    "sentencepiece": ["▁Orphaned", "▁caf<0xC3><0xA9>", "", "▁cubs"],
}


def save_activations(path, sentences):
    """Save one layer in NeuroX's form. A token's vector holds its number from 1, and an empty token's is zeros."""
    arrays = [[[number * bool(token), 0.0] for number, token in enumerate(tokens, 1)] for tokens in sentences]
    if path.suffix == ".hdf5":
        with h5py.File(path, "w") as file:
            for number, vectors in enumerate(arrays):
                file[str(number)] = [vectors]
            index = {" ".join(tokens): str(number) for number, tokens in enumerate(sentences)}
            file.create_dataset("sentence_to_index", data=[json.dumps(index)], dtype=h5py.string_dtype())
        return
    with path.open("w") as file:
        for number, (tokens, vectors) in enumerate(zip(sentences, arrays, strict=True)):
            pairs = zip(tokens, vectors, strict=True)
            features = [{"token": token, "layers": [{"index": 0, "values": values}]} for token, values in pairs]
            print(json.dumps({"linex_index": number, "features": features}), file=file)


def contents_of(folder):
    return Contents(sort_files(files_at(str(folder)), "utf-8"), "utf-8", None)


@pytest.mark.parametrize("with_sentences", [False, True])
@pytest.mark.parametrize("ending", ["json", "hdf5"])
@pytest.mark.parametrize("kind", TOKENS)
def test_pieces_become_words_and_an_erased_word_keeps_its_place(tmp_path, kind, ending, with_sentences):
    save_activations(tmp_path / f"x-layer3.{ending}", [TOKENS[kind], [""]])
    if with_sentences:
        (tmp_path / "sentences.json").write_text(json.dumps([TEXT, ""]))
    contents = contents_of(tmp_path)
    assert contents.texts == [TEXT, ""] and contents.places.tolist() == [0, 1, 3]
    (file,) = contents.activations.values()
    assert next(file.word_vectors())[0, :, 0].tolist() == [1, 2, 0, 4]


@pytest.mark.parametrize(
    ("text", "tokens", "expected"),
    [
        ("Go  Home", ["go", "", "home"], [0, 2]),
        ("Go home", ["[CLS]", "Go", "[UNK]", "[SEP]"], [1, 2]),
        ("[CLS] Go", ["[CLS]", "Go"], [0, 1]),
        ("otter " * 31, ["otter"] * 30, [*range(30), NO_TOKEN]),
        ("Go home", ["Go", "a##way"], None),
        ("Go home", ["Go"], None),
    ],
)
def test_tokens_are_matched_to_the_words_of_their_sentence(text, tokens, expected):
    assert match_tokens(text, tokens) == expected


def test_activations_of_other_sentences_are_refused(tmp_path):
    save_activations(tmp_path / "x-layer3.json", [TOKENS["wordpiece"]])
    (tmp_path / "sentences.json").write_text(json.dumps([TEXT.replace("cubs", "pups")]))
    with pytest.raises(InputError, match="different sentences"):
        contents_of(tmp_path)


@pytest.mark.parametrize("results", ["results", "12/results"])
def test_conceptxs_working_folder_is_imported_whole(cli, tmp_path, results):
    folder = tmp_path / "theirs"
    (folder / results).mkdir(parents=True)
    files = {
        "text.in": "Too long.\nOtters swam.\n",
        "text.in.tok": "Too long .\nOtters swam .\n",
        "text.in.tok.sent_len": "Otters swam .\n",
        "text.in.tok.sent_len-labels.json": '["Otters swam ."]',
        "text.in.tok.sent_len-dataset.json": "[]",
        "text.in.tok.sent_len.words_freq": "{}",
        "POS.json": '["NNS VBD ."]',
        f"{results}/clusters-1.txt": "Otters|||1|||0|||0|||0\nswam|||1|||0|||1|||0\n",
        f"{results}/clusters-2.txt": "Otters|||1|||0|||0|||0\nswam|||1|||0|||1|||1\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    if results == "results":
        save_activations(folder / "text.in.tok.sent_len.activations-layer12.json", [["O##tters", "swam", "."]])
    assert "give -k" in cli("import", folder, "-o", tmp_path / "run").err
    assert cli("import", folder, "-o", tmp_path / "run", "-k", 2).code == 0
    run = lc_ray.open_run(tmp_path / "run")
    np.testing.assert_array_equal(run.concepts(12), [0, 1])
    assert run.tags("POS")["tag"].to_pylist() == ["NNS", "VBD"]
    assert not any("no known kind" in note for note in run.notes)
