"""Asking a language model: through an OpenAI-compatible endpoint, or a Hugging Face model in this process."""

import os
import re
import threading
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter, Retry
from urllib3.exceptions import InvalidHeader

from lc_ray.errors import InputError

# The waits double, to two minutes in all, unless the server names a wait of its own.
RETRIES = 8
BACKOFF_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 3600
# 520 to 524 come from Cloudflare in front of a provider, and 529 means that the provider is overloaded.
_PASSING_FAILURES = (408, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524, 529)


class RefusedError(InputError):
    """The endpoint won't take this prompt, as with a content filter. It may take others."""


class _Retry(Retry):
    """urllib3's retries, which would give up at a `Retry-After` that is neither whole seconds nor a date."""

    def parse_retry_after(self, retry_after: str) -> float:
        """Read how many seconds to wait. An unreadable value gives 0, which leaves the usual growing wait."""
        if re.fullmatch(r"\s*[0-9]*\.?[0-9]+\s*", retry_after):
            return min(float(retry_after), _LONGEST_WAIT_SECONDS)
        try:
            return min(super().parse_retry_after(retry_after), _LONGEST_WAIT_SECONDS)
        except InvalidHeader:
            return 0


def _reply_text(content: Any) -> str:
    """Take the answer from a message's content. Of a list of parts only the text counts, and not the thinking."""
    if not isinstance(content, list):
        content = [content]
    texts = []
    for part in content:
        if isinstance(part, str):
            texts.append(part)
        elif isinstance(part, dict) and part.get("type") in ("text", "output_text") and not part.get("thought"):
            texts.append(part["text"])
    return "".join(texts)


def _is_plain_url(url: str) -> bool:
    """Tell whether a URL names an HTTP host, with nothing in it that could be a secret."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    may_hold_a_secret = parts.username or parts.password or parts.query
    return parts.scheme in ("http", "https") and bool(parts.hostname) and not may_hold_a_secret


class Endpoint:
    """An OpenAI-compatible chat API. Several threads may call it at once.

    The key is read from the environment, and goes into one header and nowhere else.
    """

    def __init__(self, url: str, model: str, key_variable: str, timeout: float, connections: int) -> None:
        if not _is_plain_url(url):
            raise InputError(
                "--endpoint must be a plain URL such as https://api.openai.com/v1, with no password or query. "
                f"The key goes in the variable {key_variable}."
            )
        self._key = os.environ.get(key_variable, "").strip()
        self._key_variable = key_variable
        if not all(32 < ord(character) < 127 for character in self._key):
            raise InputError(f"The variable {key_variable} holds a character that no key has. Set it again.")
        self._url = url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self._model = model
        self._timeout = timeout
        self.options: dict[str, Any] = {"temperature": 0}
        retry = _Retry(
            RETRIES,
            connect=2,
            read=2,
            status_forcelist=_PASSING_FAILURES,
            allowed_methods=None,
            backoff_factor=BACKOFF_SECONDS,
            backoff_jitter=BACKOFF_SECONDS,
            raise_on_status=False,
        )
        self._session = requests.Session()
        self._session.mount(f"{urlsplit(url).scheme}://", HTTPAdapter(max_retries=retry, pool_maxsize=connections))

    def __call__(self, prompt: str, most_pieces: int) -> str:
        """Return the model's reply to a prompt.

        `most_pieces` is not sent: providers name that limit differently, and a model that reasons needs room.
        """
        body = {"model": self._model, "messages": [{"role": "user", "content": prompt}], **self.options}
        try:
            response = self._session.post(
                self._url, json=body, auth=self._sign, timeout=self._timeout, allow_redirects=False
            )
        except requests.RequestException as error:
            raise self._failure(f"gives no answer ({type(error).__name__})", "Check --endpoint and --timeout") from None
        # Some models take no temperature. Providers have no code for that, and say so only in the text.
        if response.status_code == 400 and "temperature" in response.text and "temperature" in body:
            self.options = {}
            return self(prompt, most_pieces)
        try:
            if response.status_code == 200:
                return _reply_text(response.json()["choices"][0]["message"]["content"])
        except (ValueError, LookupError, TypeError):
            pass
        remedies = {401: f"Check the key in {self._key_variable}", 429: "Wait, or lower --concurrency"}
        said = response.text.replace(self._key, "[key]") if self._key else response.text
        remedy = remedies.get(response.status_code, "Check --endpoint and --model")
        failure = self._failure(f"answers {response.status_code}: {' '.join(said.split()):.200}", remedy)
        if response.status_code in (400, 413, 422):
            raise RefusedError(str(failure))
        raise failure

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Add the key to a request. As an `auth` hook, this also keeps requests from reading ~/.netrc."""
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def _failure(self, what: str, remedy: str) -> InputError:
        return InputError(f"{self._url} {what}. {remedy}; the same command then goes on from here.")


class LocalModel:
    """A Hugging Face chat model in this process. It answers one prompt at a time."""

    def __init__(self, name: str, device: str) -> None:
        import torch
        import transformers

        from lc_ray.encode.model import ModelSource, find, loading
        from lc_ray.encode.precision import choose_dtype

        with loading(name):
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            if not self._tokenizer.chat_template:
                raise InputError(f"{name} has no chat template. Give --model an instruction-tuned model.")
        source = ModelSource(find(name))
        dtype = getattr(torch, choose_dtype("auto", source.spec, device, for_outputs=True))
        if source.spec.base:
            model: Any = source.placed(source.merged(dtype, device), device)
        else:
            model, _ = source.from_pretrained(transformers.AutoModelForCausalLM, dtype, device)
        self._model = model.eval()
        self.parameters: int = model.num_parameters()
        self._lock = threading.Lock()
        self._control_tokens = sorted(
            {token.content for token in self._tokenizer.added_tokens_decoder.values() if token.special}
        )

    def __call__(self, prompt: str, most_pieces: int) -> str:
        """Return the model's likeliest reply to a prompt, in at most `most_pieces` pieces."""
        for token in self._control_tokens:  # the corpus's text must not end the turn
            prompt = prompt.replace(token, f"{token[0]} {token[1:]}")
        messages = [{"role": "user", "content": prompt}]
        with self._lock:
            inputs = self._tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, enable_thinking=False, return_dict=True, return_tensors="pt"
            )
            return self._generate(inputs, most_pieces)

    def finish_line(self, start: str, most_pieces: int) -> str:
        """Return the likeliest end of the last line of some plain text, in at most `most_pieces` pieces."""
        with self._lock:
            inputs = self._tokenizer(start, split_special_tokens=True, return_tensors="pt")
            written = self._generate(inputs, most_pieces)
        return written.partition("\n")[0]

    def _generate(self, inputs: Any, most_pieces: int) -> str:
        """Take the likeliest piece again and again, and return the new text."""
        pieces = inputs["input_ids"].to(self._model.device)
        mask = inputs["attention_mask"].to(self._model.device)
        pad = self._tokenizer.pad_token_id or self._tokenizer.eos_token_id
        output = self._model.generate(
            pieces, attention_mask=mask, max_new_tokens=most_pieces, do_sample=False, pad_token_id=pad
        )
        return str(self._tokenizer.decode(output[0, pieces.shape[1] :], skip_special_tokens=True))

    def log_likelihoods(self, start: str, words: Sequence[str]) -> list[float]:
        """Compute the log-probability that plain text goes on from `start` with each word, and then a comma."""
        import torch

        options = {"add_special_tokens": False, "split_special_tokens": True}
        with self._lock, torch.inference_mode():
            opening = self._tokenizer(start, **options).input_ids
            endings = [self._tokenizer(f" {word},", **options).input_ids for word in words]
            longest = max(map(len, endings))
            # A model reads from left to right, so whatever pads an ending doesn't change its pieces' probabilities.
            pieces = torch.tensor([opening + ending + [0] * (longest - len(ending)) for ending in endings])
            pieces = pieces.to(self._model.device)
            logits = self._model(pieces).logits[:, len(opening) - 1 : -1].float()
            by_piece = logits.log_softmax(2).gather(2, pieces[:, len(opening) :, None])[:, :, 0].tolist()
        return [sum(values[: len(ending)]) for values, ending in zip(by_piece, endings, strict=True)]
