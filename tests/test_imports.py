"""Importing a module of the package leaves the environment variables as they were."""

import json
import os
import subprocess
import sys

import pytest

# Libraries such as torch and scikit-learn set variables as they are imported. An audit hook sees every change, and
# the nearest caller outside the standard library says whose it is.
IMPORT_EVERYTHING = """
import importlib
import json
import os
import pkgutil
import sys

before = dict(os.environ)
ours = []
by_libraries = set()


def note_change(event, arguments):
    if event not in ("os.putenv", "os.unsetenv"):
        return
    frame = sys._getframe(1)
    while frame.f_globals.get("__name__", "").partition(".")[0] in sys.stdlib_module_names:
        frame = frame.f_back
    module = frame.f_globals.get("__name__", "")
    variable = os.fsdecode(arguments[0])
    if module.partition(".")[0] == "lc_ray":
        ours.append([module, variable])
    else:
        by_libraries.add(variable)


sys.addaudithook(note_change)
import lc_ray

lc_ray.__path__.append(sys.argv[1])
for module in pkgutil.walk_packages(lc_ray.__path__, "lc_ray."):
    if module.name.endswith(".__main__"):
        continue
    try:
        importlib.import_module(module.name)
    except ModuleNotFoundError as error:
        # An optional library, such as Triton, may be missing.
        if error.name.startswith("lc_ray"):
            raise
changed = {name for name in {*before, *os.environ} if before.get(name) != os.environ.get(name)}
print(json.dumps({"ours": ours, "not_by_libraries": sorted(changed - by_libraries)}))
"""


@pytest.mark.slow
def test_importing_a_module_changes_no_variable(tmp_path):
    # One module that does set a variable shows that the check can fail.
    (tmp_path / "planted.py").write_text("import os\nos.environ.setdefault('LC_RAY_PLANTED', '1')\n")
    # An earlier test may have set these in this process, where a `setdefault` would then go unseen.
    inherited = {name: value for name, value in os.environ.items() if not name.endswith("_CACHE_CAPACITY")}
    command = [sys.executable, "-c", IMPORT_EVERYTHING, str(tmp_path)]
    output = subprocess.run(command, env=inherited, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert json.loads(output) == {
        "ours": [["lc_ray.planted", "LC_RAY_PLANTED"]],
        "not_by_libraries": ["LC_RAY_PLANTED"],
    }
