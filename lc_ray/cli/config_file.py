"""The YAML file that `--config` names, whose keys stand for flags."""

from typing import Any

from lc_ray.errors import InputError

_LARGEST_CONFIG = 2**20


def read_config(path: str) -> dict[str, Any]:
    """Read a config file into settings by name. Each is text or a list of texts, as on the command line."""
    import yaml

    root = _parse(path)
    values: dict[str, Any] = {}
    spelled_out = 0
    for key, node in root.value if root else []:
        where = f"{path}, line {key.start_mark.line + 1}"
        is_list = isinstance(node, yaml.SequenceNode)
        items = node.value if is_list else [node]
        if not all(isinstance(item, yaml.ScalarNode) for item in [key, *items]):
            raise InputError(f"{where}: give a single value or a list of them, with no nesting.")
        name = key.value.lower().lstrip("-").replace("-", "_")
        if name in values:
            raise InputError(f"{where}: {name} is set twice. Keep one.")
        texts = [item.value for item in items]
        values[name] = texts if is_list else texts[0]
        spelled_out += sum(map(len, texts))
        if spelled_out > _LARGEST_CONFIG:
            raise InputError(f"{where}: with its aliases spelled out, the config is over 1 MiB.")
    if "json" in values:
        values["json"] = str(values["json"]).lower() in ("true", "yes", "on", "1")
    return {name: value for name, value in values.items() if value not in ("", "null", "~")}


def _parse(path: str) -> Any:
    """Return the file's mapping as YAML nodes, or None if the file is empty."""
    import yaml

    from lc_ray.corpus.text import read_lines

    lines = []
    size = 0
    for _, line in read_lines(path):
        lines.append(line)
        size += len(line) + 1
        if size > _LARGEST_CONFIG:
            raise InputError(f"{path} is over 1 MiB, too large for a config. Check that it is the right file.")
    try:
        # Every value stays text, as on the command line: YAML's own guesses read 010 as 8 and `no` as false.
        root = yaml.compose("\n".join(lines), yaml.BaseLoader)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply. Give a single value or a list of them for each key.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if root is not None and not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path} must hold `key: value` lines, such as `layers: 0,6,12`.")
    return root
