"""Nine coarse parts of speech, from Penn Treebank or Universal Dependencies tags."""

_CLASSES = {
    "noun": "NN NNS NOUN",
    "proper_noun": "NNP NNPS PROPN",
    "verb": "VB VBD VBG VBN VBP VBZ MD VERB AUX",
    "adjective": "JJ JJR JJS AFX ADJ",
    "adverb": "RB RBR RBS WRB ADV",
    "pronoun": "PRP PRP$ WP WP$ EX PRON",
    "number": "CD NUM",
    "function": "DT PDT WDT IN TO CC RP POS DET ADP CCONJ SCONJ PART",
    "other": ". , : `` '' ( ) -LRB- -RRB- HYPH NFP $ # SYM LS UH FW ADD GW XX PUNCT INTJ X",
}
_CLASS_OF = {tag: name for name, tags in _CLASSES.items() for tag in tags.split()}


def coarse(tag: str) -> str:
    """Name the coarse class of a part of speech.

    A tag from another scheme is returned unchanged, because lumping such tags together would flatter alignment.
    """
    return _CLASS_OF.get(tag, tag)
