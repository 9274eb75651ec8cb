"""DICOM files and series, checked against pydicom and, once written, against nibabel."""

import shutil
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pytest

from commands import in_folder, run, succeed  # noqa: F401
from gridcrf import io

pydicom = pytest.importorskip("pydicom")

STORED = np.random.default_rng(0).integers(900, 1200, (6, 10, 12), dtype="u2")
UNITS = STORED.astype(int) - 1024
AXIAL, CORONAL = [1, 0, 0, 0, 1, 0], [1, 0, 0, 0, 0, -1]
STEPS = [(-30, -20, 100 + 2.5 * k) for k in range(6)]


def dataset(pixels, series="1.2.3", **attributes):
    made = pydicom.Dataset()
    made.SOPClassUID, made.SeriesInstanceUID = pydicom.uid.CTImageStorage, series
    made.PatientName, made.PixelSpacing = "Private^Name", [0.8, 0.7]
    made.RescaleIntercept, made.RescaleSlope = -1024, 1
    made.set_pixel_data(pixels, "MONOCHROME2", 12)
    for keyword, value in attributes.items():
        setattr(made, keyword, value)
    return made


def save_series(folder, positions=STEPS, stored=STORED, prefix="IM", cosines=AXIAL, **attributes):
    """Neither the files' names nor their instance numbers follow the slices."""
    Path(folder).mkdir(exist_ok=True)
    for name, k in enumerate(np.random.default_rng(1).permutation(len(positions))):
        place = {"ImagePositionPatient": list(positions[k]), "ImageOrientationPatient": cosines}
        made = dataset(stored[k], InstanceNumber=name, **place, **attributes)
        made.save_as(f"{folder}/{prefix}{name}", enforce_file_format=True)


def in_patient(position, cosines, row, column):
    """By the standard's equation, and then towards the right and the front."""
    across, down = np.reshape(cosines, (2, 3))
    return (position + across * 0.7 * column + down * 0.8 * row) * (-1, -1, 1)


@pytest.mark.parametrize(
    ("cosines", "step"),
    [(AXIAL, (0, 0, 2.5)), (CORONAL, (0, 3, 0)), ([1, 0, 0, 0, 0.96, -0.28], (0, 0, 2))],
    ids=["axial", "coronal", "tilted gantry"],
)
@pytest.mark.parametrize("through", ["direct.nii.gz", "between.tif"])
def test_every_voxel_of_a_series_lands_where_the_scanner_put_it(cosines, step, through):
    positions = np.add((-30, -20, 100), np.outer(range(6), step))
    save_series("ct", positions.tolist(), cosines=cosines)
    scan = io.read("ct")
    assert (scan.axes, scan.array.dtype, scan.unit) == ("ZYX", np.int16, "mm")
    depth = np.cross(*np.reshape(cosines, (2, 3))) @ step
    assert scan.spacing == pytest.approx((depth, 0.8, 0.7))
    io.write(through, scan)
    io.write("out.nii", io.read(through))
    found = nibabel.load("out.nii")
    np.testing.assert_array_equal(found.get_fdata().T, UNITS)
    for k, row, column in (0, 0, 0), (5, 9, 2), (2, 1, 11):
        expected = in_patient(positions[k], cosines, row, column)
        np.testing.assert_allclose((found.affine @ (column, row, k, 1))[:3], expected, atol=1e-4)
    assert b"Private" not in Path("out.nii").read_bytes()


def test_each_slice_has_its_own_rescale_and_padding_is_no_data():
    stored = STORED.copy()
    stored[:, 0] = 0
    save_series("ct", stored=stored, PixelPaddingValue=0)
    changed = pydicom.dcmread("ct/IM0")
    changed.RescaleSlope = 0.5
    changed.save_as("ct/IM0")
    k = round((changed.ImagePositionPatient[2] - 100) / 2.5)
    scan = io.read("ct")
    np.testing.assert_array_equal(scan.nodata_pixels(), stored == 0)
    np.testing.assert_array_equal(
        scan.array[k, 1:], pydicom.pixels.apply_rescale(stored[k], changed)[1:]
    )
    np.testing.assert_array_equal(scan.array[k - 1, 1:], UNITS[k - 1, 1:])


def test_an_enhanced_file_orders_its_frames_by_their_own_positions():
    def group(**sequences):
        made = pydicom.Dataset()
        for keyword, attributes in sequences.items():
            item = pydicom.Dataset()
            item.update(attributes)
            setattr(made, keyword, [item])
        return made

    made = dataset(STORED[::-1].copy())
    del made.PixelSpacing, made.RescaleIntercept
    made.SharedFunctionalGroupsSequence = [
        group(
            PlaneOrientationSequence={"ImageOrientationPatient": AXIAL},
            PixelMeasuresSequence={"PixelSpacing": [0.8, 0.7]},
            PixelValueTransformationSequence={"RescaleIntercept": -1024},
        )
    ]
    made.PerFrameFunctionalGroupsSequence = [
        group(PlanePositionSequence={"ImagePositionPatient": list(at)}) for at in STEPS[::-1]
    ]
    made.save_as("all.dcm", enforce_file_format=True)
    assert not io.is_folder(".")
    save_series("ct")
    np.testing.assert_array_equal(io.read("all.dcm").array, UNITS)
    assert io.read("all.dcm").transform == io.read("ct").transform


def test_frames_in_time_and_volumes_in_time():
    dataset(STORED, FrameTime=40).save_as("cine.dcm", enforce_file_format=True)
    cine = io.read("cine.dcm")
    assert (cine.axes, cine.metadata.time_step) == ("TYX", 0.04)
    save_series("ct", stored=STORED + 1, prefix="A", TemporalPositionIdentifier=2)
    save_series("ct", prefix="B", TemporalPositionIdentifier=1)
    assert io.read("ct").axes == "TZYX"
    np.testing.assert_array_equal(io.read("ct").array, [UNITS, UNITS + 1])


@pytest.mark.parametrize("is_signed", [False, True])
def test_lossless_jpeg_needs_no_further_package(is_signed):
    values = (UNITS[0] if is_signed else STORED[0]).astype("i2" if is_signed else "u2")
    made = dataset(values, RescaleIntercept=0)
    data = imagecodecs.ljpeg_encode(values.view("u2") & 0xFFF, bitspersample=12)
    made.PixelData = pydicom.encaps.encapsulate([bytes(data)])
    made.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
    made.save_as("in.dcm", enforce_file_format=True)
    np.testing.assert_array_equal(io.read("in.dcm").array, values)


@pytest.mark.parametrize(
    "name",
    [
        "CT_small",
        "MR_small_bigendian",
        "MR_small_jpeg_ls_lossless",
        "MR_small_RLE",
        "JPEG2000",
        "rtdose",
        "SC_rgb_rle_2frame",
        "examples_ybr_color",
    ],
)
def test_pydicoms_own_examples(name):
    path = Path(pydicom.__file__).parent / "data" / "test_files" / f"{name}.dcm"
    twin = pydicom.dcmread(path.with_stem("MR_small") if name.startswith("MR") else path)
    expected = pydicom.pixels.apply_rescale(twin.pixel_array, twin) * twin.get("DoseGridScaling", 1)
    np.testing.assert_allclose(io.read(path).array, expected, rtol=1e-6)


def test_several_series_are_named_and_one_can_be_chosen():
    save_series("ct", SeriesNumber=2, SeriesDescription="bone")
    save_series("ct", stored=STORED + 5, prefix="B", series="1.2.4", SeriesNumber=3)
    with pytest.raises(ValueError, match=r"2 DICOM series: .*2 \(bone, 6 files\).*--series"):
        io.read("ct")
    np.testing.assert_array_equal(io.read("ct", series="bone").array, UNITS)
    np.testing.assert_array_equal(io.read("ct", series="3").array, UNITS + 5)


def test_a_localiser_and_a_second_copy_are_left_out(caplog):
    caplog.set_level("INFO")
    save_series("ct")
    save_series("ct", STEPS[:1], prefix="SCOUT", cosines=CORONAL)
    shutil.copy("ct/IM1", "ct/IM1 (copy)")
    np.testing.assert_array_equal(io.read("ct").array, UNITS)
    assert "SCOUT0 has another orientation" in caplog.text


def test_uneven_gaps_are_no_volume_unless_the_user_says_so():
    save_series("ct", [*STEPS[:3], *STEPS[4:]])
    with pytest.raises(ValueError, match=r"uneven gaps .* from 2\.5 to 5 mm.*--pages"):
        io.read("ct")
    assert not io.read("ct", volume=False).is_volume
    assert io.read("ct", spacing=(3, 0.8, 0.7)).spacing == (3, 0.8, 0.7)


@pytest.mark.parametrize("length", [140, 200, 420, -30])
def test_a_slice_that_is_cut_short_is_named_and_not_skipped(length):
    save_series("ct")
    last = max(Path("ct").iterdir(), key=lambda path: pydicom.dcmread(path).ImagePositionPatient[2])
    last.write_bytes(last.read_bytes()[:length])
    with pytest.raises(ValueError, match=f"cut short: {last.name}"):
        io.read("ct")


def test_a_folder_is_a_series_or_a_folder_of_series_or_of_radiographs():
    for folder in "patients", "xrays":
        Path(folder).mkdir()
    for name in "ab":
        save_series(f"patients/{name}")
        dataset(STORED[0], series=f"1.{ord(name)}").save_as(
            f"xrays/{name}", enforce_file_format=True
        )
    assert not io.is_folder("patients/a")
    succeed("denoise patients xrays/a xrays/b -o out --strength 0")
    assert io.list_images("xrays") == [Path("xrays/a"), Path("xrays/b")]
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "a.nii.gz",
        "a.tif",
        "b.nii.gz",
        "b.tif",
    ]
    np.testing.assert_array_equal(nibabel.load("out/b.nii.gz").get_fdata().T, UNITS)


def test_a_nifti_mask_with_its_rows_flipped_fits_the_series():
    save_series("ct")
    scan, labels = io.read("ct"), np.uint8(STORED > 1100)
    flipped = nibabel.Nifti1Image(labels.T, scan.transform.matrix).slicer[:, ::-1]
    nibabel.save(flipped, "mask.nii")
    np.testing.assert_array_equal(io.read_mask("mask.nii", scan).labels, labels)


def test_a_missing_extra_is_named(monkeypatch, capsys):
    save_series("ct")
    monkeypatch.setattr("gridcrf._extras.find_spec", lambda _: None)
    assert run("denoise ct -o out.nii") == 1
    assert 'ct (DICOM) needs the "formats" extra' in capsys.readouterr().err
