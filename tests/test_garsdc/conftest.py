import json

import numpy as np
import pytest


@pytest.fixture
def coco(tmp_path):
    """Four 48 x 32 files (colour, grey, RGBA, and one without objects) and their annotations."""
    picture = pytest.importorskip("PIL.Image")
    pytest.importorskip("pycocotools")
    levels = np.full((32, 48), 60, np.uint8)
    picture.fromarray(levels).save(tmp_path / "empty.png")
    levels[4:20, 4:20], levels[10:26, 28:44] = 132, 200
    for mode in "RGB", "L", "RGBA":
        picture.fromarray(levels).convert(mode).save(tmp_path / f"{mode}.png")
    content = {
        "categories": [{"id": 3, "name": "dim"}, {"id": 7, "name": "bright"}],
        "images": [
            {"id": number, "file_name": f"{name}.png", "width": 48, "height": 32}
            for number, name in enumerate(["RGB", "L", "RGBA", "empty"])
        ],
        "annotations": [
            {"image_id": number, "category_id": category, "bbox": [x, y, 16, 16]}
            for number in range(3)
            for category, x, y in [(3, 4, 4), (7, 28, 10)]
        ],
    }
    file = tmp_path / "instances.json"
    file.write_text(json.dumps(content))
    return file
