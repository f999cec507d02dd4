"""Every benchmark in this folder, one after the other. It takes about 20 minutes."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__)

if __name__ == "__main__":
    for script in sorted({*HERE.parent.glob("*.py")} - {HERE, HERE.with_name("by_hand.py")}):
        print(f"\n# {script.name}", flush=True)
        subprocess.run([sys.executable, script], check=True)
