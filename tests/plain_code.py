"""Finding the habits that make code slow to read. `python tests/plain_code.py FOLDER...` lists them."""

import ast
import sys
from pathlib import Path

# A docstring that starts with one of these names a thing, and leaves the reader to guess what is done with it.
NOT_VERBS = {"a", "an", "the", "each", "every", "its", "it", "what", "whether", "which", "how", "where", "for", "of"}
NOT_VERBS |= {"as", "by", "in", "on", "one", "all", "none", "with", "without", "from", "like", "only", "this", "these"}


def faults_in(source):
    """Yield (line, message) for each fault in a module's text."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.NamedExpr):
            yield node.lineno, "an assignment hides in an expression"
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple) and _has_several_values(node):
            yield node.lineno, "several assignments share a line"
    for node in _definitions(tree):
        docstring = ast.get_docstring(node)
        if docstring is None and not node.name.startswith("_"):
            yield node.lineno, f"{node.name} has no docstring"
        if docstring and _is_action(node) and not _starts_with_a_verb(docstring):
            yield node.lineno, f"the docstring of {node.name} doesn't start with a verb"


def _has_several_values(assignment):
    return isinstance(assignment.value, ast.Tuple)


def _definitions(parent):
    """Yield the functions and classes of a module, and the methods of its classes."""
    for node in parent.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node
        if isinstance(node, ast.ClassDef):
            yield from _definitions(node)


def _is_action(node):
    is_property = any("property" in ast.unparse(decorator) for decorator in node.decorator_list)
    return not isinstance(node, ast.ClassDef) and not is_property


def _starts_with_a_verb(docstring):
    word = docstring.split()[0].rstrip(",.:")
    return word.replace("-", "").isalpha() and word[0].isupper() and word.lower() not in NOT_VERBS


def faults_under(path):
    """List the faults of a file, or of every module in a folder."""
    files = sorted(path.rglob("*.py")) if path.is_dir() else [path]
    return [f"{file}:{line}: {text}" for file in files for line, text in sorted(faults_in(file.read_text("utf-8")))]


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(*faults_under(Path(argument)), sep="\n")
