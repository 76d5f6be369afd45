from collections.abc import Callable
from contextlib import AbstractContextManager

def hurry_when(condition: Callable[[], bool]) -> AbstractContextManager[None]: ...
