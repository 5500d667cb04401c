import pytest

import tiepoint as tp


@pytest.mark.parametrize(("image", "kind"), [(None, "NoneType"), (b"\xff\xd8", "bytes"), (["a.jpg"], "list")])
def test_what_is_no_image_is_named(image, kind, camera):
    with pytest.raises(tp.TiepointError, match=f"not {kind}$"):
        tp.match(camera, image)


@pytest.mark.parametrize(
    "options", [{"method": tp.Dog}, {"method": ["dog", tp.Sift]}, {"matcher": tp.Nearest}]
)
def test_a_class_in_place_of_its_options_is_named(options, camera):
    with pytest.raises(tp.TiepointError, match=r"as in \w+\(\)$"):
        tp.match(camera, camera, **options)
