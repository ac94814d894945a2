"""Imported at start-up by every Python process that `dbg gpu collect` runs, through PYTHONPATH.

It installs the hook, and then runs the sitecustomize that it shadows. A job's helper scripts may run under any
Python, so this file keeps to what 2.7 understands.
"""

import os
import sys

if sys.hexversion >= 0x03070000:
    __import__("dbg_gpu_hook").install()

here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
own_module = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    sys.modules["sitecustomize"] = own_module
    if not str(error).rstrip("'").endswith("sitecustomize"):
        raise
