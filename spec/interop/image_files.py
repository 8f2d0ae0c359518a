"""Images against nibabel, SimpleITK, Pillow and tifffile, in both directions."""

import bz2
import itertools

import nibabel
import numpy as np
import PIL.Image
import SimpleITK
import tifffile
from harness import moonwarp, run
from numpy.testing import assert_allclose, assert_array_equal

FLIP = np.diag([-1.0, -1, 1, 1])  # between RAS and LPS
ITK_ENDINGS = [".nii", ".nii.gz", ".hdr", ".nrrd", ".nhdr", ".mha", ".mhd"]
random = np.random.default_rng(0)


def values(shape, dtype):
    return random.uniform(0, 127 if np.dtype(dtype).itemsize == 1 else 4000, shape).astype(dtype)


def oblique(dimensions, left_handed=False):
    turn = np.linalg.qr(random.normal(size=(dimensions, dimensions)))[0]
    turn[:, 0] *= np.sign(np.linalg.det(turn)) * (-1 if left_handed else 1)
    affine = np.eye(4)
    affine[:dimensions, :dimensions] = turn * [0.7, 1.1, 2.5][:dimensions]
    affine[:dimensions, 3] = random.uniform(-100, 100, dimensions)
    return affine


def write(folder, name, data, affine, options=""):
    np.savez(folder / "given.npz", data=data, affine=affine)
    code = f'local t = mw.load("given.npz"); local image = mw.image.new(t.data, {{ affine = t.affine, {options} }})\n'
    moonwarp(code + f'mw.image.write("{name}", image)', folder)


def read(folder, name):
    moonwarp(f'local i = mw.image.read("{name}"); mw.save("got.npz", {{ data = i.data, affine = i.affine }})', folder)
    with np.load(folder / "got.npz") as got:
        return got["data"], got["affine"]


def from_itk(image):
    """Its data with channels last, and its affine in LPS."""
    count, kept = image.GetDimension(), min(image.GetDimension(), 3)
    affine = np.eye(4)
    affine[:kept, :kept] = (np.reshape(image.GetDirection(), (count, count)) * image.GetSpacing())[:kept, :kept]
    affine[:kept, 3] = image.GetOrigin()[:kept]
    return SimpleITK.GetArrayFromImage(image).reshape(*image.GetSize()[::-1], -1), affine


def assert_image(got, data, affine, name):
    assert_array_equal(got[0], data, strict=True, err_msg=name)
    assert_allclose(got[1], affine, rtol=1e-6, atol=1e-5, err_msg=name)


def check_simpleitk_both_ways(folder):
    shapes = [(4, 5, 6, 1), (4, 5, 6, 3), (5, 6, 1), (5, 6, 2), (2, 4, 5, 6, 1)]
    cases = [*zip(shapes, ["int16", "float32", "uint8", "float64", "uint16"], strict=True), ((4, 5, 6, 3), "uint8")]
    for index, (shape, dtype) in enumerate(cases):
        data, affine = values(shape, dtype), oblique(2 if len(shape) == 3 else 3, left_handed=index % 2)
        for ending in ITK_ENDINGS:
            write(folder, f"ours{ending}", data, affine)
            image = SimpleITK.ReadImage(folder / f"ours{ending}")
            assert_image(from_itk(image), data, FLIP @ affine, f"ours{ending} {shape}")
            SimpleITK.WriteImage(image, folder / f"theirs{ending}", useCompression=True)
            assert_image(read(folder, f"theirs{ending}"), data, affine, f"theirs{ending} {shape}")


def check_itk_takes_our_field(folder):
    data, affine = values((4, 5, 6, 3), "float64"), oblique(3)
    write(folder, "field.nii.gz", data, affine)
    transform = SimpleITK.DisplacementFieldTransform(SimpleITK.ReadImage(folder / "field.nii.gz"))
    point = (FLIP @ affine @ [3, 2, 1, 1])[:3]
    assert_allclose(transform.TransformPoint(point), point + data[1, 2, 3], atol=0.1)


def check_itk_sees_pictures_unflipped(folder):
    data, affine = values((5, 6, 1), "float32"), oblique(2)
    for ending in ITK_ENDINGS:
        write(folder, f"ours{ending}", data, affine, 'space = "pixels"')
        assert_image(from_itk(SimpleITK.ReadImage(folder / f"ours{ending}")), data, affine, ending)


def check_sampling_agrees_with_itk(folder):
    write(folder, "image.mha", values((4, 5, 6, 1), "float64"), oblique(3))
    image = SimpleITK.ReadImage(folder / "image.mha")
    grid = SimpleITK.Image([30, 30, 30], SimpleITK.sitkUInt8)
    grid.SetSpacing([0.5] * 3)
    grid.SetOrigin(np.subtract(image.TransformIndexToPhysicalPoint([3, 2, 2]), 7.3))
    np.save(folder / "points.npy", (np.indices([30] * 3).T * 0.5 + grid.GetOrigin()) * [-1, -1, 1])
    for name, method in [("linear", SimpleITK.sitkLinear), ("nearest", SimpleITK.sitkNearestNeighbor)]:
        sample = f'mw.image.read("image.mha"):sample(mw.load("points.npy"), {{ interpolation = "{name}" }})'
        moonwarp(f'mw.save("got.npy", {sample})', folder)
        want = from_itk(SimpleITK.Resample(image, grid, interpolator=method))[0]
        assert 0 < np.count_nonzero(want) < want.size
        assert_allclose(np.load(folder / "got.npy"), want, atol=1e-6)


def check_nibabel_reads_ours(folder):
    dtypes = "int8 uint8 int16 uint16 int32 uint32 int64 uint64 float32 float64 complex64 complex128".split()
    for shape, dtype in [*(((2, 3, 4, 5, 2), dtype) for dtype in dtypes), ((2, 2, 3, 40000, 2), "uint8")]:
        data, affine = values(shape, dtype), oblique(3, left_handed=True)
        write(folder, "ours.nii.gz", data, affine, "time_step = 2.5")
        image = nibabel.load(folder / "ours.nii.gz")
        assert_image((np.asanyarray(image.dataobj).transpose(3, 2, 1, 0, 4), image.get_sform()), data, affine, dtype)
        assert_allclose(image.get_qform(), affine, atol=1e-3)
        assert image.header.get_zooms()[3] == 2.5 and image.header["intent_code"] == 1007


def check_we_read_nibabel(folder):
    kinds = [(nibabel.Nifti1Image, ".nii"), (nibabel.Nifti2Image, ".nii.gz")]
    kinds += [(nibabel.Nifti1Pair, ".img.gz"), (nibabel.Nifti2Pair, ".hdr")]
    for (kind, ending), order in itertools.product(kinds, "<>"):
        image = kind(values((6, 5, 4), "float64"), oblique(3), kind.header_class(endianness=order))
        image.set_data_dtype("int16")  # so that it is scaled
        nibabel.save(image, folder / f"theirs{ending}")
        data, affine = read(folder, f"theirs{ending}")
        assert_allclose(data[..., 0], nibabel.load(folder / f"theirs{ending}").get_fdata().T, rtol=1e-6)
        assert_allclose(affine, image.affine, atol=1e-5)


def check_nrrd_in_bzip2(folder):
    data = values((300, 400, 1), "<i2")
    header = b"NRRD0004\ntype: short\ndimension: 2\nsizes: 400 300\nendian: little\nencoding: bzip2\n\n"
    whole = header + bz2.compress(data[:100].tobytes()) + bz2.compress(data[100:].tobytes())
    (folder / "whole.nrrd").write_bytes(whole)
    (folder / "cut.nrrd").write_bytes(whole[:-3])
    assert_array_equal(read(folder, "whole.nrrd")[0], data)
    assert "cut.nrrd is cut short" in run('mw.image.read("cut.nrrd")', folder).stderr


def check_pillow_both_ways(folder):
    cases = [*((channels, "uint8") for channels in (1, 2, 3, 4)), (1, "uint16")]
    for (channels, dtype), ending in itertools.product(cases, [".png", ".tif"]):
        data = values((9, 11, channels), dtype)
        if (channels, ending) != (2, ".tif"):  # to Pillow a second channel can only be alpha
            write(folder, f"ours{ending}", data, np.eye(4))
            assert_array_equal(PIL.Image.open(folder / f"ours{ending}"), data.squeeze())
        PIL.Image.fromarray(data.squeeze()).save(folder / f"theirs{ending}")
        assert_image(read(folder, f"theirs{ending}"), data, np.eye(4), ending)


def check_palettes_and_single_bits(folder):
    picture = PIL.Image.fromarray(values((9, 11, 3), "uint8"))
    for colours, ending in itertools.product([4, 200], [".png", ".tif"]):
        picture.quantize(colours).save(folder / f"palette{ending}")
        assert_array_equal(read(folder, f"palette{ending}")[0], picture.quantize(colours).convert("RGB"))
    picture.quantize(9).save(folder / "clear.png", transparency=2)
    assert_array_equal(read(folder, "clear.png")[0], PIL.Image.open(folder / "clear.png").convert("RGBA"))
    bits = picture.convert("1")
    bits.save(folder / "bits.png")
    bits.save(folder / "bits.tif", compression="group4")
    assert_array_equal(read(folder, "bits.png")[0][..., 0], bits.convert("L"))
    assert_array_equal(read(folder, "bits.tif")[0][..., 0], bits)


def check_jpeg(folder):
    data = (np.indices((40, 50, 3)).sum(0) * 2).astype("uint8")
    write(folder, "ours.jpg", data, np.eye(4))
    assert_allclose(np.asarray(PIL.Image.open(folder / "ours.jpg"), int), data, atol=4)
    for name, options in [("a.jpg", {"progressive": True}), ("b.tif", {"compression": "jpeg"})]:
        PIL.Image.fromarray(data).save(folder / name, **options)
        assert_allclose(read(folder, name)[0], np.asarray(PIL.Image.open(folder / name), int), atol=2)


def check_tifffile_reads_ours(folder):
    stack = values((4, 9, 11, 2), "float32")
    write(folder, "stack.tif", stack, np.eye(4))
    assert_array_equal(tifffile.imread(folder / "stack.tif"), stack, strict=True)
    series = values((3, 4, 9, 11, 2), "uint16")
    write(folder, "series.tif", series, np.diag([0.0005, 0.00025, 0.003, 1]), "time_step = 2")
    with tifffile.TiffFile(folder / "series.tif") as file:
        assert file.series[0].axes == "TZCYX"
        assert_array_equal(np.moveaxis(file.asarray(), 2, -1), series, strict=True)
        assert [file.imagej_metadata[key] for key in ("unit", "spacing", "finterval")] == ["micron", 3, 2]
        assert_allclose(file.pages[0].get_resolution(), [2, 4])


def check_we_read_tifffile(folder):
    data = values((3, 40, 50, 3), "int16")
    for order, big, tile in itertools.product("<>", [False, True], [None, (16, 32)]):
        options = {"byteorder": order, "bigtiff": big, "tile": tile, "photometric": "rgb", "compression": "zlib"}
        tifffile.imwrite(folder / "planes.tif", np.moveaxis(data, -1, 1), planarconfig="separate", **options)
        assert_image(read(folder, "planes.tif"), data, np.eye(4), str(options))
    series = values((3, 4, 9, 11, 2), "uint16")
    for one_directory in (False, True):
        metadata = {"axes": "TZCYX", "unit": "um", "spacing": 3}
        options = {"imagej": True, "byteorder": ">", "resolution": (2, 4), "truncate": one_directory}
        tifffile.imwrite(folder / "series.tif", np.moveaxis(series, -1, 2), metadata=metadata, **options)
        got, affine = read(folder, "series.tif")
        assert_array_equal(got, series, strict=True)
        assert_allclose(affine, np.diag([0.0005, 0.00025, 0.003, 1]))


def check_names_that_begin_like_a_list(folder):
    for name in ["LISTER.nhdr", "LISTER.mhd"]:
        moonwarp(f'mw.image.write("{name}", mw.image.new(mw.ones({{ 2, 3, 1 }})))', folder)
        assert SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(folder / name)).tolist() == [[1, 1, 1]] * 2
        assert moonwarp(f'print(mw.image.read("{name}").data:sum():item())', folder) == "6\n"
