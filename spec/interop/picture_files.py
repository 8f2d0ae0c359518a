"""What pictures say of their pixels, against Pillow, tifffile and SimpleITK."""

import itertools

import numpy as np
import PIL.Image
import PIL.ImageOps
import SimpleITK
import tifffile
from harness import moonwarp
from image_files import read, values
from numpy.testing import assert_allclose, assert_array_equal


def check_orientation(folder):
    picture = PIL.Image.fromarray(values((9, 11, 3), "uint8"))
    for orientation, ending in itertools.product(range(1, 9), ["jpg", "png", "tif"]):
        exif = PIL.Image.Exif()
        exif[274] = orientation
        picture.save(folder / f"a.{ending}", exif=exif)
        with open(folder / f"a.{ending}", "rb") as file:
            shown = np.asarray(PIL.ImageOps.exif_transpose(PIL.Image.open(file)), int)
        assert_allclose(read(folder, f"a.{ending}")[0], shown, atol=2, err_msg=f"{ending} {orientation}")


def check_inks_and_min_is_white(folder):
    inks = PIL.Image.frombytes("CMYK", (11, 9), (2 * values((9, 11, 4), "uint8")).tobytes())
    for name in ("inks.tif", "inks.jpg"):
        inks.save(folder / name)
        assert_allclose(read(folder, name)[0], np.asarray(PIL.Image.open(folder / name).convert("RGB"), int), atol=2)
    tifffile.imwrite(folder / "white.tif", values((9, 11), "uint8"), photometric="miniswhite")
    assert_array_equal(read(folder, "white.tif")[0][..., 0], PIL.Image.open(folder / "white.tif"))
    mask = values((9, 11), "uint8") > 60
    tifffile.imwrite(folder / "mask.tif", mask)
    assert_array_equal(read(folder, "mask.tif")[0][..., 0], mask)


def check_palettes_and_transparent_colours(folder):
    for colours, ending in itertools.product([2, 4, 16, 200], ["png", "tif"]):
        theirs = PIL.Image.fromarray(values((9, 11, 3), "uint8")).quantize(colours)
        theirs.save(folder / f"a.{ending}")
        code = f'local a = mw.image.read("a.{ending}"); local b = a:with_data(a.indices, {{ values = "labels" }})\n'
        moonwarp(code + f'b.palette = a.palette; mw.image.write("b.{ending}", b)', folder)
        ours = PIL.Image.open(folder / f"b.{ending}")
        assert_array_equal(ours, theirs)
        assert_array_equal(ours.convert("RGB"), theirs.convert("RGB"))
    for channels, dtype in [(1, "uint8"), (3, "uint8"), (1, "uint16")]:
        data = values((9, 11, channels), dtype)
        key = data[2, 3].tolist()
        PIL.Image.fromarray(data.squeeze()).save(folder / "key.png", transparency=tuple(key) if key[1:] else key[0])
        alpha = (data != key).any(-1) * np.iinfo(dtype).max
        assert_array_equal(read(folder, "key.png")[0], np.dstack([data, alpha]))


def check_ome_and_named_axes(folder):
    series = values((2, 3, 9, 11, 5), "uint16")
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 3}
    for order, is_ome in itertools.product(itertools.permutations("TZC"), [True, False]):
        axes = "".join(order) + "YX"
        stored = series.transpose(["TZYXC".index(axis) for axis in axes])
        tifffile.imwrite(
            folder / "a.tif", stored, ome=is_ome, photometric="minisblack", metadata={"axes": axes, **sizes}
        )
        got, affine = read(folder, "a.tif")
        assert_array_equal(got, series, axes, strict=True)
        assert_allclose(np.diag(affine), [0.0005, 0.00025, 0.003, 1] if is_ome else 1)
    slide = values((64, 64, 3), "uint8")
    with tifffile.TiffWriter(folder / "pyramid.ome.tif") as file:
        file.write(slide, subifds=1, tile=(16, 16))
        file.write(slide[::2, ::2], subfiletype=1, tile=(16, 16))
    assert_array_equal(read(folder, "pyramid.ome.tif")[0], slide)


def check_the_size_that_itk_gives_a_pixel(folder):
    data = values((9, 11), "uint8")
    for ending in ("tif", "jpg", "png"):
        PIL.Image.fromarray(data).save(folder / f"dpi.{ending}", dpi=(300, 150))
        spaced = SimpleITK.GetImageFromArray(data)
        spaced.SetSpacing([0.5, 0.2])
        SimpleITK.WriteImage(spaced, folder / f"itk.{ending}")
    PIL.Image.fromarray(data).save(folder / "no_unit.tif", x_resolution=4, y_resolution=4)
    tifffile.imwrite(folder / "cm.tif", data, resolution=(40, 50), resolutionunit="CENTIMETER")
    tifffile.imwrite(folder / "imagej.tif", data, imagej=True, resolution=(2, 4), metadata={"unit": "um"})
    for name in sorted(path.name for path in folder.iterdir()):
        code = f'local i = mw.image.read("{name}"); mw.image.write("copy_{name}", i)\n'
        code += "local unit = i.itk_unit or { 1, 1 }; print(i.spacing[1] / unit[1], i.spacing[2] / unit[2])"
        ours = moonwarp(code, folder)
        theirs = SimpleITK.ReadImage(folder / name).GetSpacing()
        assert_allclose(np.array(ours.split(), float), theirs, rtol=1e-6, err_msg=name)
        assert_allclose(SimpleITK.ReadImage(folder / f"copy_{name}").GetSpacing(), theirs, rtol=1e-6, err_msg=name)
