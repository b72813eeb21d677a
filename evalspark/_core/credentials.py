"""Keep credentials out of everything that is said or stored. `redact` is the one place that removes them."""

import re
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import quote, unquote

_MASK = "***"
# A shorter value could not be told from the words and numbers of a message.
_SHORTEST = 4
_NAME = (
    r"[\w.-]*(?:password|passwd|passphrase|pwd|secret|token|credentials?|signature|sig|authorization|user[._]info"
    r"|(?:access|account|api|private|secret|license)[._-]?key(?:[._-]?id)?)(?:\.[\w.-]+)?"
)
_QUOTED = r"""\{[^}]*\}|"[^"]*"|'[^']*'"""

# The password may hold a slash or an @. Digits and then a slash are a port, as in hdfs://host:8020/ann@example.com.
USER_INFO = re.compile(r"""(?<=://)(?P<secret>[^\s/:@"]*:(?!\d*/)[^\s"]{0,2000}?)@(?![^\s/?;"]*@)""")
_PATTERNS = [
    USER_INFO,
    *(
        re.compile(pattern, re.IGNORECASE)
        for pattern in (
            # A token in the place of a user. In Azure's schemes that place holds the container.
            r"\b(?!abfs|wasb)[a-z0-9]+://(?P<secret>[^\s/:@]+)@",
            # A signed URL, or a JDBC URL's properties.
            rf"""[?&](?:{_NAME}|key)=(?P<secret>[^\s&'"]+)""",
            rf"""(?:;{_NAME}|\bpassword|\bpwd)=(?P<secret>{_QUOTED}|(?:(?!&\w+=)[^\s;'"])+)""",
            r"jdbc:oracle:\w+:[^\s/@]+/(?P<secret>\S+)@",
            # Options, as Python or JSON would print them.
            rf"""['"]{_NAME}['"]: (?P<secret>{_QUOTED})""",
        )
    ),
]
_remembered: set[str] = set()


def remember_credentials(setting: object) -> None:
    """Note the credentials in a URI or in a reader's options. A library's error may quote one on its own."""
    if isinstance(setting, Mapping):
        for name, value in setting.items():
            if isinstance(value, str | int) and not isinstance(value, bool) and re.fullmatch(_NAME, str(name), re.I):
                _remember(str(value))
            remember_credentials(value)
    elif isinstance(setting, str):
        for pattern in _PATTERNS:
            for found in pattern.finditer(setting):
                # A user's name may be an ordinary word, and a parser may cut a password short at a slash.
                password = found["secret"].split(":", 1)[-1] if pattern is USER_INFO else found["secret"]
                for part in (password, password.strip("{}'\""), *password.split("/")):
                    _remember(part)


def _remember(secret: str) -> None:
    if len(secret) >= _SHORTEST:
        _remembered.update((secret, unquote(secret), quote(secret, safe=""), repr(secret)[1:-1]))


def redact(text: str) -> str:
    """The text with `***` in the place of each credential."""
    for secret in sorted(_remembered, key=len, reverse=True):
        text = re.sub(rf"(?:(?<![^\W_])|(?<=%\w\w)){re.escape(secret)}(?![^\W_])", _MASK, text)
    for pattern in _PATTERNS:
        text = pattern.sub(_masked, text)
    return text


def _masked(found: re.Match[str]) -> str:
    start, end = found.span("secret")
    return found.string[found.start() : start] + _MASK + found.string[end : found.end()]


@contextmanager
def errors_redacted() -> Iterator[None]:
    """Let no error leave the block whose traceback would show a credential, as a scheduler logs that."""
    try:
        yield
    except Exception as error:
        if not _holds_credentials("".join(traceback.format_exception(error))):
            raise
        if _holds_credentials(str(error)):
            # Another library's error cannot be reworded: Spark's asks the JVM for its text.
            raise RuntimeError(redact(f"{type(error).__name__}: {error}")) from None
        raise error from None


def _holds_credentials(text: str) -> bool:
    return redact(text) != text
