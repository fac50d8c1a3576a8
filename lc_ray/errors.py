"""The errors that callers are meant to catch."""


class InputError(ValueError):
    """A file, setting or array can't be used. The message names the cause and the remedy.

    The command line prints the message alone and exits with status 2.

    Examples:
        >>> try:
        ...     lc_ray.ward([1, 2, 3])
        ... except lc_ray.InputError as error:
        ...     print(str(error).partition(" with")[0])
        The vectors must have shape (n, d)
    """


class UnusableModelError(InputError):
    """A model can't be found or loaded. `cause` is the message without its advice about --model."""

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(f"{cause} {advice}".rstrip())
        self.cause = cause
        self.advice = advice


class MissingPartError(LookupError):
    """A run was asked for something it doesn't hold, such as a tree after k-means."""


class FaultError(OSError):
    """The store or the cluster failed, through no fault of the input. The same command resumes."""


class BeyondFloat16Error(InputError):
    """A worker has met a vector that float16 can't hold. Extraction then begins again, and stores float32."""
