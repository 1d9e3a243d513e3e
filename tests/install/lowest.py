"""Print the lowest version that pyproject.toml allows of each library, as constraints for pip."""

import re
import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    listed = " ".join(
        map(" ".join, [project["dependencies"], *project["optional-dependencies"].values()])
    )
    floors = re.findall(r"([\w-]+)(?:\[[\w,]+\])?>=([\d.]+)", listed)
    for name, version in dict(sorted(floors)).items():  # Of two floors, the higher binds.
        print(f"{name}=={version}")
    print("pyparsing<3.3")  # Later ones warn about the oldest Matplotlib.
