"""Keep secrets out of records, and so out of every report. CI services mask logs, but not artifacts."""

from __future__ import annotations

import re
import urllib.parse
from collections.abc import Collection, Iterable, Mapping, Sequence

from accel_harness.config.declaration import Config

MASK = "***"

# The words of a name are compared without a plural's "s".
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET_WORDS = {"apikey", "auth", "authorization", "credential", "pat", "webhook"}
_SECRET_ENDINGS = ("passphrase", "passwd", "password", "secret", "token")  # as in PGPASSWORD
_SECRET_AFTER_A_WORD = {"key", "pas", "pwd"}  # PWD alone is a folder
_HARMLESS_BEFORE = {"cache", "config", "primary", "public", "sort"}
_POINTERS = {"dir", "file", "path", "sock"}  # such a name holds the place of a secret, and not the secret
_SHORTEST = 6  # masking a value such as "true" would garble every text, and protect nothing
_SHORTEST_DECLARED = 3
_SHORTEST_PIECE = 4

_FROM_SECRETS = re.compile(r"\$\{\{.*(\bsecrets\s*[.\[]|\bgithub\.token\b)", re.DOTALL | re.IGNORECASE)
_USER_IN_URL = re.compile(r"(?<=://)[^\s/?#'\"<>]+(?=@)")
_QUERY_IN_URL = re.compile(r"(?<=[?&])([\w.-]{1,64})=([^\s&#'\"<>]+)")
_SIGNATURES = ("key", "sig", "signature", "x-amz-signature", "x-goog-signature")
# pytest shortens a long value in its messages to the two ends, with dots between.
_AROUND_DOTS = re.compile(r"([^\s'\".]{0,200})\.\.\.([^\s'\"]{0,200})")


class Redactor:
    """Learns secret values from variables and options, and replaces them in any text."""

    def __init__(self, config: Config) -> None:
        self._declared = set()
        for _, settings in config.ci.settings_tables():
            for name, value in settings.env.items():
                if _FROM_SECRETS.search(value):
                    self._declared.add(name)
        self._values: set[str] = set()

    def is_secret_variable(self, name: str) -> bool:
        """Whether its name says so, or the declaration takes it from `secrets.`."""
        return name in self._declared or is_secret_name(name)

    def learn_variables(self, env: Mapping[str, str]) -> None:
        """Note the secrets in an environment. Call it again if that may have changed."""
        for name, value in env.items():
            if name in self._declared:
                self._learn(value, _SHORTEST_DECLARED)
            elif is_secret_name(name):
                self._learn(value, _SHORTEST)
            elif "://" in value:
                for user in _USER_IN_URL.findall(value):
                    self._learn(user.rpartition(":")[2], _SHORTEST)

    def mask_options(self, words: Sequence[str], paths: Collection[str] = ()) -> list[str]:
        """Mask and learn the values in `--token X`, `--token=X` and `-o token=X`. `paths` are no values."""
        masked = []
        previous = ""
        for word in words:
            name, has_value, value = word.partition("=")
            if name == "--override-ini" and has_value:
                masked.append(f"{name}={self.mask_options([value])[0]}")
            elif has_value and is_secret_name(name.removeprefix("-o")) and not _is_a_count(value):
                self._learn(value, _SHORTEST)
                masked.append(f"{name}={MASK}")
            elif _takes_a_secret(previous) and not (
                word.startswith("-") or _is_a_count(word) or word in paths
            ):
                self._learn(word, _SHORTEST)
                masked.append(MASK)
            else:
                masked.append(word)
            previous = word
        return [self.mask(word) for word in masked]

    def mask(self, text: str) -> str:
        """The text, with each known secret and any credentials in a URL replaced."""
        for value in sorted(self._values, key=len, reverse=True):
            text = text.replace(value, MASK)
        if self._values and "..." in text:
            text = _AROUND_DOTS.sub(self._mask_ends, text)
        if "://" in text:
            text = _QUERY_IN_URL.sub(_mask_query, _USER_IN_URL.sub(MASK, text))
        return text

    def mask_id(self, node: str) -> str:
        """A node id with its parameters masked. The rest is source code, and must match in every job."""
        function, bracket, parameters = node.partition("[")
        if not bracket:
            return node
        return function + bracket + self.mask(parameters)

    def _learn(self, value: str, shortest: int) -> None:
        for piece in {value.strip(), *_long_lines(value)}:
            if len(piece) >= shortest:
                # As it is, as Python shows it, and as it stands in a URL.
                self._values.update(
                    (piece, repr(piece)[1:-1], urllib.parse.quote(piece, "", errors="replace"))
                )

    def _mask_ends(self, match: re.Match[str]) -> str:
        before, after = match.groups()
        for value in self._values:
            for length in range(min(len(before), len(value)), _SHORTEST_PIECE - 1, -1):
                if before.endswith(value[:length]):
                    before = before[:-length] + MASK
                    break
            for length in range(min(len(after), len(value)), _SHORTEST_PIECE - 1, -1):
                if after.startswith(value[-length:]):
                    after = MASK + after[length:]
                    break
        return f"{before}...{after}"


def is_secret_name(name: str) -> bool:
    """Whether a variable or an option is named like one for a secret, as HF_TOKEN and --api-key are."""
    words = [word.lower().removesuffix("s") for word in _WORD.findall(name)]
    if not words or words[-1] in _POINTERS:
        return False
    for before, word in zip(["", *words], words, strict=False):
        if word in _SECRET_WORDS or word.endswith(_SECRET_ENDINGS):
            return True
        if word in _SECRET_AFTER_A_WORD and before and before not in _HARMLESS_BEFORE:
            return True
    return False


def _takes_a_secret(option: str) -> bool:
    return option.startswith("--") and "=" not in option and is_secret_name(option)


def _is_a_count(value: str) -> bool:
    """As in `--max-tokens 512`."""
    return value.isdecimal() and len(value) < _SHORTEST


def _long_lines(value: str) -> Iterable[str]:
    """A key of several lines may be printed line by line."""
    return [line.strip() for line in value.splitlines() if len(line.strip()) >= 2 * _SHORTEST]


def _mask_query(match: re.Match[str]) -> str:
    name = match[1]
    if is_secret_name(name) or name.lower() in _SIGNATURES:
        return f"{name}={MASK}"
    return match[0]
