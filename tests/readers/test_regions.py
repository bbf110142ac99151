import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import cbmlab
from cbmlab.data.marks import Box, Point
from cbmlab.errors import CbmlabWarning, InputError
from cbmlab.readers.datasets.shapes import COLOURS
from cbmlab.studies.keys import data_identity
from tests.official_files import write_cub

SIZE = (60, 40)
DOWN, ACROSS = np.mgrid[:40, :60]
BOX = (ACROSS >= 10) & (ACROSS < 30) & (DOWN >= 5) & (DOWN < 15)
HEADER = "image,region,x,y,x0,y0,x1,y1,mask\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("images").mkdir()
    for number in range(6):
        Image.new("RGB", SIZE, (number, 0, 0)).save(f"images/{number}.png")
    rows = "".join(f"images/{n}.png,{'ab'[n % 2]},{n // 3},red\n" for n in range(6))
    Path("data.csv").write_text(f"image,label,long,hue\n{rows}".replace("red", "blue", 2))
    Path("concepts.csv").write_text("name,region\nlong,Beak\nhue,wing\n")
    Image.fromarray(BOX).save("mask.png")


def load(text, name="regions.csv", **options):
    Path(name).write_text(text)
    return cbmlab.load_dataset("data.csv", regions=name, **options)


def coco(*annotations, file_name="1.png", size=SIZE, **category):
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": file_name, "width": size[0], "height": size[1]}],
            "categories": [{"id": 0, "name": "wing", **category}],
            "annotations": [{"id": 3, "image_id": 7, "category_id": 0, **a} for a in annotations],
        }
    )


def test_points_boxes_and_masks_follow_their_images_through_samples():
    rows = "images/1.png,wing,,,10,5,30,15,\nimages/4.png,WING,,,,,,,mask.png\n"
    rows += "images/4.png,beak,50,20,,,,,\nimages/4.png,beak,40,30,,,,,\n"
    data = load(HEADER + rows, concepts="concepts.csv")
    assert data.regions.marked.tolist() == [False, True, False, False, True, False]
    assert data.regions.of_concepts(data.vocabulary) == ["Beak", "wing", "wing"]
    assert (data.regions.masks(1, SIZE)["wing"] == BOX).all()
    masks = data.take(np.array([4, 0])).regions.masks(0, SIZE)
    assert (masks["wing"] == BOX).all()
    assert masks["Beak"][20, 50] == masks["Beak"][30, 40] == 1
    assert masks["Beak"].sum() == pytest.approx(2 * np.pi * 3.2**2, rel=0.1)
    sample = load(HEADER + rows, limit=5)
    assert set(np.array(sample.ids)[sample.regions.marked]) == {
        "images/1.png",
        "images/4.png",
    } & set(sample.ids)


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_marks():
    clean = load("image,region,x,y\nimages/1.png,wing,10.5,20\nimages/2.png,beak,3,4\n")
    saved = "\ufeffMarks;;;\r\nImage;Region;X;Y\r\n2.png;beak;3;4\r\n.\\images\\1.png;wing ;10,5;20"
    assert load(saved).regions.digest() == clean.regions.digest()
    assert load(saved.replace("10,5", "11")).regions.digest() != clean.regions.digest()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("images/1.png,wing,61,5,,,,,", r"point \(61, 5\) is outside.*60 wide and 40 high"),
        ("images/1.png,wing,,,5,5,30,50,", "box .* is outside"),
        ("images/1.png,wing,,,30,5,10,15,", "is empty. x1 and y1 are its far corner"),
        ("images/1.png,wing,,,,,,,small.png", "mask has 30 by 20 pixels.* has 60 by 40"),
        ("images/1.png,wing,,,,,,,gone.png", "mask cannot be read.*gone.png"),
        ("images/9.png,wing,5,5,,,,,", "has no image 'images/9.png'"),
        ("other/1.png,wing,5,5,,,,,", "has no image 'other/1.png'"),
        ("images/1.png,wings,5,5,,,,,", "region 'wings'. Did you mean 'wing'"),
        ("images/1.png,tail,5,5,,,,,", "no concept has the region 'tail'"),
        ("images/1.png,wing,5,,,,,,", "point lacks 'y'"),
        ("images/1.png,wing,,,,,,,", "marks nothing"),
        ("images/1.png,wing,5,5,,,,,mask.png", "more than one"),
    ],
)
def test_a_bad_mark_is_refused_with_its_row(row, message):
    Image.new("L", (30, 20)).save("small.png")
    good = "images/0.png,wing,5,5,,,,,\nimages/0.png,beak,5,5,,,,,\n"
    with pytest.raises(InputError, match=f"regions.csv, row 4.*{message}"):
        load(HEADER + good + row, concepts="concepts.csv")


def test_shares_of_the_side_are_not_taken_for_pixels():
    with pytest.raises(InputError, match="between 0 and 1"):
        load("image,region,x,y\nimages/1.png,wing,0.4,0.7\n")


def test_a_short_concept_list_keeps_the_other_regions_as_controls():
    rows = "".join(f"images/{n}.png,{r},5,5\n" for n in range(3) for r in ("wing", "beak", "tail"))
    data = load(f"image,region,x,y\n{rows}", concepts="concepts.csv")
    assert data.regions.names == ("Beak", "tail", "wing")


def test_a_region_can_be_out_of_sight():
    Image.new("L", SIZE).save("empty.png")
    with pytest.warns(CbmlabWarning, match="row 3: the mask is empty"):
        data = load("image,region,mask,visible\n0.png,wing,,no\n1.png,wing,empty.png,\n")
    assert data.regions.marked[:2].all()
    assert data.regions.masks(0, SIZE) == data.regions.masks(1, SIZE) == {}


def test_masks_as_tools_save_them():
    paint = np.zeros((40, 60, 4), np.uint8)
    paint[BOX, 3] = 255  # black, on a clear layer
    indexed = Image.fromarray(BOX.astype(np.uint8)).convert("P")
    indexed.putpalette([255, 255, 255, 0, 0, 0])
    for name, image in {
        "clear.png": Image.fromarray(paint),
        "indexed.png": indexed,
        "deep.tif": Image.fromarray(BOX.astype(np.uint16)),
        "blue.png": Image.fromarray((BOX[..., None] * [0, 0, 1]).astype(np.uint8)),
        "lossy.jpg": Image.fromarray(BOX.astype(np.uint8) * 255),
    }.items():
        image.save(name)
        data = load(f"image,region,mask\nimages/0.png,wing,{name}\n")
        assert (data.regions.masks(0, SIZE)["wing"] == BOX).all(), name


def test_marks_are_in_the_upright_image():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    stored = Image.fromarray(BOX.astype(np.uint8) * 255).rotate(90, expand=True)
    stored.save("images/0.png", "JPEG", exif=exif, quality=95)
    data = load(f"{HEADER}images/0.png,wing,,,10,5,30,15,\nimages/0.png,beak,55,5,,,,,\n")
    bright = np.asarray(data.images[0].load())[..., 0] > 128
    assert (data.regions.masks(0, SIZE)["wing"] == bright).all()
    stored.save("unturned.png")
    with pytest.raises(InputError, match="EXIF"):
        load("image,region,mask\nimages/0.png,wing,unturned.png\n")


@pytest.mark.parametrize(
    "annotation",
    [
        {"bbox": [10, 5, 20, 10], "segmentation": [], "attributes": {"rotation": 0.0}},
        {"bbox": [15.2, 0.2, 9.6, 19.6], "attributes": {"rotation": 90}},
        {"bbox": [0, 0, 1, 1], "segmentation": [[10, 5, 29.9, 5, 29.9, 14.9, 10, 14.9]]},
        {"segmentation": {"size": [40, 60], "counts": [405, *[10, 30] * 19, 10, 1225]}},
    ],
)
@pytest.mark.parametrize("file_name", ["1.png", "images\\2\\0a1b2c3d-1.png"])
def test_coco_as_cvat_and_label_studio_name_and_draw(annotation, file_name):
    data = load(coco(annotation, file_name=file_name), "marks.json")
    assert (data.regions.masks(1, SIZE)["wing"] == BOX).all()


def test_coco_keypoints_and_compressed_masks():
    # This text is what pycocotools encodes `drawn` as.
    runs = {"size": [40, 60], "counts": "`d05P16L2N2N2O000O2O00000001N10001N2N2N4Jcc0Nb\\O000`7"}
    drawn = (ACROSS - 25) ** 2 + (DOWN - 18) ** 2 < 90
    drawn[:3, 51:54] = True
    text = coco({"segmentation": runs}, {"keypoints": [8, 9, 2, 4, 4, 1]}, keypoints=["a", "b"])
    regions = load(text, "marks.json").regions
    assert (regions.masks(1, SIZE)["wing"] == drawn).all()
    assert (regions.marks[1]["a"], regions.marks[1]["b"]) == ((Point(8, 9),), ())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (coco({"bbox": [1, 1, 5, 5]}, size=(120, 80)), "annotation 3: .*120 by 80"),
        (coco({"bbox": [1, 1, 5, 5]}, file_name="x.png"), "annotation 3: .*no image 'x.png'"),
        (coco({"segmentation": [[70, 1, 80, 1, 80, 9]]}), "annotation 3: .*outside"),
        (coco({"segmentation": {"size": [40, 60], "counts": [5]}}), "don't add up"),
        (coco({"bbox": [1, 1, 5, 5]})[:-9], "cut short"),
        ('[{"annotations": []}]', "export as COCO"),
    ],
)
def test_bad_coco_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        load(text, "marks.json")


@pytest.mark.parametrize(
    "file_name",
    [
        "/data/upload/3/0a1b2c3d-1.png",
        "/data/local-files/?d=images%2F1.png",
        "images/default/1.png",
        "C:\\study\\images\\1.png",
    ],
)
def test_coco_paths_that_lead_to_an_image_of_data(file_name):
    data = load(coco({"bbox": [10, 5, 20, 10]}, file_name=file_name), "marks.json")
    assert np.flatnonzero(data.regions.marked).tolist() == [1]


@pytest.mark.parametrize(
    "file_name", ["horse/1.png", "images/horse/1.png", "images/0/1.png", "horse/20240101-1.png"]
)
def test_marks_of_another_folder_do_not_land_on_a_namesake(file_name):
    with pytest.raises(InputError, match=f"has no image '{file_name}'"):
        load(coco({"bbox": [10, 5, 20, 10]}, file_name=file_name), "marks.json")


def test_two_images_are_not_taken_for_one():
    with pytest.raises(InputError, match="both 'a/images/1.png' and 'b/images/1.png'"):
        load("image,region,x,y\na/images/1.png,wing,5,5\nb/images/1.png,wing,9,9\n")
    merged = json.loads(coco({"bbox": [1, 1, 5, 5]}))
    merged["images"].append({"id": 7, "file_name": "2.png"})
    with pytest.raises(InputError, match="'images' has the id '7' twice"):
        load(json.dumps(merged), "marks.json")


KEYPOINTS = [12, 9, 2, 0, 0, 0, 20, 14, 1]
PARTS = {"beak": (Point(12, 9),), "tail": ()}


@pytest.mark.parametrize(
    ("annotation", "marks"),
    [
        ({"bbox": [10, 5, 20, 10]}, {**PARTS, "bird": (Box(10, 5, 30, 15),)}),
        ({"bbox": [12, 9, 8, 5]}, PARTS),
        ({"bbox": [0, 0, 0, 0]}, PARTS),
        ({"bbox": [10, 5, 20, 10], "iscrowd": 1}, {"bird": (Box(10, 5, 30, 15),)}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*has no marks for")
def test_labelled_keypoints_and_a_drawn_box_are_all_kept(annotation, marks):
    category = {"name": "bird", "keypoints": ["beak", "wing", "tail"]}
    text = coco({"keypoints": KEYPOINTS, **annotation}, **category)
    Path("concepts.csv").write_text("name,region\nlong,beak\nhue,tail\n")
    assert load(text, "marks.json", concepts="concepts.csv").regions.marks[1] == marks


def test_keypoints_do_not_displace_a_mask():
    runs = {"size": [40, 60], "counts": [405, *[10, 30] * 19, 10, 1225]}
    text = coco({"keypoints": KEYPOINTS, "segmentation": runs}, keypoints=["beak", "eye", "tail"])
    masks = load(text, "marks.json").regions.masks(1, SIZE)
    assert (list(masks), (masks["wing"] == BOX).all()) == (["beak", "wing"], True)


@pytest.mark.parametrize("header", ["x,y,width,height", "X,Y,W,H"])
def test_a_box_by_its_corner_and_size(header):
    data = load(f"image,region,{header}\n0.png,wing,10,5,20,10\n1.png,wing,7,8,,\n")
    assert (data.regions.masks(0, SIZE)["wing"] == BOX).all()
    assert data.regions.marks[1] == {"wing": (Point(7, 8),)}


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("x,y,radius", "9,9,4", "'radius' seems to describe the marks"),
        ("x,y,bbox_width,bbox_height", "9,9,4,4", "'bbox_width' seems"),
        ("x,y,x2,y2", "9,9,20,20", "'x2' seems"),
        ("x0,y0,x1,y1,angle", "9,9,20,20,45", "'angle' seems"),
        ("x,y,width", "9,9,4", "no 'height' column"),
        ("x,y,width,height", "9,9,4,", "the box lacks 'height'"),
        ("x,y,width,height", "9,9,60,40", "is outside"),
    ],
)
def test_a_column_that_would_change_a_mark_is_not_ignored(header, row, message):
    with pytest.raises(InputError, match=message):
        load(f"image,region,{header}\n0.png,wing,{row}\n")


def test_the_masks_of_shapes_hold_exactly_their_colours():
    data = cbmlab.load_dataset("shapes", limit=4)
    regions = data.regions.of_concepts(data.vocabulary)
    for row, image in enumerate(data.images):
        pixels = np.asarray(image.load(), dtype=float)
        masks = data.regions.masks(row, (128, 128))
        assert (sum(masks.values()) == 1).all()
        for column in np.flatnonzero(data.truth[row, :30]):
            colour = np.array(COLOURS[data.vocabulary.names[column].rpartition(" ")[0]])
            inside = pixels[masks[regions[column]]]
            light = inside.sum(axis=1, keepdims=True) / colour.sum()
            assert np.abs(inside - light * colour).max() < 2


def test_cub_brings_its_keypoints_unless_its_photos_were_resized(tmp_path):
    root = write_cub(tmp_path)
    (root / "parts").mkdir()
    parts = ("1 0.0 0.0 0", "7 5.0 5.0 1", "9 10.0 12.0 1", "13 30.0 8.0 1")
    text = "".join(f"{image} {part}\n" for image in range(1, 46) for part in parts)
    (root / "parts/part_locs.txt").write_text(text)
    data = cbmlab.load_dataset(root, limit=9)
    assert data.regions.marks[0] == {"back": (), "wing": (Point(10, 12), Point(30, 8))}
    regions = dict(
        zip(data.vocabulary.names, data.regions.of_concepts(data.vocabulary), strict=True)
    )
    assert (regions["yellow wing"], regions["size small"]) == ("wing", None)
    (root / "parts/part_locs.txt").write_text(text.replace("30.0", "300.0"))
    with pytest.warns(CbmlabWarning, match="resized"):
        assert cbmlab.load_dataset(root).regions is None


def test_regions_are_saved_with_concepts_and_leave_the_keys_of_studies_alone():
    data = cbmlab.load_dataset("shapes", limit=4)
    bare = cbmlab.Vocabulary(tuple(replace(concept, region=None) for concept in data.vocabulary))
    assert data_identity(data) == data_identity(replace(data, vocabulary=bare, regions=None))
    assert cbmlab.Vocabulary.from_json(data.vocabulary.as_json()) == data.vocabulary != bare
