"""The magics `%%exercise`, which checks a reader's work, and `%answer`, which shows ours."""

import ast
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from traceback import extract_tb
from typing import Any

import numpy as np
import torch
from IPython.core.compilerop import CachingCompiler
from IPython.core.error import UsageError

from ..paths import ANSWERS
from .showing import markdown

#: Takes the names that the question asks for. Says what is off, or returns None.
Check = Callable[..., str | None]


@dataclass(frozen=True)
class Exercise:
    check: Check
    right: str
    wrong: str  # a typical mistake, which the check must refuse
    why: str
    lesson: dict[str, Any]  # the notebook's names

    def is_sound(self) -> bool:
        return not self.fault(self.right) and bool(self.fault(self.wrong))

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
            hint = " Wrap a SymPy number in `float()`." if re.search(r"\bsp\.|sympy", code) else ""
            if isinstance(error, NameError):
                hint = " If the lesson defines that name, choose Run > Run All Cells first."
            culprit = own[-1] if own else "Your answer"
            return f"{culprit} gave `{type(error).__name__}: {error}`{hint}"


@dataclass(frozen=True)
class Exercises:
    """One notebook's exercises. Their checks and answers are in `notebooks/answers/`."""

    notebook: str
    lesson: dict[str, Any]
    is_live: bool

    def load(self) -> dict[str, Exercise]:
        """Run the notebook's file of answers beside the lesson's names, as they now stand."""
        found = {}

        def exercise(number: int, **texts: str) -> Callable[[Check], None]:
            def add(check: Check) -> None:
                cleaned = {name: inspect.cleandoc(text) for name, text in texts.items()}
                found[str(number)] = Exercise(check, lesson=self.lesson, **cleaned)

            return add

        for path in ANSWERS.glob(f"{self.notebook}_*.py"):
            names = self.lesson | {"exercise": exercise, "off": off}
            exec(compile(path.read_bytes(), path, "exec"), names)
        return found

    def attempt(self, number: str, code: str) -> None:
        offer = f"To see our answer, run `%answer {number}` in a new cell."
        if fault := self._numbered(number).fault(code):
            markdown(f"**Not yet.** {fault}\n\n{offer}")
        elif not _blanks(code):
            markdown(f"**Right.** {self._numbered(number).why}")
        elif self.is_live:
            markdown(f"The check will run once no `...` is left in this cell. {offer}")

    def show_answer(self, number: str) -> None:
        exercise = self._numbered(number)
        markdown(f"```python\n{exercise.right}\n```\n\n{exercise.why}")

    def _numbered(self, number: str) -> Exercise:
        known = self.load()
        if number.strip() not in known:
            raise UsageError(f"Give an exercise's number: {', '.join(known)}.")
        return known[number.strip()]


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
