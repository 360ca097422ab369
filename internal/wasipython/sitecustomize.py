# Python imports this before the script. WASI has no working folder to start in.
import os
import sys

os.chdir(os.environ.pop("CORDON_START_DIR"))
sys.argv[0] = os.environ.pop("CORDON_START_SCRIPT") or sys.argv[0]
sys.path.remove(os.path.dirname(__file__))
