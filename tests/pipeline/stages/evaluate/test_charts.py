import re
from xml.etree import ElementTree

import matplotlib
import numpy as np

from pipeline.stages.evaluate.charts import draw_line_chart

MARKUP = "<script>$x^2$&amp;</script>"


def test_a_chart_plots_its_values_keeps_text_as_text_and_is_deterministic():
    arguments = ("title", MARKUP, [0, 10, 40], {"a": [0.2, 1.0, 0.4]})
    svg = draw_line_chart(*arguments).svg
    with matplotlib.rc_context({"font.size": 30}):
        assert draw_line_chart(*arguments).svg == svg
    root = ElementTree.fromstring(svg)
    assert MARKUP in root.itertext()
    (line,) = (path for path in root.iterfind(".//{*}path") if "#0b57a4" in path.get("style", ""))
    points = np.array(re.findall(r"[\d.]+", line.get("d")), float).reshape(3, 2)
    np.testing.assert_allclose((points[1] - points[0]) / (points[2] - points[0]), [0.25, 4], rtol=1e-4)
