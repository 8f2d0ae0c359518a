"""DICOM against pydicom and SimpleITK."""

import itertools

import pydicom
import pydicom.data
import SimpleITK
from harness import run
from image_files import FLIP, read, values
from numpy.testing import assert_allclose, assert_array_equal


def write_series(folder, data, axes=(1, 0, 0, 0, 1, 0), photometric="MONOCHROME2", syntax=None):
    """CT slices 2.5 mm apart along z, in files whose names are not in order."""
    folder.mkdir()
    for index, pixels in enumerate(data):
        file = pydicom.Dataset()
        file.SOPClassUID, file.SOPInstanceUID = pydicom.uid.CTImageStorage, f"2.25.3{index}"
        file.StudyInstanceUID, file.SeriesInstanceUID, file.Modality = "2.25.1", "2.25.2", "CT"
        file.ImagePositionPatient, file.ImageOrientationPatient = [10, 20, 30 + 2.5 * index], list(axes)
        file.PixelSpacing, file.RescaleSlope, file.RescaleIntercept = [0.5, 0.75], 1 + index, -1024
        bits = 12 if photometric == "MONOCHROME2" else 16  # ITK fails to invert some of 12 bits
        file.set_pixel_data(pixels, photometric, bits, generate_instance_uid=False)
        if syntax:
            file.compress(syntax, generate_instance_uid=False)
        file.save_as(folder / f"{index * 7 % 11}.dcm", enforce_file_format=True)


def check_series_as_itk_reads_them(folder):
    kinds = itertools.product(["int16", "uint16"], ["MONOCHROME1", "MONOCHROME2"], [None, pydicom.uid.RLELossless])
    for number, (dtype, photometric, syntax) in enumerate(kinds):
        name = f"-s $(x) '{number}"
        data = values((6, 16, 20), dtype) - 2000 if dtype == "int16" else values((6, 16, 20), dtype)
        write_series(folder / name, data, (0.6, -0.8, 0, -0.8, -0.6, 0), photometric, syntax)
        names = SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(folder / name)
        theirs = SimpleITK.ReadImage(names, SimpleITK.sitkFloat32)
        got, affine = read(folder, name)
        assert_array_equal(got[..., 0], SimpleITK.GetArrayFromImage(theirs), name)
        for index in itertools.product([0, 5], repeat=3):
            assert_allclose((FLIP @ affine @ [*index, 1])[:3], theirs.TransformIndexToPhysicalPoint(index), atol=1e-6)


def check_slices_of_a_tilted_gantry_lie_where_itk_puts_each(folder):
    write_series(folder / "ct", values((6, 16, 20), "uint16"), (1, 0, 0, 0, 0.96, -0.28))
    affine = read(folder, "ct")[1]
    for z in range(6):
        corner = SimpleITK.ReadImage(folder / f"ct/{z * 7 % 11}.dcm").TransformIndexToPhysicalPoint((19, 15, 0))
        assert_allclose((FLIP @ affine @ [19, 15, z, 1])[:3], corner, atol=1e-6)


def sample(name):
    """A file that is installed with pydicom."""
    return pydicom.data.get_testdata_file(name + ".dcm", download=False)


def check_transfer_syntaxes(folder):
    want = pydicom.dcmread(sample("MR_small")).pixel_array
    for coding in ("implicit", "bigendian", "RLE", "jp2klossless", "jpeg_ls_lossless"):
        assert_array_equal(read(folder, sample(f"MR_small_{coding}"))[0].squeeze(), want, coding)
    for name in ("image_dfl", "JPGExtended", "JPEG2000", "SC_rgb_jpeg_gdcm", "SC_rgb_jls_lossy_line"):
        theirs = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(sample(name)))
        assert_allclose(read(folder, sample(name))[0].squeeze(), theirs.squeeze(), err_msg=name)
    dose = pydicom.dcmread(sample("rtdose"))
    assert_allclose(read(folder, sample("rtdose_rle"))[0].squeeze(), dose.pixel_array * float(dose.DoseGridScaling))


def check_colours_and_masks(folder):
    names = "SC_rgb_rle_2frame SC_ybr_full_422_uncompressed SC_rgb_jpeg_dcmtk ExplVR_BigEnd liver_1frame"
    for name in names.split():
        want = pydicom.dcmread(sample(name)).pixel_array.astype(int)
        assert_allclose(read(folder, sample(name))[0].squeeze(), want, atol=1, err_msg=name)
    indexed = pydicom.dcmread(sample("examples_palette"))
    want = pydicom.pixels.apply_color_lut(indexed.pixel_array, indexed) >> 8
    assert_array_equal(read(folder, sample("examples_palette"))[0], want)


def check_what_gdcm_would_misread_is_refused(folder):
    causes = {"SC_rgb_rle_16bit": "run-length coded colours", "rtdose_expb": "big-endian", "MR_truncated": "cut short"}
    for name, cause in causes.items():
        assert cause in run(f'mw.image.read("{sample(name)}")', folder).stderr, name
