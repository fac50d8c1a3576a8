"""Finding the words behind NeuroX's tokens.

NeuroX splits a line at single spaces, and writes each part as its pieces joined together: `Or##phan##ed`, `Ġthe` or
`▁the`. A part that the tokenizer erased is an empty token. A line that is too long for the model loses its last tokens.
"""

import re
from collections.abc import Callable, Sequence

# This stands for a word that the tokenizer erased, so that the later words keep their positions.
ERASED = "\u200b"
# In a list that gives each word's token, this marks a word that has none.
NO_TOKEN = -1

_CONTINUATION = re.compile(r"(?<=[^#])##(?=[^#])")
_UNKNOWN = re.compile(r"\[UNK\]|<unk>")
_SPECIAL = re.compile(r"\[(CLS|SEP)\]|</?s>|<(cls|sep|bos|eos)>|<\|\w+\|>")
# No model cuts a line whose tokens have fewer characters than this.
_SHORTEST_CUT = 128


def rebuild_words(sentences: Sequence[list[str]]) -> list[list[str]]:
    """Undo the tokenizer's marks in a whole file's tokens. Letter case and unknown words can't be brought back."""
    join_pieces = _choose_joining(sentences)
    rebuilt = []
    for tokens in sentences:
        words = ["_".join(join_pieces(token).split()) for token in tokens]
        rebuilt.append([word or ERASED for word in words] if any(words) else [])
    return rebuilt


def match_tokens(text: str, tokens: list[str]) -> list[int] | None:
    """Find the number of each word's token, or NO_TOKEN. Return None if the tokens are of another sentence."""
    if not text.split():
        return None if any(token.strip() and not _SPECIAL.fullmatch(token) for token in tokens) else []
    every_token = list(range(len(tokens)))
    # With --include_special_tokens, NeuroX adds tokens such as [CLS].
    ordinary = [number for number in every_token if not _SPECIAL.fullmatch(tokens[number])]
    for parts in (text.strip().split(" "), text.split()):
        for numbers in (every_token, ordinary):
            if _are_tokens_of(parts, [tokens[number] for number in numbers]):
                return _token_of_each_word(parts, numbers)
    return None


def _are_tokens_of(parts: list[str], tokens: list[str]) -> bool:
    was_cut = len(tokens) < len(parts) and sum(map(len, tokens)) >= _SHORTEST_CUT
    has_right_length = len(tokens) == len(parts) or was_cut
    return has_right_length and all(map(_may_spell, tokens, parts))


def _token_of_each_word(parts: list[str], numbers: list[int]) -> list[int]:
    """Give each word its part's token. A part with a tab in it is several words, and its vector is of none of them."""
    found = []
    for place, part in enumerate(parts):
        words = part.split()
        if len(words) == 1 and place < len(numbers) and part != ERASED:
            found.append(numbers[place])
        else:
            found += [NO_TOKEN] * len(words)
    return found


def _may_spell(token: str, word: str) -> bool:
    """Tell whether a token could be a word's pieces. Tokenizers respell too much outside ASCII to compare that."""
    if token == word or not word.isascii() or _UNKNOWN.search(token):
        return True
    return _letters(token.replace("</w>", "")) == _letters(word)


def _letters(text: str) -> str:
    return re.sub("[^a-z0-9]", "", text.lower())


def _choose_joining(sentences: Sequence[list[str]]) -> Callable[[str], str]:
    """Tell the kind of tokenizer from the mark that most tokens have. A sentence's first token may lack it."""
    later = [token for tokens in sentences for token in tokens[1:] if token and not _SPECIAL.fullmatch(token)]
    if 2 * sum(token.startswith("Ġ") for token in later) > len(later):
        from tokenizers.decoders import ByteLevel

        decoder = ByteLevel()
        return lambda token: decoder.decode([token])
    if 2 * sum(token.startswith("▁") for token in later) > len(later):
        return _from_sentencepiece
    if 2 * sum(token.endswith("</w>") for token in later) > len(later):
        return lambda token: token.replace("</w>", "")
    return lambda token: _CONTINUATION.sub("", token)


def _from_sentencepiece(token: str) -> str:
    """Drop the marks of a word's start, and decode pieces such as <0xC3>, which stand for single bytes."""
    return re.sub(r"(<0x[0-9A-F]{2}>)+", _decode_bytes, token.replace("▁", ""))


def _decode_bytes(pieces: re.Match[str]) -> str:
    digits = pieces[0].replace("<0x", "").replace(">", "")
    return bytes.fromhex(digits).decode(errors="replace")
