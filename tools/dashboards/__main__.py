from pathlib import Path

from tools.dashboards import render

for name, text in render().items():
    (Path(__file__).parents[2] / "dashboards" / name).write_text(text)
