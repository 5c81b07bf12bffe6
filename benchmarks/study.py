"""Ask through the Python API: `python study.py vida|panda|ageval OPTIONS [MODULE...]`, with the options as JSON.

It prints its seconds, which leave out importing vida-panda and each MODULE.
"""

import json
import pkgutil
import sys
import time

from vida_panda import Study

if __name__ == "__main__":
    method, options, *modules = sys.argv[1:]
    for name in modules:
        pkgutil.resolve_name(name)
    start = time.perf_counter()
    turns = getattr(Study(**json.loads(options)), method)()
    print(time.perf_counter() - start)
    assert len(turns) and (turns.status == "ok").all()
