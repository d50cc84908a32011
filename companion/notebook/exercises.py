"""The cell magic `%%exercise`, which keeps a reader's names apart and checks their work."""

import ast
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from traceback import extract_tb
from typing import Any

import numpy as np
import torch
from IPython.core.compilerop import CachingCompiler

from .showing import markdown

#: Takes the names that the question asks for. Says what is off, or returns None.
Check = Callable[..., str | None]


@dataclass(frozen=True)
class Exercise:
    check: Check
    solution: str
    why: str
    lesson: dict[str, Any]  # the notebook's names

    def fault(self, code: str) -> str | None:
        """Run the code beside the lesson, and say what is off, if it has no blank left."""
        names = {
            name: value.clone() if isinstance(value, torch.Tensor) else value
            for name, value in self.lesson.items()
        }
        wanted = inspect.signature(self.check).parameters
        file = CachingCompiler().cache(code)
        try:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                _execute(code, file, names)
                if _blanks(code):
                    return None
                if missing := wanted.keys() - names.keys():
                    return f"The cell should define `{min(missing)}`."
                return self.check(*(names[name] for name in wanted))
        except Exception as error:
            own = [
                f"`{each.line}`"
                for each in extract_tb(error.__traceback__)
                if each.filename == file
            ]
            return f"{own[-1] if own else 'Your answer'} gave `{type(error).__name__}: {error}`"

    def attempt(self, code: str, is_live: bool) -> None:
        if fault := self.fault(code):
            markdown(f"**Not yet.** {fault}")
        elif not _blanks(code):
            markdown("**Right.**")
        elif is_live:
            markdown("The check will run once no `...` is left in this cell.")
        answer = f"```python\n{self.solution}\n```\n\n{self.why}"
        markdown(f"<details><summary>Answer</summary>\n\n{answer}\n\n</details>")


def off(value: Any, truth: float, hint: str, within: float = 0.03) -> str | None:
    """Say how a number is off, if it misses by more than this share of the truth."""
    number, *more = np.ravel(value.tolist() if hasattr(value, "tolist") else value).astype(float)
    if more:
        return "Give one number."
    if abs(number - truth) <= within * abs(truth):
        return None
    return f"{number:.3g} is too {'large' if number > truth else 'small'}. {hint}"


def _execute(code: str, file: str, names: dict[str, Any]) -> None:
    """Run the code, and show its last value as any cell does."""
    body = ast.parse(code, "your cell").body
    last = [body.pop()] if body and isinstance(body[-1], ast.Expr) else []
    exec(compile(ast.Module(body, []), file, "exec"), names)
    exec(compile(ast.Interactive(last), file, "single"), names)


def _blanks(code: str) -> list[ast.AST]:
    """Find the blanks. A blank is `...`, unless that is an index."""
    nodes = set(ast.walk(ast.parse(code)))
    indices = {n for each in nodes if isinstance(each, ast.Subscript) for n in ast.walk(each.slice)}
    return [n for n in nodes - indices if isinstance(n, ast.Constant) and n.value is ...]
