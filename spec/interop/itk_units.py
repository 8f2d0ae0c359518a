"""Transforms between files in microns, or with a print resolution, mean the same to SimpleITK and to moonwarp."""

import subprocess

import numpy as np
import SimpleITK as sitk
from harness import EXECUTABLE
from transforms import read_with_itk


def command(folder, *words):
    process = subprocess.run([EXECUTABLE, *words], cwd=folder, capture_output=True, text=True, timeout=120)
    assert process.returncode == 0, process.stderr


def write_pairs(folder):
    """Blobs, and the same 6 pixels to the right. Gives the names of the fixed and the moving file."""
    y, x = np.mgrid[:64, :80]
    spots = [(25, 22, 8, 250), (48, 30, 11, 170), (36, 45, 5, 220)]
    for name, shift, spacing in (("f", 0, 0.1), ("m", 6, 0.2)):
        data = sum(top * np.exp(-((x - a - shift) ** 2 + (y - b) ** 2) / width**2) for a, b, width, top in spots)
        data = data.clip(0, 255).astype("uint8")
        picture = sitk.GetImageFromArray(data)
        picture.SetSpacing([spacing, spacing])
        for ending in ("tif", "png"):
            sitk.WriteImage(picture, folder / f"{name}.{ending}")
        header = "NRRD0004\ntype: uchar\ndimension: 2\nspace dimension: 2\nsizes: 80 64\nencoding: raw\n"
        header += 'space directions: (0.5,0) (0,0.5)\nspace units: "microns" "microns"\n\n'
        (folder / f"{name}.nrrd").write_bytes(header.encode() + data.tobytes())
    return [(f"f.{ending}", f"m.{ending}") for ending in ("tif", "png", "nrrd")]


def assert_alike(got, want, what):
    got, want = (sitk.GetArrayFromImage(image)[2:-2, 8:-8].astype(float) for image in (got, want))
    assert want.max() > 100 and np.abs(got - want).max() < 12, what


def check_itk_uses_our_result(folder):
    for names in write_pairs(folder):
        command(folder, "register", *names, "-o", "out")
        fixed, moving = (sitk.ReadImage(folder / name) for name in names)
        assert_alike(sitk.Resample(moving, fixed, read_with_itk(folder / "out/affine.mat")), fixed, names)
        ways = [("fixed", "field", names[1], moving, fixed), ("moving", "inverse_field", names[0], fixed, moving)]
        for space, field, name, source, grid in ways:
            command(folder, "apply", "out", name, "-o", f"from_{name}", "--to", space)
            ours = sitk.ReadImage(folder / f"from_{name}")
            assert_alike(sitk.Resample(source, grid, read_with_itk(folder / f"out/{field}.nii.gz")), ours, name)
            np.testing.assert_allclose(ours.GetSpacing(), grid.GetSpacing(), 1e-6)


def check_we_use_itks_transform(folder):
    for names in write_pairs(folder):
        fixed, moving = (sitk.ReadImage(folder / name) for name in names)
        ratio, step = moving.GetSpacing()[0] / fixed.GetSpacing()[0], moving.GetSpacing()[0]
        linear = sitk.AffineTransform([ratio, 0, 0, ratio], [6 * step, 0])
        sitk.WriteTransform(linear, str(folder / "t.mat"))
        grid = fixed.GetSize(), fixed.GetOrigin(), fixed.GetSpacing(), fixed.GetDirection()
        sitk.WriteImage(sitk.TransformToDisplacementField(linear, sitk.sitkVectorFloat64, *grid), folder / "t.nii.gz")
        for file in ("t.mat", "t.nii.gz"):
            command(folder, "apply", file, names[1], "-o", "got.nrrd", "--to", "fixed", "--grid", names[0])
            assert_alike(sitk.ReadImage(folder / "got.nrrd"), fixed, (names, file))
        command(folder, "apply", "t.mat", names[0], "-o", "got.nrrd", "--to", "moving", "--grid", names[1])
        assert_alike(sitk.ReadImage(folder / "got.nrrd"), moving, names)
        command(folder, "register", *names, "-o", "out", "--transform", "rigid", "--initial", "t.mat")
        assert_alike(sitk.Resample(moving, fixed, read_with_itk(folder / "out/affine.mat")), fixed, names)
