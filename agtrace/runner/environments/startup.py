"""An environment's Python runs this file to become a worker.

agtrace is not installed there. This loads the very package that the file is part of, and not the folder
around it, which may be full of other packages.
"""

import sys
from importlib import import_module, util
from pathlib import Path

if __name__ == "__main__":
    spec = util.spec_from_file_location("agtrace", Path(__file__).parents[2] / "__init__.py")
    assert spec and spec.loader
    sys.modules["agtrace"] = util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["agtrace"])
    import_module("agtrace.runner.pool").work_in_environment(int(sys.argv.pop()))
