"""`python -m tools.lowest` prints the lowest version of each dependency that pyproject.toml allows."""

import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    for requirement in project["dependencies"]:
        print(requirement.replace(">=", "=="))
